"""Moves OpenAPI's examples of a parameter or a body into its schema, which is all that a model is shown."""

from collections.abc import Iterable, Mapping
from typing import Any

import jsonschema_rs

from ..schema.components import Components
from ..schema.walk import Schema


def examples_in(holder: Mapping[str, Any]) -> list[Any]:
    """The example values of an OpenAPI parameter or media type object."""
    named = holder.get("examples")
    examples = named.values() if isinstance(named, Mapping) else ()
    values = [example["value"] for example in examples if isinstance(example, Mapping) and "value" in example]
    return [*values, holder["example"]] if "example" in holder else values


def with_examples(schema: Schema, examples: Iterable[Any], components: Components) -> Schema:
    """The schema with those of the examples that fit it. Apps also document invalid input, which a model would copy."""
    if not (examples := list(examples)):
        return schema
    try:
        validator = jsonschema_rs.Draft202012Validator(schema | {"$defs": components.definitions_for(schema)})
        return _with_added(schema, filter(validator.is_valid, examples))
    except ValueError:
        # A schema or an example that was written by hand may not be valid JSON Schema or JSON.
        return schema


def with_field_examples(model: Schema, examples: Iterable[Any]) -> Schema:
    """A model whose fields become arguments, with each example of the whole body split among those fields."""
    objects = [example for example in examples if isinstance(example, dict)]
    if not objects:
        return model
    fields = {
        name: _with_added(field, (example[name] for example in objects if name in example))
        for name, field in model["properties"].items()
    }
    return model | {"properties": fields}


def _with_added(schema: Schema, values: Iterable[Any]) -> Schema:
    examples = list(schema.get("examples", ()))
    for value in values:
        if value is not None and value not in examples:
            examples.append(value)
    return schema | {"examples": examples} if examples else schema
