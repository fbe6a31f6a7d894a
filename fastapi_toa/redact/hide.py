"""Takes the fields that a tool hides out of an answer, whether or not the answer has the shape that its route declares.

Where it has, a path hides just the field that it names. Elsewhere, as in a wrapper or a refusal, paths say nothing,
so the last name of each is hidden at any depth.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

from ..compat import fastapi as fastapi_compat
from ..core.names import fold
from ..routes.aliases import models_in, names_of
from ..routes.operation import Operation
from ..routes.vocabulary import WRAPPER_KEYS
from ..schema.choices import fields_of, objects_at, other_values
from ..schema.paths import can_hold, through_maps
from ..schema.walk import Schema
from ..values.paths import split_path
from ..values.pathset import ANY_KEY, WILDCARDS, PathSet, without
from ..values.walk import named_values
from .mask import within_json
from .placeholder import HIDDEN

# A value as JSON, a `repr` or a query writes it. Where its end cannot be told, it takes the rest of the text.
_VALUE = r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\([^()]*+\)|[^\s,&"'\\()\[\]{}]++(?![(\[{])|.+)"""


class Hider:
    """`paths` match each field that may be hidden, under any case, separators or alias."""

    def __init__(self, operation: Operation, hide: tuple[str, ...]) -> None:
        route = operation.route
        model = route.response_model
        self._schema = operation.output.schema
        hide = tuple(each for path in hide for each in through_maps(self._schema, path))
        self._aliases = _aliases_in(model)
        self._normalize = lru_cache(maxsize=1024)(self._usual_name)
        self._names = {_names_of(path)[-1] for path in hide}
        # An error may echo the request, where the field has the aliases of the body's model.
        in_request = _aliases_in(fastapi_compat.body_annotation_of(route))
        hidden = set(map(self._normalize, self._names))
        groups = {usual for alias, usual in in_request.items() if self._normalize(alias) in hidden}
        self._names |= {alias for alias, usual in in_request.items() if usual in groups}
        self._anywhere = self._paths_of(f"**.{name}" for name in self._names)
        self._places: dict[tuple[tuple[int, ...], PathSet], _Place] = {}
        # Where the route declares no fields, no shape can show that a wrapper was put around them.
        has_fields = any("properties" in node for node in objects_at(self._schema, self._schema))
        rooted = [] if has_fields else [path for path in hide if not path.startswith("**")]
        undeclared = [path for path in rooted if not can_hold(self._schema, path, fold, undeclared=False)]
        self._undeclared = {path: self._paths_of([path]) for path in undeclared}
        self.paths = self._paths_of([*hide, *(f"**.{path}" for path in undeclared)])
        # A model without a schema is rewritten on its way out, as by a response class.
        starts = ["**"] if model is not None and not self._schema else WRAPPER_KEYS
        inner = (f"{start}.{path}" for start in starts for path in undeclared)
        self._root = self._place([self._schema], self._paths_of([*hide, *inner]))

    def result(self, value: Any) -> Any:
        """A copy of a success without the hidden fields."""
        shown = self._declared(value, self._root, False)
        if unmatched := [path for path, paths in self._undeclared.items() if not _is_matched(value, paths)]:
            # A wrapper may also take the place of the field that a path passes through.
            keys = {"*", *(self._normalize(key) for key, _ in named_values(value))}
            names = ((path, ["*", *_names_of(path)]) for path in unmatched)
            ends = (path if self._normalize(each[-2]) in keys else each[-1] for path, each in names)
            return self._along(shown, self._paths_of(f"**.{end}" for end in ends), [])
        return shown

    def anywhere(self, value: Any) -> tuple[Any, list[Any]]:
        """A copy of any JSON value or text without the hidden names, and the values that those had."""
        removed: list[Any] = []
        return self._along(value, self._anywhere, removed), removed

    def _declared(self, value: Any, place: _Place, in_doubt: bool) -> Any:
        """`in_doubt` once an object on the way here was not as declared."""
        if type(value) is list:
            return [self._declared(member, place, in_doubt) for member in value]
        if type(value) is dict:
            in_doubt = in_doubt or not place.describes(value)
        if type(value) is not dict or place.is_free:
            is_lost = in_doubt or bool(place.fields and not place.is_free)
            return self._along(value, self._anywhere if is_lost else place.paths, [])
        kept = {}
        for key, member in value.items():
            paths, is_field = place.paths.after(key), key in place.fields
            if paths.is_match or (in_doubt and not is_field and self._anywhere.after(key).is_match):
                continue
            if type(member) in (int, float, bool) or member is None:
                kept[key] = member
            elif is_field or place.values:
                kept[key] = self._declared(member, self._place(place.fields.get(key, place.values), paths), in_doubt)
            else:
                kept[key] = self._along(member, self._anywhere, [])
        return kept

    def _along(self, value: Any, paths: PathSet, removed: list[Any]) -> Any:
        def in_text(text: str, here: PathSet) -> str:
            inner = within_json(text, lambda parsed: without(parsed, here, removed, in_text))
            if inner is None and here is self._anywhere:
                return self._named_in_text.sub(rf"\1{HIDDEN}", text)
            return text if inner is None else inner

        return without(value, paths, removed, in_text)

    @cached_property
    def _named_in_text(self) -> re.Pattern[str]:
        usual = set(map(self._normalize, self._names))
        spellings = usual | {alias for alias, name in self._aliases.items() if name in usual}
        names = "|".join("[ _-]?".join(map(re.escape, name)) for name in sorted(spellings))
        return re.compile(rf"""((?<!\w)(?:{names})(?:\\*+["']\s*+:\s*+|\)?=)){_VALUE}""", re.IGNORECASE | re.DOTALL)

    def _usual_name(self, name: str) -> str:
        folded = fold(name)
        return self._aliases.get(folded, folded)

    def _paths_of(self, paths: Iterable[str]) -> PathSet:
        return PathSet.of(paths, self._normalize)

    def _place(self, schemas: list[Schema], paths: PathSet) -> _Place:
        key = tuple(map(id, schemas)), paths
        if key not in self._places:
            self._places[key] = _Place(objects_at({"anyOf": schemas}, self._schema), paths)
        return self._places[key]


