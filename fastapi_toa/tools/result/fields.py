"""The argument `fields`, and the members that it never drops: those that lead to a route's own next page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...core.problems import Header, excerpt, invalid_argument
from ...routes.pagination import is_page_argument, pagination_fields, points_to_next_page
from ...routes.vocabulary import WRAPPER_KEYS
from ...schema.paths import can_hold, declared_dead_end
from ...values.paths import DottedPath, dead_end, has_path, split_path
from ...values.pathset import WILDCARDS, PathSet, only
from ...values.walk import Location, lists_in
from ..arguments import decoded
from ..catalog.definition import Definition
from .pick import not_there

_MOST_FIELDS, _LONGEST_PATH, _MOST_NAMES = 200, 500, 2000

_DEEPEST_WRAPPER, _WIDEST_WRAPPER = 3, 20


def wanted_fields(definition: Definition, given: Any, *, is_promised: bool) -> list[str] | None:
    """None for the whole result. Raises a Problem, which treats a hidden field like one that does not exist.

    Unless the result's shape `is_promised`, a read's paths wait for its answer, and a write's may enter a wrapper.
    """
    paths = decoded("fields", given)
    if paths in (None, "", []):
        return None
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        raise invalid_argument("fields", 'must be a list of paths, such as ["id", "items.name"]')
    if len(paths) > _MOST_FIELDS or max(map(len, paths)) > _LONGEST_PATH:
        raise invalid_argument("fields", f"takes at most {_MOST_FIELDS} paths of {_LONGEST_PATH} characters")
    if sum(path.count(".") + 1 for path in paths) > _MOST_NAMES:
        raise invalid_argument("fields", f"takes at most {_MOST_NAMES} names in all its paths")
    for path in paths:
        if not path or WILDCARDS.intersection(split_path(path)):
            raise invalid_argument("fields", f"has {excerpt(path)!r}; name each field, with no '*' or '**'")
        if is_promised or not (definition.operation.read_only or _may_enter_wrapper(definition, path)):
            _check_declared(definition, path)
    return paths


def _check_declared(definition: Definition, path: str) -> None:
    schema = definition.output.result_schema
    # The columns of a CSV text are not declared.
    if definition.operation.output.is_json and not can_hold(schema, path):
        raise invalid_argument("fields", not_there(path, *declared_dead_end(schema, path)))


def _may_enter_wrapper(definition: Definition, path: str) -> bool:
    """Whether the path starts with a name that the route does not declare, and goes on as one that it does."""
    schema, names = definition.output.result_schema, split_path(path)
    rests = (".".join(names[start:]) for start in range(1, min(len(names), _DEEPEST_WRAPPER + 1)))
    return not can_hold(schema, names[0]) and (path in WRAPPER_KEYS or any(can_hold(schema, rest) for rest in rests))


def wrapped_parts(definition: Definition, value: Any) -> Iterator[tuple[str, Any]]:
    """Where a wrapper may hold the route's own answer: the members that it does not declare, and theirs, by path."""
    schema = definition.output.result_schema
    level = [(key, each) for key, each in _members_of(value) if not can_hold(schema, key)]
    for _ in range(_DEEPEST_WRAPPER):
        yield from ((path, each) for path, each in level if each is None or type(each) in (dict, list))
        level = [(f"{path}.{key}", inner) for path, each in level for key, inner in _members_of(each)]


def _members_of(value: Any) -> Iterable[tuple[str, Any]]:
    """None of an object that has too many to be a wrapper."""
    return value.items() if type(value) is dict and len(value) <= _WIDEST_WRAPPER else ()


def narrowed(definition: Definition, value: Any, fields: list[str]) -> Any:
    """Only these fields, and beside a list the members that lead on. Raises a Problem for a path that is not there."""
    fields = [each for path in fields for each in _inside_wrapper(definition, value, path) or [path]]
    for path in fields:
        lost = dead_end(value, DottedPath.parse(path))
        if lost is None and definition.operation.read_only and not _is_borne_out(definition, value, path):
            _check_declared(definition, path)
        if lost and not _is_left_out(definition, path, *lost):
            raise invalid_argument("fields", not_there(path, *lost))
    wanted = PathSet.of(fields)
    if (leads := pagination_fields(value)) and any(_keeps(wanted, location) for location in lists_in(value)):
        wanted = PathSet.of([*fields, *leads])
    return only(value, wanted)


def _inside_wrapper(definition: Definition, value: Any, path: str) -> list[str]:
    """Where a declared path, such as `describe_tool` lists, lies in an answer that has a wrapper around it."""
    if (
        type(value) is not dict
        or DottedPath.parse(path).enter(value)
        or not can_hold(definition.output.result_schema, path)
    ):
        return []
    parts = [
        (start, part) for start, part in wrapped_parts(definition, value) if not dead_end(part, DottedPath.parse(path))
    ]
    starts = [start for start, part in parts if has_path(part, DottedPath.parse(path))]
    # An empty list has no fields to be found by.
    starts = starts or [start for start, part in parts if part == [] or start in WRAPPER_KEYS]
    return [f"{start}.{path}" for start in starts if start.count(".") == starts[0].count(".")]


def _is_borne_out(definition: Definition, value: Any, path: str) -> bool:
    """Whether the answer has the path, or a start of it that is not declared. Otherwise only its schema can tell."""
    step = DottedPath.parse(path).enter(value) if type(value) is dict else None
    return bool(step and not can_hold(definition.output.result_schema, step[0])) or has_path(
        value, DottedPath.parse(path)
    )


def _keeps(wanted: PathSet, location: Location) -> bool:
    for key in location:
        wanted = wanted if wanted.is_match else wanted.after(str(key))
    return bool(wanted.remaining)


def _is_left_out(definition: Definition, path: str, held: str, names: list[str]) -> bool:
    """Whether the path is a declared one that this response happens to lack, as with `exclude_none`."""

    def is_declared(path: str) -> bool:
        return can_hold(definition.output.result_schema, path, undeclared=False)

    # Under a wrapper, none of the names that are there is declared.
    return is_declared(path) and any(is_declared(f"{held}.{name}".lstrip(".")) for name in names)


def own_pages_note(definition: Definition, value: Any, headers: Sequence[Header]) -> str | None:
    """What `_page.note` says of a route that has pages of its own."""
    leads = pagination_fields(value)
    longest = max(map(len, lists_in(value).values()), default=0) if leads else 0
    arguments = [name for name in definition.operation.signature.by_tool_name if is_page_argument(name)]
    onward = [
        path
        for path, lead in leads.items()
        if points_to_next_page(path.rpartition(".")[2]) or (type(lead) is int and lead > longest > 0)
    ]
    has_link = any(name == b"link" and re.search(rb'rel="?next', each) for name, each in headers)
    if not (arguments or onward or has_link):
        return None
    names = ", ".join([name for name in arguments if name in definition.arguments] + onward)
    see = f": see {excerpt(names, 120)}" if names else ""
    return f"Counts and matches are of this response alone. The route has pages of its own{see}."
