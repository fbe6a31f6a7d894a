"""Fits one page into its size limit, and adds `_page`, which describes that page and how to get the next."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...redact.placeholder import cut_mark
from ...routes.pagination import is_pagination_field
from ...values.numbers import encode_exact
from ...values.table import Table
from ...values.walk import Location, value_at
from .locate import path_for
from .outcome import as_object, free_name

# A value that would be shortened to fewer bytes than this is left out, since so little would be useless.
_MIN_SHORTENED_BYTES = 100


@dataclass
class PageInfo:
    """What `_page` says, as far as that is known before the page is cut."""

    at: str
    total: int | None
    matched: int
    offset: int
    # The number of members, groups or characters to page through. None for a write, which has no next page.
    length: int | None
    groups: int | None = None
    complete: bool | None = None
    note: str | None = None

    def as_json(self, returned: int) -> dict[str, Any]:
        counts = {"total": self.total, "matched": self.matched, "groups": self.groups}
        info: dict[str, Any] = {"at": self.at} | {name: count for name, count in counts.items() if count is not None}
        info |= {"offset": self.offset, "returned": returned}
        if self.length is not None:
            end = self.offset + returned
            info["next_offset"] = end if end < self.length else None
        if self.complete is not None:
            info["complete"] = self.complete
        return info | {"note": self.note} if self.note else info


@dataclass
class Pager:
    """Makes one page of at most `max_bytes` of JSON, unless no single key or number fits. Call `page` only once."""

    # The result. A list needs only the members that may be shown, each at its own index.
    value: Any
    max_bytes: int
    # Members to add beside `_page`, such as `_links`.
    extra_members: dict[str, Any] = field(default_factory=dict)
    # Set if the value is a table's rows. The page is then CSV, made of these lines.
    table: Table | None = None
    lines: Mapping[int, str] = field(default_factory=dict)
    # The paths of the values that were shortened.
    _shortened: list[str] = field(default_factory=list, init=False)

    @property
    def has_shortened(self) -> bool:
        return bool(self._shortened)

    def page(self, location: Location, window: Sequence[Any], info: PageInfo) -> dict[str, Any]:
        """Returns as many as fit of the members, keys or characters in `window`, of the part at `location`."""
        target = value_at(self.value, location)
        # This comes before the room is measured, because it adds to `_shortened`.
        wrap = self._fit_parents(location)
        # The counts are not known yet, so this leaves room for the longest numbers.
        largest_count = max(info.length or info.matched, 1000)
        largest_info = info.as_json(largest_count) | {"next_offset": largest_count, "shortened": self._shortened}
        empty_page = self._with_page_info(wrap(type(target)()), largest_info)
        room = self.max_bytes - _size(empty_page) - 1

        if self.table and not location and _size(self.table.header) < room // 2:
            part, returned = self._take_csv_lines(self.table, window, room)
        elif type(target) is str:
            text = target[info.offset : info.offset + len(window)]
            # At least one character is returned, so that the next page starts further on.
            part = _truncate(text, room + 2) or text[:1]
            returned = len(part)
        else:
            part = self._take_members(target, window, location, room)
            returned = len(part)
        shortened = {"shortened": self._shortened} if self._shortened else {}
        return self._with_page_info(wrap(part), info.as_json(returned) | shortened)

    def _with_page_info(self, value: Any, info: dict[str, Any]) -> dict[str, Any]:
        taken = self.value if type(value) is dict else ()
        added = {"_page": info} | self.extra_members
        return as_object(value) | {free_name(name, taken): member for name, member in added.items()}

    def _fit_parents(self, location: Location) -> Callable[[Any], Any]:
        """Shortens the objects around `location`, and returns a function that puts a page back inside them."""
        budget, levels = self.max_bytes // 4, []
        objects_left = sum(type(step) is str for step in location)
        for depth in reversed(range(len(location))):
            node, step, siblings = value_at(self.value, location[:depth]), location[depth], {}
            if type(node) is dict:
                paths_size = _size(self._shortened)
                siblings = {key: node[key] for key in node if key != step}
                siblings = self._shorten(siblings, location[:depth], budget // objects_left)
                new_paths_size = _size(self._shortened) - paths_size
                budget -= _size(siblings) + new_paths_size
                objects_left -= 1
            levels.append((node, step, siblings))

        def wrap(part: Any) -> Any:
            for node, step, siblings in levels:
                kept = siblings | {step: part}
                part = {key: kept[key] for key in node if key in kept} if type(node) is dict else [part]
            return part

        return wrap

    def _take_members(self, target: Any, window: Sequence[Any], location: Location, room: int) -> Any:
        """Returns as many whole members as fit. If not even the first fits, it is shortened."""
        kept: dict[Any, Any] = {}
        for key in window:
            key_size = _size(key) + 1 if type(target) is dict else 0
            size = key_size + _size(target[key]) + 1
            if size > room:
                if not kept:
                    kept[key] = self._shorten(target[key], (*location, key), room - key_size - 1)
                break
            kept[key] = target[key]
            room -= size
        return kept if type(target) is dict else list(kept.values())

    def _take_csv_lines(self, table: Table, window: Sequence[int], room: int) -> tuple[str, int]:
        """Returns the header with as many rows as fit, and the number of those rows."""
        lines: list[str] = []
        room -= _size(table.header)
        for index in window:
            line = self.lines[index]
            # The last line may have no ending, and sorting may put it before another.
            if not line.endswith(("\r", "\n")) and index != window[-1]:
                line += "\n"
            if _size(line) - 2 > room:
                if not lines:
                    # CSV doubles each quote character, so the row may need twice the room.
                    row = self._shorten(self.value[index], (index,), room // 2)
                    lines.append(table.line(row.get(name, "") for name in self.value[index]))
                break
            lines.append(line)
            room -= _size(line) - 2
        return table.header + "".join(lines), len(lines)

    def _shorten(self, value: Any, location: Location, budget: int) -> Any:
        """Shortens a value to at most `budget` bytes, counting the paths that this adds to `_page.shortened`."""
        if type(value) not in (list, dict, str) or not value or _size(value) <= budget:
            return value
        if type(value) is dict:
            return self._shorten_object(value, location, budget)
        budget -= self._note_shortened(location)
        if type(value) is str:
            start = _truncate(value, budget - len(cut_mark(len(value))))
            return start + cut_mark(len(value) - len(start))
        for count, member in enumerate(value):
            budget -= _size(member) + 1
            if budget < 2:
                return value[:count]
        return value

    def _shorten_object(self, value: dict[str, Any], location: Location, budget: int) -> dict[str, Any]:
        """Keeps small members whole, and shortens the large ones evenly. If that fails, keeps only the smallest."""
        sizes = {key: _size(key) + _size(member) + 2 for key, member in value.items()}
        # Pagination fields come first, since the model needs them to reach the route's next page.
        first = {key for key in value if is_pagination_field(key) and sizes[key] <= budget // 2}
        order = sorted(value, key=lambda key: (key not in first, sizes[key]))
        remaining, small_count = budget - 2, 0
        for key in order:
            even_share = remaining // (len(order) - small_count)
            allowed = remaining // 2 if is_pagination_field(key) else even_share
            if sizes[key] > allowed:
                break
            remaining -= sizes[key]
            small_count += 1
        large = order[small_count:]
        shares = {key: remaining // len(large) - _size(key) - 2 for key in large}
        if all(self._can_shorten(value[key], (*location, key), shares[key]) for key in large):
            return {
                key: self._shorten(member, (*location, key), shares[key]) if key in shares else member
                for key, member in value.items()
            }
        remaining, kept = budget - 2 - self._note_shortened(location), set()
        for key in order:
            if sizes[key] <= remaining:
                remaining -= sizes[key]
                kept.add(key)
        return {key: member for key, member in value.items() if key in kept}

    def _can_shorten(self, value: Any, location: Location, budget: int) -> bool:
        if budget < _MIN_SHORTENED_BYTES:
            return False
        return (
            type(value) in (list, dict, str) and budget >= _size(path_for(self.value, location)) + _MIN_SHORTENED_BYTES
        )

    def _note_shortened(self, location: Location) -> int:
        """Adds the path to `_page.shortened`, and returns the number of bytes that it takes there."""
        self._shortened.append(path_for(self.value, location))
        return _size(self._shortened[-1]) + 1


def _size(value: Any) -> int:
    return len(encode_exact(value))


def _truncate(text: str, budget: int) -> str:
    """Returns the longest prefix of the text whose JSON takes at most `budget` bytes."""
    lengths = range(1, min(len(text), budget) + 1)
    return text[: bisect_right(lengths, budget, key=lambda length: _size(text[:length]))]
