"""Runs FastAPI's OpenAPI generation on each route, including hidden routes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastapi import params
from fastapi.encoders import jsonable_encoder
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic.fields import FieldInfo

from ..compat import fastapi as fastapi_compat
from ..schema.components import Components
from ..schema.walk import MAX_EXACT_FLOAT, Schema, walk_schema
from .aliases import model_fields_in, nested_types
from .examples import examples_in
from .signature import STYLE_KEYWORDS, STYLES

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


@dataclass(frozen=True)
class Description:
    """One route's operation object, and the schemas to which it refers."""

    operation: dict[str, Any]
    components: Components
    # The names of the form's `bytes` fields, which FastAPI accepts only as text.
    bytes_as_text: frozenset[str]
    # By field name. OpenAPI has no place for the examples of a form field or an embedded body parameter.
    body_examples: Mapping[str, list[Any]]

    def with_styles_of(self, documented: Mapping[str, Any]) -> "Description":
        """Adds the parameter styles that the app's custom `openapi()` declares."""
        styles = {
            _parameter_key(parameter): {key: parameter[key] for key in STYLE_KEYWORDS if key in parameter}
            for parameter in documented.get("parameters", ())
        }
        parameters = [
            parameter | styles.get(_parameter_key(parameter), {}) for parameter in self.operation.get("parameters", ())
        ]
        return replace(self, operation=self.operation | {"parameters": parameters})


class Describer:
    """Runs FastAPI's generator on routes. Each run has its own suffix, so models of the same name never collide."""

    def __init__(self) -> None:
        self._suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))

    def describe(self, routes: Sequence[APIRoute]) -> Iterator[Description | Exception]:
        """Yields a Description or an error for each route. Bisection finds a failing route, so the others work."""
        try:
            copies = [fastapi_compat.describable_copy(route, f"/{index}") for index, route in enumerate(routes)]
            document = get_openapi(title="routes", version="0", routes=copies)
            schemas = document.get("components", {}).get("schemas", {})
            _restore_bounds(schemas, copies)
            operations = [
                _with_merged_parameters(document["paths"][f"/{index}"]["post"], route)
                for index, route in enumerate(routes)
            ]
        except Exception as error:
            if len(routes) == 1:
                yield error
            else:
                yield from self.describe(routes[: len(routes) // 2])
                yield from self.describe(routes[len(routes) // 2 :])
            return
        shared = Components(schemas, next(self._suffixes))
        for route, operation in zip(routes, operations, strict=True):
            components = self._with_local_definitions(operation, shared)
            yield Description(operation, components, bytes_sent_as_text(route), _body_examples(route))

    def _with_local_definitions(self, operation: dict[str, Any], shared: Components) -> Components:
        """Adds the operation's own `$defs`, which `Model.model_json_schema()` in `openapi_extra` often has."""
        local: dict[str, Schema] = {}
        for part in (operation.get("requestBody", {}), *operation.get("responses", {}).values()):
            if not isinstance(part, dict):
                continue
            for media in part.get("content", {}).values():
                if isinstance(media.get("schema"), dict):
                    local |= media["schema"].get("$defs", {})
        return Components({**shared.schemas, **local}, next(self._suffixes)) if local else shared


def _restore_bounds(schemas: Mapping[str, Schema], routes: Sequence[APIRoute]) -> None:
    """Restores large integer bounds. FastAPI converts bounds to floats, so `le=2**63-1` becomes 2**63."""
    rounded = [name for name, schema in schemas.items() if any(map(_large_bounds, walk_schema(schema)))]
    exact = fastapi_compat.exact_schemas(routes) if rounded else {}
    for name in rounded:
        _copy_bounds(exact.get(name), schemas[name])


def _large_bounds(schema: Schema) -> list[str]:
    return [key for key in _BOUNDS if isinstance(schema.get(key), float) and abs(schema[key]) >= MAX_EXACT_FLOAT]


def _copy_bounds(exact: Any, rounded: Any) -> None:
    if isinstance(exact, dict) and isinstance(rounded, dict):
        rounded.update({key: exact[key] for key in _large_bounds(rounded) if isinstance(exact.get(key), int)})
        for key, member in rounded.items():
            _copy_bounds(exact.get(key), member)
    elif isinstance(exact, list) and isinstance(rounded, list):
        for pair in zip(exact, rounded, strict=False):
            _copy_bounds(*pair)


def _with_merged_parameters(operation: dict[str, Any], route: APIRoute) -> dict[str, Any]:
    """Merges duplicate parameters. FastAPI appends those of `openapi_extra`, even if it has listed them already.

    The app's own code reads a parameter that only `openapi_extra` declares, so that gets OpenAPI's default style.
    """
    parameters = operation.get("parameters", [])
    first_extra = len(parameters) - len((route.openapi_extra or {}).get("parameters", ()))
    merged = {_parameter_key(parameter): parameter for parameter in parameters[:first_extra]}
    for parameter in parameters[first_extra:]:
        default = {"style": STYLES[parameter["in"]][0]} if parameter.get("in") in STYLES else {}
        earlier = merged.get(_parameter_key(parameter), default)
        combined = earlier | parameter
        if "name" in earlier:
            # A header's name may be repeated in another case. The argument keeps the first spelling.
            combined["name"] = earlier["name"]
        merged[_parameter_key(parameter)] = combined
    return operation | {"parameters": list(merged.values())}


def _parameter_key(parameter: Mapping[str, Any]) -> tuple[object, str]:
    place, name = parameter.get("in"), str(parameter.get("name"))
    return place, name.lower() if place == "header" else name


def _body_examples(route: APIRoute) -> dict[str, list[Any]]:
    examples = {}
    for name, parameter in fastapi_compat.body_parameters(fastapi_compat.dependant_of(route)).items():
        is_whole_body = route.body_field is not None and route.body_field.field_info is parameter
        if not is_whole_body and (named := getattr(parameter, "openapi_examples", None)):
            examples[parameter.alias or name] = examples_in({"examples": jsonable_encoder(named)})
    return examples


def bytes_sent_as_text(route: APIRoute) -> frozenset[str]:
    """The wire names of `bytes = Form()` fields, which FastAPI describes as files and then takes only as text."""
    parameters = fastapi_compat.body_parameters(fastapi_compat.dependant_of(route))
    fields: list[tuple[str, FieldInfo]]
    fields = [(name, parameter) for name, parameter in parameters.items() if isinstance(parameter, params.Form)]
    fields += [inner for _, parameter in fields for inner in model_fields_in(parameter.annotation)]
    names = set()
    for name, field in fields:
        if bytes in nested_types(field.annotation) and not isinstance(field, params.File):
            names.add(field.validation_alias if isinstance(field.validation_alias, str) else field.alias or name)
    return frozenset(names)
