"""Cuts one page out of a result, and says in `_page` which part it is and where the rest lies."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...core.problems import Problem, excerpt
from ...routes.pagination import is_pagination_field
from ...values.numbers import encode_exact
from ...values.paths import DottedPath, quoted_path, split_path
from ...values.table import Table
from ...values.walk import Location, lists_in, value_at
from .outcome import free_name
from .pick import Pick, invalid_pick, not_there

# With less room than this beside its path, a value is left out, since its start would say nothing.
_SMALLEST_SHARE = 100


@dataclass
class Pager:
    """Makes one page, of at most `limit` bytes of JSON unless not even one key or number fits in that.

    `value` is the result after `fields`, and `whole` the result before, in which `where` and `sort` look. If these
    are the rows of a `table`, the page is CSV. `beside` are other members for the page to carry. A page that is not
    `repeatable` names no next one.
    """

    value: Any
    whole: Any
    limit: int
    table: Table | None = None
    note: str | None = None
    repeatable: bool = True
    beside: dict[str, Any] = field(default_factory=dict)
    _shortened: list[str] = field(default_factory=list, init=False)

    def page(self, pick: Pick) -> dict[str, Any]:
        """Raises a Problem if the result has no such part."""
        location = self._largest_list() if pick.at is None else _resolve(self.value, pick.at)
        target, at = value_at(self.value, location), self._spell(location)
        if type(target) not in (list, dict, str):
            raise invalid_pick("at", f"names {excerpt(encode_exact(target).decode())}, not a list, object or text")
        if type(target) is str and (pick.where or pick.sort):
            raise invalid_pick("at", "names a text, which cannot be filtered or sorted")
        source = value_at(self.whole, location)
        keys = pick.select({key: source[key] for key in target} if type(target) is dict else source)
        window = keys[pick.offset :][: pick.limit]

        def describe(returned: int) -> dict[str, Any]:
            end = pick.offset + returned
            page = {"at": at, "total": len(target), "matched": len(keys), "offset": pick.offset, "returned": returned}
            page |= {"next_offset": end if end < len(keys) else None} if self.repeatable else {}
            return page | ({"note": self.note} if self.note else {})

        wrap = self._surroundings(location)
        # The counts are not known yet, so this leaves room for the longest.
        longest = describe(0) | dict.fromkeys(("returned", "next_offset"), max(len(keys), 1000))
        frame = self._document(wrap(type(target)()), longest | {"shortened": self._shortened})
        room = self.limit - _size(frame) - 1
        if self.table and not location and _size(self.table.header) < room // 2:
            part, returned = self._lines(self.table, window, room)
        elif type(target) is str:
            part = _start_of(target[pick.offset :][: len(window)], room + 2) or target[pick.offset :][: len(window[:1])]
            returned = len(part)
        else:
            part = self._members(target, window, location, room)
            returned = len(part)
        shortened = {"shortened": self._shortened} if self._shortened else {}
        return self._document(wrap(part), describe(returned) | shortened)

    def _document(self, value: Any, page: dict[str, Any]) -> dict[str, Any]:
        document, taken = (value, self.value) if type(value) is dict else ({"result": value}, ())
        return document | {free_name(name, taken): each for name, each in ({"_page": page} | self.beside).items()}

    def _largest_list(self) -> Location:
        found = lists_in(self.value)
        if len(found) > 1:
            return max(found, key=lambda location: _size(found[location]))
        return next(iter(found), ())

    def _surroundings(self, location: Location) -> Callable[[Any], Any]:
        """Shortens what lies around the part at `location`, and gives a function that puts a part in its place."""
        budget, levels = self.limit // 4, []
        objects = sum(type(step) is str for step in location)
        for depth in reversed(range(len(location))):
            node, step, others = value_at(self.value, location[:depth]), location[depth], {}
            if type(node) is dict:
                noted = _size(self._shortened)
                others = self._fit({key: node[key] for key in node if key != step}, location[:depth], budget // objects)
                budget, objects = budget - _size(others) - _size(self._shortened) + noted, objects - 1
            levels.append((node, step, others))

        def wrap(part: Any) -> Any:
            for node, step, others in levels:
                kept = others | {step: part}
                part = {key: kept[key] for key in node if key in kept} if type(node) is dict else [part]
            return part

        return wrap

    def _members(self, target: Any, window: Sequence[Any], location: Location, room: int) -> Any:
        kept: dict[Any, Any] = {}
        for key in window:
            label = _size(key) + 1 if type(target) is dict else 0
            size = label + _size(target[key]) + 1
            if size > room:
                kept = kept or {key: self._fit(target[key], (*location, key), room - label - 1)}
                break
            kept[key], room = target[key], room - size
        return kept if type(target) is dict else list(kept.values())

    def _lines(self, table: Table, window: Sequence[int], room: int) -> tuple[str, int]:
        lines: list[str] = []
        room -= _size(table.header)
        for index in window:
            line = table.lines[index]
            # The last line may have no ending, and sorting may put it before another.
            line += "\n" * (not line.endswith(("\r", "\n")) and index != window[-1])
            if _size(line) - 2 > room:
                if not lines:
                    # A quote takes twice the room in CSV.
                    row = self._fit(self.value[index], (index,), room // 2)
                    lines.append(table.line(row.get(name, "") for name in self.value[index]))
                break
            lines.append(line)
            room -= _size(line) - 2
        return table.header + "".join(lines), len(lines)

    def _fit(self, value: Any, location: Location, budget: int) -> Any:
        """The value, cut so that it and the paths that are noted of it take at most `budget` bytes."""
        if type(value) not in (list, dict, str) or not value or _size(value) <= budget:
            return value
        if type(value) is dict:
            return self._fit_object(value, location, budget)
        budget -= self._note_shortened(location)
        if type(value) is str:
            return _start_of(value, budget)
        for count, member in enumerate(value):
            budget -= _size(member) + 1
            if budget < 2:
                return value[:count]
        return value

    def _fit_object(self, value: dict[str, Any], location: Location, budget: int) -> dict[str, Any]:
        """Small members stay whole, and the large ones share what is left. Failing that, only the smallest stay."""
        sizes = {key: _size(key) + _size(member) + 2 for key, member in value.items()}
        order = sorted(value, key=lambda key: (not is_pagination_field(key) or sizes[key] > budget // 2, sizes[key]))
        left, whole = budget - 2, 0
        for key in order:
            if sizes[key] > (left // 2 if is_pagination_field(key) else left // (len(order) - whole)):
                break
            left, whole = left - sizes[key], whole + 1
        large = order[whole:]
        shares = {key: left // len(large) - _size(key) - 2 for key in large}
        if all(self._can_shorten(value[key], (*location, key), shares[key]) for key in large):
            return {
                key: self._fit(member, (*location, key), shares[key]) if key in shares else member
                for key, member in value.items()
            }
        left, kept = budget - 2 - self._note_shortened(location), set()
        for key in order:
            if sizes[key] <= left:
                left -= sizes[key]
                kept.add(key)
        return {key: member for key, member in value.items() if key in kept}

    def _can_shorten(self, value: Any, location: Location, budget: int) -> bool:
        if budget < _SMALLEST_SHARE:
            return False
        return type(value) in (list, dict, str) and budget >= _size(self._spell(location)) + _SMALLEST_SHARE

    def _note_shortened(self, location: Location) -> int:
        """Returns the bytes that the path takes in `_page`."""
        self._shortened.append(self._spell(location))
        return _size(self._shortened[-1]) + 1

    def _spell(self, location: Location) -> str:
        """The path for `at`. Its keys are quoted where it would otherwise be read as another, as with dots in a key."""
        path = ".".join(map(str, location))
        with suppress(Problem):
            if _resolve(self.value, path) == location:
                return path
        return quoted_path(location)


def _resolve(value: Any, text: str) -> Location:
    """The location that `at` names. Raises a Problem if the result has no such part."""
    names = split_path(text)
    # A model sees anything but an object under `result`.
    path = DottedPath(names[1:] if type(value) is not dict and names[:1] == ("result",) else names)
    location: list[str | int] = []
    while path:
        found = ".".join(map(str, location))
        step: tuple[str | int, DottedPath] | None
        if type(value) is list:
            if not (step := path.enter_list(len(value))):
                there = f"{excerpt(found)!r} is" if found else "the result is"
                raise invalid_pick("at", f"has {excerpt(text)!r}, but {there} a list of {len(value)}; count from 0")
        elif not (step := path.enter(keys := value if type(value) is dict else ())):
            raise invalid_pick("at", not_there(text, found, keys))
        key, path = step
        location.append(key)
        value = value[key]
    return tuple(location)


def _size(value: Any) -> int:
    return len(encode_exact(value))


def _start_of(text: str, budget: int) -> str:
    """The longest start whose JSON takes at most `budget` bytes."""
    lengths = range(1, min(len(text), budget) + 1)
    return text[: bisect_right(lengths, budget, key=lambda length: _size(text[:length]))]
