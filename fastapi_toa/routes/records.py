"""Finds the record that a write changes inside the response of a GET."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastapi.routing import APIRoute

from ..compat import fastapi as fastapi_compat
from ..core.names import fold, name_words
from ..schema.shape import Shape
from .matching import FieldMatcher, id_key
from .operation import Operation
from .vocabulary import (
    ALSO_RECORD_KEYS,
    ID_WORDS,
    MAX_WRAPPER_DEPTH,
    PAGE_ROWS_KEYS,
    RELATION_WORDS,
    WRAPPER_KEYS,
    WRAPPER_STATUS_KEYS,
)

FieldPath = tuple[str, ...]

_ALL_WRAPPER_KEYS = WRAPPER_KEYS | WRAPPER_STATUS_KEYS
_WRAPPER_ONLY_KEYS = _ALL_WRAPPER_KEYS - ALSO_RECORD_KEYS


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordLocator:
    """Locates the record that `writer` writes in the response of the GET `operation`.

    Several methods take a `response` that is either a real value or the Shape of the response model.
    """

    operation: Operation
    writer: Operation
    # Whether the GET returns the list that has the record as a member.
    is_list: bool = False

    @property
    def route(self) -> APIRoute:
        """The GET's route."""
        return self.operation.route

    @cached_property
    def response_shape(self) -> Shape:
        """The shape of the GET's response model. A response class or middleware may still wrap the real response."""
        schema = self.operation.output.model_schema or self.operation.output.schema
        return Shape([schema], schema.get("$defs", {}))

    @cached_property
    def body(self) -> Shape:
        """The shape of the write's body."""
        return self.writer.signature.written_shape

    @cached_property
    def matcher(self) -> FieldMatcher:
        return FieldMatcher(self.writer, self.operation)

    @property
    def excludes_fields(self) -> bool:
        """Whether the GET's route leaves out some fields that its response model declares."""
        return self.route.response_model_include is not None or bool(self.route.response_model_exclude)

    # Where the record is

    @cached_property
    def declared_record(self) -> tuple[FieldPath, Shape] | None:
        """The path and shape of the record in the response model. None if there is no model, or no record in it.

        For a member of a list, the path is that of the list.
        """
        response = self.response_shape
        path = self.list_path(response) if self.is_list else self._find_record(response)
        if path is None:
            return None
        shape = value_at_keys(response, path)
        if self.is_list:
            return (path, shape.items) if shape.items.fields else None
        return path, shape

    @property
    def may_have_record(self) -> bool:
        """Whether the response model has the record, or is open enough to have it."""
        response = self.response_shape
        if self.declared_record:
            return not (self.is_list and self.body.fields) or self._find_record(self.declared_record[1]) is not None
        if self.is_list and (path := self.list_path(response)) is not None:
            return allows_any_key(value_at_keys(response, path).items)
        wrapped = [shape for key, shape in response.fields.items() if fold(key) in WRAPPER_KEYS]
        is_free_form = not (self.body.fields or self.is_list) and "object" in response.types
        return is_free_form or any(map(allows_any_key, (response, *wrapped)))

    def record_path(self, response: Any, changed_keys: Collection[str]) -> FieldPath | None:
        """The path of the record in a real response. Middleware may have put a wrapper around the declared model."""
        if not self.body.fields:
            return self._find_free_form_record(response, changed_keys)
        if self.declared_record and isinstance(response, dict) and response.keys() <= self.response_shape.fields.keys():
            declared_path = self.declared_record[0]
            if isinstance(value_at_keys(response, declared_path), dict):
                return declared_path
        return self._find_record(response)

    def list_path(self, response: Any) -> FieldPath | None:
        """The path of the rows in the response of a list route. None if it has no list, or several that could be."""
        level: list[FieldPath] = [()]
        for _ in range(MAX_WRAPPER_DEPTH + 1):
            lists = [path for path in level if _is_list(value_at_keys(response, path))]
            if len(lists) > 1:
                lists = [path for path in lists if fold(path[-1]) in self.rows_keys]
            if lists:
                return lists[0] if len(lists) == 1 else None
            level = [(*path, key) for path in level for key in _members(response, path)]
        return None

    def nested_fields(self, response: Any, path: FieldPath) -> list[FieldPath]:
        """The paths of the body's fields that the record at `path` lacks, and that lie one level down, only once."""
        record = _members(response, path)
        embedded = self.embedded_field_for(record)
        fields = self.body.fields[embedded].fields if embedded else self.body.fields
        matches = self.matcher.match_stored(fields, record)
        missing = [name for name in fields if name not in matches]
        if not missing:
            return []
        holders = [(*path, key) for key in record if key not in matches.values()]
        parent = _members(response, path[:-1])
        if path and id_key(parent) and not id_key(record):
            # The parent is the real record, and has its fields in several parts, such as `body` and `metadata`.
            holders += [(*path[:-1], key) for key in parent if key != path[-1]]
        found = defaultdict(list)
        for holder in holders:
            members = _members(response, holder)
            if not _is_other_record(holder[-1], members):
                for name, key in self.matcher.match_stored(missing, members).items():
                    found[name].append((*holder, key))
        return [paths[0] for paths in found.values() if len(paths) == 1]

    def embedded_field_for(self, record_keys: Collection[str]) -> str | None:
        """The body field that takes a record with these keys. None if the body itself is the record."""
        if not self._embedded_field:
            return None
        keys = self.declared_record[1].fields if self.declared_record else record_keys
        return self._embedded_field if keys and not self.matcher.match([self._embedded_field], keys) else None

    @cached_property
    def _embedded_field(self) -> str | None:
        """The body's only object, if that may be the record: with `Body(embed=True)`, or beside other parameters."""
        objects = [name for name, shape in self.body.fields.items() if shape.models]
        has_parameters = len(fastapi_compat.dependant_of(self.writer.route).body_params) > 1
        return objects[0] if len(objects) == 1 and (len(self.body.fields) == 1 or has_parameters) else None

    @cached_property
    def rows_keys(self) -> frozenset[str]:
        """The folded keys under which a list route may have its rows."""
        return PAGE_ROWS_KEYS | {self._last_segment}

    @property
    def _last_segment(self) -> str:
        return fold(self.operation.path.rstrip("/").rpartition("/")[2])

    def _find_record(self, response: Any) -> FieldPath | None:
        path = self._find_object(response, self.body.fields, MAX_WRAPPER_DEPTH)
        if path is None and self._embedded_field:
            return self._find_object(response, self.body.fields[self._embedded_field].fields, MAX_WRAPPER_DEPTH)
        return path

    def _find_object(self, node: Any, fields: Collection[str], depth: int) -> FieldPath | None:
        """The path of the outermost object in `node` that has one of these fields, and is not a wrapper."""
        members = _members(node)
        shared = set(self.matcher.match(fields, members).values())
        may_be_wrapper = _ALL_WRAPPER_KEYS.issuperset(map(fold, shared))
        has_id = id_key(members) is not None
        if not depth:
            return () if shared else None
        if not may_be_wrapper:
            # A wrapper may have a `version` or a `description` of its own, but the record inside has that and more.
            shared_fields = self.matcher.match(fields, members).keys()
            for key in members.keys() - shared if not has_id else ():
                if (
                    fold(key) in WRAPPER_KEYS
                    and self.matcher.match(fields, _members(members[key])).keys() > shared_fields
                ):
                    return (key,)
            return ()

        match_counts: dict[FieldPath, int] = {}
        for key, member in members.items():
            # An object with an id is a record, and the objects inside it are its parts or other records.
            if has_id and fold(key) not in WRAPPER_KEYS and (shared or id_key(_members(member))):
                continue
            inner_path = self._find_object(member, fields, depth - 1)
            if inner_path is not None:
                match_counts[key, *inner_path] = len(self.matcher.match(fields, _members(member, inner_path)))

        best = _best_path(match_counts)
        if best:
            must_match_more = best[0] in shared or has_id
            if match_counts[best] > len(shared) or (match_counts[best] == len(shared) and not must_match_more):
                return best
        # A wrapper's `status` is never the record's, even if the record has no status or the response has no record.
        if not isinstance(node, Shape) and _is_wrapper(members, fields):
            return best if best and fold(best[0]) in WRAPPER_KEYS else None
        # A record may also have all its fields one level down, or as related records.
        return () if shared or (has_id and (match_counts or self.matcher.match_stored(fields, members))) else None

    def _find_free_form_record(self, response: Any, changed_keys: Collection[str]) -> FieldPath | None:
        """The path of a record whose body declares no fields. None if an object may be a wrapper or the record."""
        path: FieldPath = ()
        while type(node := value_at_keys(response, path)) is dict:
            content = [key for key in node if not self._describes_record(key)]
            if not node or not node.keys().isdisjoint(changed_keys):
                return path
            if len(content) > 1:
                # `GET /settings` may return `{"user": ..., "settings": {...}}`.
                has_named_object = any(fold(key) == self._last_segment and _members(node[key]) for key in content)
                return None if has_named_object else path
            if not content:
                # A response such as `{"error": "not found"}` has no record.
                return path if WRAPPER_STATUS_KEYS.isdisjoint(map(fold, node)) else None
            key, inner = content[0], node[content[0]]
            has_wrapper_key = fold(key) in WRAPPER_KEYS
            has_other_sign = len(node) > 1 or not _members(inner).keys().isdisjoint(changed_keys)
            if not (has_wrapper_key and has_other_sign):
                is_unclear = type(inner) is dict and (has_wrapper_key or has_other_sign)
                return None if is_unclear else path
            path = (*path, key)
        return None

    def _describes_record(self, key: str) -> bool:
        """Whether a key beside a record may be its id, its time of change or the status of the request."""
        is_time = name_words(key)[-1:] == ["at"]
        return is_time or fold(key) in WRAPPER_STATUS_KEYS or key in ("id", *self.operation.path_variables)


