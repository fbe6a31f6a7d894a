"""Finds the record inside a GET's response, and matches the record's keys to the fields of a write's body."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from typing import Any

from fastapi.routing import APIRoute

from ..compat import fastapi as fastapi_compat
from ..core.names import fold
from ..schema.shape import Shape
from ..values.paths import split_path
from .aliases import field_names, models_in
from .operation import Operation
from .vocabulary import ALSO_RECORD_KEYS, MAX_WRAPPER_DEPTH, WRAPPER_KEYS, WRAPPER_STATUS_KEYS

FieldPath = tuple[str, ...]
# For one model: each name of a field, mapped to all the folded names of that field.
_Aliases = dict[str, set[str]]

_ALL_WRAPPER_KEYS = WRAPPER_KEYS | WRAPPER_STATUS_KEYS
_WRAPPER_ONLY_KEYS = _ALL_WRAPPER_KEYS - ALSO_RECORD_KEYS
_MAX_FIELD_DEPTH = 5


@dataclass(frozen=True, eq=False)
class RecordLocator:
    """Locates the record that `writer` writes in the response of the GET `operation`."""

    operation: Operation
    writer: Operation

    @property
    def route(self) -> APIRoute:
        """The GET's route."""
        return self.operation.route

    @cached_property
    def response_shape(self) -> Shape:
        """The declared shape of the GET's response."""
        schema = self.operation.output.schema
        return Shape([schema], schema.get("$defs", {}))

    @cached_property
    def body(self) -> Shape:
        """The shape of the write's body."""
        return self.writer.signature.body_shape

    @property
    def excludes_fields(self) -> bool:
        """Whether the GET's route leaves out some fields that its response model declares."""
        return self.route.response_model_include is not None or bool(self.route.response_model_exclude)

    # Where the record is

    @cached_property
    def declared_record(self) -> tuple[FieldPath, Shape] | None:
        """The path and shape of the record in the response model. None if there is no model, or no record in it."""
        path = self._find_record(self.response_shape)
        if path is None:
            return None
        shape = self.response_shape
        for key in path:
            shape = shape.fields[key]
        return path, shape

    @property
    def may_have_record(self) -> bool:
        """Whether the response model has the record, or allows any object, with or without a wrapper around it."""
        if self.declared_record:
            return True
        wrapped = [shape for key, shape in self.response_shape.fields.items() if fold(key) in WRAPPER_KEYS]
        return any(map(_allows_any_key, (self.response_shape, *wrapped)))

    def record_path(self, response: Any) -> FieldPath | None:
        """The path of the record in a real response. Middleware may have put a wrapper around the declared model."""
        if self.declared_record and isinstance(response, dict) and response.keys() <= self.response_shape.fields.keys():
            declared_path = self.declared_record[0]
            value: Any = response
            for key in declared_path:
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, dict):
                return declared_path
        return self._find_record(response)

    def embedded_field_for(self, record_keys: Collection[str]) -> str | None:
        """The body field that takes a record with these keys. None if the body itself is the record."""
        keys = self.declared_record[1].fields if self.declared_record else record_keys
        if self._embedded_field and keys and not self.match_fields(self.body.fields, keys):
            return self._embedded_field
        return None

    @cached_property
    def _embedded_field(self) -> str | None:
        """The body's only field, if that field is an object. With `Body(embed=True)`, that object is the record."""
        if len(self.body.fields) != 1:
            return None
        [(name, shape)] = self.body.fields.items()
        return name if shape.models else None

    def _find_record(self, response: Any) -> FieldPath | None:
        """The path of the record in a response, which is a Shape or a value."""
        path = self._find_object(response, self.body.fields, MAX_WRAPPER_DEPTH)
        if path is None and self._embedded_field:
            return self._find_object(response, self.body.fields[self._embedded_field].fields, MAX_WRAPPER_DEPTH)
        return path

    def _find_object(self, node: Any, fields: Collection[str], depth: int) -> FieldPath | None:
        """The path of the outermost object in `node` that has one of these fields, and is not a wrapper."""
        members = _members(node)
        shared = set(self.match_fields(fields, members).values())
        may_be_wrapper = _ALL_WRAPPER_KEYS.issuperset(map(fold, shared))
        if not depth or not may_be_wrapper:
            return () if shared else None

        has_id = "id" in members
        # An object with an id is a record, and the objects inside it are other records.
        is_record = bool(shared) and has_id
        match_counts: dict[FieldPath, int] = {}
        for key, member in members.items():
            if is_record and fold(key) not in WRAPPER_KEYS:
                continue
            inner_path = self._find_object(member, fields, depth - 1)
            if inner_path is not None:
                match_counts[key, *inner_path] = len(self.match_fields(fields, _members(member, inner_path)))

        best = _best_path(match_counts)
        if best:
            must_match_more = best[0] in shared or has_id
            if match_counts[best] > len(shared) or (match_counts[best] == len(shared) and not must_match_more):
                return best
        # A wrapper's `status` is never the record's, even if the record has no status or the response has no record.
        if not isinstance(node, Shape) and _is_wrapper(members, fields):
            return best if best and fold(best[0]) in WRAPPER_KEYS else None
        return () if shared else None

    # Which of the record's keys is which field of the body

    def match_fields(self, fields: Collection[str], keys: Collection[str]) -> dict[str, str]:
        """Maps body fields to the record's keys: by exact name, then ignoring case and separators, then by alias."""
        matches = {name: name for name in fields if name in keys}
        if len(matches) in (len(fields), len(keys)):
            return matches
        unmatched_keys = {fold(key): key for key in keys if key not in fields}
        for name in fields:
            if name not in matches and fold(name) in unmatched_keys:
                matches[name] = unmatched_keys.pop(fold(name))
        if not unmatched_keys or len(matches) == len(fields):
            return matches

        field_aliases = _closest_model(self._body_aliases, fields)
        key_aliases = _closest_model(self._response_aliases, keys)
        for name in fields:
            if name in matches:
                continue
            aliases = field_aliases.get(name, {fold(name)})
            for folded_key, key in unmatched_keys.items():
                if aliases & key_aliases.get(key, {folded_key}):
                    matches[name] = unmatched_keys.pop(folded_key)
                    break
        return matches

    @cached_property
    def unreadable(self) -> list[FieldPath]:
        """The body's fields that the response model lacks, or declares with a type that the body does not accept."""
        if not self.declared_record:
            return []
        record = self.declared_record[1]
        if embedded := self.embedded_field_for(record.fields):
            return list(self._unreadable_fields(self.body.fields[embedded], record, (embedded,), set()))
        return list(self._unreadable_fields(self.body, record, (), set()))

    def _unreadable_fields(
        self, body: Shape, record: Shape, path: FieldPath, seen: set[tuple[Shape, Shape]]
    ) -> Iterator[FieldPath]:
        if (body, record) in seen or len(path) > _MAX_FIELD_DEPTH:
            return
        seen = seen | {(body, record)}
        keys = self.match_fields(body.fields, record.fields)
        for name, written in body.fields.items():
            if name not in keys:
                if not _allows_any_key(record):
                    yield (*path, name)
                continue
            read = record.fields[keys[name]]
            if written.types - {"null"} == {"array"} and "array" in read.types:
                written, read = written.items, read.items
            is_secret_type = read.keyword("format") == "password" and read.keyword("writeOnly")
            if is_secret_type or _value_types(read).isdisjoint(_value_types(written)):
                yield (*path, name)
            elif written.models and read.models:
                yield from self._unreadable_fields(written, read, (*path, name), seen)

    def with_omitted_defaults(self, value: Any, shape: Shape | None = None) -> Any:
        """A response with the nulls or defaults that its route leaves out, since the body's defaults may differ."""
        route, shape = self.route, shape or self.response_shape
        if not (route.response_model_exclude_none or route.response_model_exclude_defaults) or self.excludes_fields:
            return value
        if type(value) is list:
            return [self.with_omitted_defaults(item, shape.items) for item in value]
        if type(value) is not dict or len(shape.models) != 1 or not value.keys() <= shape.fields.keys():
            return value
        result = {key: self.with_omitted_defaults(member, shape.fields[key]) for key, member in value.items()}
        if route.response_model_exclude_unset:
            return result
        for name, field in shape.fields.items():
            if name not in value:
                default = field.keyword("default") if route.response_model_exclude_defaults else None
                if default is not None or field.takes_null:
                    result[name] = default
        return result

    # Dotted paths, carried from one route's response to the other's

    def path_variants(self, path: str) -> list[str]:
        """A dotted path into the GET's response, then the path without its wrapper, with each alias of its field."""
        *parents, name = split_path(path)
        wrapper_keys = set(map(fold, self.declared_record[0])) if self.declared_record else WRAPPER_KEYS
        unwrapped = list(dropwhile(lambda key: fold(key) in wrapper_keys, parents))
        aliases = {fold(name)}
        for models in (self._response_aliases, self._body_aliases):
            overlapping = [names for model in models for names in model.values() if names & aliases]
            aliases = aliases.union(*overlapping)
        last_names = [name, *sorted(aliases - {fold(name)})]
        return [path, *(".".join([*unwrapped, last_name]) for last_name in last_names)]

    def paths_in_response(self, path: str) -> list[str]:
        """A dotted path into the write's response, then the path without its wrapper, and inside the GET's wrapper."""
        *parents, name = split_path(path)
        unwrapped = [*dropwhile(lambda key: fold(key) in WRAPPER_KEYS and key not in self.body.fields, parents), name]
        wrapper = self._wrapper_path()
        return [path, *(".".join([*wrapper[:depth], *unwrapped]) for depth in range(len(wrapper) + 1))]

    def _wrapper_path(self) -> FieldPath:
        """The keys above the record in the response model, or the model's wrapper keys if it declares no record."""
        if self.declared_record:
            return self.declared_record[0]
        path: list[str] = []
        shape = self.response_shape
        while len(path) < MAX_WRAPPER_DEPTH:
            key = next((key for key in shape.fields if fold(key) in WRAPPER_KEYS), None)
            if key is None:
                break
            path.append(key)
            shape = shape.fields[key]
        return tuple(path)

    @cached_property
    def _body_aliases(self) -> list[_Aliases]:
        return _aliases_by_model(fastapi_compat.body_annotation_of(self.writer.route))

    @cached_property
    def _response_aliases(self) -> list[_Aliases]:
        return _aliases_by_model(self.route.response_model)


