"""A tool that changes some fields of a record and keeps the others: what it lists, and the body that it sends."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..core.names import fold, unique_name
from ..core.problems import Problem, excerpt, invalid_argument
from ..invoke.bind import ENCODED_BODY, unknown_arguments
from ..invoke.encoding import Content, body_for, encode_body
from ..routes.credentials import is_credential_name, is_often_masked
from ..routes.operation import Operation, Tool
from ..routes.readers import FieldPath, Reader
from ..routes.signature import Argument, Place
from ..schema.shape import Shape
from ..schema.walk import DEFS, Schema, rewrite
from ..values.numbers import encode_exact
from ..values.paths import split_path
from ..values.walk import Location
from .fixed import Fixed
from .merge import NOTHING, Merge, Stored, UnknownField, is_mask, refuse_hidden
from .secrets import HIDDEN

# With a `type`, the OpenAI Agents SDK would drop its null, and the call would no longer have `clear`.
CLEAR: Schema = {
    "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}],
    "description": "Fields to set to null, as dotted paths. In a call that has this argument, even as null or empty, "
    "a null anywhere else leaves that field as it is.",
}

_NOT_MERGED = "An object that you give may replace the stored one, and reset the fields that you leave out of it."
_ANNOTATIONS = ("title", "description", "deprecated", "examples", "readOnly")
_MOST_CLEARED, _MOST_NAMED = 200, 30
# What a model can act on, of a read that failed.
_PASSED_ON = ("retry_after", "required_scopes")


@dataclass(slots=True, repr=False)
class Change:
    """What one call asks for: the body's `fields` by the route's names, and the paths to set to null.

    `others` are its arguments outside the body. With `null_keeps`, a null in a list's member leaves that field alone.
    """

    others: dict[str, Any]
    fields: dict[str, Any]
    cleared: list[FieldPath]
    null_keeps: bool


class Edit:
    """An edit, or a PATCH of a JSON object. A PATCH sends only the fields that it is given, and may have no `reader`.

    `accepted` gives the names of all the tool's arguments.
    """

    def __init__(
        self,
        operation: Operation,
        tool: Tool,
        reader: Reader | None,
        fixed: Fixed | None,
        accepted: Callable[[], Collection[str]],
    ) -> None:
        self._accepted = accepted
        self.reader = reader
        self.is_patch = operation.method == "PATCH"
        self._signature = operation.signature
        self._tool = tool
        self._fixed = fixed
        self._body = operation.signature.body_shape
        self._variables = operation.path_parts[1::2]
        arguments = operation.signature.by_tool_name
        self._whole = next((name for name, each in arguments.items() if each.place is Place.WHOLE_BODY), None)
        self._fields = {name: each for name, each in arguments.items() if each.place is Place.FIELD}
        self._fixed_fields = {
            each.wire_name: tool.fixed[name] for name, each in self._fields.items() if name in tool.fixed
        }
        self._prefix: Location = (self._whole,) if self._whole else ()

    @cached_property
    def clear(self) -> str | None:
        """The name of the argument that lists the fields to set to null. None if no field can be null."""
        offered = [shape for name, shape in self._body.fields.items() if name not in self._fixed_fields]
        inner = [field for shape in offered for each in shape.descendants for field in each.fields.values()]
        has_nullable = any(field.takes_null for field in (*offered, *inner))
        return unique_name("clear", self._signature.by_tool_name) if has_nullable else None

    @cached_property
    def unreadable(self) -> list[FieldPath]:
        """The fields that this tool would send again, and that its reader cannot supply."""
        paths = self.reader.unreadable if self.reader else []
        return [path for path in paths if path[0] not in self._fixed_fields and not (self.is_patch and len(path) == 1)]

    @cached_property
    def may_be_reset(self) -> list[FieldPath]:
        return [path for path in self.unreadable if not self._is_required(path)]

    @cached_property
    def may_be_masked(self) -> list[str]:
        """The names of the text fields that this tool would send again, and that an app may show only as a mask.

        Most apps keep such a field when a write leaves it out, but not all, and nothing tells them apart.
        """
        if not self.reader:
            return []
        offered = {name: shape for name, shape in self._body.fields.items() if name not in self._fixed_fields}
        inner = [field for shape in offered.values() for each in shape.descendants for field in each.fields.items()]
        names = {
            name
            for name, shape in (inner if self.is_patch else [*offered.items(), *inner])
            if "string" in shape.types and shape.values is None
            if is_often_masked(name)
        }
        return sorted(names - {path[-1] for path in self.unreadable})[:_MOST_NAMED]

    @cached_property
    def description(self) -> str:
        """What a model must know of the fields that it leaves out."""
        if not self.reader:
            has_objects = any(
                model.fields.keys() - model.required for field in self._body.fields.values() for model in field.models
            )
            return _NOT_MERGED if has_objects else ""
        kept = "Fields that you leave out of an object" if self.is_patch else "Fields that you leave out"
        text = f"{kept} keep their values. A list is replaced, so send every member, and each of them whole."
        if self.may_be_reset:
            text += (
                f" These cannot be read, so they may be reset unless you give them: {self.named(self.may_be_reset)}."
            )
        elif not self.reader.declared_record or self.reader.is_cut:
            text += " A field that the record does not show when it is read may be reset."
        return f"{text} {_if_masked(self.may_be_masked)}" if self.may_be_masked else text

    def warning(self, change: Change, record: Stored | None = None) -> str:
        """What a person must know of the fields that a change may erase. Only the `record` tells which are masks."""
        paths = self._unreadable_and_left_out(change)
        if record:
            paths += dict.fromkeys(map(_names_in, self._merge(change, record, is_unread=False)[1].masked))
        text = f"These fields cannot be read, and may be reset: {self.named(paths)}." if paths else ""
        names = [name for name in self.may_be_masked if name not in change.fields]
        return f"{text} {_if_masked(names)}".strip() if names and not record and self.needs_record(change) else text

    def _unreadable_and_left_out(self, change: Change) -> list[FieldPath]:
        def is_left_out(path: FieldPath) -> bool:
            value: Any = change.fields
            for name in path:
                if type(value) is not dict:
                    return True
                if name not in value:
                    return not (self.is_patch and value is change.fields)
                value = value[name]
            return False

        return [path for path in self.may_be_reset if path not in change.cleared and is_left_out(path)]

    def named(self, paths: list[FieldPath]) -> str:
        names = [self._dotted(path) for path in paths]
        more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        return ", ".join(names[:_MOST_NAMED]) + more

    def offered(self, schema: Schema) -> Schema:
        """The input schema in which each field that can be kept is optional.

        It also takes null, since a host in strict mode makes its model give a value for every field.
        """
        originals = schema.get("$defs", {})
        definitions = {name: rewrite(each, self._with_secrets_optional) for name, each in originals.items()}

        def partial(node: Schema, at: FieldPath) -> Schema:
            node = dict(node)
            if "$ref" in node:
                name = node["$ref"].removeprefix(DEFS)
                node["$ref"] = f"{DEFS}{name}.edit"
                if f"{name}.edit" not in definitions:
                    definitions[f"{name}.edit"] = {}
                    definitions[f"{name}.edit"] = partial(originals[name], at)
            # With fewer fields, a value may fit several choices.
            for keyword, renamed in (("oneOf", "anyOf"), ("anyOf", "anyOf"), ("allOf", "allOf")):
                if keyword in node:
                    node[renamed] = [partial(choice, at) for choice in node.pop(keyword)]
            for keyword in ("items", "additionalProperties"):
                if isinstance(node.get(keyword), dict):
                    node[keyword] = rewrite(node[keyword], self._with_secrets_optional)
            if "properties" in node:
                required = [name for name in node.pop("required", ()) if self._stays_required((*at, name))]
                fields = {name: partial(field, (*at, name)) for name, field in node["properties"].items()}
                node["properties"] = {
                    name: each if name in required else _or_null(each) for name, each in fields.items()
                }
                node |= {"required": required} if required else {}
            return node

        properties, required = dict(schema["properties"]), list(schema.get("required", ()))
        for name in properties.keys() & {self._whole, *self._fields}:
            at = (self._fields[name].wire_name,) if name in self._fields else ()
            properties[name] = partial(properties[name], at)
            if at and name in required and not self._stays_required(at):
                required.remove(name)
            if at and name not in required:
                properties[name] = _or_null(properties[name])
        properties |= {self.clear: CLEAR} if self.clear else {}
        schema = {keyword: value for keyword, value in schema.items() if keyword != "required"}
        return schema | {"properties": properties, "$defs": definitions} | ({"required": required} if required else {})

    def is_optional(self, argument: Argument) -> bool:
        """Whether a model may leave out this argument, though the route requires it."""
        return argument.place is Place.FIELD and not self._stays_required((argument.wire_name,))

    def may_be_sent_back(self, name: str) -> bool:
        """Whether a name that is no argument may be a member of the record, which only reading it can tell."""
        if not self.reader or self._whole:
            return False
        record = self.reader.declared_record
        return not record or name in record[1].fields or any(model.extras for model in record[1].models)

    def change(self, given: Mapping[str, Any]) -> Change | None:
        """Sorts the tidied arguments of a call. None where the body is given as something other than an object."""
        others, fields = {}, {}
        for name, value in given.items():
            if name == self._whole:
                if not isinstance(value, dict | None):
                    refuse_hidden(given, ())
                    return None
                fields = value or {}
            elif name in self._fields and name not in self._tool.fixed:
                fields[self._fields[name].wire_name] = value
            elif name in self._signature.by_tool_name and name not in self._tool.fixed:
                others[name] = value
            elif name != self.clear:
                fields[name] = value
        refuse_hidden(others, ())
        if self.clear is None or self.clear not in given:
            return Change(others, fields, [], null_keeps=False)
        fields = _without_nulls(fields, self._body)
        return Change(others, fields, self._cleared(self.clear, given[self.clear], fields), null_keeps=True)

    def as_arguments(self, change: Change) -> dict[str, Any]:
        """A change under the tool's names for its arguments, without the nulls that mean nothing."""
        names = {each.wire_name: name for name, each in self._fields.items()}
        fields = {self._whole: change.fields} if self._whole else {names.get(k, k): v for k, v in change.fields.items()}
        cleared = {str(self.clear): list(map(self._dotted, change.cleared))} if change.cleared else {}
        return change.others | fields | cleared

    def needs_record(self, change: Change) -> bool:
        """A PATCH reads only for what it would otherwise lose: the rest of an object, or a value that was not shown."""
        if not self.reader or not self.is_patch:
            return self.reader is not None
        if any(len(path) > 1 for path in change.cleared) or HIDDEN.encode() in encode_exact(change.fields):
            return True
        for name, value in change.fields.items():
            if (shape := self._body.fields.get(name)) is None or self._is_closed(name):
                if self._is_closed(name) or not any(model.extras for model in self._body.models):
                    return True
            elif (
                (type(value) is dict and shape.models)
                or is_mask(name, value)
                or (
                    type(value) in (dict, list)
                    and (
                        not self._hidden_names.isdisjoint((fold(name), "*", "**"))
                        or any(map(self._may_hold_secret, shape.descendants))
                    )
                )
            ):
                return True
        return False

    def arguments(self, change: Change, found: Stored | Problem | None = None) -> dict[str, Any]:
        """The arguments of the write. `found` is the record, or why it could not be read, or None if it is not needed.

        Raises a Problem where the write would lose a value, or holds one that the route does not take.
        """
        if found is None:
            refuse_hidden(change.fields, self._prefix)
            body = change.fields
        elif isinstance(found, Problem):
            body = self._merged(change, NOTHING, found)
        else:
            body = self._merged(change, found, None)
        for path in change.cleared:
            body = self._with_null(
                body, self._body, path, path, is_read=isinstance(found, Stored) and found is not NOTHING
            )
        body = body | self._fixed_fields
        declared = self._signature.body
        arguments = change.others | {k: v for k, v in self._tool.fixed.items() if k not in self._fields}
        if declared and body_for(declared, body) is not declared:
            arguments[ENCODED_BODY] = encode_body(self._signature, self._whole, body)
        elif declared and (body or declared.required):
            arguments[ENCODED_BODY] = Content(declared.media_type, encode_exact(body))
        return arguments

    def _merged(self, change: Change, record: Stored, failure: Problem | None) -> dict[str, Any]:
        refuse_hidden(change.fields, self._prefix, in_text=False)
        body, merge = self._merge(change, record, is_unread=failure is not None)
        # A mask is left out only where the model has been told of that, or has named the field itself.
        masked = [at for at in merge.masked if at[-1] not in self.may_be_masked and not self._names(change, at)]
        excused = [*change.cleared, *([] if failure else self.unreadable)]
        lost = dict.fromkeys(map(_names_in, (*merge.lost, *masked)))
        if paths := [path for path in lost if not any(path[: len(each)] == each for each in excused)]:
            raise self._cannot_keep(paths, failure, has_masks=bool(masked))
        return body

    def _merge(self, change: Change, record: Stored, *, is_unread: bool) -> tuple[dict[str, Any], Merge]:
        assert self.reader
        merge = Merge(self.reader, self._prefix, self._may_be_secret, null_keeps=change.null_keeps, is_unread=is_unread)
        only = {path[0] for path in change.cleared if len(path) > 1} if self.is_patch else None
        try:
            return merge.body(change.fields, record, self._is_closed, only), merge
        except UnknownField as unknown:
            raise unknown_arguments([unknown.args[0]], self._accepted()) from None

    def _names(self, change: Change, at: Location) -> bool:
        """Whether a change gives the field at this location, or the list that holds it."""
        assert self.reader
        value: Any = change.fields
        for name in at:
            if type(value) is not dict:
                break
            if (key := self.reader.matched([str(name)], value).get(str(name))) is None:
                return False
            value = value[key]
        return True

    def _cannot_keep(self, paths: list[FieldPath], failure: Problem | None, *, has_masks: bool) -> Problem:
        if failure:
            cause, advice = f"The record could not be read ({failure})", "Try again later, or give"
        else:
            cause, advice = "Some stored values cannot be sent back, or matched by id to a list's member", "Give"
        detail = (
            f"{cause}, so nothing was written. {advice} these fields too, which would be lost: {self.named(paths)}."
        )
        if has_masks:
            detail += ' Giving "***" for one that reads as a mask leaves it out of the write, and the app may erase it.'
        members = {"fields": [excerpt(self._dotted(path), 200) for path in paths[:_MOST_CLEARED]]}
        passed_on = {key: value for key, value in failure.document.items() if key in _PASSED_ON} if failure else {}
        return Problem(409, excerpt(detail, 2000), code="cannot_keep_fields", members=members | passed_on)

    def _cleared(self, name: str, given: Any, fields: dict[str, Any]) -> list[FieldPath]:
        given = given or []
        if not isinstance(given, list) or len(given) > _MOST_CLEARED or not all(type(each) is str for each in given):
            raise invalid_argument(name, f'must be a list of at most {_MOST_CLEARED} paths, such as ["note"]')
        paths: list[FieldPath] = []
        for text in given:
            parts = list(split_path(text) or [""])
            if parts[0] == self._whole and parts[0] not in self._body.fields:
                parts = parts[1:]
            elif parts[0] in self._fields:
                parts[0] = self._fields[parts[0]].wire_name
            shape = self._body
            value: Any = fields
            for part in parts[:_MOST_NAMED]:
                is_index = part.isascii() and part.isdecimal() and "array" in shape.types
                shape = shape.items if is_index else (shape if "object" in shape.types else shape.items).member(part)
                value = value.get(part) if type(value) is dict else None
            is_closed = not parts or self._is_closed(parts[0]) or not self._tool.withheld.isdisjoint(parts)
            if is_closed or len(parts) > _MOST_NAMED or not shape.takes_null or HIDDEN in text:
                raise invalid_argument(name, f"has {excerpt(text)!r}, which is no field that can be null")
            if value is not None:
                raise invalid_argument(name, f"has {excerpt(text)!r}, which is also given a value")
            paths.append(tuple(parts))
        return sorted(set(paths))

    def _with_null(self, value: Any, shape: Shape, rest: FieldPath, path: FieldPath, *, is_read: bool) -> Any:
        """A copy with null at a path, which passes through a list to one member by its position, or else to all."""
        if not rest:
            return None
        if type(value) is list:
            index = int(rest[0][:9]) if rest[0].isascii() and rest[0].isdecimal() else None
            if index is not None and index >= len(value):
                raise invalid_argument(str(self.clear), f"has {self._dotted(path)!r}, which is past its list's end")
            onward = rest if index is None else rest[1:]
            return [
                self._with_null(each, shape.items, onward, path, is_read=is_read) if index in (None, position) else each
                for position, each in enumerate(value)
            ]
        if type(value) is not dict:
            return value
        key, field = rest[0], shape.member(rest[0])
        if len(rest) > 1 and value.get(key) is None:
            # A record that was read has no such object, and so nothing to clear.
            if is_read:
                return value
            if not field.models:
                raise invalid_argument(str(self.clear), f"has {self._dotted(path)!r}; give {excerpt(key)} whole too")
            value = value | {key: {}}
        return value | {key: self._with_null(value.get(key), field, rest[1:], path, is_read=is_read)}

    def _is_closed(self, name: str) -> bool:
        """Whether the server sets this member of the record: by `fixed`, or as its address, which is no extra field."""
        if name in self._body.fields:
            return name in self._fixed_fields
        is_address = self.reader is not None and (name == "id" or name in self._variables)
        return is_address or bool(self._fixed and self._fixed.covers_field(name))

    def _is_required(self, path: FieldPath) -> bool:
        shape = self._body
        for name in path[:-1]:
            shape = shape.member(name) if shape.member(name).models else shape.member(name).items
        return any(path[-1] in model.required for model in shape.models)

    def _stays_required(self, path: FieldPath) -> bool:
        """Of a field that the route requires: whether it, or a required one inside it, cannot be kept."""
        if not self.reader or (self.is_patch and len(path) == 1):
            return True
        return any(each[: len(path)] == path and self._is_required(each) for each in self.unreadable)

    @cached_property
    def _hidden_names(self) -> frozenset[str]:
        return frozenset(part if "*" in part else fold(part) for path in self._tool.hide for part in split_path(path))

    def _may_be_secret(self, name: str) -> bool:
        return is_credential_name(name) or any(fold(split_path(path)[-1]) == fold(name) for path in self._tool.hide)

    def _may_hold_secret(self, shape: Shape) -> bool:
        """Whether an object may have a hidden field or a credential. In a free map, any text may be one."""
        others = [shape.map_values, *(model.extras for model in shape.models)]
        return any(map(self._may_be_secret, shape.fields)) or any(each and "string" in each.types for each in others)

    def _with_secrets_optional(self, node: Schema) -> Schema:
        """A list's member is sent whole, but for what the model was never shown."""
        for name in filter(self._may_be_secret, node.get("properties", ()) if self.reader else ()):
            node["properties"][name] = _or_null(node["properties"][name])
            if "required" in node:
                node["required"] = [each for each in node["required"] if each != name]
        return node

    def _dotted(self, path: FieldPath) -> str:
        first = next((name for name, each in self._fields.items() if each.wire_name == path[0]), path[0])
        return ".".join((*map(str, self._prefix), first, *path[1:]))


