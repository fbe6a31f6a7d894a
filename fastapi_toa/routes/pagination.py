"""Recognizes a route's own pagination, in the names of its arguments and in its responses."""

import re
from itertools import islice
from typing import Any

from ..core.names import fold
from . import vocabulary

_NEXT_PAGE = re.compile(vocabulary.NEXT_PAGE_PATTERN)
_TOTAL = re.compile(vocabulary.TOTAL_PATTERN)
_PAGE_ARGUMENT = re.compile(vocabulary.PAGE_ARGUMENT_PATTERN)

_MAX_DEPTH = 3
_MAX_FIELDS = 12
# An object with this many keys is a map of records, and not a page.
_MIN_MAP_SIZE = 50


def is_page_argument(name: str) -> bool:
    """Whether an argument selects one of the route's pages."""
    return _PAGE_ARGUMENT.fullmatch(fold(name)) is not None


def points_to_next_page(name: str) -> bool:
    """Whether a field points to the next page, as `next_cursor` does and `total` does not."""
    return _NEXT_PAGE.fullmatch(fold(name)) is not None


def is_pagination_field(name: str) -> bool:
    """Whether a field points to the route's next page, or counts its rows."""
    return points_to_next_page(name) or _TOTAL.fullmatch(fold(name)) is not None


def pagination_fields(response: Any) -> dict[str, Any]:
    """The pagination fields of a response, outside any list, by their dotted paths."""
    found: dict[str, Any] = {}
    level = [("", response)] if type(response) is dict else []
    for _ in range(_MAX_DEPTH):
        next_level = []
        for prefix, parent in level:
            for key, value in parent.items():
                if is_pagination_field(key) and type(value) is not list:
                    found[prefix + key] = value
                elif type(value) is dict and len(parent) < _MIN_MAP_SIZE:
                    next_level.append((f"{prefix}{key}.", value))
        level = next_level
    return dict(islice(found.items(), _MAX_FIELDS))
