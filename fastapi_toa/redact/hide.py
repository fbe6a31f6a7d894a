"""Removes a tool's hidden fields from a response, whether or not the response has its declared shape.

Where the shape is as declared, a path hides only the field that it names. Elsewhere, as in a wrapper or an error, paths
cannot be followed, so the last name of each path is hidden at any depth.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

from ..compat import fastapi as fastapi_compat
from ..core.names import fold
from ..routes.aliases import field_names, models_in
from ..routes.operation import Operation
from ..routes.vocabulary import WRAPPER_KEYS
from ..schema.choices import fields_of, objects_at, other_values
from ..schema.paths import can_hold, through_maps
from ..schema.walk import Schema
from ..values.paths import split_path
from ..values.pathset import ANY_KEY, WILDCARDS, PathSet, without_paths
from ..values.walk import named_values
from .json_text import change_json_text
from .placeholder import HIDDEN

# Matches a value in JSON, a `repr` or a query string. If its end is unclear, it matches the rest of the text.
_VALUE = r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\([^()]*+\)|[^\s,&"'\\()\[\]{}]++(?![(\[{])|.+)"""


class Hider:
    """Removes the hidden fields of one tool."""

    def __init__(self, operation: Operation, hide: tuple[str, ...]) -> None:
        model = operation.route.response_model
        self._schema = operation.output.schema
        hide = tuple(expanded for path in hide for expanded in through_maps(self._schema, path))
        self._aliases = _canonical_names(model)
        self._normalize = lru_cache(maxsize=1024)(self._canonical_name)
        self._names = {_literal_names(path)[-1] for path in hide}
        self._names |= self._aliases_in_request(operation)
        self._anywhere = self._path_set(f"**.{name}" for name in self._names)
        self._positions: dict[tuple[tuple[int, ...], PathSet], _SchemaPosition] = {}
        # If the route declares no fields, a wrapper around the response cannot be detected.
        has_fields = any("properties" in node for node in objects_at(self._schema, self._schema))
        rooted = [] if has_fields else [path for path in hide if not path.startswith("**")]
        undeclared = [path for path in rooted if not can_hold(self._schema, path, fold, undeclared=False)]
        self._undeclared = {path: self._path_set([path]) for path in undeclared}
        # Matches each field that may be hidden, in any case, with any separators, and under any alias.
        self.paths = self._path_set([*hide, *(f"**.{path}" for path in undeclared)])
        # A response model with no schema is rewritten, as by a response class, so it may end up at any depth.
        wrappers = ["**"] if model is not None and not self._schema else WRAPPER_KEYS
        wrapped = (f"{wrapper}.{path}" for wrapper in wrappers for path in undeclared)
        self._root = self._position([self._schema], self._path_set([*hide, *wrapped]))

    def _aliases_in_request(self, operation: Operation) -> set[str]:
        """Returns the hidden fields' aliases in the request body's model, since an error may echo the request."""
        canonical_names = _canonical_names(fastapi_compat.body_annotation_of(operation.route))
        hidden = set(map(self._normalize, self._names))
        hidden_fields = {name for alias, name in canonical_names.items() if self._normalize(alias) in hidden}
        return {alias for alias, name in canonical_names.items() if name in hidden_fields}

    def result(self, value: Any) -> Any:
        """Returns a copy of a successful response without the hidden fields."""
        shown = self._remove_by_schema(value, self._root, False)
        unmatched = [path for path, paths in self._undeclared.items() if not _is_matched(value, paths)]
        if not unmatched:
            return shown
        keys = {self._normalize(key) for key, _ in named_values(value)}
        at_any_depth = []
        for path in unmatched:
            *parents, last = _literal_names(path)
            # A wrapper may have replaced the field's parent. Only the last name can then be matched.
            has_parent = not parents or self._normalize(parents[-1]) in keys
            at_any_depth.append(f"**.{path if has_parent else last}")
        return self._remove_by_paths(shown, self._path_set(at_any_depth), [])

    def anywhere(self, value: Any) -> tuple[Any, list[Any]]:
        """Removes the hidden names at any depth of a JSON value or text. Returns the copy and the removed values."""
        removed: list[Any] = []
        return self._remove_by_paths(value, self._anywhere, removed), removed

    def _remove_by_schema(self, value: Any, position: _SchemaPosition, shape_differs: bool) -> Any:
        """Follows the value and its schema together. `shape_differs` is true below an object of unexpected shape."""
        if type(value) is list:
            return [self._remove_by_schema(member, position, shape_differs) for member in value]
        if type(value) is dict:
            shape_differs = shape_differs or not position.matches_shape(value)
        if type(value) is not dict or position.is_free:
            is_unexpected = shape_differs or bool(position.fields and not position.is_free)
            return self._remove_by_paths(value, self._anywhere if is_unexpected else position.paths, [])
        kept = {}
        for key, member in value.items():
            paths, is_field = position.paths.after(key), key in position.fields
            if paths.is_match or (shape_differs and not is_field and self._anywhere.after(key).is_match):
                continue
            if type(member) in (int, float, bool) or member is None:
                kept[key] = member
            elif is_field or position.values:
                kept[key] = self._remove_by_schema(
                    member, self._position(position.fields.get(key, position.values), paths), shape_differs
                )
            else:
                kept[key] = self._remove_by_paths(member, self._anywhere, [])
        return kept

    def _remove_by_paths(self, value: Any, paths: PathSet, removed: list[Any]) -> Any:
        def in_text(text: str, remaining: PathSet) -> str:
            inner = change_json_text(text, lambda parsed: without_paths(parsed, remaining, removed, in_text))
            if inner is None and remaining is self._anywhere:
                return self._name_value_pattern.sub(rf"\1{HIDDEN}", text)
            return text if inner is None else inner

        return without_paths(value, paths, removed, in_text)

    @cached_property
    def _name_value_pattern(self) -> re.Pattern[str]:
        canonical = set(map(self._normalize, self._names))
        spellings = canonical | {alias for alias, name in self._aliases.items() if name in canonical}
        names = "|".join("[ _-]?".join(map(re.escape, name)) for name in sorted(spellings))
        return re.compile(rf"""((?<!\w)(?:{names})(?:\\*+["']\s*+:\s*+|\)?=)){_VALUE}""", re.IGNORECASE | re.DOTALL)

    def _canonical_name(self, name: str) -> str:
        folded = fold(name)
        return self._aliases.get(folded, folded)

    def _path_set(self, paths: Iterable[str]) -> PathSet:
        return PathSet.of(paths, self._normalize)

    def _position(self, schemas: list[Schema], paths: PathSet) -> _SchemaPosition:
        key = tuple(map(id, schemas)), paths
        if key not in self._positions:
            self._positions[key] = _SchemaPosition(objects_at({"anyOf": schemas}, self._schema), paths)
        return self._positions[key]


