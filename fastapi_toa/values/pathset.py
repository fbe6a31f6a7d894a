"""Matches many paths at once against a JSON value. `*` is any one key, and `**` any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .paths import split_path

ANY_KEY, ANY_DEPTH = "*", "**"
WILDCARDS = frozenset({ANY_KEY, ANY_DEPTH})

Normalize = Callable[[str], str]
_Remaining = frozenset[tuple[str, ...]]


class PathSet:
    """A set of paths, as a state machine that follows a value key by key.

    Steps are cached, so a key of a large result costs the same however many paths there are.
    """

    def __init__(self, remaining: _Remaining, states: dict[_Remaining, PathSet], normalize: Normalize | None) -> None:
        # The parts of the paths that are still to be matched.
        self.remaining = remaining
        # True if a whole path has been matched.
        self.is_match = () in remaining
        self.named_keys = {name for rest in remaining for name in rest[: 1 + rest.count(ANY_DEPTH)]} - WILDCARDS
        # True if only a key in `named_keys`, or one with a dot, can lead on.
        self.names_every_key = normalize is None and all(WILDCARDS.isdisjoint(rest[:1]) for rest in remaining)
        self._states = states
        self._normalize = normalize
        self._steps: dict[str | None, PathSet] = {}
        states[remaining] = self

    @classmethod
    def of(cls, paths: Iterable[str], normalize: Normalize | None = None) -> PathSet:
        """Parses the paths. With `normalize`, keys and names are compared in their normalized form."""
        remaining = set()
        for path in paths:
            *parents, last = map(normalize or str, split_path(path) or [""])
            remaining.add((*parents, ANY_KEY if last == ANY_DEPTH else last))
        return cls(frozenset(remaining), {}, normalize)

    def after(self, key: str | None) -> PathSet:
        """The state inside the value of `key`. None stands for a key that no path names."""
        if key and self._normalize:
            key = self._normalize(key)
        if key not in self.named_keys:
            if key and "." in key and key.partition(".")[0] in self.named_keys:
                return self._step(key)
            key = None
        if key not in self._steps:
            self._steps[key] = self._step(key)
        return self._steps[key]

    def _step(self, key: str | None) -> PathSet:
        remaining = frozenset(next_rest for rest in self.remaining for next_rest in _after(rest, key))
        return self._states.get(remaining) or PathSet(remaining, self._states, self._normalize)


def _after(rest: tuple[str, ...], key: str | None) -> Iterator[tuple[str, ...]]:
    if not rest:
        return
    if rest[0] == ANY_DEPTH:
        yield rest
        yield from _after(rest[1:], key)
    elif rest[0] in (key, ANY_KEY):
        yield rest[1:]
    elif key and "." in key and rest[: len(parts := tuple(key.split(".")))] == parts:
        yield rest[len(parts) :]


def without_paths(
    value: Any, paths: PathSet, removed: list[Any] | None = None, in_text: Callable[[str, PathSet], str] | None = None
) -> Any:
    """A copy without the fields at these paths, whose values are added to `removed`.

    `in_text` changes each string that a path may still continue into.
    """
    if not paths.remaining:
        return value
    if type(value) is list:
        return [without_paths(member, paths, removed, in_text) for member in value]
    if type(value) is not dict:
        return in_text(value, paths) if in_text and type(value) is str else value
    kept = {}
    for key, member in value.items():
        inner_paths = paths.after(key)
        if not inner_paths.is_match:
            kept[key] = without_paths(member, inner_paths, removed, in_text)
        elif removed is not None:
            removed.append(member)
    return kept


def only_paths(value: Any, paths: PathSet) -> Any:
    """A copy with only the fields at these paths."""
    if paths.is_match:
        return value
    if type(value) is list:
        return [only_paths(member, paths) for member in value]
    if type(value) is not dict:
        return value
    members: Iterable[tuple[str, Any]] = value.items()
    if paths.names_every_key:
        # Most keys of a wide row are on no path, and this finds them several times as fast as `after`.
        members = [(key, member) for key, member in members if key in paths.named_keys or "." in key]
    return {key: only_paths(member, onward) for key, member in members if (onward := paths.after(key)).remaining}
