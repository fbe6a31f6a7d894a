"""Keeps every digit of a JSON number, where a float would round it or drop a trailing zero."""

import json
import re
from secrets import token_hex
from typing import Any

from pydantic_core import to_json

from ..core.patterns import pattern_test

_may_lose_digits = pattern_test(r"(\.[0-9]+0|[0-9.]{17}|\.0000[0-9]*|[0-9][eE][+-]?[0-9]+)\s*([,\]}]|$)")
# Our JSON encoders cannot write a number from its text. So a Number is written as a marked string, then unquoted.
_MARK = token_hex(8)
_MARKED = re.compile(rb'"%b([^"]+)"' % _MARK.encode())


class Number:
    """A JSON number that a float would not write back digit for digit, such as 1.50 or one of 25 digits."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)


def exact_value(text: str | bytes, value: Any) -> Any:
    """`value`, which was parsed from `text`, with a Number wherever its float has lost digits."""
    return json.loads(text, parse_float=_number) if _may_lose_digits(text) else value


def _number(text: str) -> float | Number:
    value = float(text)
    return value if repr(value) == text and "e" not in text else Number(text)


def encode_exact(value: Any) -> bytes:
    """The JSON of a value that may hold Numbers."""
    return b"".join(_MARKED.split(to_json(value, fallback=_marked, inf_nan_mode="null")))


def _marked(number: Number) -> str:
    return _MARK + number.text
