"""The entries of `clear` and `text_edits`, and how each one follows its dotted path down into the body."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...core.problems import Problem, excerpt, invalid_argument
from ...values.paths import DottedPath
from .text import TextEdit


class PathChange(NamedTuple):
    """One entry of `clear` or `text_edits`."""

    # The tool's name for that argument, and the path as the model wrote it.
    argument: str
    text: str
    # The part of the path in the body that is still to follow.
    rest: DottedPath
    # None for an entry of `clear`.
    text_edit: TextEdit | None = None

    def error(self, cause: str) -> Problem:
        return invalid_argument(self.argument, f"has {excerpt(self.text)!r}, {cause}")


def paths_by_key(paths: Iterable[PathChange], keys: Collection[str], *, is_open: bool) -> dict[str, list[PathChange]]:
    """Sends each path on to its key in an object. If `is_open`, the object may have keys that are not known."""
    by_key = defaultdict(list)
    for path in paths:
        if step := path.rest.enter(keys) or (is_open and path.rest.enter(path.rest.names[:1])):
            by_key[step[0]].append(path._replace(rest=step[1]))
        else:
            end_at_nothing([path])
    return by_key


def paths_by_index(paths: Iterable[PathChange], length: int) -> list[list[PathChange]]:
    """Sends each path on to its member of a list. In `clear`, a name in place of an index applies to every member."""
    by_index: list[list[PathChange]] = [[] for _ in range(length)]
    for path in paths:
        if step := path.rest.enter_list(length):
            by_index[step[0]].append(path._replace(rest=step[1]))
        elif path.text_edit or path.rest.names[0].isdecimal():
            raise path.error(f"but the list has no item at that index. It has {length}, counted from 0")
        else:
            for member_paths in by_index:
                member_paths.append(path)
    return by_index


def end_at_nothing(paths: Iterable[PathChange]) -> None:
    """Handles paths to a place that the record does not have. There is nothing to clear, but a text edit must fail."""
    for path in paths:
        if path.text_edit:
            raise path.error("but the record has no text there")
