"""Reads a route's response: a success as a RouteResult, and an error of any shape as an RFC 9457 problem."""

from __future__ import annotations

import base64
import codecs
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from email.message import Message
from email.utils import collapse_rfc2231_value
from typing import Any, Literal

import msgspec
from pydantic_core import from_json

from ..core import jsontext
from ..core.headers import for_reply, is_item_stream, is_json, is_text, parse_retry_after
from ..core.problems import Header, Problem, argument_error, excerpt, invalid_arguments
from ..routes.signature import WHOLE_PLACES, Argument
from ..values.outline import Level, open_level
from .request import RawResponse, result_too_large

Kind = Literal["json", "empty", "text", "binary", "redirect"]
# Takes the parsed JSON or the text of an error response, and returns what the caller may see.
Redact = Callable[[Any], Any]

_MAX_DETAIL_CHARS = 2000
# Longer JSON is only checked when it arrives, since a procedure or a page may never need all of it parsed.
_MAX_BYTES_TO_PARSE = 4096
_skip_json = msgspec.json.Decoder(msgspec.Raw).decode
_NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_MEMBER_TYPES: dict[str, tuple[type, ...]] = {
    "type": (str,),
    "title": (str,),
    "status": (int,),
    "detail": (str,),
    "instance": (str,),
    "code": (str, int),
}


# Stands for a value that has not been parsed from its JSON yet.
UNPARSED: Any = object()


@dataclass(slots=True)
class RouteResult:
    """A successful response. It starts with its value, its JSON or both, and makes the other on first use."""

    kind: Kind
    _value: Any
    _json: bytes | None
    status: int
    # The headers that are passed on to the caller.
    headers: list[Header]
    media_type: str = ""
    # True if the whole body was read as JSON: one value, or a stream whose every item is JSON.
    all_json: bool = False
    # The Content-Disposition of a binary or text body.
    disposition: str = ""
    all_headers: Sequence[Header] = ()
    # For long JSON: its outermost object or list, which was opened to check it.
    top_level: Level | None = None

    @property
    def reports_failure(self) -> bool:
        """Whether the body says that the call failed despite its status, as `{"success": false}` does."""
        body = self.value if self.kind == "json" and len(self.json) <= _MAX_BYTES_TO_PARSE else None
        if type(body) is not dict or "id" in body:
            return False
        code = body.get("code")
        return body.get("success") is False or body.get("ok") is False or (type(code) is int and 400 <= code < 600)

    @property
    def value(self) -> Any:
        """What a procedure returns. Raises a Problem if the JSON is beyond the parser's limits."""
        if self._value is UNPARSED:
            try:
                self._value = from_json(self.json, cache_strings="keys")
            except ValueError as error:
                raise _too_deep() if "recursion limit" in str(error) else number_out_of_range() from None
        return self._value

    @property
    def json(self) -> bytes:
        if self._json is None:
            self._json = jsontext.encode(self._value)
        return self._json

    def with_json(self, json: bytes) -> RouteResult:
        """The same response with another body, which must be valid JSON."""
        return RouteResult("json", UNPARSED, json, self.status, self.headers, self.media_type, self.all_json)


def read_result(response: RawResponse, *, is_head: bool = False) -> RouteResult:
    status, media_type = response.status, response.media_type
    kind: Kind
    json, all_json = None, False
    value: Any = None
    if status >= 300:
        kind, value = "redirect", {"status": status, "location": response.header(b"location") or None}
    elif is_head or status in (204, 205):
        kind = "empty"
    elif is_item_stream(media_type):
        kind, value = "json", UNPARSED
        json, all_json = _read_items(media_type, response.body)
    elif len(response.body) > _MAX_BYTES_TO_PARSE and (result := _read_long_json(response)):
        return result
    else:
        kind, value, json = _read_body(response, media_type)
        all_json = kind == "json"
    headers = for_reply(response.headers)
    disposition = response.header(b"content-disposition") if kind in ("binary", "text") else ""
    return RouteResult(kind, value, json, status, headers, media_type, all_json, disposition, response.headers)


def _too_deep() -> Problem:
    return Problem(502, "The response is nested too deeply to read.", code="unreadable_result")