def without_wrapper(response: Any, shape: Shape) -> tuple[Any, Shape]:
    """The object inside a response such as `{"code": 0, "data": {...}}`, and that object's declared shape."""
    while type(response) is dict and _ALL_WRAPPER_KEYS.issuperset(map(fold, response)):
        keys = [key for key, member in response.items() if fold(key) in WRAPPER_KEYS and type(member) is dict]
        if len(keys) != 1:
            break
        response, shape = response[keys[0]], shape.fields.get(keys[0], shape)
    return response, shape


def _members(node: Any, path: FieldPath = ()) -> Mapping[str, Any]:
    """The fields of the Shape, or the members of the object, at this path below `node`."""
    for key in path:
        node = _members(node)[key]
    if isinstance(node, Shape):
        return node.fields
    return node if isinstance(node, dict) else {}


def _best_path(match_counts: Mapping[FieldPath, int]) -> FieldPath | None:
    """The path with the most matching fields. A wrapper key such as `data` breaks a tie. None if a tie remains."""
    highest = max(match_counts.values(), default=0)
    best = [path for path, count in match_counts.items() if count == highest]
    best = [path for path in best if fold(path[0]) in WRAPPER_KEYS] or best
    return best[0] if len(best) == 1 else None


def _is_wrapper(keys: Collection[str], fields: Collection[str]) -> bool:
    """Whether an object that shares only keys such as `status` with the body just reports how the request went."""
    body_fields = set(map(fold, fields))
    other_keys = set(map(fold, keys)) - (body_fields & WRAPPER_KEYS)
    has_wrapper_key = not _WRAPPER_ONLY_KEYS.isdisjoint(other_keys)
    return has_wrapper_key and "id" not in keys and not body_fields <= _ALL_WRAPPER_KEYS


def _allows_any_key(shape: Shape) -> bool:
    return shape.map_values is not None or any(model.extras for model in shape.models)


def _value_types(shape: Shape) -> set[str]:
    """The shape's types other than null, with an integer counted as a number."""
    return {"number" if json_type == "integer" else json_type for json_type in shape.types - {"null"}}


def _aliases_by_model(annotation: Any) -> list[_Aliases]:
    models = []
    for fields in models_in(annotation):
        aliases: _Aliases = {}
        for python_name, field in fields.items():
            names = field_names(python_name, field)
            aliases |= {name: set(map(fold, names)) for name in names}
        models.append(aliases)
    return models


def _closest_model(models: Iterable[_Aliases], names: Collection[str]) -> _Aliases:
    """The model that has the most of these names. The smaller model wins a tie."""
    return max(models, key=lambda model: (sum(name in model for name in names), -len(model)), default={})
