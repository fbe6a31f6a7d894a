"""Parses only those members of JSON rows that lie on some paths.

Whole rows take longer, and set off full garbage collections, which stall the event loop.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, cast

import msgspec

from .cells import cell_decoder, parse_cells
from .paths import DottedPath, split_path

# A longer path, which is no real field, is followed in fully parsed rows.
_MAX_DEPTH = 8


class Projected(msgspec.Struct, gc=False, omit_defaults=True):
    """An object with only some of its members. `attribute_for` gives each key's attribute."""


def attribute_for(key: str) -> str:
    return f"key_{key.encode().hex()}"


@lru_cache(maxsize=256)
def projector(paths: tuple[str, ...]) -> "Projector":
    return Projector(paths)


class Projector:
    """Parses a JSON list of rows, with numbers as `cells` takes them. An object is Projected, or a whole dict."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._decode = cell_decoder(list[_type_for([split_path(path) for path in paths], 0)])  # type: ignore[misc]

    def __call__(self, json: bytes) -> list[Any]:
        try:
            rows = self._decode(json)
        except msgspec.ValidationError:
            # The rows have a shape that the types do not allow for, such as a key with a dot.
            rows = parse_cells(json)
        return cast(list[Any], rows)


def _type_for(paths: list[tuple[str, ...]], depth: int) -> Any:
    """The type of a value in which these paths go on."""
    # msgspec takes no field whose name needs an escape in JSON.
    if depth > _MAX_DEPTH or not all(names and all(map(_is_plain, names)) for names in paths):
        return Any
    rests = defaultdict(list)
    for names in paths:
        rests[names[0]].append(names[1:])
    types: dict[str, Any] = {key: _type_for(inner, depth + 1) for key, inner in rests.items()}
    for names in paths:
        types |= dict.fromkeys(DottedPath(names).dotted_keys, None)
    fields = [(attribute_for(key), kind, msgspec.field(default=None, name=str(key))) for key, kind in types.items()]
    struct = msgspec.defstruct("Projected", fields, bases=(Projected,))
    return struct | list[struct | None] | None  # type: ignore[valid-type]


def _is_plain(name: str) -> bool:
    return name.isprintable() and '"' not in name and "\\" not in name and len(name) < 200