def with_hide_of(reader: Reader | None, tool: Tool) -> Tool:
    """A write often answers with what it was sent, so an edit also hides what its reader does."""
    if not reader or not reader.hide:
        return tool
    inherited = (each for path in reader.hide for each in reader.spellings(path))
    return replace(tool, hide=tuple(dict.fromkeys((*tool.hide, *inherited))))


def _if_masked(names: list[str]) -> str:
    listed = ", ".join(names)
    return f'If the app itself shows one of these as "***", it is not sent, and the app may erase it: {listed}.'


def _names_in(location: Location) -> FieldPath:
    return tuple(part for part in location if isinstance(part, str))


def _or_null(field: Schema) -> Schema:
    """Without its default too, which a field that is left out does not get."""
    outer = {keyword: field[keyword] for keyword in _ANNOTATIONS if keyword in field}
    inner = {keyword: value for keyword, value in field.items() if keyword not in outer and keyword != "default"}
    choices = inner["anyOf"] if inner.keys() == {"anyOf"} else [inner]
    if not inner or {"type": "null"} in choices:
        return inner | outer
    return {"anyOf": [*choices, {"type": "null"}]} | outer


def _without_nulls(value: Any, shape: Shape) -> Any:
    """Drops the nulls of declared objects, and each object that had nothing else. In a free map, null is a value."""
    if type(value) is not dict or not shape.models:
        return value
    kept = {}
    for key, member in value.items():
        inner = _without_nulls(member, shape.member(key))
        if inner is not None and not (inner == {} and member):
            kept[key] = inner
    return kept
