"""The file arguments that a user can upload in the model's place, and how the input schema offers that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...routes.operation import Operation, Tool
from ...routes.signature import FILE, Place
from ...schema.walk import Schema, rewrite

_UPLOAD_ID: Schema = {"type": "string", "description": "The id that upload_required gave, to get that upload's result"}
_HOW_TO_UPLOAD = "Leave out to get a link at which the person uploads it."


class FileArgument(NamedTuple):
    """A file that a route requires: an argument, or with `key` a field of one that holds a whole form."""

    name: str
    key: str | None
    is_list: bool

    @property
    def label(self) -> str:
        return self.key or self.name

    def value_in(self, arguments: Mapping[str, Any]) -> Any:
        value = arguments.get(self.name)
        return value if self.key is None else value.get(self.key) if isinstance(value, dict) else value

    def put(self, arguments: Mapping[str, Any], value: Any) -> dict[str, Any]:
        """The arguments with this one set, or with None left out."""
        name, holder = (self.name, arguments) if self.key is None else (self.key, arguments.get(self.name) or {})
        changed = {key: each for key, each in holder.items() if key != name} | ({} if value is None else {name: value})
        return changed if self.key is None else {**arguments, self.name: changed}


def required_files(operation: Operation, tool: Tool) -> list[FileArgument]:
    body, found = operation.signature.body, []
    for name, argument in operation.signature.by_tool_name.items():
        if body is None or not argument.required or name in tool.fixed:
            continue
        if argument.place is Place.WHOLE_BODY and body.encoding == "bytes":
            found.append(FileArgument(name, None, False))
        elif argument.place in (Place.FIELD, Place.WHOLE_BODY):
            is_whole = argument.place is Place.WHOLE_BODY
            for key in body.schema.get("required", ()) if is_whole else [argument.wire_name]:
                if (declared := body.fields.get(key)) and declared.only_files:
                    found.append(FileArgument(name, key if is_whole else None, "array" in declared.types))
    return found


def with_uploads(schema: Schema, files: Sequence[FileArgument]) -> Schema:
    """An input schema in which these files may be left out, or be given as the id of an upload."""

    def file_or_id(node: Schema) -> Schema:
        if node.get("properties") != FILE["properties"]:
            return node
        node.pop("required", None)
        return node | {"properties": {**FILE["properties"], "upload": _UPLOAD_ID}}

    def opened(holder: Schema, name: str, is_list: bool) -> Schema:
        declared = rewrite(holder["properties"][name], file_or_id)
        description = f"{declared.pop('description', '')} {_HOW_TO_UPLOAD}".strip()
        if is_list:
            declared = {"anyOf": [declared, {"type": "object", "properties": {"upload": _UPLOAD_ID}}]}
        return _optional(holder, name) | {
            "properties": holder["properties"] | {name: declared | {"description": description}}
        }

    for each in files:
        if each.key is None:
            schema = opened(schema, each.name, each.is_list)
        else:
            form = opened(schema["properties"][each.name], each.key, each.is_list)
            schema = schema if "required" in form else _optional(schema, each.name)
            schema = schema | {"properties": schema["properties"] | {each.name: form}}
    return schema


def _optional(schema: Schema, name: str) -> Schema:
    required = [each for each in schema.get("required", ()) if each != name]
    return {key: value for key, value in schema.items() if key != "required"} | (
        {"required": required} if required else {}
    )
