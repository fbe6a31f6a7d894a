"""Decides which headers pass between an outer request and its calls, and reads media types."""

import base64
import hashlib
from collections.abc import Iterable
from functools import lru_cache

from .problems import Header

PRIVATE: Header = (b"cache-control", b"private, no-store")


def _names(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


_HOP_BY_HOP = _names(
    "connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    "transfer-encoding upgrade expect"
)
_METHOD_OVERRIDES = _names("x-http-method x-http-method-override x-method-override")
_OUTER_ONLY = _HOP_BY_HOP | _METHOD_OVERRIDES | _names("accept accept-encoding range")
_IDENTITY = _names("authorization cookie host origin forwarded x-real-ip")
_CALL_ONLY = _HOP_BY_HOP | _names(
    "accept-ranges age cache-control cdn-cache-control date digest etag expires last-modified pragma "
    "repr-digest server surrogate-control vary x-sendfile"
)


def for_call(headers: Iterable[Header], *, in_batch: bool = False) -> list[Header]:
    """Returns the request headers to pass to a call, without those that describe the outer request itself."""
    kept = [header for header in headers if _goes_to_call(header[0])]
    # With one key on several members, the app would replay the first member's response.
    return [header for header in kept if header[0] != b"idempotency-key"] if in_batch else kept


def for_reply(headers: Iterable[Header]) -> list[Header]:
    """Returns a call's response headers, without those about its body, caching and CORS."""
    return [header for header in headers if _goes_to_reply(header[0])]


@lru_cache(maxsize=256)
def _goes_to_call(name: bytes) -> bool:
    return name not in _OUTER_ONLY and not name.startswith((b"content-", b"if-", b"mcp-"))


@lru_cache(maxsize=256)
def _goes_to_reply(name: bytes) -> bool:
    is_about_call = name in _CALL_ONLY or name.startswith((b"content-", b"access-control-", b"x-accel-", b"mcp-"))
    return not is_about_call or name == b"content-security-policy"


def can_be_argument(name: str) -> bool:
    reserved = _HOP_BY_HOP | _METHOD_OVERRIDES | _IDENTITY | _names("content-length content-type")
    return name.encode() not in reserved and not name.startswith("x-forwarded-")


def csp_hash(text: str) -> str:
    """Returns the hash that allows this style sheet or script in a content security policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@lru_cache(maxsize=64)
def media_type_of(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return media_type == "application/json" or media_type.endswith("+json")


def is_item_stream(media_type: str) -> bool:
    return media_type in {
        "text/event-stream",
        "application/jsonl",
        "application/jsonlines",
        "application/ndjson",
        "application/x-jsonlines",
        "application/x-ndjson",
    }


def is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or media_type.endswith(
        ("/csv", "/xml", "+xml", "yaml", "/toml", "/javascript", "/graphql", "/sql", "/x-www-form-urlencoded")
    )


def parse_retry_after(value: str) -> int | str:
    """The seconds in a `Retry-After` header, or its text if it holds a date."""
    return int(value) if value.isdecimal() else value
