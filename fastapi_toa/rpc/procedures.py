"""Finds the procedure that a request names, and reads its params. Also accepts the names that generated clients use."""

from __future__ import annotations

import hashlib
import keyword
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic.alias_generators import to_snake

from ..core.names import unique_name
from ..core.problems import Problem, excerpt
from ..routes.operation import Operation
from ..routes.registry import Catalog
from ..routes.signature import Argument, Place

Params = dict[str, Any] | list[Any]

_MAX_BODY_PARAMS = 6

# Words that Python or TypeScript does not allow as a parameter name.
_RESERVED = frozenset(keyword.kwlist) | frozenset(
    re.findall(
        r"\w+",
        "arguments case catch const debugger default delete do enum eval export extends false function implements "
        "instanceof interface let new null package private protected public self static super switch this throw true "
        "typeof var void",
    )
)


class Procedures:
    """The procedures of one catalog, by their own names and by the names that generated clients use."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._generated: dict[Operation, Operation] = {}

    def find(self, name: str) -> Operation | None:
        return self.catalog.procedures.get(name) or self._names.procedures.get(name)

    def read_call(self, name: str, operation: Operation, params: Params) -> tuple[Operation, Params]:
        """Returns the operation and params to call. A call by a generated name uses the generated client's params."""
        if name == operation.procedure:
            return operation, params
        if operation not in self._generated:
            self._generated[operation] = for_generators(operation)
        return _choose_signature(operation, self._generated[operation], params)

    def unknown(self, name: str) -> Problem:
        if self._names.is_shared(name):
            detail = f"The name {excerpt(name)!r} matches more than one route. Generate the client again."
        else:
            detail = f"There is no procedure {excerpt(name)!r}. A name looks like 'orders._id.GET'."
        return Problem(404, detail, code="unknown_procedure")

    @cached_property
    def _names(self) -> GeneratedNames:
        return GeneratedNames(self.catalog.operations)


class GeneratedNames:
    """The names that a generated client uses for procedures, such as `get_orders_id`.

    `/a-b`, `/a/b` and `/a/{b}` have the same short name. A short name that several routes share calls none of them, so
    a new route can disable an old name but never take it over. Each route also has a long name, which always works.
    """

    def __init__(self, operations: Iterable[Operation]) -> None:
        # A route that a newer route shadows is no longer served, but the newer route must not get its name.
        candidates = [
            operation for operation in operations if operation.selected or (operation.defect and operation.in_schema)
        ]
        claims = {(name, str(operation)) for operation in candidates for name in _generated_names(operation)}
        self._name_counts = Counter(name for name, _ in claims)
        self._folded_name_counts = Counter(_fold_name(name) for name, _ in claims)
        self.procedures: dict[str, Operation] = {}
        for operation in candidates:
            for name in _generated_names(operation):
                if operation.selected and self._name_counts[name] == 1:
                    self.procedures[name] = operation

    def is_shared(self, name: str) -> bool:
        return self._name_counts[name] > 1

    def published(self, operation: Operation) -> str:
        """Returns the short name, or the long name if another name differs from it only in case and underscores."""
        names = _generated_names(operation)
        return names[0] if self._folded_name_counts[_fold_name(names[0])] == 1 else names[-1]


def _generated_names(operation: Operation) -> list[str]:
    short = "_".join(re.findall("[A-Za-z0-9]+", f"{operation.method.lower()} {operation.path}"))
    # A short name never has two underscores in a row, so it cannot equal another route's long name.
    long = f"{short}__{hashlib.sha256(str(operation).encode()).hexdigest()[:8]}"
    return [short, long] if operation.path.isascii() else [long]


def _fold_name(name: str) -> str:
    return name.replace("_", "").lower()


def for_generators(operation: Operation) -> Operation:
    """Returns the operation with identifiers as param names, and its body as one param if fields would not work."""
    signature = operation.signature
    body, arguments = signature.body, list(signature.arguments)
    if body and body.flat and _needs_whole_body(operation):
        name = unique_name("request_body" if "body" in signature.by_name else "body", signature.by_name)
        arguments = [argument for argument in arguments if argument.place is not Place.FIELD]
        arguments.append(Argument(name, Place.WHOLE_BODY, "", body.schema, body.required, types=frozenset({"object"})))
        arguments.sort(key=lambda argument: not argument.required)
        body = replace(body, flat=False)
    taken = {*signature.by_name, *(argument.name for argument in arguments)}
    for index, argument in enumerate(arguments):
        if (name := _identifier(argument.name)) != argument.name:
            arguments[index] = replace(argument, name=unique_name(name, taken))
            taken.add(arguments[index].name)
    return replace(operation, signature=replace(signature, arguments=tuple(arguments), body=body))


def _choose_signature(original: Operation, generated: Operation, params: Params) -> tuple[Operation, Params]:
    """Returns the operation whose signature the params are meant for, and the params to pass to it."""
    signature = generated.signature
    if isinstance(params, dict):
        is_generated = any(name in signature.by_name and name not in original.signature.by_name for name in params)
        return (generated if is_generated else original), params
    if len(params) > len(signature.arguments):
        return generated, params
    # JavaScript sends a skipped param, `undefined`, as null.
    given = zip(signature.arguments, params, strict=False)
    return generated, {argument.name: value for argument, value in given if value is not None or argument.required}


def _needs_whole_body(operation: Operation) -> bool:
    body = operation.signature.body
    fields = [field for field in operation.signature.arguments if field.place is Place.FIELD]
    # In positional params, null looks like a skipped param. The difference matters to an update, and to a field with a
    # default.
    null_matters = any(
        not field.required
        and "null" in field.types
        and (operation.method != "POST" or field.schema.get("default") is not None)
        for field in fields
    )
    return null_matters or len(fields) > _MAX_BODY_PARAMS or bool(body and body.extras is not False)


def _identifier(name: str) -> str:
    """Converts a param's name to snake case, which a generated Python client sends whatever the document says."""
    snake = "_".join(re.findall("[a-z0-9]+", name if name.islower() else to_snake(name)))
    return snake if snake.isidentifier() and snake not in _RESERVED else f"param_{snake}".rstrip("_")
