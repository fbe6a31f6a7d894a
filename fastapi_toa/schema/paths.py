"""Dotted paths to the fields of a result, followed through a value or through its schema.

A path passes through lists and unions. `*` is any one key, and `**` any depth.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .walk import DEFS, Schema, map_children, types_of, unused

_ANY_KEY, _ANY_DEPTH = "*", "**"
_WILDCARDS = {_ANY_KEY, _ANY_DEPTH}
_ALTERNATIVES = ("anyOf", "oneOf", "allOf", "prefixItems")
_ABOUT_KEYS = ("properties", "additionalProperties", "patternProperties", "propertyNames", "$defs")
_SAMPLES = ("const", "enum", "default", "examples")
_SEPARATOR = re.compile(r"(?<=[^.])[ _-]")


_Rests = frozenset[tuple[str, ...]]
Normalize = Callable[[str], str]


class Paths:
    """A set of paths, as a state machine that is walked through a result key by key.

    `rests` are the parts of the paths that remain at this point, and `end_here` says that one path is used up.
    Steps are cached, so a key of a large result costs the same however many paths there are.
    """

    def __init__(self, rests: _Rests, known: dict[_Rests, Paths], normalize: Normalize | None) -> None:
        self.rests = rests
        self.end_here = () in rests
        self.named_keys = {part for rest in rests for part in rest[: 1 + rest.count(_ANY_DEPTH)]} - _WILDCARDS
        self._known = known
        self._normalize = normalize
        self._steps: dict[str | None, Paths] = {}
        known[rests] = self

    @classmethod
    def of(cls, paths: Iterable[str], normalize: Normalize | None = None) -> Paths:
        """With `normalize`, a key matches each name for which that function gives the same text."""
        split = (list(map(normalize or str, path.split("."))) for path in paths)
        rests = ((*parts[:-1], _ANY_KEY if parts[-1] == _ANY_DEPTH else parts[-1]) for parts in split)
        return cls(frozenset(rests), {}, normalize)

    def after(self, key: str | None) -> Paths:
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

    def _step(self, key: str | None) -> Paths:
        rests = frozenset(onward for rest in self.rests for onward in _after(rest, key))
        return self._known.get(rests) or Paths(rests, self._known, self._normalize)


def fold(name: str) -> str:
    """A name without its case and separators, so that `shareToken` is `share_token`. `_id` is still not `id`."""
    return _SEPARATOR.sub("", name).lower()


def _after(rest: tuple[str, ...], key: str | None) -> Iterator[tuple[str, ...]]:
    if not rest:
        return
    if rest[0] == _ANY_DEPTH:
        yield rest
        yield from _after(rest[1:], key)
    elif rest[0] in (key, _ANY_KEY):
        yield rest[1:]
    elif key and "." in key and rest[: len(parts := tuple(key.split(".")))] == parts:
        yield rest[len(parts) :]


def without(value: Any, paths: Paths) -> Any:
    """A copy that lacks the fields at these paths."""
    if not paths.rests:
        return value
    if type(value) is list:
        return [without(item, paths) for item in value]
    if type(value) is not dict:
        return value
    return {key: without(member, onward) for key, member in value.items() if not (onward := paths.after(key)).end_here}


def only(value: Any, paths: Paths) -> Any:
    """A copy that has just the fields at these paths."""
    if paths.end_here:
        return value
    if type(value) is list:
        return [only(item, paths) for item in value]
    if type(value) is not dict:
        return value
    return {key: only(member, onward) for key, member in value.items() if (onward := paths.after(key)).rests}


def key_at(value: Mapping[str, Any], path: str) -> str | None:
    """The longest key with which the path starts. A key may hold dots."""
    while path not in value:
        if "." not in path:
            return None
        path = path.rpartition(".")[0]
    return path


def values_at(value: Any, path: str) -> list[Any]:
    """What a path without wildcards leads to, with every list opened."""
    if type(value) is list:
        return [found for member in value for found in values_at(member, path)]
    if not path:
        return [value]
    key = key_at(value, path) if type(value) is dict else None
    return [] if key is None else values_at(value[key], path[len(key) + 1 :])


def lost_in(value: Any, path: str) -> tuple[str, list[str]] | None:
    """For a path that is nowhere in the value: the part of it that is there, and the names that follow that part.

    None also where nothing can be told, since the path meets only null and empty lists.
    """
    level, rest = [value], path
    while rest:
        found = [each for each in values_at(level, "") if each is not None and each != {}]
        objects = [each for each in found if type(each) is dict]
        key = next((key for each in objects if (key := key_at(each, rest)) is not None), None)
        if key is None:
            names = list(dict.fromkeys(name for each in objects for name in each))
            return (path.removesuffix(rest).removesuffix("."), names) if found else None
        level, rest = [each[key] for each in objects if key in each], rest[len(key) + 1 :]
    return None


def schema_without(schema: Schema, paths: Paths) -> Schema:
    """The schema of `without(value, paths)`. A definition is copied for each place at which it loses other fields."""
    originals: Mapping[str, Schema] = schema.get("$defs", {})
    names: dict[tuple[str, Paths], str] = {}
    pending: list[tuple[str, Paths]] = []

    def change(node: Schema, here: Paths) -> Schema:
        result = map_children({k: v for k, v in node.items() if k not in _ABOUT_KEYS}, lambda each: change(each, here))
        result |= {keyword: without(node[keyword], here) for keyword in _SAMPLES if keyword in node}
        if "$ref" in node:
            place = node["$ref"].removeprefix(DEFS), here
            if place not in names:
                names[place] = unused(place[0], set(names.values()))
                pending.append(place)
            result["$ref"] = DEFS + names[place]
        if "properties" in node:
            kept = {name: field for name, field in node["properties"].items() if not here.after(name).end_here}
            result["properties"] = {name: change(field, here.after(name)) for name, field in kept.items()}
        if "required" in node:
            result["required"] = [name for name in node["required"] if not here.after(name).end_here]
        if "additionalProperties" in node or "patternProperties" in node:
            result["additionalProperties"] = map_values(node, here)
        return result

    def map_values(node: Schema, here: Paths) -> Schema | bool:
        values = True if "patternProperties" in node else node["additionalProperties"]
        if not isinstance(values, dict):
            return bool(values)
        usual = here.after(None)
        # One schema cannot say that the values of some keys lose more than the others.
        differ = any(here.after(key).rests - usual.rests - {()} for key in here.named_keys)
        return differ or change(values, usual)

    root = change(schema, paths)
    definitions = {}
    while pending:
        place = pending.pop()
        definitions[names[place]] = change(originals[place[0]], place[1])
    return root | {"$defs": dict(sorted(definitions.items()))} if definitions else root


def alternatives(schema: Schema, definitions: Mapping[str, Schema], *, through_lists: bool) -> Iterator[Schema]:
    """The plain schemas that may describe the value at one place, with references and unions opened."""
    pending, seen = [schema], set()
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        inner = [each for keyword in _ALTERNATIVES[: None if through_lists else -1] for each in node.get(keyword, ())]
        if "$ref" in node:
            inner.append(definitions.get(node["$ref"].removeprefix(DEFS), {}))
        if through_lists and node.get("type") == "array":
            inner.append(node.get("items", {}))
        if not inner or "properties" in node:
            yield node
        pending += reversed(inner)


def objects_at(schema: Schema, root: Schema) -> Iterator[Schema]:
    """The objects that a part of `root` may describe, itself or as members of lists."""
    found = alternatives(schema, root.get("$defs", {}), through_lists=True)
    return (node for node in found if "object" in types_of(node, {}))


def other_values(node: Schema) -> list[Schema]:
    """The schemas of the keys that an object does not name. A model has none, unless it allows extras."""
    extras = node.get("additionalProperties", not node.keys() & {"properties", "patternProperties"})
    return [*node.get("patternProperties", {}).values(), *([{} if extras is True else extras] * (extras is not False))]


def can_hold(schema: Schema, path: str, normalize: Normalize | None = None, *, undeclared: bool = True) -> bool:
    """Whether a result may have this path. With `undeclared=False`, a part that may hold anything does not count."""
    pending, seen = [(schema, Paths.of([path], normalize))], set()
    while pending:
        place, here = pending.pop()
        if here.end_here:
            return True
        for node in objects_at(place, schema) if here.rests else ():
            if (id(node), here) in seen:
                continue
            seen.add((id(node), here))
            fields = node.get("properties", {})
            pending += ((field, here.after(name)) for name, field in fields.items())
            for values in other_values(node):
                if values:
                    pending += ((values, here.after(key)) for key in (None, *here.named_keys - fields.keys()))
                elif undeclared:
                    return True
    return False


def through_maps(schema: Schema, path: str) -> list[str]:
    """The path, and each spelling of it with `*` for the keys of a map that it passes through unnamed.

    On `dict[str, User]`, `token` could name a key of the map, but more likely means `*.token`.
    """
    names = path.split(".")
    found = [path]
    # Each entry is a place in the schema, the spelling so far, and how many of the path's names that has used.
    pending: list[tuple[Schema, tuple[str, ...], int]] = [(schema, (), 0)]
    seen: set[tuple[int, tuple[str, ...], int]] = set()
    while pending:
        place, spelled, used = pending.pop()
        if used == len(names) or names[used] == _ANY_DEPTH:
            found.append(".".join([*spelled, *names[used:]]))
            continue
        name = names[used]
        for node in objects_at(place, schema):
            if (id(node), spelled, used) in seen:
                continue
            seen.add((id(node), spelled, used))
            declared = node.get("properties", {}).items()
            fields = [field for key, field in declared if fold(name) in (_ANY_KEY, fold(key))]
            pending += ((inner, (*spelled, name), used + 1) for inner in (*fields, *other_values(node)))
            if name != _ANY_KEY:
                pending += ((values, _with_any_key(spelled), used) for values in other_values(node) if values)
            if "properties" not in node and {} in other_values(node):
                found.append(".".join([*spelled, *names[used:]]))
    return list(dict.fromkeys(found))


def _with_any_key(spelled: tuple[str, ...]) -> tuple[str, ...]:
    """Maps may nest without end, so past a few levels any depth counts."""
    if spelled[-1:] == (_ANY_DEPTH,):
        return spelled
    return (*spelled, _ANY_DEPTH if spelled[-3:] == (_ANY_KEY,) * 3 else _ANY_KEY)


def names_where_lost(schema: Schema, path: str) -> tuple[str, list[str]]:
    """For a path that the schema cannot hold: the part of it that holds, and the fields that are there."""
    places, held = [schema], []
    for part in path.split("."):
        nodes = list(objects_at({"anyOf": places}, schema))
        onward = [node["properties"][part] for node in nodes if part in node.get("properties", {})]
        onward += (values for node in nodes for values in other_values(node))
        if not onward:
            break
        places = onward
        held.append(part)
    return ".".join(held), list(dict.fromkeys(name for node in nodes for name in node.get("properties", ())))
