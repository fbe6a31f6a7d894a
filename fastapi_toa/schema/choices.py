"""Resolves a schema's references and unions into the plain schemas that a value may match."""

from collections.abc import Iterator, Mapping, Sequence

from .walk import ANY_TYPE, DEFS, Schema, own_types

# A single object, so that caches keyed by `id()` treat every use as the same schema.
ANYTHING: Schema = {}

Definitions = Mapping[str, Schema]

_COMBINING = frozenset({"$ref", "allOf", "anyOf", "oneOf"})


def resolve(schema: Schema, definitions: Definitions) -> Schema:
    """Replaces a schema's `$ref` with the definition. The schema's own keywords override the definition's."""
    if "$ref" not in schema:
        return schema
    target = definitions.get(schema["$ref"].removeprefix(DEFS), ANYTHING)
    return {keyword: value for keyword, value in (target | schema).items() if keyword != "$ref"}


def choices_of(schema: Schema, definitions: Definitions, *, through_lists: bool = False) -> list[Schema]:
    """The plain schemas of which a value must fit one. The parts of an `allOf` are merged.

    With `through_lists`, a list is replaced by the choices of its members, at any depth.
    """
    if not through_lists:
        return list(_expand(schema, definitions, set()))
    found, references = [], set[str]()
    pending = [schema]
    seen = set()
    for part in pending:
        if id(part) in seen:
            continue
        seen.add(id(part))
        for choice in _expand(part, definitions, references):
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
    """The object schemas that `schema`, a part of `root`, allows directly or as items of lists."""
    choices = choices_of(schema, root.get("$defs", {}), through_lists=True)
    return [choice for choice in choices if "object" in own_types(choice)]


def fields_of(objects: Sequence[Schema]) -> dict[str, list[Schema]]:
    """The declared fields of several object schemas, each with all the schemas declared for that field."""
    fields: dict[str, list[Schema]] = {}
    for model in objects:
        for name, field in model.get("properties", {}).items():
            fields.setdefault(name, []).append(field)
    return fields


def other_values(schema: Schema) -> list[Schema]:
    """The schemas of the values under an object's undeclared keys. A model has none, unless it allows extras."""
    patterned = list(schema.get("patternProperties", {}).values())
    extras = schema.get("additionalProperties", not patterned and not schema.get("properties"))
    if extras is False:
        return patterned
    return [*patterned, ANYTHING if extras is True else extras]


def _expand(schema: Schema, definitions: Definitions, references: set[str]) -> Iterator[Schema]:
    """Yields a schema's choices. `references` has the names already followed, which stops recursion."""
    if _COMBINING.isdisjoint(schema):
        yield schema
    elif "$ref" in schema:
        name = schema["$ref"].removeprefix(DEFS)
        if name not in references:
            references.add(name)
            yield from _expand(definitions.get(name, ANYTHING), definitions, references)
    elif "allOf" in schema:
        own = {keyword: value for keyword, value in schema.items() if keyword != "allOf"}
        parts = [list(_expand(part, definitions, set(references))) for part in schema["allOf"]]
        common = merge_schemas([own, *(choices[0] for choices in parts if len(choices) == 1)])
        variants = [variant for choices in parts if len(choices) > 1 for variant in choices]
        for variant in variants or [ANYTHING]:
            yield from _expand(merge_schemas([common, variant]), definitions, references)
    else:
        shared: Schema = {
            keyword: schema[keyword] for keyword in ("type", "properties", "required") if keyword in schema
        }
        for variant in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
            for choice in _expand(variant, definitions, references):
                yield merge_schemas([shared, choice]) if shared else choice


def merge_schemas(parts: Sequence[Schema]) -> Schema:
    """One schema with the keywords and the fields of all the parts."""
    merged = {keyword: value for part in parts for keyword, value in part.items()}
    if "properties" in merged:
        merged["properties"] = {name: field for part in parts for name, field in part.get("properties", {}).items()}
        merged["required"] = [name for part in parts for name in part.get("required", ())]
    return merged
