"""What an edit's tool lists: its description, and an input schema in which the fields that it keeps are optional."""

from functools import partial

from ...routes.records import FieldPath
from ...schema.walk import DEFS, Schema, rewrite
from .fields import Edit, masked_fields_note

# With a `type`, the OpenAI Agents SDK would drop its null, and the call would no longer have `clear`.
CLEAR: Schema = {
    "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}],
    "description": "Fields to set to null, as dotted paths. In a call that has this argument, even as null or empty, "
    "a null anywhere else leaves that field as it is.",
}
_NOT_MERGED = "An object that you give may replace the stored one, and reset the fields that you leave out of it."
_ANNOTATIONS = ("title", "description", "deprecated", "examples", "readOnly")


def edit_description(edit: Edit) -> str:
    """What a model must know of the fields that it leaves out."""
    if not edit.reader:
        has_objects = any(
            model.fields.keys() - model.required for field in edit.body.fields.values() for model in field.models
        )
        return _NOT_MERGED if has_objects else ""
    kept = "Fields that you leave out of an object" if edit.is_patch else "Fields that you leave out"
    text = f"{kept} keep their values. A list is replaced, so send every member, and each of them whole."
    if edit.may_be_reset:
        text += f" These cannot be read, so they may be reset unless you give them: {edit.named(edit.may_be_reset)}."
    elif not edit.reader.declared_record or edit.reader.is_cut:
        text += " A field that the record does not show when it is read may be reset."
    return f"{text} {masked_fields_note(edit.may_be_masked)}" if edit.may_be_masked else text


def edit_input_schema(edit: Edit, schema: Schema) -> Schema:
    """The input schema in which each field that can be kept is optional.

    It also takes null, since a host in strict mode makes its model give a value for every field.
    """
    originals = schema.get("$defs", {})
    definitions = {name: rewrite(each, partial(_with_secrets_optional, edit)) for name, each in originals.items()}

    def optional(node: Schema, at: FieldPath) -> Schema:
        node = dict(node)
        if "$ref" in node:
            name = node["$ref"].removeprefix(DEFS)
            node["$ref"] = f"{DEFS}{name}.edit"
            if f"{name}.edit" not in definitions:
                definitions[f"{name}.edit"] = {}
                definitions[f"{name}.edit"] = optional(originals[name], at)
        # With fewer fields, a value may fit several choices.
        for keyword, renamed in (("oneOf", "anyOf"), ("anyOf", "anyOf"), ("allOf", "allOf")):
            if keyword in node:
                node[renamed] = [optional(choice, at) for choice in node.pop(keyword)]
        for keyword in ("items", "additionalProperties"):
            if isinstance(node.get(keyword), dict):
                node[keyword] = rewrite(node[keyword], partial(_with_secrets_optional, edit))
        if "properties" in node:
            required = [name for name in node.pop("required", ()) if edit.stays_required((*at, name))]
            fields = {name: optional(field, (*at, name)) for name, field in node["properties"].items()}
            node["properties"] = {name: each if name in required else _or_null(each) for name, each in fields.items()}
            node |= {"required": required} if required else {}
        return node

    properties, required = dict(schema["properties"]), list(schema.get("required", ()))
    for name in properties.keys() & {edit.whole_body_name, *edit.field_arguments}:
        at = (edit.field_arguments[name].wire_name,) if name in edit.field_arguments else ()
        properties[name] = optional(properties[name], at)
        if at and name in required and not edit.stays_required(at):
            required.remove(name)
        if at and name not in required:
            properties[name] = _or_null(properties[name])
    properties |= {edit.clear: CLEAR} if edit.clear else {}
    schema = {keyword: value for keyword, value in schema.items() if keyword != "required"}
    return schema | {"properties": properties, "$defs": definitions} | ({"required": required} if required else {})


def _with_secrets_optional(edit: Edit, node: Schema) -> Schema:
    """A list's member is sent whole, but for what the model was never shown."""
    for name in filter(edit.may_be_secret, node.get("properties", ()) if edit.reader else ()):
        node["properties"][name] = _or_null(node["properties"][name])
        if "required" in node:
            node["required"] = [each for each in node["required"] if each != name]
    return node


def _or_null(field: Schema) -> Schema:
    """Without its default too, which a field that is left out does not get."""
    outer = {keyword: field[keyword] for keyword in _ANNOTATIONS if keyword in field}
    inner = {keyword: value for keyword, value in field.items() if keyword not in outer and keyword != "default"}
    choices = inner["anyOf"] if inner.keys() == {"anyOf"} else [inner]
    if not inner or {"type": "null"} in choices:
        return inner | outer
    return {"anyOf": [*choices, {"type": "null"}]} | outer
