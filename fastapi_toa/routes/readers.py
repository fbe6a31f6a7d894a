"""Finds a writing tool's reader: the GET that returns the record which the tool writes."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.problems import ConfigurationError
from .operation import Operation, Tool
from .records import RecordLocator
from .signature import WHOLE_PLACES, Argument, Place


@dataclass(frozen=True, eq=False)
class Reader(RecordLocator):
    """The GET `operation` that returns the record which `writer` writes, and what is needed to call that GET."""

    # Each parameter of the GET, paired with the writer's argument that supplies its value.
    sources: Sequence[tuple[Argument, Argument]]
    # The scopes that an agent needs for the GET.
    scopes: tuple[str, ...]

    @property
    def hide(self) -> tuple[str, ...]:
        """The paths hidden by the GET's tool, or else by a tool that runs the same function at another address."""
        return (self.operation.tool or self.operation.restrictions).hide


class Readers:
    """Finds readers among an app's operations. Raises a ConfigurationError for an `edit=` that cannot work."""

    def __init__(self, operations: Sequence[Operation], read_scope: str | None) -> None:
        self._read_scope = read_scope
        self._gets_by_name: dict[str, Operation] = {}
        self._gets_by_address: dict[str, list[Operation]] = {}
        for operation in operations:
            if operation.method == "GET" and not operation.defect:
                self._gets_by_name[operation.procedure] = operation
                self._gets_by_address.setdefault(_address(operation.path), []).append(operation)
        for operation in operations:
            if operation.tool and operation.tool.edit:
                self.for_edit(operation, operation.tool)

    def for_edit(self, writer: Operation, tool: Tool) -> Reader | None:
        """The reader that makes this tool an edit, if there is one."""
        if tool.edit is False or (tool.edit is None and writer.method not in ("PUT", "PATCH")):
            return None
        try:
            return self._edit_reader(writer, tool)
        except LookupError as error:
            if tool.edit:
                raise ConfigurationError(f"@tool on {writer}: edit={tool.edit!r} cannot work: {error}") from None
            return None

    def for_preview(self, writer: Operation) -> Reader | None:
        """The GET at the tool's address. For an action such as `/orders/{id}/refund`, the GET at `/orders/{id}`."""
        operations = self._gets_at(writer.path)
        if record_path := writer.path[: writer.path.rfind("}") + 1]:
            operations += self._gets_at(record_path)
        for operation in operations:
            try:
                return self._reader(operation, writer, by_position=True)
            except LookupError:
                continue
        return None

    def _edit_reader(self, writer: Operation, tool: Tool) -> Reader:
        """Raises a LookupError that says why the tool has no reader."""
        if not takes_fields(writer, tool):
            raise LookupError("this route does not write a JSON object with declared fields. Remove edit=.")
        if isinstance(tool.edit, str):
            operation = self._get_named(tool.edit)
        elif at_address := self._gets_at(writer.path):
            operation = at_address[0]
        else:
            raise LookupError(
                "there is no GET at this address. Name the GET that reads the record, as in edit='users.self.GET'."
            )
        reader = self._reader(operation, writer, by_position=_address(operation.path) == _address(writer.path))
        if not reader.may_have_record:
            raise LookupError(f"{operation} returns no object that shares a field with the body. Name another GET.")
        return reader

    def _get_named(self, procedure: str) -> Operation:
        if procedure in self._gets_by_name:
            return self._gets_by_name[procedure]
        names = list(self._gets_by_name)
        nearest = difflib.get_close_matches(procedure, names, cutoff=0.4) or names[:3]
        raise LookupError(f"no GET has that procedure name. The nearest are: {', '.join(nearest) or 'none'}.")

    def _gets_at(self, path: str) -> list[Operation]:
        """The GETs at this address. A GET whose path differs in a trailing slash comes last."""
        operations = self._gets_by_address.get(_address(path), ())
        return sorted(operations, key=lambda operation: operation.path.endswith("/") != path.endswith("/"))

    def _reader(self, operation: Operation, writer: Operation, *, by_position: bool) -> Reader:
        if not operation.read_only:
            raise LookupError(f"{operation} has read_only=False. Name another GET.")
        if operation.signature.body and operation.node is writer.node:
            raise LookupError(f"{operation} is the same route, and takes the body too. Name another GET.")
        sources = _argument_sources(operation, writer, by_position=by_position)
        return Reader(operation, writer, sources, self._scopes(operation))

    def _scopes(self, operation: Operation) -> tuple[str, ...]:
        if operation.tool:
            return operation.tool.scopes
        scopes = operation.scopes
        if not scopes and self._read_scope:
            scopes = (self._read_scope,)
        return tuple(dict.fromkeys((*scopes, *operation.restrictions.scopes)))


def takes_fields(operation: Operation, tool: Tool) -> bool:
    """Whether a tool writes a JSON object with declared fields, whose values the model supplies."""
    signature = operation.signature
    is_body_fixed = any(signature.by_tool_name[name].place is Place.WHOLE_BODY for name in tool.fixed)
    is_json = signature.body is not None and signature.body.encoding == "json"
    return is_json and not operation.read_only and not is_body_fixed and bool(signature.body_shape.models)


def _argument_sources(reader: Operation, writer: Operation, *, by_position: bool) -> list[tuple[Argument, Argument]]:
    """Pairs the reader's parameters with the writer's. Raises a LookupError if a required parameter has no source."""
    available = {(argument.place, argument.wire_name): argument for argument in _parameters(writer)}
    writer_variables = _pair_path_variables(reader, writer, by_position=by_position)
    fixed = reader.tool.fixed if reader.tool else {}
    sources = []
    for argument in _parameters(reader):
        name = argument.wire_name
        if argument.place is Place.PATH:
            source = (
                available.get((Place.PATH, writer_variables.get(name, name)))
                or available.get((Place.QUERY, name))
                or available.get((Place.FIELD, name))
            )
        elif argument.place is Place.FIELD or name.lower().startswith("if-"):
            # The body, and a condition such as If-Match, belong only to the write.
            source = None
        else:
            source = available.get((argument.place, name))
        if source:
            sources.append((argument, source))
        elif argument.required and argument.place is not Place.HEADER and argument.tool_name not in fixed:
            raise LookupError(f"{reader} needs the argument {name!r}, which this route lacks. Name another GET.")
    return sources


def _pair_path_variables(reader: Operation, writer: Operation, *, by_position: bool) -> dict[str, str]:
    """Maps the reader's path variables to the writer's by position, if the two routes have equally many.

    Without `by_position`, a name that both routes use matches itself, and only the other variables are paired.
    """
    reader_names, writer_names = reader.path_variables, writer.path_variables
    if not by_position:
        common = set(reader_names) & set(writer_names)
        reader_names = [name for name in reader_names if name not in common]
        writer_names = [name for name in writer_names if name not in common]
    return dict(zip(reader_names, writer_names, strict=True)) if len(reader_names) == len(writer_names) else {}


def _parameters(operation: Operation) -> list[Argument]:
    """The operation's arguments, with each query parameter listed separately, even if one object holds them all."""
    signature = operation.signature
    single = [argument for argument in signature.arguments if argument.place not in WHOLE_PLACES.values()]
    if any(argument.place is Place.QUERY for argument in single):
        return single
    return [*single, *signature.query.values()]


def _address(path: str) -> str:
    """The path without its variables' names, and without a trailing slash."""
    return re.sub(r"\{\w+\}", "{}", path).rstrip("/")
