"""The names under which Pydantic reads and writes the fields of a route's models."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import AliasChoices, AliasPath
from pydantic.fields import FieldInfo


def nested_types(annotation: Any) -> Iterator[Any]:
    """Yields the annotation, and each type argument inside it at any depth."""
    yield annotation
    for part in get_args(annotation):
        yield from nested_types(part)


def model_fields_in(annotation: Any) -> Iterator[tuple[str, FieldInfo]]:
    """The fields of each model or Pydantic dataclass in an annotation, by their Python names."""
    for kind in nested_types(annotation):
        yield from _pydantic_fields(kind).items()


def models_in(annotation: Any) -> list[Mapping[str, FieldInfo]]:
    """The fields of each model within an annotation, nested models included."""
    models: dict[int, Mapping[str, FieldInfo]] = {}
    pending = [annotation]
    while pending:
        for kind in nested_types(pending.pop()):
            if id(kind) not in models and (fields := _pydantic_fields(kind)):
                models[id(kind)] = fields
                pending += (field.annotation for field in fields.values())
    return list(models.values())


def field_names(name: str, field: FieldInfo, *, innermost: bool = False) -> set[str]:
    """A field's Python name and all its aliases.

    An `AliasPath` counts as its first key, or with `innermost` as the key that holds the value.
    """
    accepted = field.validation_alias
    choices = accepted.choices if isinstance(accepted, AliasChoices) else [accepted]
    names = {name}
    for alias in (field.alias, field.serialization_alias, *choices):
        if isinstance(alias, AliasPath):
            keys = [key for key in alias.path if isinstance(key, str)]
            names.add(keys[-1] if innermost else keys[0])
        elif alias:
            names.add(alias)
    return names


def _pydantic_fields(kind: Any) -> Mapping[str, FieldInfo]:
    return getattr(kind, "__pydantic_fields__", {})
