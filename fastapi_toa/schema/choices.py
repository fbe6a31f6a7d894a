"""Opens a schema's references and unions, to give the plain schemas that a value may fit."""

from collections.abc import Iterator, Mapping, Sequence

from .walk import ANY_TYPE, DEFS, Schema, own_types

# One object, so that caches which go by identity treat every use alike.
ANYTHING: Schema = {}

Definitions = Mapping[str, Schema]

_COMBINING = frozenset({"$ref", "allOf", "anyOf", "oneOf"})


def resolve(schema: Schema, definitions: Definitions) -> Schema:
    """The schema with the definition that it refers to written out. Its own keywords win."""
    if "$ref" not in schema:
        return schema
    target = definitions.get(schema["$ref"].removeprefix(DEFS), ANYTHING)
    return {keyword: value for keyword, value in (target | schema).items() if keyword != "$ref"}


def choices_of(schema: Schema, definitions: Definitions, *, through_lists: bool = False) -> list[Schema]:
    """The plain schemas of which a value must fit one. The parts of an `allOf` are merged.

    With `through_lists`, a list is replaced by the choices of its members, at any depth.
    """
    if not through_lists:
        return list(_opened(schema, definitions, set()))
    found, references = [], set[str]()
    pending = [schema]
    seen = set()
    for part in pending:
        if id(part) in seen:
            continue
        seen.add(id(part))
        for choice in _opened(part, definitions, references):
            types = own_types(choice)
            is_list = "type" in choice and "array" in types
            if is_list:
                pending += [*choice.get("prefixItems", ()), choice.get("items", ANYTHING)]
            if not is_list or not types <= {"array", "null"}:
                found.append(choice)
    return found


def types_of(schema: Schema, definitions: Definitions) -> frozenset[str]:
    """The JSON types that a schema allows."""
    if "type" in schema:
        return own_types(schema)
    return frozenset().union(*map(own_types, choices_of(schema, definitions))) or ANY_TYPE


def objects_at(schema: Schema, root: Schema) -> list[Schema]:
    """The objects that a part of `root` may describe, itself or as members of lists."""
    choices = choices_of(schema, root.get("$defs", {}), through_lists=True)
    return [choice for choice in choices if "object" in own_types(choice)]


def fields_of(objects: Sequence[Schema]) -> dict[str, list[Schema]]:
    """The declared fields of several objects together, each with the schemas that they give it."""
    fields: dict[str, list[Schema]] = {}
    for each in objects:
        for name, field in each.get("properties", {}).items():
            fields.setdefault(name, []).append(field)
    return fields


def other_values(schema: Schema) -> list[Schema]:
    """The schemas of the keys that an object does not name. A model has none, unless it allows extras."""
    patterned = list(schema.get("patternProperties", {}).values())
    extras = schema.get("additionalProperties", not patterned and not schema.get("properties"))
    if extras is False:
        return patterned
    return [*patterned, ANYTHING if extras is True else extras]


def _opened(schema: Schema, definitions: Definitions, references: set[str]) -> Iterator[Schema]:
    """`references` are those already followed, so that a recursive schema ends."""
    if _COMBINING.isdisjoint(schema):
        yield schema
    elif "$ref" in schema:
        name = schema["$ref"].removeprefix(DEFS)
        if name not in references:
            references.add(name)
            yield from _opened(definitions.get(name, ANYTHING), definitions, references)
    elif "allOf" in schema:
        own = {keyword: value for keyword, value in schema.items() if keyword != "allOf"}
        parts = [list(_opened(part, definitions, set(references))) for part in schema["allOf"]]
        common = merge_schemas([own, *(choices[0] for choices in parts if len(choices) == 1)])
        variants = [variant for choices in parts if len(choices) > 1 for variant in choices]
        for variant in variants or [ANYTHING]:
            yield from _opened(merge_schemas([common, variant]), definitions, references)
    else:
        shared: Schema = {
            keyword: schema[keyword] for keyword in ("type", "properties", "required") if keyword in schema
        }
        for variant in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
            for choice in _opened(variant, definitions, references):
                yield merge_schemas([shared, choice]) if shared else choice


def merge_schemas(parts: Sequence[Schema]) -> Schema:
    """One schema with the keywords and the fields of all the parts."""
    merged = {keyword: value for part in parts for keyword, value in part.items()}
    if "properties" in merged:
        merged["properties"] = {name: field for part in parts for name, field in part.get("properties", {}).items()}
        merged["required"] = [name for part in parts for name in part.get("required", ())]
    return merged
