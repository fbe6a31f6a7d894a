"""Dotted paths, such as `items.name`: the one parser, and following a path through a JSON value.

A path passes through lists. A key may itself contain dots, and a name in double quotes is exactly one key.
"""

from __future__ import annotations

import json
import re
from collections.abc import Container, Iterable
from functools import cached_property
from typing import Any, NamedTuple

_NAME = re.compile(r'(?:("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")|([^.]*+))\.')
_INDEX = re.compile("[0-9]{1,18}")


class _Quoted(str):
    """A name that was written in quotes, and so is never joined with its neighbours into one key."""


def split_path(text: str) -> tuple[str, ...]:
    """The names in a path. The empty path, which is the root, has none."""
    if '"' not in text:
        return tuple(text.split(".")) if text else ()
    return tuple(_Quoted(json.loads(quoted)) if quoted else plain for quoted, plain in _NAME.findall(text + "."))


def quoted_path(location: Iterable[str | int]) -> str:
    """A path that leads only to this location, whatever its keys contain."""
    return ".".join(json.dumps(step, ensure_ascii=False) for step in location)


class DottedPath:
    """A parsed path without wildcards. It is false once it has no names left."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._rests: dict[int, DottedPath] = {}

    @classmethod
    def parse(cls, text: str) -> DottedPath:
        return cls(split_path(text))

    def __bool__(self) -> bool:
        return bool(self.names)

    def enter(self, keys: Container[str]) -> tuple[str, DottedPath] | None:
        """The longest of these keys with which the path starts, and the rest of the path."""
        for key, length in self._first_keys:
            if key in keys:
                return key, self._rest(length)
        return None

    def enter_list(self, length: int) -> tuple[int, DottedPath] | None:
        """The index with which the path starts, if a list of this length has it, and the rest of the path."""
        first = self.names[0]
        return (int(first), self._rest(1)) if _INDEX.fullmatch(first) and int(first) < length else None

    @property
    def dotted_keys(self) -> list[str]:
        """The keys with a dot in them that the path may start with."""
        return [key for key, length in self._first_keys if length > 1]

    @cached_property
    def _first_keys(self) -> list[tuple[str, int]]:
        """Each key that the path may start with, longest first, and the number of names that the key takes."""
        quoted = (index for index, name in enumerate(self.names) if isinstance(name, _Quoted))
        joinable = next(quoted, len(self.names)) or len(self.names[:1])
        return [(".".join(self.names[:length]), length) for length in range(joinable, 0, -1)]

    def _rest(self, length: int) -> DottedPath:
        if length not in self._rests:
            self._rests[length] = DottedPath(self.names[length:])
        return self._rests[length]


def values_at(value: Any, path: DottedPath) -> list[Any]:
    """The values at a path, with every list opened."""
    if type(value) is list:
        return [found for member in value for found in values_at(member, path)]
    if not path.names:
        return [value]
    step = path.enter(value) if type(value) is dict else None
    return values_at(value[step[0]], step[1]) if step else []


def has_path(value: Any, path: DottedPath) -> bool:
    """Whether the value has the path's last key, even with null or an empty list under it."""
    if type(value) is list:
        return any(has_path(member, path) for member in value)
    step = path.enter(value) if type(value) is dict else None
    return step is not None and (not step[1] or has_path(value[step[0]], step[1]))


class DeadEnd(NamedTuple):
    """Where a path stops matching: the start of the path that was found, and the keys that are there."""

    found: str
    keys: list[str]


def dead_end(value: Any, path: DottedPath) -> DeadEnd | None:
    """Returns where the path stops matching. None if it matches, or meets only null and empty lists."""
    level, found = [value], list[str]()
    while path:
        present = [node for node in values_at(level, DottedPath(())) if node is not None and node != {}]
        objects = [node for node in present if type(node) is dict]
        step = next(filter(None, map(path.enter, objects)), None)
        if step is None:
            keys = list(dict.fromkeys(key for node in objects for key in node))
            return DeadEnd(".".join(found), keys) if present else None
        key, path = step
        level = [node[key] for node in objects if key in node]
        found.append(key)
    return None
