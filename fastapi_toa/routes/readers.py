"""Finds the GET that reads a writing tool's record, and where the body's fields are in what that GET answers."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from typing import Any

from fastapi.routing import APIRoute

from ..compat import fastapi as fastapi_compat
from ..core.names import fold
from ..core.problems import ConfigurationError
from ..schema.shape import Shape
from ..values.paths import split_path
from .aliases import models_in, names_of
from .operation import Operation, Tool
from .signature import Argument, Place
from .vocabulary import ALSO_RECORD_KEYS, WRAPPER_KEYS, WRAPPER_STATUS_KEYS

FieldPath = tuple[str, ...]

_WRAPPER_WORDS = WRAPPER_KEYS | WRAPPER_STATUS_KEYS
_ONLY_IN_A_WRAPPER = _WRAPPER_WORDS - ALSO_RECORD_KEYS
_DEEPEST_WRAPPER = 3


@dataclass(frozen=True, eq=False)
class Reader:
    """The GET `operation`, as it reads the record that `writer` writes. `scopes` are those an agent needs for that.

    `sources` pairs parameters of the reader with those of the writer that give their values.
    """

    operation: Operation
    writer: Operation
    sources: Sequence[tuple[Argument, Argument]]
    scopes: tuple[str, ...]

    @cached_property
    def answer(self) -> Shape:
        """What the reader declares of its response."""
        declared = self.operation.output.schema
        return Shape([declared], declared.get("$defs", {}))

    @cached_property
    def body(self) -> Shape:
        return self.writer.signature.body_shape

    @cached_property
    def declared_record(self) -> tuple[FieldPath, Shape] | None:
        """Where the response model holds the record, and its shape. None if there is no model, or no record in it."""
        path = self._find(self.answer, self.body.fields, _DEEPEST_WRAPPER)
        if path is None and self.embedded_as:
            path = self._find(self.answer, self.body.fields[self.embedded_as].fields, _DEEPEST_WRAPPER)
        shape = self.answer
        for key in path or ():
            shape = shape.fields[key]
        return None if path is None else (path, shape)

    @cached_property
    def embedded_as(self) -> str | None:
        """The body's only field, if that is an object: with `Body(embed=True)`, it is the record."""
        fields = self.body.fields
        return next((name for name, shape in fields.items() if shape.models), None) if len(fields) == 1 else None

    @cached_property
    def unreadable(self) -> list[FieldPath]:
        """The body's fields that the reader is declared not to give, or to give as a type that the body lacks."""
        if not self.declared_record:
            return []
        record = self.declared_record[1]
        key = self.embedding(record.fields)
        return list(self._unreadable(self.body.fields[key] if key else self.body, record, (key,) if key else (), set()))

    @property
    def hide(self) -> tuple[str, ...]:
        """What its tool hides, or else the tool that runs the same function at another address."""
        return (self.operation.tool or self.operation.restrictions).hide

    @property
    def is_cut(self) -> bool:
        """Whether its route leaves out some fields that its response model declares."""
        return self.route.response_model_include is not None or bool(self.route.response_model_exclude)

    @property
    def route(self) -> APIRoute:
        return self.operation.route

    def completed(self, value: Any, shape: Shape | None = None) -> Any:
        """An answer with the nulls or defaults that its route leaves out, since the body's defaults may differ."""
        route, shape = self.route, shape or self.answer
        if not (route.response_model_exclude_none or route.response_model_exclude_defaults) or self.is_cut:
            return value
        if type(value) is list:
            return [self.completed(each, shape.items) for each in value]
        if type(value) is not dict or len(shape.models) != 1 or not value.keys() <= shape.fields.keys():
            return value
        whole = {key: self.completed(member, shape.fields[key]) for key, member in value.items()}
        for name in [name for name in shape.fields if name not in value and not route.response_model_exclude_unset]:
            default = shape.fields[name].says("default") if route.response_model_exclude_defaults else None
            if default is not None or shape.fields[name].takes_null:
                whole[name] = default
        return whole

    def embedding(self, keys: Collection[str]) -> str | None:
        """The field of the body that a record with these keys goes into, if it is not the body itself."""
        declared = self.declared_record[1].fields if self.declared_record else keys
        return (
            self.embedded_as if self.embedded_as and declared and not self.matched(self.body.fields, declared) else None
        )

    def record_path(self, answer: Any) -> FieldPath | None:
        """Where the record is in an answer. Middleware may have put a wrapper around what was declared."""
        if self.declared_record and isinstance(answer, dict) and answer.keys() <= self.answer.fields.keys():
            value: Any = answer
            for key in self.declared_record[0]:
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, dict):
                return self.declared_record[0]
        path = self._find(answer, self.body.fields, _DEEPEST_WRAPPER)
        if path is None and self.embedded_as:
            return self._find(answer, self.body.fields[self.embedded_as].fields, _DEEPEST_WRAPPER)
        return path

    def matched(self, fields: Collection[str], keys: Collection[str]) -> dict[str, str]:
        """For each field of a body's object, the key under which a record has it, whatever its case or alias."""
        found = {name: name for name in fields if name in keys}
        if len(found) in (len(fields), len(keys)):
            return found
        spare = {fold(key): key for key in keys if key not in fields}
        found |= {name: spare.pop(fold(name)) for name in fields if name not in found and fold(name) in spare}
        if spare and len(found) < len(fields):
            ours, theirs = _likeliest(self._body_aliases, fields), _likeliest(self._answer_aliases, keys)
            for name in [name for name in fields if name not in found]:
                spellings = ours.get(name, {fold(name)})
                if same := [each for each, key in spare.items() if spellings & theirs.get(key, {each})]:
                    found[name] = spare.pop(same[0])
        return found

    def spellings(self, path: str) -> list[str]:
        """A dotted path into the reader's answer, also without its wrapper, and with each alias of its last name."""
        *above, last = split_path(path)
        wrapper = set(map(fold, self.declared_record[0])) if self.declared_record else WRAPPER_KEYS
        inner = list(dropwhile(lambda key: fold(key) in wrapper, above))
        names = {fold(last)}
        for models in (self._answer_aliases, self._body_aliases):
            names = names.union(*(group for model in models for group in model.values() if group & names))
        return [path, *(".".join([*inner, name]) for name in (last, *sorted(names - {fold(last)})))]

    def in_answer(self, path: str) -> list[str]:
        """A dotted path into the writer's answer, also without that one's wrapper, and within the reader's."""
        *above, last = split_path(path)
        inner = [*dropwhile(lambda key: fold(key) in WRAPPER_KEYS and key not in self.body.fields, above), last]
        wrapper, shape = list(self.declared_record[0] if self.declared_record else ()), self.answer
        while not self.declared_record and len(wrapper) < _DEEPEST_WRAPPER:
            if (key := next((key for key in shape.fields if fold(key) in WRAPPER_KEYS), None)) is None:
                break
            wrapper, shape = [*wrapper, key], shape.fields[key]
        return [path, ".".join(inner), *(".".join([*wrapper[: depth + 1], *inner]) for depth in range(len(wrapper)))]

    @cached_property
    def _body_aliases(self) -> list[dict[str, set[str]]]:
        return _aliases_in(fastapi_compat.body_annotation_of(self.writer.route))

    @cached_property
    def _answer_aliases(self) -> list[dict[str, set[str]]]:
        return _aliases_in(self.route.response_model)

    def _unreadable(
        self, body: Shape, record: Shape, at: FieldPath, seen: set[tuple[Shape, Shape]]
    ) -> Iterator[FieldPath]:
        if (body, record) in seen or len(at) > 5:
            return
        seen = seen | {(body, record)}
        keys = self.matched(body.fields, record.fields)
        is_open = record.map_values or any(model.extras for model in record.models)
        for name, field in body.fields.items():
            if name not in keys:
                yield from () if is_open else [(*at, name)]
                continue
            theirs = record.fields[keys[name]]
            if field.types - {"null"} == {"array"} and "array" in theirs.types:
                field, theirs = field.items, theirs.items
            types = {"number" if kind == "integer" else kind for kind in theirs.types - {"null"}}
            is_secret_type = theirs.says("format") == "password" and theirs.says("writeOnly")
            if is_secret_type or types.isdisjoint("number" if kind == "integer" else kind for kind in field.types):
                yield (*at, name)
            elif field.models and theirs.models:
                yield from self._unreadable(field, theirs, (*at, name), seen)

    def _find(self, node: Any, fields: Collection[str], depth: int) -> FieldPath | None:
        """`node` is a Shape or a value. The outermost object that shares a field is the record, but for a wrapper."""
        members = _members(node)
        shared = set(self.matched(fields, members).values())
        if depth and _WRAPPER_WORDS.issuperset(map(fold, shared)):
            # An object with an id is a record, and those inside it are other records.
            keys = [key for key in members if fold(key) in WRAPPER_KEYS or not (shared and "id" in members)]
            inner = {(key, *rest) for key in keys if (rest := self._find(members[key], fields, depth - 1)) is not None}
            counts = {path: len(self.matched(fields, _members(node, path))) for path in inner}
            best = [path for path, count in counts.items() if count == max(counts.values())]
            best = [path for path in best if fold(path[0]) in WRAPPER_KEYS] or best
            if len(best) == 1 and counts[best[0]] >= len(shared) + (best[0][0] in shared or "id" in members):
                return best[0]
            # A wrapper's own `status` is not the record's, though the record lacks one, or the answer has no record.
            if not isinstance(node, Shape) and _is_wrapper(members, fields):
                return best[0] if len(best) == 1 and fold(best[0][0]) in WRAPPER_KEYS else None
        return () if shared else None


