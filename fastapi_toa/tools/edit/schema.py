"""How an edit is listed to a model: its description, and an input schema in which kept fields are optional."""

from functools import partial

from ...routes.records import FieldPath
from ...schema.walk import DEFS, Schema, rewrite
from .fields import Edit, masked_fields_note

# This uses `anyOf`. With `type`, the OpenAI Agents SDK would drop a null `clear`, which changes what other nulls mean.
_CLEAR_SCHEMA: Schema = {
    "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}],
    "description": "Fields to set to null, as dotted paths. If you send this argument, even as null or empty, "
    "a null in any other field leaves that field unchanged.",
}
_NOT_MERGED_NOTE = (
    "An object that you send may replace the stored object, and reset the fields that you leave out of it."
)
_ANNOTATIONS = ("title", "description", "deprecated", "examples", "readOnly")


def edit_description(edit: Edit) -> str:
    """The part of a tool's description that tells the model what happens to the fields that it leaves out."""
    if not edit.reader:
        has_objects = any(
            model.fields.keys() - model.required for field in edit.body.fields.values() for model in field.models
        )
        return _NOT_MERGED_NOTE if has_objects else ""
    kept = "Fields that you leave out of an object" if edit.is_patch else "Fields that you leave out"
    text = f"{kept} keep their values. A list is replaced, so send every item with all of its fields."
    if edit.may_be_reset:
        names = edit.format_paths(edit.may_be_reset)
        text += f" These fields cannot be read, so they may be reset unless you send them: {names}."
    elif not edit.reader.declared_record or edit.reader.is_cut:
        text += " A field that the app does not return when the record is read may be reset."
    return f"{text} {masked_fields_note(edit.may_be_masked)}" if edit.may_be_masked else text


def edit_input_schema(edit: Edit, schema: Schema) -> Schema:
    """Returns the input schema with `clear` added, and with each field optional if its stored value can be kept.

    Such a field also accepts null, because a host in strict mode makes its model send a value for every field.
    """
    originals = schema.get("$defs", {})
    definitions = {name: rewrite(each, partial(_make_secrets_optional, edit)) for name, each in originals.items()}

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
                node[keyword] = rewrite(node[keyword], partial(_make_secrets_optional, edit))
        if "properties" in node:
            required = [name for name in node.pop("required", ()) if edit.stays_required((*at, name))]
            fields = {name: optional(field, (*at, name)) for name, field in node["properties"].items()}
            node["properties"] = {name: each if name in required else _nullable(each) for name, each in fields.items()}
            node |= {"required": required} if required else {}
        return node

    properties, required = dict(schema["properties"]), list(schema.get("required", ()))
    for name in properties.keys() & {edit.whole_body_name, *edit.field_arguments}:
        at = (edit.field_arguments[name].wire_name,) if name in edit.field_arguments else ()
        properties[name] = optional(properties[name], at)
        if at and name in required and not edit.stays_required(at):
            required.remove(name)
        if at and name not in required:
            properties[name] = _nullable(properties[name])
    properties |= {edit.clear: _CLEAR_SCHEMA} if edit.clear else {}
    schema = {keyword: value for keyword, value in schema.items() if keyword != "required"}
    return schema | {"properties": properties, "$defs": definitions} | ({"required": required} if required else {})


def _make_secrets_optional(edit: Edit, node: Schema) -> Schema:
    """Makes an object's secret fields optional. A model must send a list item whole, but cannot know its secrets."""
    for name in filter(edit.may_be_secret, node.get("properties", ()) if edit.reader else ()):
        node["properties"][name] = _nullable(node["properties"][name])
        if "required" in node:
            node["required"] = [other for other in node["required"] if other != name]
    return node


def _nullable(field: Schema) -> Schema:
    """Makes a field's schema accept null. Drops the default, because an omitted field keeps its stored value."""
    annotations = {keyword: field[keyword] for keyword in _ANNOTATIONS if keyword in field}
    constraints = {
        keyword: value for keyword, value in field.items() if keyword not in annotations and keyword != "default"
    }
    choices = constraints["anyOf"] if constraints.keys() == {"anyOf"} else [constraints]
    if not constraints or {"type": "null"} in choices:
        return constraints | annotations
    return {"anyOf": [*choices, {"type": "null"}]} | annotations
