"""Finds a writing tool's reader: the GET that returns the record which the tool writes."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..core.names import fold
from ..core.problems import ConfigurationError
from ..schema.scalars import plain_format
from ..schema.shape import Shape
from . import vocabulary
from .coverage import Gap, find_gaps
from .matching import id_key, is_id_name
from .operation import Operation, Tool
from .records import FieldPath, RecordLocator
from .signature import WHOLE_PLACES, Argument, Place

# The starts of the headers that a read does not get. They could make its response partial, stale or translated.
WRITE_ONLY_HEADERS = ("accept-language", "cache-control", "idempotency-key", "if-", "range", "x-idempotency-key")


@dataclass(frozen=True, eq=False, kw_only=True)
class Reader(RecordLocator):
    """The GET `operation` that returns the record which `writer` writes, and what is needed to call that GET."""

    # Each parameter of the GET, paired with the writer's argument that supplies its value.
    sources: Sequence[tuple[Argument, Argument]]
    # The scopes that an agent needs for the GET.
    scopes: tuple[str, ...]
    # The writer's argument that picks the record out of a list, if the GET may return one.
    member_id: Argument | None = None

    @property
    def hide(self) -> tuple[str, ...]:
        """The paths hidden by the GET's tool, or else by a tool that runs the same function at another address."""
        return (self.operation.tool or self.operation.restrictions).hide

    @property
    def may_return_file(self) -> bool:
        """Whether this GET is at an upload's own address, such as `/products/{id}/photo`, and declares no record."""
        body = self.writer.signature.body
        is_same_address = _address(self.operation.path) == _address(self.writer.path)
        return bool(body and body.takes_files and is_same_address and not self.declared_record)

    @cached_property
    def gaps(self) -> list[Gap]:
        return find_gaps(self)

    @property
    def unreadable(self) -> list[FieldPath]:
        """The body's fields that the response model lacks, or declares in a form that cannot be sent back."""
        return [gap.path for gap in self.gaps]

    @cached_property
    def identifiers(self) -> list[Argument]:
        """The writer's arguments that say which record is read. Empty for a path such as `/settings`."""
        sources = [source for target, source in self.sources if target.required and target.place is not Place.HEADER]
        return [*sources, self.member_id] if self.is_list and self.member_id else sources