class Readers:
    """The readers of one reading of the app. Raises a ConfigurationError for an `edit=` that cannot work."""

    def __init__(self, operations: Sequence[Operation], read_scope: str | None) -> None:
        self._read_scope = read_scope
        self._gets = {each.procedure: each for each in operations if each.method == "GET" and not each.defect}
        self._at: dict[str, list[Operation]] = {}
        for each in self._gets.values():
            self._at.setdefault(_address(each.path), []).append(each)
        for each in operations:
            if each.tool and each.tool.edit:
                self.for_edit(each, each.tool)

    def for_edit(self, writer: Operation, tool: Tool) -> Reader | None:
        """The reader that makes this tool an edit, if there is one."""
        if tool.edit is False or (tool.edit is None and writer.method not in ("PUT", "PATCH")):
            return None
        try:
            return self._edit_reader(writer, tool)
        except LookupError as error:
            if tool.edit:
                raise ConfigurationError(f"@tool on {writer}: edit={tool.edit!r} cannot work, since {error}") from None
            return None

    def for_preview(self, writer: Operation) -> Reader | None:
        """The GET at the tool's address. For an action on a record, such as `/orders/{id}/refund`, the record's."""
        for path in (writer.path, writer.path[: writer.path.rfind("}") + 1]):
            for operation in self._gets_at(path) if path else ():
                try:
                    return self._reader(operation, writer, by_position=True)
                except LookupError:
                    continue
        return None

    def _edit_reader(self, writer: Operation, tool: Tool) -> Reader:
        if not takes_fields(writer, tool):
            raise LookupError("an edit writes a JSON object with declared fields, and this route does not. Remove it.")
        if not isinstance(tool.edit, str):
            operation = next(iter(self._gets_at(writer.path)), None)
            if operation is None:
                raise LookupError("there is no GET at this address. Name one, as in edit='users.self.GET'.")
        elif (operation := self._gets.get(tool.edit)) is None:
            near = difflib.get_close_matches(tool.edit, self._gets, cutoff=0.4) or list(self._gets)[:3]
            raise LookupError(f"no GET has that procedure name. The nearest are: {', '.join(near) or 'none'}.")
        reader = self._reader(operation, writer, by_position=_address(operation.path) == _address(writer.path))
        if not reader.declared_record and not _may_hold_record(reader.answer):
            raise LookupError(f"{operation} answers with no object that shares a field with the body. Name another.")
        return reader

    def _gets_at(self, path: str) -> list[Operation]:
        """One that differs in a trailing slash comes last."""
        return sorted(self._at.get(_address(path), ()), key=lambda each: each.path.endswith("/") != path.endswith("/"))

    def _reader(self, operation: Operation, writer: Operation, *, by_position: bool) -> Reader:
        if not operation.read_only:
            raise LookupError(f"{operation} is marked as one that writes. Name another.")
        if operation.signature.body and operation.node is writer.node:
            raise LookupError(f"{operation} is the same function, which takes the body. Name another.")
        given = {(each.place, each.wire_name): each for each in _parameters(writer)}
        ours, theirs = writer.path_parts[1::2], operation.path_parts[1::2]
        # At another address the variables go by name, and those left over by position, if they pair up.
        by_name = set() if by_position else set(ours) & set(theirs)
        ours, theirs = ([name for name in names if name not in by_name] for names in (ours, theirs))
        renamed = dict(zip(theirs, ours, strict=True)) if len(ours) == len(theirs) else {}
        fixed = operation.tool.fixed if operation.tool else {}
        sources = []
        for argument in _parameters(operation):
            name = argument.wire_name
            if argument.place is Place.PATH:
                source = given.get((Place.PATH, renamed.get(name, name))) or given.get((Place.QUERY, name))
                source = source or given.get((Place.FIELD, name))
            else:
                # The body, and a condition such as If-Match, are the write's own.
                is_own = argument.place is Place.FIELD or name.lower().startswith("if-")
                source = None if is_own else given.get((argument.place, name))
            if source:
                sources.append((argument, source))
            elif argument.required and argument.place is not Place.HEADER and argument.tool_name not in fixed:
                raise LookupError(f"{operation} needs the argument {name!r}, which this route lacks. Name another.")
        own = operation.scopes or ((self._read_scope,) if self._read_scope else ())
        scopes = (
            operation.tool.scopes if operation.tool else tuple(dict.fromkeys((*own, *operation.restrictions.scopes)))
        )
        return Reader(operation, writer, sources, scopes)