class _Place:
    """What a route declares of the objects at one point of its response, and the hidden paths that remain there.

    `values` are the schemas of a map's values. `is_free` if any object may stand here.
    """

    def __init__(self, objects: list[Schema], paths: PathSet) -> None:
        self.paths = paths
        self.fields = fields_of(objects)
        self.values = [values for node in objects for values in other_values(node) if values]
        self.is_free = any("properties" not in node and {} in other_values(node) for node in objects)
        self._on_a_path = {name for name in self.fields if paths.after(name) is not paths.after(None)}

    def describes(self, value: dict[str, Any]) -> bool:
        takes_any_key = not self.fields and (self.is_free or bool(self.values))
        return takes_any_key or (bool(self.fields) and self._on_a_path <= value.keys() <= self.fields.keys())


def _names_of(path: str) -> list[str]:
    return [name for name in split_path(path) if name not in WILDCARDS] or [ANY_KEY]


def _is_matched(value: Any, paths: PathSet) -> bool:
    if paths.is_match or not paths.remaining:
        return paths.is_match
    if type(value) is list:
        return any(_is_matched(member, paths) for member in value)
    return type(value) is dict and any(_is_matched(member, paths.after(key)) for key, member in value.items())


def _aliases_in(annotation: Any) -> dict[str, str]:
    """For each name under which a field of these models may be written, the one name that stands for them all."""
    groups: dict[str, set[str]] = {}
    for fields in models_in(annotation):
        for name, field in fields.items():
            names = set(map(fold, names_of(name, field, innermost=True)))
            if len(names) > 1:
                group = names.union(*(groups.get(each, ()) for each in names))
                groups |= dict.fromkeys(group, group)
    return {name: min(group) for name, group in groups.items()}
