"""Finds the lists in a JSON text and splits them into members, without parsing those members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
from msgspec import Raw

from .slices import pause
from .walk import Location

# Each level that is opened scans its text again.
_MAX_DEPTH = 5
# An object with more keys is a map of records. Its members are not searched for lists.
_MAX_KEYS = 200
_MIN_BYTES_TO_PAUSE = 256 * 1024

# An object or a list whose members are still JSON text.
Level = dict[str, Raw] | list[Raw]
open_level = msgspec.json.Decoder(Level).decode


@dataclass
class Outline:
    """A JSON text, opened down to the members of each list that is not inside another list."""

    lists: dict[Location, list[Raw]] = field(default_factory=dict)
    # The bytes that each list takes.
    sizes: dict[Location, int] = field(default_factory=dict)
    _root: Any = None

    @classmethod
    async def of(cls, json: bytes, top_level: Level | None = None) -> Self:
        """`top_level` saves a scan, if the text has already been through `open_level`."""
        outline = cls()
        outline._root = await outline._open(Raw(json.lstrip()), (), top_level)
        return outline

    async def _open(self, raw: Raw, location: Location, opened: Level | None = None) -> Any:
        if memoryview(raw)[0] not in b"[{" or len(location) > _MAX_DEPTH:
            return raw
        if len(raw) >= _MIN_BYTES_TO_PAUSE:
            await pause()
        if opened is None:
            opened = open_level(raw)
        if isinstance(opened, list):
            self.lists[location], self.sizes[location] = opened, len(raw)
            return raw
        if len(opened) > _MAX_KEYS:
            return raw
        return {key: await self._open(member, (*location, key)) for key, member in opened.items()}

    def json_with(self, members: Mapping[Location, Sequence[Raw]]) -> bytes:
        """The JSON text, with only the given members in the lists at these locations."""
        root = self._root
        for location, kept in members.items():
            root = with_value_at(root, location, kept)
        return msgspec.json.encode(root)


def with_value_at(root: Any, location: Location, value: Any) -> Any:
    """A copy of the objects and lists along `location`, with `value` at its end."""
    if not location:
        return value
    copy = root.copy()
    copy[location[0]] = with_value_at(root[location[0]], location[1:], value)
    return copy
