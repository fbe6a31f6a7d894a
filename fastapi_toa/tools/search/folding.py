"""Fits an input schema into a number of bytes, by replacing large parts with short notes that have an `at`."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from ...core.names import unique_name
from ...core.problems import Problem, excerpt, invalid_argument
from ...schema.choices import resolve
from ...schema.walk import Schema, reached_from, walk_schema
from ...values.paths import DottedPath
from ...values.sizes import ellipsize, json_size, truncate

NOTE_BYTES = 160
KEYWORD_BYTES = 500
NULL: Schema = {"type": "null"}

_NAMES_BYTES = 600
_NAMES_IN_ERROR_BYTES = 2000
_MAX_OPEN_VARIANTS = 3
_UNIONS = ("anyOf", "oneOf", "allOf")


class _Member(NamedTuple):
    """A field of an object, a variant of a union, or a value of an enum."""

    # The parent schema's keyword that holds this member, such as `properties`.
    keyword: str
    name: str
    value: Any


class SchemaFolder:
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
                raise no_such_part(path, named)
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
        if not start and json_size(node) <= room and not any("$ref" in inner for inner in walk_schema(node)):
            return node
        if "$ref" in node:
            if node["$ref"] in parent_refs:
                return None
            parent_refs |= {node["$ref"]}
        node = self._resolved(node)
        keywords = self._own_keywords(node, room // 4)
        if start is None and keywords.get("description") != node.get("description"):
            keywords["at"] = path
        wrapped = _inner_schema(node)
        if wrapped is None:
            return self._expand_members(node, keywords, path, room, start, parent_refs)

        keyword, inner = wrapped

        def wrap(schema: Schema) -> Schema:
            return keywords | {keyword: schema if keyword == "items" else [schema, NULL]}

        shown = self.expand(inner, path, room - json_size(wrap({})), start=start, parent_refs=parent_refs)
        return None if shown is None else wrap(shown)

    def _expand_members(
        self, node: Schema, keywords: Schema, path: str, room: int, start: int | None, parent_refs: frozenset[str]
    ) -> Schema | None:
        """Lists the members folded, and then expands as many as fit, smallest first."""
        members = self._members(node)[start or 0 :]
        shown = [member._replace(value=self._folded(member, path)) for member in members]
        if json_size(_assemble(keywords, node, shown)) > room:
            if start is None:
                return None
            remaining = room - json_size(keywords) - json_size(path) - _NAMES_BYTES - NOTE_BYTES
            # The name is counted twice, since it may also be in `required`.
            sizes = accumulate(json_size([member.name, member.name, member.value]) for member in shown)
            count = sum(size <= remaining for size in sizes)
            # A member that is too large even by itself is skipped.
            next_index = max(count, 1)
            keywords["more"] = {"at": f"{path}#{start + next_index}"} | _member_names(members[next_index:])
            shown = shown[:count]
        elif start is None and sum(member.keyword in _UNIONS for member in members) > _MAX_OPEN_VARIANTS:
            # The model needs only one variant, and can ask for it by name.
            return None

        spare = room - json_size(_assemble(keywords, node, shown))
        folded = [index for index, member in enumerate(shown) if member.value is not members[index].value]
        for index in sorted(folded, key=lambda index: json_size(members[index].value)):
            member, note_size = members[index], json_size(shown[index].value)
            expanded = self.expand(member.value, f"{path}.{member.name}", spare + note_size, parent_refs=parent_refs)
            if expanded:
                shown[index] = member._replace(value=expanded)
                spare -= json_size(expanded) - note_size
        return _assemble(keywords, node, shown)

    def _folded(self, member: _Member, path: str) -> Any:
        """Returns the note that replaces a member, or the member itself if it is no longer and has no `$ref`."""
        if member.keyword == "enum":
            return member.value
        node = self._resolved(member.value)
        note = {"type": node["type"]} if "type" in node else {}
        if "description" in node:
            note["description"] = ellipsize(node["description"], NOTE_BYTES)
        note |= {"at": f"{path}.{member.name}"} | _member_names(self._members(self._unwrapped(node)))
        return note if json_size(note) < json_size(member.value) or reached_from(member.value, {}) else member.value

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
        keywords = {"description": ellipsize(node["description"], room)} if "description" in node else {}
        for keyword, value in node.items():
            is_member = keyword in skipped or (keyword == "additionalProperties" and isinstance(value, dict))
            is_short = (
                json_size(value) <= KEYWORD_BYTES and json_size(keywords | {keyword: value}) <= room + KEYWORD_BYTES
            )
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
    return ("anyOf", choices[0]) if len(choices) == 2 and choices[1] == NULL else None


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
    shown = truncate(names, _NAMES_BYTES)
    if len(shown) < len(names):
        shown.append("…")
    if keyword == "enum":
        return {"values": shown}
    return {"variants" if keyword in _UNIONS else "fields": shown}


def no_such_part(at: str, names: Iterable[str]) -> Problem:
    available = ", ".join(truncate(list(names), _NAMES_IN_ERROR_BYTES)) or "nothing"
    return invalid_argument("at", f"{excerpt(at)!r} was not found. Available names: {available}")
