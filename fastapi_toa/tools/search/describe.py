"""Builds the result of `describe_tool`, which is at most 8 kB.

A part that does not fit is folded: it is replaced by a short note with an `at`, which a second call can open. An `at`
is `description`, or a dotted path that starts with `input` or `result_fields`. A suffix such as `#40` continues from
that member or character.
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

MAX_BYTES = 8000

# The description and the result's fields can each use this much, however large the input schema is.
_RESERVED_BYTES = 2000
_NAMES_BYTES = 600
_NOTE_BYTES = 160
_KEYWORD_BYTES = 500
_MAX_AT_LENGTH = 500
_MAX_OPEN_VARIANTS = 3
_UNIONS = ("anyOf", "oneOf", "allOf")
_NULL: Schema = {"type": "null"}


def describe(definition: Definition, at: str = "") -> dict[str, Any]:
    """Describes the whole tool, or the part that `at` names. Raises a Problem if there is no such part."""
    schema = rewrite(definition.input_schema, _compact)
    result_schema = definition.output.result_schema if definition.operation.output.is_json else {}
    if at:
        return _describe_part(definition, schema, result_schema, at)
    fields = _result_fields(result_schema, "") or []
    described = {
        "name": definition.name,
        "title": _ellipsize(definition.title, _KEYWORD_BYTES),
        "description": definition.description,
        "read_only": definition.operation.read_only,
        "input": schema,
        "result_fields": fields,
    }
    more = []
    for key, whole in (("result_fields", fields), ("description", definition.description)):
        if (excess := _size(described) - MAX_BYTES) > 0 and _size(whole) > _RESERVED_BYTES:
            described[key] = shown = _truncate(whole, max(_RESERVED_BYTES, _size(whole) - excess - _NOTE_BYTES))
            more += [{"at": f"{key}#{len(shown)}"}] * (len(shown) < len(whole))
            described |= {"more": more} if more else {}
    if _size(described) > MAX_BYTES:
        described["input"] = _SchemaFolder(schema).expand(
            schema, "input", MAX_BYTES - _size(described | {"input": {}}), start=0
        )
    return described


def _describe_part(definition: Definition, schema: Schema, result_schema: Schema, at: str) -> dict[str, Any]:
    if _size(at) > _MAX_AT_LENGTH:
        raise invalid_argument("at", f"takes at most {_MAX_AT_LENGTH} characters")
    match = re.fullmatch(r"(.*?)(?:#([0-9]{1,9}))?", at, re.DOTALL)
    assert match
    path, start = match[1], int(match[2] or 0)
    key, _, rest = path.partition(".")
    if key not in ("input", "result_fields") and path != "description":
        # The model may leave out the `input.` or `result_fields.` prefix.
        is_result = key not in schema.get("properties", {}) and _result_fields(result_schema, path) is not None
        key, rest = "result_fields" if is_result else "input", path
        path = f"{key}.{rest}".rstrip(".")
    described: dict[str, Any] = {"name": definition.name, "at": at}
    room = MAX_BYTES - _size(described | {key: "", "more": [{"at": f"{path}#{10**9}"}]})
    if key == "input":
        folder = _SchemaFolder(schema)
        return described | {key: folder.expand(folder.find(rest), path, room, start=start)}
    whole = definition.description if key == "description" else _result_fields(result_schema, rest)
    if whole is None:
        raise _no_such_part(at, _result_fields(result_schema, "") or ())
    described[key] = shown = _truncate(whole[start:], room)
    end = start + max(len(shown), 1)
    return described | {"more": [{"at": f"{path}#{end}"}]} if end < len(whole) else described


def _no_such_part(at: str, names: Iterable[str]) -> Problem:
    available = ", ".join(_truncate(list(names), _RESERVED_BYTES)) or "nothing"
    return invalid_argument("at", f"{excerpt(at)!r} was not found. Available names: {available}")


def _result_fields(schema: Schema, path: str) -> list[str] | None:
    """Returns the declared paths one and two levels below `path`, or None if the result has no such path."""

    def fields(schemas: list[Schema]) -> dict[str, list[Schema]]:
        return fields_of(objects_at({"anyOf": schemas}, schema))

    level, rest = fields([schema]), DottedPath.parse(path)
    while rest:
        if (step := rest.enter(level)) is None:
            return None
        name, rest = step
        level = fields(level[name])
    paths = [*level, *(f"{name}.{inner}" for name, schemas in level.items() for inner in fields(schemas))]
    return [f"{path}.{subpath}" for subpath in paths] if path else paths


def _compact(node: Schema) -> Schema:
    """Returns a shorter, equivalent schema: titles that repeat a name are dropped, and null becomes a `type`."""
    for name, field in node.get("properties", {}).items():
        if "properties" in field or fold(str(field.get("title", ""))) == fold(name):
            field.pop("title", None)
    if node.get("default", ...) is None:
        del node["default"]
    non_null = [choice for choice in node.get("anyOf", ()) if choice != _NULL]
    if (
        len(non_null) == 1 < len(node["anyOf"])
        and isinstance(non_null[0].get("type"), str)
        and "const" not in non_null[0]
    ):
        del node["anyOf"]
        node = non_null[0] | node | {"type": [non_null[0]["type"], "null"]}
        if None not in node.get("enum", [None]):
            node["enum"] = [*node["enum"], None]
    return node


class _Member(NamedTuple):
    """A field of an object, a variant of a union, or a value of an enum."""

    # The parent schema's keyword that holds this member, such as `properties`.
    keyword: str
    name: str
    value: Any


class _SchemaFolder:
    """Writes parts of an input schema within a byte limit. Each `$ref` is either inlined or folded."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._definitions: Mapping[str, Schema] = root.get("$defs", {})

    def find(self, path: str) -> Schema:
        """Returns the schema at a dotted path. Raises a Problem if there is none."""
        node, rest = self._root, DottedPath.parse(path)
        while rest:
            members = self._members(self._unwrapped(node))
            named = {member.name: member.value for member in members if member.keyword != "enum"}
            if (step := rest.enter(named)) is None:
                raise _no_such_part(path, named)
            name, rest = step
            node = named[name]
        return node

    def expand(
        self, node: Schema, path: str, room: int, *, start: int | None = None, parent_refs: frozenset[str] = frozenset()
    ) -> Schema | None:
        """Returns the schema with its members listed, or None if they do not fit in `room` bytes.

        `start` is set if the model asked for this schema. The result then has as many members as fit, from that index.
        `parent_refs` are the references that are being expanded, which stops recursion.
        """
        if not start and _size(node) <= room and not any("$ref" in each for each in walk_schema(node)):
            return node
        if node.get("$ref") in parent_refs:
            return None
        parent_refs |= {node["$ref"]} if "$ref" in node else set()
        node = self._resolved(node)
        keywords = self._own_keywords(node, room // 4)
        if start is None and keywords.get("description") != node.get("description"):
            keywords["at"] = path
        if wrapped := _inner_schema(node):
            keyword, inner = wrapped
            frame = keywords | {keyword: {} if keyword == "items" else [{}, _NULL]}
            shown = self.expand(inner, path, room - _size(frame), start=start, parent_refs=parent_refs)
            return None if shown is None else keywords | {keyword: shown if keyword == "items" else [shown, _NULL]}

        members = self._members(node)[start or 0 :]
        shown_members = [each._replace(value=self._folded(each, path)) for each in members]
        if _size(_assemble(keywords, node, shown_members)) > room:
            if start is None:
                return None
            remaining = room - _size(keywords) - _size(path) - _NAMES_BYTES - _NOTE_BYTES
            sizes = accumulate(_size([each.name, each.name, each.value]) for each in shown_members)
            count = sum(size <= remaining for size in sizes)
            # A member that is too large even by itself is skipped.
            next_index = max(count, 1)
            keywords["more"] = {"at": f"{path}#{start + next_index}"} | _member_names(members[next_index:])
            shown_members = shown_members[:count]
        elif start is None and sum(each.keyword in _UNIONS for each in members) > _MAX_OPEN_VARIANTS:
            # The model needs only one variant, and can ask for it by name.
            return None

        spare = room - _size(_assemble(keywords, node, shown_members))
        folded = [index for index, each in enumerate(shown_members) if each.value is not members[index].value]
        for index in sorted(folded, key=lambda index: _size(members[index].value)):
            member, taken = members[index], _size(shown_members[index].value)
            if expanded := self.expand(member.value, f"{path}.{member.name}", spare + taken, parent_refs=parent_refs):
                shown_members[index] = member._replace(value=expanded)
                spare -= _size(expanded) - taken
        return _assemble(keywords, node, shown_members)

    def _folded(self, member: _Member, path: str) -> Any:
        """Returns the note that replaces a member, or the member itself if it is no longer and has no `$ref`."""
        if member.keyword == "enum":
            return member.value
        node = self._resolved(member.value)
        note = {"type": node["type"]} if "type" in node else {}
        if "description" in node:
            note["description"] = _ellipsize(node["description"], _NOTE_BYTES)
        note |= {"at": f"{path}.{member.name}"} | _member_names(self._members(self._unwrapped(node)))
        return note if _size(note) < _size(member.value) or reached_from(member.value, {}) else member.value

    def _members(self, node: Schema) -> list[_Member]:
        members = [_Member("properties", name, field) for name, field in node.get("properties", {}).items()]
        if isinstance(node.get("additionalProperties"), dict):
            members.append(_Member("additionalProperties", "*", node["additionalProperties"]))
        for keyword in _UNIONS:
            for variant in node.get(keyword, ()):
                name = unique_name(self._variant_name(variant), {member.name for member in members})
                members.append(_Member(keyword, name, variant))
        return members + [_Member("enum", "", value) for value in node.get("enum", ())]

    def _variant_name(self, variant: Schema) -> str:
        """Names a union's variant by its discriminator value, or else by its title or type."""
        node = self._resolved(variant)
        tags = (field["const"] for field in node.get("properties", {}).values() if "const" in field)
        return excerpt(str(next(tags, None) or node.get("title") or node.get("type") or "variant"), 60)

    def _own_keywords(self, node: Schema, room: int) -> Schema:
        """Returns the schema's keywords, without its members and without long values such as examples."""
        skipped = {"properties", "required", "enum", "items", "$defs", "description", *_UNIONS}
        keywords = {"description": _ellipsize(node["description"], room)} if "description" in node else {}
        for keyword, value in node.items():
            is_member = keyword in skipped or (keyword == "additionalProperties" and isinstance(value, dict))
            is_short = _size(value) <= _KEYWORD_BYTES and _size(keywords | {keyword: value}) <= room + _KEYWORD_BYTES
            if not is_member and is_short and not reached_from({keyword: value}, {}):
                keywords[keyword] = value
        return keywords

    def _resolved(self, node: Schema) -> Schema:
        return resolve(node, self._definitions)

    def _unwrapped(self, node: Schema) -> Schema:
        """Returns the schema inside any lists and nullables, which a path passes through without naming them."""
        seen = []
        while node not in seen and (wrapped := _inner_schema(self._resolved(node))):
            seen.append(node)
            node = wrapped[1]
        return self._resolved(node)


def _inner_schema(node: Schema) -> tuple[str, Schema] | None:
    """Returns the keyword and the inner schema of a list or a nullable, or None for any other schema."""
    if isinstance(node.get("items"), dict):
        return "items", node["items"]
    choices = node.get("anyOf", ())
    return ("anyOf", choices[0]) if len(choices) == 2 and choices[1] == _NULL else None


def _assemble(keywords: Schema, node: Schema, members: list[_Member]) -> Schema:
    schema = dict(keywords)
    for keyword, name, value in members:
        if keyword == "properties":
            schema.setdefault(keyword, {})[name] = value
        elif keyword == "additionalProperties":
            schema[keyword] = value
        else:
            schema.setdefault(keyword, []).append(value)
    required = [name for name in node.get("required", ()) if name in schema.get("properties", ())]
    return schema | {"required": required} if required else schema


def _member_names(members: list[_Member]) -> dict[str, list[Any]]:
    """Lists as many member names as fit in a note, followed by "…" if there are more."""
    if not members:
        return {}
    keyword = members[0].keyword
    names = [member.value if keyword == "enum" else member.name for member in members if member.keyword == keyword]
    shown = _truncate(names, _NAMES_BYTES)
    kind = "values" if keyword == "enum" else "variants" if keyword in _UNIONS else "fields"
    return {kind: [*shown, "…"] if len(shown) < len(names) else shown}


def _ellipsize(text: str, room: int) -> str:
    shown = _truncate(text, room)
    return text if shown == text else f"{shown}…"


def _truncate(whole: Any, room: int) -> Any:
    """Returns the longest prefix of a string or a list that fits in `room` bytes."""
    sizes: Iterator[int] = (_size(each) + (-2 if isinstance(whole, str) else 2) for each in whole)
    return whole[: sum(1 for _ in takewhile(lambda size: size <= room - 2, accumulate(sizes)))]


def _size(value: Any) -> int:
    """Measures JSON with spaces and ASCII escapes, since a host may encode it again in that longer form."""
    return len(json.dumps(value))