def wrapper_path(response: Any) -> FieldPath:
    """The path of the object inside a response such as `{"code": 0, "data": {...}}`."""
    path: FieldPath = ()
    while type(response) is dict and _ALL_WRAPPER_KEYS.issuperset(map(fold, response)):
        keys = [key for key, member in response.items() if fold(key) in WRAPPER_KEYS and type(member) is dict]
        if len(keys) != 1:
            break
        response, path = response[keys[0]], (*path, keys[0])
    return path


def allows_any_key(shape: Shape) -> bool:
    return shape.map_values is not None or any(model.extras for model in shape.models)


def value_at_keys(node: Any, path: FieldPath) -> Any:
    """The Shape or the value at this path below `node`, or None."""
    for key in path:
        node = _members(node).get(key)
    return node


def _members(node: Any, path: FieldPath = ()) -> Mapping[str, Any]:
    """The fields of the Shape, or the members of the object, at this path below `node`."""
    node = value_at_keys(node, path)
    if isinstance(node, Shape):
        return node.fields
    return node if isinstance(node, dict) else {}


def _is_other_record(name: str, members: Collection[str]) -> bool:
    """Whether an object under this name is a related record, and not a part of the record that has it."""
    own_ids = {*ID_WORDS, "_id", f"{fold(name)}id"}
    return not RELATION_WORDS.isdisjoint(name_words(name)[-1:]) or not own_ids.isdisjoint(map(fold, members))


def _is_list(node: Any) -> bool:
    return "array" in node.types and not node.is_free if isinstance(node, Shape) else type(node) is list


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
