"""The `fields` argument, which keeps only some fields of a result. A route's pagination fields are always kept."""

from collections.abc import AsyncIterable, Iterable, Iterator
from typing import Any

from ...core.problems import Problem, excerpt, invalid_argument
from ...routes.pagination import pagination_fields
from ...routes.vocabulary import MAX_WRAPPER_DEPTH, WRAPPER_KEYS
from ...schema.choices import types_of
from ...schema.paths import can_hold, declared_dead_end
from ...values.paths import DottedPath, dead_end, has_path, quoted_path, split_path
from ...values.pathset import WILDCARDS, PathSet
from ...values.walk import Location, lists_in
from ..arguments import decode_json_text
from ..catalog.definition import Definition
from ..query.errors import missing_field_message

_MAX_PATHS = 200
_MAX_PATH_LENGTH = 500
_MAX_NAMES = 2000
# The model sees a result that is not an object under the key `result`.
_RESULT_PREFIX = "result."

# A wrapper is an undeclared object that middleware puts around a response, such as `{"data": ...}`.
_MAX_WRAPPER_KEYS = 20


def parse_fields(
    definition: Definition, given: Iterable[Any], *, promises_schema: bool, at: str | None
) -> list[str] | None:
    """Returns all the paths in a call's `fields` arguments, or None for the whole result.

    Raises a Problem for an invalid path, and reports a hidden field as if it did not exist. Without `promises_schema`,
    a read's paths are checked later against its response, and a write's paths may start with a wrapper's key.
    """
    path_lists = [_read_paths(argument) for argument in given]
    all_paths = [path for path_list in path_lists for path in path_list]
    if not all_paths:
        return None
    _check_size(all_paths)
    if "result" in all_paths and _is_declared_as_list(definition, "result"):
        return None
    # The paths of one argument may start at the root, and those of the other at the rows.
    from_root = (path for path_list in path_lists for path in _from_root(definition, path_list, at))
    paths = list(dict.fromkeys(from_root))
    for path in paths:
        if not path or WILDCARDS.intersection(split_path(path)):
            raise invalid_argument(
                "fields", f"{excerpt(path)!r} is not a valid path. Name each field, without '*' or '**'"
            )
        if promises_schema or not (definition.operation.read_only or _may_enter_wrapper(definition, path)):
            _check_declared(definition, path)
    return paths


def _read_paths(given: Any) -> list[str]:
    paths = decode_json_text("fields", given)
    if paths in (None, ""):
        return []
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        raise invalid_argument("fields", 'must be a list of paths, such as ["id", "items.name"]')
    return paths


def _check_size(paths: list[str]) -> None:
    if len(paths) > _MAX_PATHS or max(map(len, paths)) > _MAX_PATH_LENGTH:
        raise invalid_argument(
            "fields", f"takes at most {_MAX_PATHS} paths, each of at most {_MAX_PATH_LENGTH} characters"
        )
    if sum(path.count(".") + 1 for path in paths) > _MAX_NAMES:
        raise invalid_argument("fields", f"takes at most {_MAX_NAMES} dot-separated names in total")


def _from_root(definition: Definition, paths: list[str], at: str | None) -> list[str]:
    """If no path leads to `pick.at`, the paths start at its rows, as those of `pick.where` do."""
    paths = [path.removeprefix(_RESULT_PREFIX) if _is_declared_as_list(definition, path) else path for path in paths]
    names = [name for name in split_path(at or "") if not name.isdecimal()]
    first_names = {name for path in paths for name in split_path(path)[:1]}
    if not names or at == "result" or not first_names.isdisjoint(names):
        return paths
    full_paths = (f"{quoted_path(names)}.{path}" for path in paths)
    schema = definition.output.result_schema
    return [full if path and can_hold(schema, full) else path for path, full in zip(paths, full_paths, strict=True)]


def _is_declared_as_list(definition: Definition, path: str) -> bool:
    """Whether the route declares a list whose members cannot have this path, so that `result` means the list itself."""
    schema = definition.output.result_schema
    return "object" not in types_of(schema, schema.get("$defs", {})) and not can_hold(schema, path)


def _check_declared(definition: Definition, path: str) -> None:
    schema = definition.output.result_schema
    # The columns of a CSV text are not declared.
    if definition.operation.output.is_json and not can_hold(schema, path):
        raise invalid_argument("fields", missing_field_message(path, *declared_dead_end(schema, path)))


def _may_enter_wrapper(definition: Definition, path: str) -> bool:
    """Whether the path starts with an undeclared name, and continues with a path that the route declares."""
    schema, names = definition.output.result_schema, split_path(path)
    suffixes = (".".join(names[start:]) for start in range(1, min(len(names), MAX_WRAPPER_DEPTH + 1)))
    return not can_hold(schema, names[0]) and (
        path in WRAPPER_KEYS or any(can_hold(schema, suffix) for suffix in suffixes)
    )


