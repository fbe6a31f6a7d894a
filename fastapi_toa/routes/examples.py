"""Copies the OpenAPI examples of a parameter or body into its schema, since a model sees only the schema."""

from collections.abc import Iterable, Mapping
from typing import Any

import jsonschema_rs

from ..schema.components import Components
from ..schema.walk import Schema


def examples_in(openapi_object: Mapping[str, Any]) -> list[Any]:
    """The example values of an OpenAPI parameter or media type object."""
    named = openapi_object.get("examples")
    examples = named.values() if isinstance(named, Mapping) else ()
    values = [example["value"] for example in examples if isinstance(example, Mapping) and "value" in example]
    return [*values, openapi_object["example"]] if "example" in openapi_object else values


def with_examples(schema: Schema, examples: Iterable[Any], components: Components) -> Schema:
    """Adds the valid examples to a schema. Apps also document invalid input, which a model would copy."""
    if not (examples := list(examples)):
        return schema
    try:
        validator = jsonschema_rs.Draft202012Validator(schema | {"$defs": components.definitions_for(schema)})
        return _add_examples(schema, filter(validator.is_valid, examples))
    except ValueError:
        # A schema or an example that was written by hand may not be valid JSON Schema or JSON.
        return schema


def with_field_examples(model: Schema, examples: Iterable[Any]) -> Schema:
    """Splits each example of a whole body among the body's fields, which become separate arguments."""
    objects = [example for example in examples if isinstance(example, dict)]
    if not objects:
        return model
    fields = {
        name: _add_examples(field, (example[name] for example in objects if name in example))
        for name, field in model["properties"].items()
    }
    return model | {"properties": fields}


def _add_examples(schema: Schema, values: Iterable[Any]) -> Schema:
    examples = list(schema.get("examples", ()))
    for value in values:
        if value is not None and value not in examples:
            examples.append(value)
    return schema | {"examples": examples} if examples else schema