def without_wrapper(answer: Any, shape: Shape) -> tuple[Any, Shape]:
    """What an answer such as `{"code": 0, "data": {...}}` holds, and the shape declared for that."""
    while type(answer) is dict and _WRAPPER_WORDS.issuperset(map(fold, answer)):
        keys = [key for key, member in answer.items() if fold(key) in WRAPPER_KEYS and type(member) is dict]
        if len(keys) != 1:
            break
        answer, shape = answer[keys[0]], shape.fields.get(keys[0], shape)
    return answer, shape


def takes_fields(operation: Operation, tool: Tool) -> bool:
    """Whether a tool writes a JSON object with declared fields that its model gives."""
    signature = operation.signature
    is_fixed = any(signature.by_tool_name[name].place is Place.WHOLE_BODY for name in tool.fixed)
    is_json = signature.body is not None and signature.body.encoding == "json"
    return is_json and not operation.read_only and not is_fixed and bool(signature.body_shape.models)


def _aliases_in(annotation: Any) -> list[dict[str, set[str]]]:
    """For each model within an annotation: by each name of a field, all the names of that field, folded."""
    models = []
    for fields in models_in(annotation):
        groups = [names_of(name, field) for name, field in fields.items()]
        models.append({name: set(map(fold, group)) for group in groups for name in group})
    return models


