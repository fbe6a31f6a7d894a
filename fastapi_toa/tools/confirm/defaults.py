"""Finds the defaults that apply to a call, such as `delete_contents=true`, so that its question can show them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...compat import fastapi as fastapi_compat
from ...core.names import fold
from ...redact.mask import is_secret_default
from ...routes.aliases import field_names, models_in
from ...routes.records import FieldPath
from ...routes.signature import IN_BODY, Place
from ...schema.shape import Shape
from ..catalog.definition import Definition
from ..labels import argument_label, format_value

_NOTHING: tuple[Any, ...] = (None, "", [], {})


class _Default(NamedTuple):
    """The value that the app uses for a field that the call leaves out."""

    path: FieldPath
    shape: Shape
    value: Any


def default_rows(definition: Definition, given: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The label and value of each default that is not empty. A fixed argument is not among the tool's arguments."""
    rows = {}
    for path, shape, value in _DefaultFinder(definition).of_call(given):
        is_offered = definition.tool.withheld.isdisjoint(path) and path[0] not in definition.tool.secret_arguments
        if value not in _NOTHING and is_offered and not is_secret_default(path[-1], value, shape.formats):
            rows[path] = f"{argument_label(definition, path)} (default)", format_value(value, shape)
    return list(rows.values())


class _DefaultFinder:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        # A schema does not show `default_factory`. If the factory is a model, that model's own defaults apply.
        models = models_in(fastapi_compat.body_annotation_of(definition.operation.route))
        self._built_from_defaults = {
            alias
            for fields in models
            for name, field in fields.items()
            if field.default_factory and models_in(field.default_factory)
            for alias in field_names(name, field)
        }

    def of_call(self, given: Mapping[str, Any]) -> Iterator[_Default]:
        definition = self._definition
        signature = definition.operation.signature
        body, sent_names = signature.body, (*given, *definition.tool.fixed)
        is_form = body is not None and body.encoding == "form"
        places = {name: argument.place for name, argument in signature.by_tool_name.items()}
        has_body = (
            is_form or (body and body.required) or any(places.get(name, Place.FIELD) in IN_BODY for name in sent_names)
        )
        for name, argument in definition.arguments.items():
            value, shape, is_in_body = given.get(name), signature.shapes[name], argument.place in IN_BODY
            if is_in_body and definition.edit:
                continue
            # A query, a header and a form cannot carry null or an empty list, and FastAPI also ignores "" in a form.
            is_dropped = value in (None, "", []) if is_in_body and is_form else not is_in_body and value in (None, [])
            if argument.place is Place.FIELD and not has_body:
                # With no body at all, the default of the whole parameter applies, and not those of its fields.
                whole = signature.body_shape.keyword("default")
                yield _Default((name,), shape, whole.get(argument.wire_name) if type(whole) is dict else None)
            elif name not in given or is_dropped:
                yield from self._of_omitted((name,), argument.wire_name, shape)
            else:
                yield from self._inside(value, shape, (name,))

    def _of_omitted(self, path: FieldPath, wire_name: str, shape: Shape) -> Iterator[_Default]:
        default = shape.keyword("default")
        if default is None and wire_name in self._built_from_defaults and wire_name not in path[:-1]:
            yield from self._inside({}, shape, path)
        else:
            yield _Default(path, shape, default)

    def _inside(self, value: Any, shape: Shape, path: FieldPath) -> Iterator[_Default]:
        if type(value) is list:
            for item in value:
                yield from self._inside(item, shape.items, path)
        elif type(value) is dict:
            # Of a union's models, only the app knows which it will choose.
            models = [model for model in shape.models if model.required <= value.keys() and _fits(value, model.fields)]
            # A model may also take a field by its Python name.
            given_keys = set(map(fold, value))
            for key, field in models[0].fields.items() if len(models) == 1 else ():
                if fold(key) not in given_keys:
                    yield from self._of_omitted((*path, key), key, field)
            for key, member in value.items():
                yield from self._inside(member, shape.member(key), (*path, key))


def _fits(value: dict[str, Any], fields: Mapping[str, Shape]) -> bool:
    """Whether the object has no value that a constant, such as a union's discriminator, rules out."""
    return all(
        field.values is None or value[key] in (*field.values, None) for key, field in fields.items() if key in value
    )