def wrapped_parts(definition: Definition, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields the path and value of each undeclared member in which a wrapper may hold the route's own response."""
    schema = definition.output.result_schema
    level = [(key, member) for key, member in _wrapper_members(value) if not can_hold(schema, key)]
    for _ in range(MAX_WRAPPER_DEPTH):
        yield from ((path, member) for path, member in level if member is None or type(member) in (dict, list))
        level = [(f"{path}.{key}", inner) for path, member in level for key, inner in _wrapper_members(member)]


def _wrapper_members(value: Any) -> Iterable[tuple[str, Any]]:
    """Returns an object's members, or nothing if the object has too many to be a wrapper."""
    return value.items() if type(value) is dict and len(value) <= _MAX_WRAPPER_KEYS else ()


def kept_paths(definition: Definition, value: Any, fields: list[str]) -> PathSet:
    """The paths to keep: these fields, and the pagination fields of a list. A list may show only its first rows."""
    paths = [path for field in fields for path in _possible_paths(definition, value, field)]
    wanted = PathSet.of(paths)
    pagination = pagination_fields(value)
    if pagination and any(_keeps_location(wanted, location) for location in lists_in(value)):
        return PathSet.of([*paths, *map(quoted_path, pagination)])
    return wanted


async def check_fields(definition: Definition, samples: AsyncIterable[Any], fields: list[str]) -> None:
    """Raises a Problem for a path that is in none of the samples, which together show the whole response."""
    problems: dict[str, Problem] = {}
    async for sample in samples:
        for field in list(problems) or fields:
            try:
                for path in _full_paths(definition, sample, field):
                    _check_present(definition, sample, path)
                problems.pop(field, None)
            except Problem as problem:
                problems.setdefault(field, problem)
        if not problems:
            return
    raise next(iter(problems.values()))


def _check_present(definition: Definition, value: Any, path: str) -> None:
    missing = dead_end(value, DottedPath.parse(path))
    if missing is None and definition.operation.read_only and not _is_in_response(definition, value, path):
        _check_declared(definition, path)
    if missing and not _is_declared_but_absent(definition, path, *missing):
        raise invalid_argument("fields", missing_field_message(path, *missing))


def _possible_paths(definition: Definition, value: Any, field: str) -> list[str]:
    """The field's full paths. If the first rows lack the field, each path at which a later row may have it."""
    paths = _full_paths(definition, value, field)
    if any(has_path(value, DottedPath.parse(path)) for path in paths):
        return paths
    parsed = DottedPath.parse(field)
    parts = wrapped_parts(definition, value) if can_hold(definition.output.result_schema, field) else ()
    prefixes = [prefix for prefix, part in parts if type(part) is list or (part and parsed.enter(part))]
    return [field, *paths, *(f"{prefix}.{field}" for prefix in prefixes)]


def _full_paths(definition: Definition, value: Any, field: str) -> list[str]:
    """The paths in the response that a field stands for."""
    if type(value) is list and field.startswith(_RESULT_PREFIX) and not has_path(value, DottedPath.parse(field)):
        return [field.removeprefix(_RESULT_PREFIX)]
    return _paths_in_wrapper(definition, value, field) or [field]


def _paths_in_wrapper(definition: Definition, value: Any, path: str) -> list[str]:
    """Returns the full paths at which a declared path, as `describe_tool` lists it, lies in a wrapped response."""
    parsed = DottedPath.parse(path)
    if type(value) is not dict or parsed.enter(value) or not can_hold(definition.output.result_schema, path):
        return []
    parts = [(prefix, part) for prefix, part in wrapped_parts(definition, value) if not dead_end(part, parsed)]
    prefixes = [prefix for prefix, part in parts if has_path(part, parsed)]
    if not prefixes:
        # An empty list has no fields, so the path cannot be found in it.
        prefixes = [prefix for prefix, part in parts if part == [] or prefix in WRAPPER_KEYS]
    # Only the shallowest matches count.
    return [f"{prefix}.{path}" for prefix in prefixes if prefix.count(".") == prefixes[0].count(".")]


def _is_in_response(definition: Definition, value: Any, path: str) -> bool:
    """Whether the response has the path, or has its first key as an undeclared member."""
    parsed = DottedPath.parse(path)
    step = parsed.enter(value) if type(value) is dict else None
    if step and not can_hold(definition.output.result_schema, step[0]):
        return True
    return has_path(value, parsed)


def _keeps_location(wanted: PathSet, location: Location) -> bool:
    for key in location:
        if not wanted.is_match:
            wanted = wanted.after(str(key))
    return bool(wanted.remaining)


def _is_declared_but_absent(definition: Definition, path: str, found: str, names: list[str]) -> bool:
    """Whether the path is declared, but this response leaves it out, as with `exclude_none`."""

    def is_declared(path: str) -> bool:
        return can_hold(definition.output.result_schema, path, undeclared=False)

    # If none of the keys that are present is declared, the response is wrapped, and nothing was left out.
    return is_declared(path) and any(is_declared(f"{found}.{name}".lstrip(".")) for name in names)
