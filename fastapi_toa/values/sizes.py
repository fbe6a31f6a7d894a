"""Measures JSON, and shortens a string or a list to a number of bytes."""

import json
from typing import Any


def ellipsize(text: str, room: int) -> str:
    """Shortens a string to `room` bytes, and adds "…" if anything was cut."""
    shown = truncate(text, room)
    return text if shown == text else f"{shown}…"


def truncate(whole: Any, room: int) -> Any:
    """Returns the longest prefix of a string or a list that fits in `room` bytes."""
    # A character is measured with two quotes that it does not need, and an item without its ", ".
    correction = -2 if isinstance(whole, str) else 2
    size = 2
    for count, item in enumerate(whole):
        size += json_size(item) + correction
        if size > room:
            return whole[:count]
    return whole


def json_size(value: Any) -> int:
    """Measures JSON with spaces and ASCII escapes, since a host may encode it again in that longer form."""
    return len(json.dumps(value))