class Readers:
    """Finds readers among an app's operations. Raises a ConfigurationError for an `edit=` that cannot work."""

    def __init__(self, operations: Sequence[Operation], read_scope: str | None) -> None:
        self._read_scope = read_scope
        self._gets_by_name: dict[str, Operation] = {}
        self._gets_by_address: dict[str, list[Operation]] = {}
        for operation in operations:
            if operation.method == "GET" and not operation.defect:
                self._gets_by_name[operation.procedure] = operation
                for address in {_address(operation.path), _address(operation.path, vocabulary.READER_SEGMENTS)}:
                    self._gets_by_address.setdefault(address, []).append(operation)
        for operation in operations:
            if operation.tool and operation.tool.edit:
                self.for_edit(operation, operation.tool)

    def for_edit(self, writer: Operation, tool: Tool) -> Reader | None:
        """The reader of the record that this tool updates, if there is one."""
        if tool.edit is False or (tool.edit is None and writer.effect != "update"):
            return None
        try:
            return self._edit_reader(writer, tool)
        except LookupError as error:
            if tool.edit:
                raise ConfigurationError(f"@tool on {writer}: edit={tool.edit!r} cannot work: {error}") from None
            return None

    def for_preview(self, writer: Operation) -> Reader | None:
        """The reader of the record that a tool is about. For `/orders/{id}/refund`, that is the GET of the order."""
        record_path = writer.path[: writer.path.rfind("}") + 1]
        readers = (
            reader
            for path in dict.fromkeys(filter(None, (writer.path, record_path)))
            for reader in self._candidates(writer, path)
            if isinstance(reader, Reader) and (not reader.is_list or reader.may_have_record)
        )
        first = next(readers, None)
        if first and first.may_return_file:
            return next((reader for reader in readers if not reader.may_return_file), first)
        return first

    def _edit_reader(self, writer: Operation, tool: Tool) -> Reader:
        """Raises a LookupError that says why the tool has no reader."""
        if not takes_fields(writer, tool):
            raise LookupError("this route does not write a JSON object, or a form without files. Remove edit=.")
        if isinstance(tool.edit, str):
            named = self._get_named(tool.edit)
            by_position = _address(named.path) == _address(writer.path)
            candidates = iter([self._reader(named, writer, by_position=by_position)])
        else:
            candidates = self._candidates(writer, writer.path)
        causes = []
        for reader in candidates:
            if isinstance(reader, str):
                causes.append(reader)
            elif reader.may_have_record:
                return reader
            else:
                causes.append(f"{reader.operation} returns no object that shares a field with the body")
        if causes:
            raise LookupError(f"{causes[0]}. Name another GET.")
        raise LookupError(
            "there is no GET at this address. Name the GET that reads the record, as in edit='users.self.GET'."
        )

    def _candidates(self, writer: Operation, path: str) -> Iterator[Reader | str]:
        """Yields each GET that may read the record at this path, best first, or the reason why that GET cannot."""
        address = _address(path, vocabulary.WRITER_SEGMENTS)
        at_address = [*self._gets_at(_address(path), path), *self._gets_at(address, path)]
        if address.endswith("/{}"):
            variable = parameters_of(writer)[Place.PATH, re.findall(r"\{(\w+)\}", path)[-1]]
            yield from (self._reader(get, writer) for get in at_address)
            yield from self._list_readers(address.removesuffix("/{}"), writer, variable)
            return

        # The path does not end in an id, so the body or the query may have one, as for `PUT /notes`.
        record_id = id_source(writer, "id")

        def may_be_list(reader: Reader | str) -> bool:
            return isinstance(reader, Reader) and not reader.declared_record and record_id not in reader.identifiers

        readers = [self._reader(get, writer) for get in (*at_address, *self._gets_at(address + "/{}", path))]
        if record_id and record_id.required:
            readers.sort(key=may_be_list)
        for reader in readers:
            yield replace(reader, member_id=record_id) if isinstance(reader, Reader) and may_be_list(reader) else reader
        if record_id:
            yield from self._list_readers(address, writer, record_id)

    def _get_named(self, procedure: str) -> Operation:
        if procedure in self._gets_by_name:
            return self._gets_by_name[procedure]
        names = list(self._gets_by_name)
        nearest = difflib.get_close_matches(procedure, names, cutoff=0.4) or names[:3]
        raise LookupError(f"no GET has that procedure name. The nearest are: {', '.join(nearest) or 'none'}.")

    def _gets_at(self, address: str, path: str) -> list[Operation]:
        """The GETs at an address. One that differs from `path` in a segment or a trailing slash comes later."""
        return sorted(
            self._gets_by_address.get(address, ()),
            key=lambda get: (_address(get.path) != address, get.path.endswith("/") != path.endswith("/")),
        )

    def _list_readers(self, address: str, writer: Operation, member_id: Argument) -> Iterator[Reader | str]:
        """Like `_candidates`, for the GETs that list the records at this address."""
        for get in (*self._gets_at(address, writer.path), *self._gets_at(f"{address}/list", writer.path)):
            reader = self._reader(get, writer)
            yield reader if isinstance(reader, str) else replace(reader, is_list=True, member_id=member_id)

    def _reader(self, get: Operation, writer: Operation, *, by_position: bool = True) -> Reader | str:
        """The GET as a reader, or the reason why it cannot be one."""
        if not get.read_only:
            return f"{get} has read_only=False"
        if get.signature.body and get.node is writer.node:
            return f"{get} is the same route, and takes the body too"
        fixed = get.tool.fixed if get.tool else {}
        variables = _pair_path_variables(get, writer, by_position=by_position)
        sources = []
        for target in parameters_of(get).values():
            source = _source_of(target, writer, variables)
            if source and source.wire_name != target.wire_name and not _types_agree(get, target, writer, source):
                return f"{get} takes {target.wire_name!r}, whose type differs from that of {source.wire_name!r}"
            if source:
                sources.append((target, source))
            elif target.required and target.place is not Place.HEADER and target.tool_name not in fixed:
                return f"{get} needs the argument {target.wire_name!r}, which this route lacks"
        return Reader(operation=get, writer=writer, sources=sources, scopes=self._scopes(get))

    def _scopes(self, operation: Operation) -> tuple[str, ...]:
        if operation.tool:
            return operation.tool.scopes
        scopes = operation.scopes
        if not scopes and self._read_scope:
            scopes = (self._read_scope,)
        return tuple(dict.fromkeys((*scopes, *operation.restrictions.scopes)))


