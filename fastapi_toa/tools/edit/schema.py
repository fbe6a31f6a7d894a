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
        has_optional_nested_fields = any(field.optional for field in edit.body.fields.values())
        return _NOT_MERGED_NOTE if has_optional_nested_fields else ""
    kept = "Fields that you leave out of an object" if edit.is_patch else "Fields that you leave out"
    text = f"{kept} keep their values. A list is replaced, so send every item with all of its fields."
    if edit.may_be_reset:
        names = edit.format_paths(edit.may_be_reset)
        text += f" These fields cannot be read, so they may be reset unless you send them: {names}."
    elif not edit.reader.declared_record or edit.reader.excludes_fields:
        text += " A field that the app does not return when the record is read may be reset."
    return f"{text} {masked_fields_note(edit.may_be_masked)}" if edit.may_be_masked else text


def edit_input_schema(edit: Edit, schema: Schema) -> Schema:
    """Returns the input schema with `clear` added, and with each field optional if its stored value can be kept.

    Such a field also accepts null, because a host in strict mode makes its model send a value for every field.
    """
    relaxer = _SchemaRelaxer(edit, schema.get("$defs", {}))
    properties, required = dict(schema["properties"]), list(schema.get("required", ()))
    for name, field in schema["properties"].items():
        if name == edit.whole_body_name:
            properties[name] = relaxer.relax(field, ())
        elif name in edit.field_arguments:
            path = (edit.field_arguments[name].wire_name,)
            if name in required and not edit.stays_required(path):
                required.remove(name)
            relaxed = relaxer.relax(field, path)
            properties[name] = relaxed if name in required else _nullable(relaxed)
    if edit.clear_argument:
        properties[edit.clear_argument] = _CLEAR_SCHEMA

    result = schema | {"properties": properties, "$defs": relaxer.definitions}
    result.pop("required", None)
    if required:
        result["required"] = required
    return result


class _SchemaRelaxer:
    """Makes the fields of merged objects optional, and collects the `$defs` that the new schemas refer to.

    An object in a list or a map is replaced, not merged, so there only its secrets become optional. A class can be
    used in both ways, so the merged form gets a separate definition, `<name>.edit`.
    """

    def __init__(self, edit: Edit, originals: dict[str, Schema]) -> None:
        self._edit = edit
        self._originals = originals
        self.definitions = {name: self._relax_secrets(schema) for name, schema in originals.items()}

    def relax(self, node: Schema, path: FieldPath) -> Schema:
        """Returns a relaxed copy of the schema at `path` in the body."""
        node = dict(node)
        if "$ref" in node:
            node["$ref"] = self._relax_reference(node["$ref"], path)
        # `oneOf` becomes `anyOf`, because a value with fewer fields may fit several choices.
        for keyword, renamed in (("oneOf", "anyOf"), ("anyOf", "anyOf"), ("allOf", "allOf")):
            if keyword in node:
                node[renamed] = [self.relax(choice, path) for choice in node.pop(keyword)]
        for keyword in ("items", "additionalProperties"):
            if isinstance(node.get(keyword), dict):
                node[keyword] = self._relax_secrets(node[keyword])
        if "properties" in node:
            required = [name for name in node.pop("required", ()) if self._edit.stays_required((*path, name))]
            properties = {}
            for name, field in node["properties"].items():
                relaxed = self.relax(field, (*path, name))
                properties[name] = relaxed if name in required else _nullable(relaxed)
            node["properties"] = properties
            if required:
                node["required"] = required
        return node

    def _relax_reference(self, reference: str, path: FieldPath) -> str:
        name = reference.removeprefix(DEFS)
        relaxed_name = f"{name}.edit"
        if relaxed_name not in self.definitions:
            # Reserve the name first, or a recursive schema would recurse forever.
            self.definitions[relaxed_name] = {}
            self.definitions[relaxed_name] = self.relax(self._originals[name], path)
        return DEFS + relaxed_name

    def _relax_secrets(self, schema: Schema) -> Schema:
        return rewrite(schema, partial(_make_secrets_optional, self._edit))


def _make_secrets_optional(edit: Edit, node: Schema) -> Schema:
    """Makes an object's secret fields optional. A model must send a list item whole, but cannot know its secrets."""
    if not edit.reader:
        return node
    for name in filter(edit.may_be_secret, node.get("properties", ())):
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
