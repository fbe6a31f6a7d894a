"""Matches the fields of a write's body to the keys of a stored record, which may spell or hold them differently."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from pydantic.fields import FieldInfo

from ..compat import fastapi as fastapi_compat
from ..core.names import fold, name_words
from ..schema.scalars import plain_format
from ..schema.shape import Model, Shape
from .aliases import field_names, models_in
from .operation import Operation
from .vocabulary import ID_WORDS

# For one model: each name of a field, mapped to all the folded names of that field.
_Aliases = dict[str, set[str]]


class FieldMatcher:
    """Knows the body of `writer`, and the response model of the GET `reader` if there is one."""

    def __init__(self, writer: Operation, reader: Operation | None = None) -> None:
        self._writer = writer
        self._reader = reader

    def match(self, fields: Collection[str], keys: Collection[str]) -> dict[str, str]:
        """Maps body fields to an object's keys: by exact name, then ignoring case and separators, then by alias."""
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

    def match_stored(self, fields: Collection[str], record: Mapping[str, Any]) -> dict[str, str]:
        """Like `match`, but also maps `category_id` to `category` and `tag_ids` to `tags`, if those hold objects.

        The members of `record` are values, or the Shapes of a response model.
        """
        matches = self.match(fields, record)
        if len(matches) == len(fields):
            return matches
        related = {fold(key): key for key, member in record.items() if key not in fields and _holds_records(member)}
        for name in fields:
            if name not in matches and (keys := related.keys() & _related_names(name)):
                matches[name] = related[min(keys)]
        return matches

    def spellings(self, name: str) -> set[str]:
        """The folded forms of a name, and of its aliases in the response model and the body."""
        aliases = {fold(name)}
        for models in (self._response_aliases, self._body_aliases):
            aliases = aliases.union(*(names for model in models for names in model.values() if names & aliases))
        return aliases

    def defaults_to_none(self, model: Model, name: str) -> bool:
        """Whether a field of the body is optional, and has no value if it is left out."""
        if name in model.required or model.fields[name].keyword("default") is not None:
            return False
        # A schema does not show the default that a factory makes.
        return not any(name in made and names >= model.fields.keys() for names, made in self._factory_fields)

    @cached_property
    def conditional_fields(self) -> set[str]:
        """The names of the response's fields that have `exclude_if`, which apps use to leave out an empty value."""
        fields = (item for model in self._response_models for item in model.items())
        return {alias for name, field in fields if field.exclude_if for alias in field_names(name, field)}

    @cached_property
    def _factory_fields(self) -> list[tuple[set[str], set[str]]]:
        """For each model in the body: the names of all its fields, and of those with a `default_factory`."""
        found = []
        for fields in self._body_models:
            with_factory = {name: field for name, field in fields.items() if field.default_factory}
            if with_factory:
                found.append((set(_aliases(fields)), set(_aliases(with_factory))))
        return found

    @cached_property
    def _body_models(self) -> list[Mapping[str, FieldInfo]]:
        return models_in(fastapi_compat.body_annotation_of(self._writer.route))

    @cached_property
    def _body_aliases(self) -> list[_Aliases]:
        return list(map(_aliases, self._body_models))

    @cached_property
    def _response_models(self) -> list[Mapping[str, FieldInfo]]:
        return models_in(self._reader.route.response_model) if self._reader else []

    @cached_property
    def _response_aliases(self) -> list[_Aliases]:
        return list(map(_aliases, self._response_models))


def id_key(keys: Iterable[str]) -> str | None:
    """The key under which an object has its own id."""
    return next((key for key in keys if key.lower() in ("id", "_id")), None)


def is_id_name(name: str) -> bool:
    """Whether a name stands for one id or several, as `id`, `postId` and `tag_ids` do."""
    return any(word.removesuffix("s") in ID_WORDS for word in name_words(name)[-1:])


def takes_id(shape: Shape, name: str) -> bool:
    """Whether a field takes the id of a related record. A plain string, as in `tags`, may well take its name."""
    return "object" not in shape.types and (is_id_name(name) or "integer" in shape.types or _is_uuid(shape))


def _is_uuid(shape: Shape) -> bool:
    return any(plain_format(name) == "uuid" for name in shape.formats)


def _holds_records(member: Any) -> bool:
    """Whether a value or a Shape is an object with an id, a list of such objects, or empty."""
    if isinstance(member, Shape):
        return id_key((*member.fields, *member.items.fields)) is not None
    items = member if type(member) is list else [member]
    return member is None or all(type(item) is dict and id_key(item) for item in items)


def _related_names(name: str) -> set[str]:
    """The folded names that the records behind a field such as `category_ids` may have."""
    if not is_id_name(name):
        return set()
    *stem_words, last = name_words(name)
    stem = "".join(stem_words)
    if not last.endswith("s"):
        return {stem}
    return {stem, f"{stem}s", f"{stem}es", f"{stem.removesuffix('y')}ies"}


def _aliases(fields: Mapping[str, FieldInfo]) -> _Aliases:
    aliases: _Aliases = {}
    for python_name, field in fields.items():
        names = field_names(python_name, field)
        aliases |= {name: set(map(fold, names)) for name in names}
    return aliases


def _closest_model(models: Iterable[_Aliases], names: Collection[str]) -> _Aliases:
    """The model that has the most of these names. The smaller model wins a tie."""
    return max(models, key=lambda model: (sum(name in model for name in names), -len(model)), default={})
