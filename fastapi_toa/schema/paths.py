"""Follows dotted paths through a schema, to check them or to remove them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..core.names import fold, unique_name
from ..values.paths import DeadEnd, split_path
from ..values.pathset import ANY_DEPTH, ANY_KEY, Normalize, PathSet, without_paths
from .choices import Definitions, choices_of, fields_of, objects_at, other_values
from .walk import DEFS, Schema, map_children

_KEY_KEYWORDS = ("properties", "additionalProperties", "patternProperties", "propertyNames", "$defs")
_VALUE_KEYWORDS = ("const", "enum", "default", "examples")


def schema_without(schema: Schema, paths: PathSet) -> Schema:
    """The schema of `without_paths(value, paths)`. A definition is copied for each set of paths that it loses."""
    originals: Mapping[str, Schema] = schema.get("$defs", {})
    names: dict[tuple[str, PathSet], str] = {}
    pending: list[tuple[str, PathSet]] = []

    def change(node: Schema, node_paths: PathSet) -> Schema:
        result = map_children(
            {key: value for key, value in node.items() if key not in _KEY_KEYWORDS},
            lambda child: change(child, node_paths),
        )
        result |= {keyword: without_paths(node[keyword], node_paths) for keyword in _VALUE_KEYWORDS if keyword in node}
        if "$ref" in node:
            place = node["$ref"].removeprefix(DEFS), node_paths
            if place not in names:
                names[place] = unique_name(place[0], set(names.values()))
                pending.append(place)
            result["$ref"] = DEFS + names[place]
        if "properties" in node:
            kept = {name: field for name, field in node["properties"].items() if not node_paths.after(name).is_match}
            result["properties"] = {name: change(field, node_paths.after(name)) for name, field in kept.items()}
        if "required" in node:
            result["required"] = [name for name in node["required"] if not node_paths.after(name).is_match]
        if "additionalProperties" in node or "patternProperties" in node:
            result["additionalProperties"] = map_values(node, node_paths)
        return result

    def map_values(node: Schema, node_paths: PathSet) -> Schema | bool:
        values = True if "patternProperties" in node else node["additionalProperties"]
        if not isinstance(values, dict):
            return bool(values)
        any_key_paths = node_paths.after(None)
        # One schema cannot say that the values of some keys lose more than the others.
        keys_differ = any(
            node_paths.after(key).remaining - any_key_paths.remaining - {()} for key in node_paths.named_keys
        )
        return keys_differ or change(values, any_key_paths)

    root = change(schema, paths)
    definitions = {}
    while pending:
        place = pending.pop()
        definitions[names[place]] = change(originals[place[0]], place[1])
    if definitions:
        root["$defs"] = dict(sorted(definitions.items()))
    return root


def can_hold(schema: Schema, path: str, normalize: Normalize | None = None, *, undeclared: bool = True) -> bool:
    """Whether a result may have this path. With `undeclared=False`, a part that may hold anything does not count."""
    pending, seen = [(schema, PathSet.of([path], normalize))], set()
    while pending:
        place, node_paths = pending.pop()
        if node_paths.is_match:
            return True
        if not node_paths.remaining or (id(place), node_paths) in seen:
            continue
        seen.add((id(place), node_paths))
        for node in objects_at(place, schema):
            fields = node.get("properties", {})
            pending += ((field, node_paths.after(name)) for name, field in fields.items())
            for values in other_values(node):
                if values:
                    pending += (
                        (values, node_paths.after(key)) for key in (None, *node_paths.named_keys - fields.keys())
                    )
                elif undeclared:
                    return True
    return False


def through_maps(schema: Schema, path: str) -> list[str]:
    """The path, and each variant of it with `*` inserted where the path skips the keys of a map.

    On `dict[str, User]`, `token` could name a key of the map, but more likely means `*.token`.
    """
    names = split_path(path)
    found = [path]
    # Each entry is a place in the schema, the variant so far, and the number of the path's names used so far.
    pending: list[tuple[Schema, tuple[str, ...], int]] = [(schema, (), 0)]
    seen: set[tuple[int, tuple[str, ...], int]] = set()
    while pending:
        place, variant, used = pending.pop()
        if used == len(names) or names[used] == ANY_DEPTH:
            found.append(".".join([*variant, *names[used:]]))
            continue
        if (id(place), variant, used) in seen:
            continue
        seen.add((id(place), variant, used))
        name = names[used]
        for node in objects_at(place, schema):
            declared = node.get("properties", {}).items()
            fields = [field for key, field in declared if fold(name) in (ANY_KEY, fold(key))]
            pending += ((inner, (*variant, name), used + 1) for inner in (*fields, *other_values(node)))
            if name != ANY_KEY:
                pending += ((values, _with_any_key(variant), used) for values in other_values(node) if values)
            if "properties" not in node and {} in other_values(node):
                found.append(".".join([*variant, *names[used:]]))
    return list(dict.fromkeys(found))


def _with_any_key(variant: tuple[str, ...]) -> tuple[str, ...]:
    """Appends `*`, or `**` after three levels, since maps can nest without limit."""
    if variant[-1:] == (ANY_DEPTH,):
        return variant
    return (*variant, ANY_DEPTH if variant[-3:] == (ANY_KEY,) * 3 else ANY_KEY)


def declared_dead_end(schema: Schema, path: str) -> DeadEnd:
    """For a path that the schema cannot hold, returns the valid prefix and the fields available there."""
    places, valid_parts, nodes = [schema], [], []
    for part in split_path(path):
        nodes = objects_at({"anyOf": places}, schema)
        children = [node["properties"][part] for node in nodes if part in node.get("properties", {})]
        children += (values for node in nodes for values in other_values(node))
        if not children:
            break
        places = children
        valid_parts.append(part)
    return DeadEnd(".".join(valid_parts), list(fields_of(nodes)))


class DeclaredField(NamedTuple):
    """A field at any depth of a schema, with the plain schemas that its value may fit. `*` is any key of a map."""

    path: tuple[str, ...]
    schema: Schema
    choices: list[Schema]
    is_required: bool


def declared_fields(
    root: Schema, definitions: Definitions, *, through_collections: bool = True
) -> Iterator[DeclaredField]:
    """The root and every field below it, shallow ones first. A model that is used several times is opened once.

    Without `through_collections`, lists and maps are not opened.
    """
    pending: deque[tuple[tuple[str, ...], Schema, bool]] = deque([((), root, True)])
    seen = set()
    while pending:
        path, schema, is_required = pending.popleft()
        choices = choices_of(schema, definitions, through_lists=through_collections)
        yield DeclaredField(path, schema, choices, is_required)
        for choice in choices:
            members = list(choice.get("properties", {}).items())
            if through_collections:
                members += ((ANY_KEY, values) for values in other_values(choice) if values)
            # `id(choice)` would not work, since a merged `allOf` is a new object each time.
            identity = tuple((name, id(member)) for name, member in members)
            if identity not in seen:
                seen.add(identity)
                required = choice.get("required", ())
                pending += (((*path, name), member, name in required) for name, member in members)
