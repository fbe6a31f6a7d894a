"""The file arguments that a user can upload in the model's place, and how the input schema offers that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...core.headers import media_type_of
from ...routes.operation import Operation, Tool
from ...routes.signature import FILE, IN_BODY, Place
from ...schema.walk import Schema, rewrite

_UPLOAD_ID: Schema = {"type": "string", "description": "The id that upload_required gave, to get that upload's result"}
_HOW_TO_UPLOAD = "Leave out to get a link at which the user uploads it."
_ANY_TYPE = frozenset({"*/*", "application/octet-stream"})


class FileArgument(NamedTuple):
    """A file that a route requires."""

    name: str
    # The file's field, if the argument `name` holds a whole form.
    key: str | None
    is_list: bool
    # What the route declares about the file. The order of these fields is stored, and older links lack them.
    title: str = ""
    description: str = ""
    # Empty if any type will do.
    media_types: Sequence[str] = ()

    @property
    def label(self) -> str:
        return self.key or self.name

    def value_in(self, arguments: Mapping[str, Any]) -> Any:
        value = arguments.get(self.name)
        if self.key is not None and isinstance(value, dict):
            return value.get(self.key)
        return value

    def put(self, arguments: Mapping[str, Any], value: Any) -> dict[str, Any]:
        """Returns a copy of the arguments with this file set to `value`, or removed if `value` is None."""
        if self.key is None:
            return _with_value(arguments, self.name, value)
        form = _with_value(arguments.get(self.name) or {}, self.key, value)
        return {**arguments, self.name: form}


def _with_value(members: Mapping[str, Any], name: str, value: Any) -> dict[str, Any]:
    changed = {key: member for key, member in members.items() if key != name}
    if value is not None:
        changed[name] = value
    return changed


def required_files(operation: Operation, tool: Tool) -> list[FileArgument]:
    body, files = operation.signature.body, []
    for name, argument in operation.signature.by_tool_name.items():
        if body is None or not argument.required or name in tool.fixed:
            continue
        if argument.place is Place.WHOLE_BODY and body.encoding == "bytes":
            files.append(_described(FileArgument(name, None, False), body.schema, body.file_types[""]))
        elif argument.place in IN_BODY:
            is_whole = argument.place is Place.WHOLE_BODY
            keys = body.schema.get("required", ()) if is_whole else [argument.wire_name]
            for key in keys:
                if (declared := body.fields.get(key)) and declared.only_files:
                    file = FileArgument(name, key if is_whole else None, "array" in declared.types)
                    files.append(_described(file, declared.schema, body.file_types[key]))
    return files


def _described(file: FileArgument, schema: Schema, declared_types: Sequence[str]) -> FileArgument:
    media_types = list(dict.fromkeys(media_type_of(declared.strip()) for declared in declared_types))
    return file._replace(
        title=schema.get("title", ""),
        description=schema.get("description", ""),
        media_types=() if _ANY_TYPE.intersection(media_types) else media_types,
    )


def with_uploads(schema: Schema, files: Sequence[FileArgument]) -> Schema:
    """Returns an input schema in which these files may be left out, or given as the id of an upload."""

    def file_or_id(node: Schema) -> Schema:
        if node.get("properties") != FILE["properties"]:
            return node
        node.pop("required", None)
        return node | {"properties": {**FILE["properties"], "upload": _UPLOAD_ID}}

    def allow_upload(parent: Schema, name: str, is_list: bool) -> Schema:
        declared = rewrite(parent["properties"][name], file_or_id)
        description = f"{declared.pop('description', '')} {_HOW_TO_UPLOAD}".strip()
        if is_list:
            declared = {"anyOf": [declared, {"type": "object", "properties": {"upload": _UPLOAD_ID}}]}
        return _make_optional(parent, name) | {
            "properties": parent["properties"] | {name: declared | {"description": description}}
        }

    for file in files:
        if file.key is None:
            schema = allow_upload(schema, file.name, file.is_list)
        else:
            form = allow_upload(schema["properties"][file.name], file.key, file.is_list)
            if "required" not in form:
                schema = _make_optional(schema, file.name)
            schema = schema | {"properties": schema["properties"] | {file.name: form}}
    return schema


def _make_optional(schema: Schema, name: str) -> Schema:
    required = [other for other in schema.get("required", ()) if other != name]
    return _with_value(schema, "required", required or None)
