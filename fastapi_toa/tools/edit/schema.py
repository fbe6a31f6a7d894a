"""How an edit is listed to a model: its description, and an input schema in which kept fields are optional."""

from collections.abc import Collection, Iterator
from functools import partial

from ...routes.matching import id_key
from ...routes.records import FieldPath
from ...schema.shape import Model
from ...schema.walk import DEFS, Schema, rewrite
from .fields import LIST_MODES, Edit

_STRING: Schema = {"type": "string"}
_OPTION_SCHEMAS: dict[str, Schema] = {
    # This uses `anyOf`. With `type`, the OpenAI Agents SDK would drop a null `clear`, and so change what nulls mean.
    "clear": {
        "anyOf": [{"type": "array", "items": _STRING}, {"type": "null"}],
        "description": "Dotted paths of fields to set to null, or of map keys to remove. If you send this argument, "
        "even as null or empty, a null in any other field leaves that field unchanged.",
    },
    "lists": {
        "type": "string",
        "enum": list(LIST_MODES),
        "description": "Whether the lists in this call replace the stored ones (the default), or have members to add "
        "or remove. Members match by id, or else by equality. Adding a member that is there merges into it.",
    },
    "text_edits": {
        "type": "array",
        "items": {
            "type": "object",
            "properties": dict.fromkeys(("field", "old", "new"), _STRING),
            "required": ["field", "old", "new"],
            "additionalProperties": False,
        },
        "description": "Changes part of a text field, in order. `old` must occur exactly once. An empty `old` appends.",
    },
}
_KEPT = "Omitted fields and map keys keep their values, hidden ones too"
_RECORD_IS_REPLACED = "This replaces the whole record"
_OBJECT_IS_REPLACED = (
    "An object that you send may replace the stored object, and reset the fields that you leave out of it."
)
_ANNOTATIONS = ("title", "description", "deprecated", "examples", "readOnly")


def edit_description(edit: Edit) -> str:
    """The part of a tool's description that tells the model what happens to the fields that it leaves out."""
    if not edit.reader:
        return edit_note(edit)
    exception = _exception(edit)
    sentences = [f"{_KEPT}, except {exception}." if exception else f"{_KEPT}."]
    if edit.options.get(edit.option_name("lists")):
        sentences.append(f"A list is replaced whole, unless you set `{edit.option_name('lists')}`.")
    return " ".join([*sentences, *_map_sentences(edit)])


def edit_note(edit: Edit) -> str:
    """That description, without what holds for every edit that has a reader. May be empty."""
    if not edit.reader:
        return " ".join([*_sentences_without_reader(edit), *_map_sentences(edit)])
    exception = _exception(edit)
    return " ".join([*([f"Omitted values are kept, except {exception}."] if exception else []), *_map_sentences(edit)])


def _exception(edit: Edit) -> str:
    """The fields whose stored values the edit may not keep. Empty if there are none."""
    assert edit.reader
    if edit.may_be_reset:
        return f"that these cannot be read and may be reset: {edit.format_paths(edit.may_be_reset)}"
    is_uncertain = not edit.reader.declared_record or edit.reader.excludes_fields
    if is_uncertain and any(edit.matcher.defaults_to_none(*field) for field in _fields_sent_back(edit)):
        return "an optional field that the app does not return when the record is read"
    return ""


def _map_sentences(edit: Edit) -> list[str]:
    if not edit.unreadable_maps:
        return []
    return [f"The keys of these maps cannot be changed: {edit.format_paths(edit.unreadable_maps)}."]


def _fields_sent_back(edit: Edit) -> Iterator[tuple[Model, str]]:
    """Yields each declared field whose stored value a write may send back. A PATCH sends back only nested fields."""
    shapes = edit.body.descendants - {edit.body} if edit.is_patch else edit.body.descendants
    return ((model, name) for shape in shapes for model in shape.models for name in model.fields)