class _SchemaPosition:
    """What a route declares for the objects at one position in its response, and the hidden paths from there."""

    def __init__(self, objects: list[Schema], paths: PathSet) -> None:
        self.paths = paths
        self.fields = fields_of(objects)
        # The schemas of a map's values.
        self.values = [values for node in objects for values in other_values(node) if values]
        # True if any object is allowed here.
        self.is_free = any("properties" not in node and {} in other_values(node) for node in objects)
        self._fields_on_hidden_paths = {name for name in self.fields if paths.after(name) is not paths.after(None)}

    def matches_shape(self, value: dict[str, Any]) -> bool:
        takes_any_key = not self.fields and (self.is_free or bool(self.values))
        return takes_any_key or (
            bool(self.fields) and self._fields_on_hidden_paths <= value.keys() <= self.fields.keys()
        )


def _literal_names(path: str) -> list[str]:
    return [name for name in split_path(path) if name not in WILDCARDS] or [ANY_KEY]


def _is_matched(value: Any, paths: PathSet) -> bool:
    if paths.is_match or not paths.remaining:
        return paths.is_match
    if type(value) is list:
        return any(_is_matched(member, paths) for member in value)
    return type(value) is dict and any(_is_matched(member, paths.after(key)) for key, member in value.items())


def _canonical_names(annotation: Any) -> dict[str, str]:
    """Maps each name and alias of these models' fields to one canonical name for that field."""
    groups: dict[str, set[str]] = {}
    for fields in models_in(annotation):
        for name, field in fields.items():
            names = set(map(fold, field_names(name, field, innermost=True)))
            if len(names) > 1:
                group = names.union(*(groups.get(alias, ()) for alias in names))
                groups |= dict.fromkeys(group, group)
    return {name: min(group) for name, group in groups.items()}