def number_out_of_range() -> Problem:
    return Problem(502, "The response has a number that is too large to read.", code="unreadable_result")


def parse_filename(disposition: str) -> str | None:
    """The file name in a Content-Disposition header. `filename*` wins over `filename` (RFC 6266, section 4.3)."""
    message = Message()
    message["content-disposition"] = disposition
    for name, value in message.get_params([], header="content-disposition"):
        # The parser gives an extended value as a tuple of charset, language and text.
        if name == "filename" and isinstance(value, tuple):
            return collapse_rfc2231_value(value)
    return message.get_filename()


def typed_by_filename(result: RouteResult, *, with_lines: bool) -> RouteResult:
    """Reads plain text as the type that its file name shows: CSV, or JSON Lines if `with_lines` is set."""
    if result.kind != "text" or result.media_type not in ("", "text/plain"):
        return result
    filename = (parse_filename(result.disposition) or "").lower()
    if filename.endswith((".csv", ".tsv")):
        return replace(result, media_type="text/csv")
    if with_lines and filename.endswith((".jsonl", ".ndjson")):
        json, all_json = _read_items("application/jsonl", bytearray(result.value.encode()))
        return replace(result, kind="json", _value=UNPARSED, _json=json, all_json=True) if all_json else result
    return result


def _read_long_json(response: RawResponse) -> RouteResult | None:
    """Checks a JSON object or list without parsing it. Returns None for any other body."""
    if not is_json(response.media_type):
        return None
    json = bytes(response.body).removeprefix(codecs.BOM_UTF8)
    try:
        top_level = open_level(json)
        _check_utf8(json)
    except _NOT_JSON:
        return None
    status, headers = response.status, response.headers
    return RouteResult(
        "json", UNPARSED, json, status, for_reply(headers), response.media_type, True, "", headers, top_level
    )


def _check_utf8(json: bytes) -> None:
    """Raises a UnicodeDecodeError. msgspec does not check the strings that it skips."""
    if not json.isascii():
        json.decode()


def _read_body(response: RawResponse, media_type: str) -> tuple[Kind, Any, bytes | None]:
    body = response.body
    if not body and not is_text(media_type):
        return "empty", None, None
    if is_json(media_type):
        # Keep the route's own bytes, so that no number is rounded.
        json = bytes(body).removeprefix(codecs.BOM_UTF8)
        try:
            return "json", from_json(json, allow_inf_nan=False, cache_strings="keys"), json
        except ValueError as error:
            if "recursion limit" in str(error):
                raise _too_deep() from None
    content_type = response.header(b"content-type")
    if is_text(media_type) or is_json(media_type) or not media_type:
        charset = re.search(r'charset="?([\w-]+)', content_type, re.IGNORECASE)
        with suppress(ValueError, LookupError):
            return "text", body.decode(charset[1] if charset else "utf-8"), None
    content = base64.b64encode(body).decode()
    return "binary", {"content_type": content_type or "application/octet-stream", "base64": content}, None


def decompress(response: RawResponse, limit: int) -> None:
    """Decompresses the body in place. We ask for no compression, but some middleware and stored files use it anyway."""
    encoding = response.header(b"content-encoding").lower()
    if encoding in ("", "identity") or not response.body:
        return
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with suppress(zlib.error):
        body = inflater.decompress(response.body, int(limit) + 1)
        if len(body) > limit:
            raise result_too_large(limit)
        if inflater.eof and not inflater.unused_data:
            response.body = bytearray(body)
            return
    detail = (
        f"The response has the Content-Encoding {encoding!r}, but is not a single, complete gzip or deflate stream."
    )
    raise Problem(502, detail, code="unreadable_result")


class ItemReader:
    """Splits a stream of JSON Lines or server-sent events into items, as its chunks arrive."""

    def __init__(self, media_type: str) -> None:
        self._is_events = media_type == "text/event-stream"
        self._partial_line = bytearray()
        self._data: list[bytes] = []

    def feed(self, chunk: bytes | bytearray) -> Iterator[bytes]:
        complete, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._partial_line += rest
            return
        lines, self._partial_line = bytes(self._partial_line + complete + newline).splitlines(), bytearray(rest)
        for line in lines:
            if not self._is_events:
                if line.strip():
                    yield line
            elif line == b"data" or line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                item, self._data = b"\n".join(self._data), []
                yield item


