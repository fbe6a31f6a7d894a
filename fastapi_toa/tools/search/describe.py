"""The answer of `describe_tool`, within 8 kB.

What does not fit is folded into a short note with an `at`, which a second call opens. An `at` is `description`, or a
dotted path that starts with `input` or `result_fields`. With `#40` after it, it goes on from that member or character.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

from ...core.names import fold, unique_name
from ...core.problems import Problem, excerpt, invalid_argument
from ...schema.choices import fields_of, objects_at, resolve
from ...schema.walk import Schema, reached_from, rewrite, walk_schema
from ...values.paths import DottedPath
from ..catalog.definition import Definition

MOST_BYTES = 8000

# What the description and the result's fields may each take, however large the input is.
_SHARE = 2000
_NAMES_BYTES, _NOTE_BYTES, _KEYWORD_BYTES, _LONGEST_AT = 600, 160, 500, 500
_MOST_OPEN_VARIANTS = 3
_UNIONS = ("anyOf", "oneOf", "allOf")
_NULL: Schema = {"type": "null"}


def describe(definition: Definition, at: str = "") -> dict[str, Any]:
    """The whole tool, or the part that `at` names. Raises a Problem if it names none."""
    schema = rewrite(definition.input_schema, _shortened)
    result = definition.output.result_schema if definition.operation.output.is_json else {}
    if at:
        return _part(definition, schema, result, at)
    fields = _result_fields(result, "") or []
    answer = {
        "name": definition.name,
        "title": _cut(definition.title, _KEYWORD_BYTES),
        "description": definition.description,
        "read_only": definition.operation.read_only,
        "input": schema,
        "result_fields": fields,
    }
    more = []
    for key, whole in (("result_fields", fields), ("description", definition.description)):
        if (excess := _size(answer) - MOST_BYTES) > 0 and _size(whole) > _SHARE:
            answer[key] = shown = _start_of(whole, max(_SHARE, _size(whole) - excess - _NOTE_BYTES))
            more += [{"at": f"{key}#{len(shown)}"}] * (len(shown) < len(whole))
            answer |= {"more": more} if more else {}
    if _size(answer) > MOST_BYTES:
        answer["input"] = _Folder(schema).opened(schema, "input", MOST_BYTES - _size(answer | {"input": {}}), start=0)
    return answer


def _part(definition: Definition, schema: Schema, result: Schema, at: str) -> dict[str, Any]:
    if _size(at) > _LONGEST_AT:
        raise invalid_argument("at", f"takes at most {_LONGEST_AT} characters")
    place = re.fullmatch(r"(.*?)(?:#([0-9]{1,9}))?", at, re.DOTALL)
    assert place
    path, start = place[1], int(place[2] or 0)
    key, _, rest = path.partition(".")
    if key not in ("input", "result_fields") and path != "description":
        # A model may well give a bare path.
        is_result = key not in schema.get("properties", {}) and _result_fields(result, path) is not None
        key, rest = "result_fields" if is_result else "input", path
        path = f"{key}.{rest}".rstrip(".")
    answer: dict[str, Any] = {"name": definition.name, "at": at}
    room = MOST_BYTES - _size(answer | {key: "", "more": [{"at": f"{path}#{10**9}"}]})
    if key == "input":
        folder = _Folder(schema)
        return answer | {key: folder.opened(folder.find(rest), path, room, start=start)}
    whole = definition.description if key == "description" else _result_fields(result, rest)
    if whole is None:
        raise _no_such_part(at, _result_fields(result, "") or ())
    answer[key] = shown = _start_of(whole[start:], room)
    end = start + max(len(shown), 1)
    return answer | {"more": [{"at": f"{path}#{end}"}]} if end < len(whole) else answer


def _no_such_part(at: str, names: Iterable[str]) -> Problem:
    there = ", ".join(_start_of(list(names), _SHARE)) or "nothing"
    return invalid_argument("at", f"has {excerpt(at)!r}, which is not there; that place holds: {there}")


def _result_fields(schema: Schema, path: str) -> list[str] | None:
    """The declared paths one and two levels beneath this one. None if the result has no such path."""

    def fields(places: list[Schema]) -> dict[str, list[Schema]]:
        return fields_of(objects_at({"anyOf": places}, schema))

    level, rest = fields([schema]), DottedPath.parse(path)
    while rest:
        if (step := rest.enter(level)) is None:
            return None
        name, rest = step
        level = fields(level[name])
    paths = [*level, *(f"{name}.{inner}" for name, places in level.items() for inner in fields(places))]
    return [f"{path}.{each}" for each in paths] if path else paths


def _shortened(node: Schema) -> Schema:
    """A schema that says the same in fewer words: no title that repeats a name, and null as one more type."""
    for name, field in node.get("properties", {}).items():
        if "properties" in field or fold(str(field.get("title", ""))) == fold(name):
            field.pop("title", None)
    if node.get("default", ...) is None:
        del node["default"]
    others = [each for each in node.get("anyOf", ()) if each != _NULL]
    if len(others) == 1 < len(node["anyOf"]) and isinstance(others[0].get("type"), str) and "const" not in others[0]:
        del node["anyOf"]
        node = others[0] | node | {"type": [others[0]["type"], "null"]}
        if None not in node.get("enum", [None]):
            node["enum"] = [*node["enum"], None]
    return node


class _Member(NamedTuple):
    """A field of an object, a variant of a union, or a value of an enum. `keyword` is where its parent holds it."""

    keyword: str
    name: str
    value: Any


class _Folder:
    """Writes parts of one input schema within a number of bytes. References are written out, or folded."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._definitions: Mapping[str, Schema] = root.get("$defs", {})

    def find(self, path: str) -> Schema:
        node, rest = self._root, DottedPath.parse(path)
        while rest:
            members = self._members(self._core(node))
            named = {each.name: each.value for each in members if each.keyword != "enum"}
            if (step := rest.enter(named)) is None:
                raise _no_such_part(path, named)
            name, rest = step
            node = named[name]
        return node

    def opened(
        self, node: Schema, path: str, room: int, *, start: int | None = None, above: frozenset[str] = frozenset()
    ) -> Schema | None:
        """The node with its members in view, or None if they do not fit.

        With a `start`, it was asked for, and has as many members from that one as fit.
        """
        if not start and _size(node) <= room and not any("$ref" in each for each in walk_schema(node)):
            return node
        if node.get("$ref") in above:
            return None
        above |= {node["$ref"]} if "$ref" in node else set()
        node = self._resolved(node)
        own = self._own_keywords(node, room // 4)
        if start is None and own.get("description") != node.get("description"):
            own["at"] = path
        if wrapped := _wrapped_in(node):
            keyword, inner = wrapped
            frame = own | {keyword: {} if keyword == "items" else [{}, _NULL]}
            shown = self.opened(inner, path, room - _size(frame), start=start, above=above)
            return None if shown is None else own | {keyword: shown if keyword == "items" else [shown, _NULL]}

        members = self._members(node)[start or 0 :]
        shown_members = [each._replace(value=self._smallest(each, path)) for each in members]
        if _size(_assembled(own, node, shown_members)) > room:
            if start is None:
                return None
            left = room - _size(own) - _size(path) - _NAMES_BYTES - _NOTE_BYTES
            sizes = accumulate(_size([each.name, each.name, each.value]) for each in shown_members)
            count = sum(size <= left for size in sizes)
            # One that is too large even alone is passed over.
            onward = max(count, 1)
            own["more"] = {"at": f"{path}#{start + onward}"} | _names_of(members[onward:])
            shown_members = shown_members[:count]
        elif start is None and sum(each.keyword in _UNIONS for each in members) > _MOST_OPEN_VARIANTS:
            # A model needs one variant, and picks it by name.
            return None

        spare = room - _size(_assembled(own, node, shown_members))
        folded = [index for index, each in enumerate(shown_members) if each.value is not members[index].value]
        for index in sorted(folded, key=lambda index: _size(members[index].value)):
            member, taken = members[index], _size(shown_members[index].value)
            if fuller := self.opened(member.value, f"{path}.{member.name}", spare + taken, above=above):
                shown_members[index] = member._replace(value=fuller)
                spare -= _size(fuller) - taken
        return _assembled(own, node, shown_members)

    def _smallest(self, member: _Member, path: str) -> Any:
        """A member's value, or the note that stands for it if that is shorter."""
        if member.keyword == "enum":
            return member.value
        node = self._resolved(member.value)
        note = {"type": node["type"]} if "type" in node else {}
        if "description" in node:
            note["description"] = _cut(node["description"], _NOTE_BYTES)
        note |= {"at": f"{path}.{member.name}"} | _names_of(self._members(self._core(node)))
        return note if _size(note) < _size(member.value) or reached_from(member.value, {}) else member.value

    def _members(self, node: Schema) -> list[_Member]:
        members = [_Member("properties", name, field) for name, field in node.get("properties", {}).items()]
        if isinstance(node.get("additionalProperties"), dict):
            members.append(_Member("additionalProperties", "*", node["additionalProperties"]))
        for keyword in _UNIONS:
            for variant in node.get(keyword, ()):
                name = unique_name(self._variant_name(variant), {each.name for each in members})
                members.append(_Member(keyword, name, variant))
        return members + [_Member("enum", "", value) for value in node.get("enum", ())]

    def _variant_name(self, variant: Schema) -> str:
        """The value that tells it from the others, or else its model's name, or its type."""
        node = self._resolved(variant)
        tags = (field["const"] for field in node.get("properties", {}).values() if "const" in field)
        return excerpt(str(next(tags, None) or node.get("title") or node.get("type") or "variant"), 60)

    def _own_keywords(self, node: Schema, room: int) -> Schema:
        """All but its members. One that is long, such as an example, is left out."""
        skipped = {"properties", "required", "enum", "items", "$defs", "description", *_UNIONS}
        own = {"description": _cut(node["description"], room)} if "description" in node else {}
        for keyword, value in node.items():
            is_member = keyword in skipped or (keyword == "additionalProperties" and isinstance(value, dict))
            is_short = _size(value) <= _KEYWORD_BYTES and _size(own | {keyword: value}) <= room + _KEYWORD_BYTES
            if not is_member and is_short and not reached_from({keyword: value}, {}):
                own[keyword] = value
        return own

    def _resolved(self, node: Schema) -> Schema:
        return resolve(node, self._definitions)

    def _core(self, node: Schema) -> Schema:
        """What a list or a nullable holds. A path passes through both with no mark."""
        seen = []
        while node not in seen and (wrapped := _wrapped_in(self._resolved(node))):
            seen.append(node)
            node = wrapped[1]
        return self._resolved(node)


def _wrapped_in(node: Schema) -> tuple[str, Schema] | None:
    if isinstance(node.get("items"), dict):
        return "items", node["items"]
    choices = node.get("anyOf", ())
    return ("anyOf", choices[0]) if len(choices) == 2 and choices[1] == _NULL else None


def _assembled(own: Schema, node: Schema, members: list[_Member]) -> Schema:
    schema = dict(own)
    for keyword, name, value in members:
        if keyword == "properties":
            schema.setdefault(keyword, {})[name] = value
        elif keyword == "additionalProperties":
            schema[keyword] = value
        else:
            schema.setdefault(keyword, []).append(value)
    required = [name for name in node.get("required", ()) if name in schema.get("properties", ())]
    return schema | {"required": required} if required else schema


def _names_of(members: list[_Member]) -> dict[str, list[Any]]:
    """As many of their names as a note holds, with "…" after them if there are more."""
    if not members:
        return {}
    keyword = members[0].keyword
    names = [each.value if keyword == "enum" else each.name for each in members if each.keyword == keyword]
    shown = _start_of(names, _NAMES_BYTES)
    kind = "values" if keyword == "enum" else "variants" if keyword in _UNIONS else "fields"
    return {kind: [*shown, "…"] if len(shown) < len(names) else shown}


def _cut(text: str, room: int) -> str:
    shown = _start_of(text, room)
    return text if shown == text else f"{shown}…"


def _start_of(whole: Any, room: int) -> Any:
    """As much of a text or a list as fits."""
    sizes: Iterator[int] = (_size(each) + (-2 if isinstance(whole, str) else 2) for each in whole)
    return whole[: sum(1 for _ in takewhile(lambda size: size <= room - 2, accumulate(sizes)))]


def _size(value: Any) -> int:
    """With spaces and escapes, as a host that writes the JSON anew may send it."""
    return len(json.dumps(value))