def takes_fields(operation: Operation, tool: Tool) -> bool:
    """Whether a tool writes a JSON object, or a form without files, whose values the model supplies."""
    signature, body = operation.signature, operation.signature.body
    if operation.read_only or any(signature.by_tool_name[name].place is Place.WHOLE_BODY for name in tool.fixed):
        return False
    if body and body.encoding == "form":
        return bool(body.fields) and not any(field.only_files for field in body.fields.values())
    return (body is None or body.encoding == "json") and "object" in signature.written_shape.types


def _source_of(target: Argument, writer: Operation, variables: dict[str, str]) -> Argument | None:
    """The writer's argument that supplies a parameter of the read. `variables` pairs the path variables."""
    name, available = target.wire_name, parameters_of(writer)
    if target.place is Place.FIELD or name.lower().startswith(WRITE_ONLY_HEADERS):
        return None
    source = available.get((target.place, variables.get(name, name) if target.place is Place.PATH else name))
    if target.place is Place.QUERY and name.lower() in vocabulary.LANGUAGE_NAMES:
        source = source or available.get((Place.FIELD, name))
    if source or not target.required or target.place is Place.HEADER:
        return source
    return available.get((Place.PATH, name)) or id_source(writer, name)


def id_source(writer: Operation, name: str) -> Argument | None:
    """The query parameter or body field that supplies the id with this name."""
    available = [
        argument for (place, _), argument in parameters_of(writer).items() if place in (Place.QUERY, Place.FIELD)
    ]
    by_name = {argument.wire_name: argument for argument in reversed(available)}
    key = id_key(by_name)
    if key and not is_id_name(name):
        # Beside an id, a field such as `name` is a value that the write may change.
        return None
    key = next((other for other in by_name if fold(other) == fold(name)), key)
    return by_name[key] if key else None


def _types_agree(get: Operation, target: Argument, writer: Operation, source: Argument) -> bool:
    """Whether two differently named arguments take the same kind of value, which a slug and a number do not."""
    first, second = (Shape([arg.schema], op.signature.definitions) for op, arg in ((get, target), (writer, source)))
    if first.is_free or second.is_free:
        return True
    has_same_format = set(map(plain_format, first.formats)) == set(map(plain_format, second.formats))
    return has_same_format and first.types - {"null"} == second.types - {"null"}


def _pair_path_variables(get: Operation, writer: Operation, *, by_position: bool) -> dict[str, str]:
    """Maps the GET's path variables to the writer's, by position.

    Without `by_position`, a name that both routes use matches itself, and the others are paired if equally many.
    """
    if by_position:
        return dict(zip(get.path_variables, writer.path_variables, strict=False))
    read_names = [name for name in get.path_variables if name not in writer.path_variables]
    write_names = [name for name in writer.path_variables if name not in get.path_variables]
    return dict(zip(read_names, write_names, strict=True)) if len(read_names) == len(write_names) else {}


def parameters_of(operation: Operation) -> dict[tuple[Place, str], Argument]:
    """The operation's inputs by place and name. Those of a whole query or a whole body are listed separately."""
    signature = operation.signature
    arguments = list(signature.query.values())
    for name, shape in signature.body_shape.fields.items():
        is_required = name not in signature.body_shape.optional
        arguments.append(Argument(name, Place.FIELD, name, {"anyOf": shape.choices}, is_required, tool_name=name))
    arguments += (argument for argument in signature.arguments if argument.place not in WHOLE_PLACES.values())
    return {(argument.place, argument.wire_name): argument for argument in arguments}


def _address(path: str, ignored_segments: Collection[str] = ()) -> str:
    """The path without its variables' names, a trailing slash, and these segments, also after a colon."""
    segments = re.split(r"(?=[/:])", re.sub(r"\{\w+\}", "{}", path))
    return "".join(segment for segment in segments if segment[1:].lower() not in ignored_segments).rstrip("/")


def values_by_place(operation: Operation, arguments: Mapping[str, Any]) -> dict[tuple[Place, str], Any]:
    """Keys a tool's arguments by where the request carries them, such as `(Place.QUERY, "lang")`."""
    values: dict[tuple[Place, str], Any] = {}
    for name, value in arguments.items():
        argument = operation.signature.by_tool_name.get(name)
        if argument is None:
            continue
        if argument.place not in WHOLE_PLACES.values():
            values[argument.place, argument.wire_name] = value
        elif isinstance(value, dict):
            place = Place.QUERY if argument.place is Place.WHOLE_QUERY else Place.FIELD
            values |= {(place, key): member for key, member in value.items()}
    return values