def _read_items(media_type: str, body: bytearray) -> tuple[bytes, bool]:
    """Returns the items as one JSON array, and whether all were JSON. Any other item becomes a string."""
    encoded, all_json = [], True
    for item in ItemReader(media_type).feed(body + b"\n\n"):
        try:
            _skip_json(item)
            _check_utf8(item)
            encoded.append(item)
        except _NOT_JSON:
            encoded.append(jsontext.encode(item.decode(errors="replace")))
            all_json = False
    return b"[%b]" % b",".join(encoded), all_json


def read_error(
    response: RawResponse, arguments: Mapping[str, Argument] | None = None, redact: Redact | None = None
) -> Problem:
    """Converts an error response to a problem. Validation errors are reported under the names in `arguments`."""
    status, headers = response.status, for_reply(response.headers)
    body = _parse_error_body(response, redact)
    top_level = body if isinstance(body, dict) else {"detail": body}
    detail = top_level.get("detail")
    nested = detail if isinstance(detail, dict) else top_level.get("error")
    sources = [top_level, nested] if isinstance(nested, dict) else [top_level]
    code = _first_value(sources, ("code",), str, int)

    if response.media_type == "application/problem+json" and isinstance(body, dict):
        problem = Problem(status, code=code, headers=headers, members=_problem_members(body))
    # An app's own handler often puts FastAPI's list under another key.
    elif status == 422 and (errors := next(filter(_is_validation_errors, top_level.values()), None)):
        problem = invalid_arguments([_to_argument_error(error, arguments or {}) for error in errors[:100]], headers)
        problem.document["code"] = code or problem.code
    else:
        message_keys = tuple(key for source in sources for key in source if key.lower().endswith("message"))
        text = _first_value(sources, ("detail", *message_keys, "msg", "reason", "error"), str)
        problem = Problem(status, text and excerpt(text, _MAX_DETAIL_CHARS), code=code, headers=headers)
        already_shown = (None, text, code, sources[-1])
        if any(value not in already_shown for source in sources for value in source.values()):
            problem.document["body"] = body
    # A model, and a member of a batch, never see the reply's headers.
    if retry_after := response.header(b"retry-after"):
        problem.document.setdefault("retry_after", parse_retry_after(retry_after))
    return problem


def _problem_members(document: dict[str, Any]) -> dict[str, Any]:
    """The members of a route's own problem, without those of the wrong type (RFC 9457, section 3.1)."""
    members = {
        name: value
        for name, value in document.items()
        if name not in _MEMBER_TYPES or type(value) in _MEMBER_TYPES[name]
    }
    # A structured `detail` is often the only explanation of the error.
    if isinstance(detail := document.get("detail"), dict | list):
        members.setdefault("body", {"detail": detail})
    return members


def _parse_error_body(response: RawResponse, redact: Redact | None) -> Any:
    try:
        # A body that was cut at the limit still starts with its first errors.
        body = from_json(response.body, allow_inf_nan=False, allow_partial=is_json(response.media_type))
    except ValueError:
        is_plain = response.media_type in ("", "text/plain")
        body = response.body.decode(errors="replace") if is_plain else None
    return redact(body) if redact else body


def _first_value(sources: list[dict[str, Any]], keys: tuple[str, ...], *kinds: type) -> str | None:
    values = (source.get(key) for source in sources for key in keys)
    return next((str(value) for value in values if type(value) in kinds and value != ""), None)


def _is_validation_errors(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(error, dict) and isinstance(error.get("loc"), list) and "msg" in error for error in value)
    )


def _to_argument_error(error: dict[str, Any], arguments: Mapping[str, Argument]) -> dict[str, Any]:
    part, *path = error["loc"] or ["request"]
    for name, argument in arguments.items():
        if argument.place.value == part and path and str(path[0]) == argument.wire_name:
            return argument_error(name, error["msg"], [name, *path[1:]])
        if argument.place is WHOLE_PLACES.get(str(part)):
            return argument_error(name, error["msg"], [name, *path])
    return argument_error(None, error["msg"], [part, *path])
