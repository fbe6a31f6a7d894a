"""Changes the JSON that is stored inside a string."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic_core import from_json

from ..values.numbers import encode_exact, exact_value

_JSON_START = re.compile(r'\s*+"?[{\[]')
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.")


def change_json_text(text: str, change: Callable[[Any], Any]) -> str | None:
    """Applies `change` to the JSON in a string, and returns the new string. Returns None if the string is not JSON."""
    if (parsed := _parse(text)) is None:
        return None
    value = exact_value(text, parsed)
    changed = encode_exact(change(value))
    return text if changed == encode_exact(value) else changed.decode()


def change_json_strings(text: str, change: Callable[[Any], Any]) -> str | None:
    """Like `change_json_text`, for a change to strings only. The text keeps its spacing, numbers and escapes."""
    if (value := _parse(text)) is None:
        return None
    originals = list(_strings(value))
    if len(originals) != len(_STRING.findall(text)):
        # A key is repeated, so the parsed value lacks a part of the text.
        return None
    pairs = zip(originals, _strings(change(value)), strict=True)

    def rewrite(literal: re.Match[str]) -> str:
        original, changed = next(pairs)
        if changed == original:
            return literal[0]
        escapes = {ord(from_json(f'"{escape}"')): escape for escape in set(_ESCAPE.findall(literal[0]))}
        return f'"{changed.translate(escapes)}"'

    return _STRING.sub(rewrite, text)


def _parse(text: str) -> Any:
    try:
        return from_json(text) if _JSON_START.match(text) else None
    except ValueError:
        return None


def _strings(value: Any) -> Iterator[str]:
    """Yields each key and string, in the order of the text."""
    pending = [value]
    while pending:
        part = pending.pop()
        if type(part) is str:
            yield part
        elif type(part) is list:
            pending += reversed(part)
        elif type(part) is dict:
            pending += reversed([each for member in part.items() for each in member])