def _sentences_without_reader(edit: Edit) -> list[str]:
    if edit.is_patch:
        has_objects = any(shape.optional or shape.map_values for shape in edit.body.fields.values())
        return [_OBJECT_IS_REPLACED] if has_objects else []
    if edit.may_be_reset:
        return [f"{_RECORD_IS_REPLACED}. These fields may be reset if omitted: {edit.format_paths(edit.may_be_reset)}."]
    has_maps = any(shape.map_values for shape in edit.body.descendants)
    if has_maps:
        return [f"{_RECORD_IS_REPLACED}: any key that you omit may be reset."]
    return [f"{_RECORD_IS_REPLACED}, so send every field."] if edit.newly_required else []


def edit_input_schema(edit: Edit, schema: Schema) -> Schema:
    """Returns the input schema with the edit's options added, and with each field optional if its value can be kept.

    Such a field also accepts null, because a host in strict mode makes its model send a value for every field.
    """
    relaxer = _SchemaRelaxer(edit, schema.get("$defs", {}))
    properties, required = dict(schema["properties"]), []
    for name, field in schema["properties"].items():
        argument = edit.signature.by_tool_name[name]
        if not edit.is_optional(argument) and (argument.required or name in edit.field_arguments):
            required.append(name)
        if name == edit.whole_body_name:
            properties[name] = relaxer.relax(field, ())
        elif name in edit.field_arguments:
            relaxed = relaxer.relax(field, (argument.wire_name,))
            properties[name] = _without_default(relaxed) if name in required else _nullable(relaxed)
    properties |= {name: _OPTION_SCHEMAS[option] for name, option in edit.options.items()}

    result = schema | {"properties": properties, "$defs": relaxer.definitions}
    result.pop("required", None)
    if required:
        result["required"] = required
    return result


class _SchemaRelaxer:
    """Makes the fields of merged objects optional, and collects the `$defs` that the new schemas refer to.

    A member of a list is replaced, not merged, so there only its secrets become optional. A class can be used in both
    ways, so the merged form gets a separate definition, `<name>.edit`.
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
        if isinstance(node.get("items"), dict):
            node["items"] = self._relax_member(node["items"])
        if isinstance(node.get("additionalProperties"), dict) and self._edit.reader:
            node["additionalProperties"] = self.relax(node["additionalProperties"], (*path, "*"))
        if "properties" in node:
            was_required = node.pop("required", ())
            required = [name for name in node["properties"] if self._stays_required((*path, name), was_required)]
            properties = {}
            for name, field in node["properties"].items():
                relaxed = self.relax(field, (*path, name))
                properties[name] = _without_default(relaxed) if name in required else _nullable(relaxed)
            node["properties"] = properties
            if required:
                node["required"] = required
        return node

    def _stays_required(self, path: FieldPath, was_required: Collection[str]) -> bool:
        # The route may require a field in only one variant of a union.
        return self._edit.must_be_given(path) or (path[-1] in was_required and not self._edit.reader)

    def _relax_member(self, member: Schema) -> Schema:
        """Also accepts a member that has little more than its id, for `lists` to remove or to merge into."""
        member = self._relax_secrets(member)
        opened = self.definitions.get(member.get("$ref", "").removeprefix(DEFS), member)
        key = id_key(opened.get("properties", ()))
        if not (self._edit.reader and key) or set(opened.get("required", ())) <= {key}:
            return member
        return {
            "anyOf": [member, {"type": "object", "properties": {key: opened["properties"][key]}, "required": [key]}]
        }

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


def _without_default(field: Schema) -> Schema:
    """An edit never uses a field's default, since an omitted field keeps its stored value."""
    return {keyword: value for keyword, value in field.items() if keyword != "default"}


def _nullable(field: Schema) -> Schema:
    """Makes a field's schema accept null, and drops its default."""
    annotations = {keyword: field[keyword] for keyword in _ANNOTATIONS if keyword in field}
    constraints = {keyword: value for keyword, value in _without_default(field).items() if keyword not in annotations}
    choices = constraints["anyOf"] if constraints.keys() == {"anyOf"} else [constraints]
    if not constraints or {"type": "null"} in choices:
        return constraints | annotations
    return {"anyOf": [*choices, {"type": "null"}]} | annotations
