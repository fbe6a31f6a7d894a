"""Parses and encodes JSON, and finds values that a request may not contain."""

import json
from typing import Any

from pydantic_core import from_json, to_json

from .problems import Problem

# Below the depth at which pydantic, and so every Python MCP peer, gives up.
MAX_DEPTH = 128

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_strict = json.JSONEncoder(allow_nan=False, ensure_ascii=False, check_circular=False)


def parse(body: bytes | str) -> Any:
    """Parses JSON as FastAPI does, so that a call accepts the same bytes as REST. Raises a Problem."""
    try:
        # Three times as fast as `json`. FastAPI's parser still decides what this rejects, such as a BOM.
        return from_json(body, cache_strings="keys")
    except (ValueError, TypeError):
        pass
    try:
        return json.loads(body)
    except UnicodeDecodeError as error:
        cause = f"is not UTF-8 text (at byte {error.start})"
    except RecursionError:
        cause = TOO_DEEP
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON: {error}" if body.strip() else "is empty"
    except ValueError:
        cause = "contains an integer with too many digits"
    raise unreadable(cause)


def unreadable(cause: str) -> Problem:
    return Problem(400, f"The request body {cause}.", code="invalid_json")


def encode(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def why_invalid(value: Any, allowance: int = 0) -> str | None:
    """Returns why a parsed value is not valid JSON or is too deep, or None. Python's parser accepts more than JSON.

    `allowance` is the number of outer levels that do not count towards the depth.
    """
    # Most values are a few integers and ASCII strings, which can be checked without encoding them.
    for member in (*value, *value.values()) if type(value) is dict else (value,):
        if type(member) is not int and (type(member) is not str or not member.isascii()):
            break
    else:
        return None
    try:
        text = _strict.encode(value).encode()
    except UnicodeEncodeError:
        return "holds a lone surrogate, which is not valid Unicode"
    except ValueError:
        return "holds NaN or an infinite number, which JSON does not allow"
    except RecursionError:
        return TOO_DEEP
    if text.count(b"[") + text.count(b"{") > MAX_DEPTH and _is_deeper(value, MAX_DEPTH + allowance):
        return TOO_DEEP
    return None


def _is_deeper(value: Any, depth: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