def _likeliest(models: Iterable[dict[str, set[str]]], names: Collection[str]) -> dict[str, set[str]]:
    return max(models, key=lambda model: (sum(name in model for name in names), -len(model)), default={})


def _members(node: Any, path: FieldPath = ()) -> Mapping[str, Any]:
    members = node.fields if isinstance(node, Shape) else node if isinstance(node, dict) else {}
    return _members(members[path[0]], path[1:]) if path else members


def _is_wrapper(keys: Collection[str], fields: Collection[str]) -> bool:
    """Of an object that has none of a body's fields but such as `status`: whether it only tells how a request went."""
    own = set(map(fold, fields))
    has_sign = not _ONLY_IN_A_WRAPPER.isdisjoint(set(map(fold, keys)) - (own & WRAPPER_KEYS))
    return has_sign and "id" not in keys and not own <= _WRAPPER_WORDS


def _may_hold_record(answer: Shape) -> bool:
    """Whether only a response can tell: nothing is declared, or just a wrapper around any object."""
    inner = [shape for key, shape in answer.fields.items() if fold(key) in WRAPPER_KEYS]
    return any(shape.map_values or any(model.extras for model in shape.models) for shape in (answer, *inner))


def _parameters(operation: Operation) -> list[Argument]:
    """Its arguments, with each query parameter by itself, even where one object holds them all."""
    signature = operation.signature
    own = [each for each in signature.arguments if each.place not in (Place.WHOLE_QUERY, Place.WHOLE_BODY)]
    return own if any(each.place is Place.QUERY for each in own) else [*own, *signature.query.values()]


def _address(path: str) -> str:
    return re.sub(r"\{\w+\}", "{}", path).rstrip("/")
