"""Finds the procedure that a request names, by its own name or by a generated client's, and reads its params."""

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

_MOST_BODY_PARAMS = 6

# What Python or TypeScript does not take as the name of a parameter.
_RESERVED = frozenset(keyword.kwlist) | frozenset(
    re.findall(
        r"\w+",
        "arguments case catch const debugger default delete do enum eval export extends false function implements "
        "instanceof interface let new null package private protected public self static super switch this throw true "
        "typeof var void",
    )
)


class Procedures:
    """The procedures of one reading of the app, by their own names and by those of generated clients."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._generated: dict[Operation, Operation] = {}

    def named(self, name: str) -> Operation | None:
        return self.catalog.procedures.get(name) or self._identifiers.procedures.get(name)

    def read_call(self, name: str, operation: Operation, params: Params) -> tuple[Operation, Params]:
        """The operation and params to call. A call by a generated client's name takes that client's params."""
        if name == operation.procedure:
            return operation, params
        if operation not in self._generated:
            self._generated[operation] = for_generators(operation)
        return read_call(operation, self._generated[operation], params)

    def unknown(self, name: str) -> Problem:
        if self._identifiers.is_shared(name):
            detail = f"The name {excerpt(name)!r} fits more than one route. Generate the client again."
        else:
            detail = f"There is no procedure {excerpt(name)!r}. A name looks like 'orders._id.GET'."
        return Problem(404, detail, code="unknown_procedure")

    @cached_property
    def _identifiers(self) -> Identifiers:
        return Identifiers(self.catalog.operations)


class Identifiers:
    """The names that a generated client calls procedures by, such as `get_orders_id`.

    `/a-b`, `/a/b` and `/a/{b}` have one short name. Where routes share it, it reaches none of them. So a new route
    can end an old name, but never take it over. Each route also has a long name, which always works.
    """

    def __init__(self, operations: Iterable[Operation]) -> None:
        # A route that a newcomer shadows is no longer served, and must still keep its name from that newcomer.
        rivals = [each for each in operations if each.selected or (each.defect and each.in_schema)]
        claims = {(name, str(each)) for each in rivals for name in _names_of(each)}
        self._claimants = Counter(name for name, _ in claims)
        self._lookalikes = Counter(_folded(name) for name, _ in claims)
        self.procedures = {
            name: each for each in rivals if each.selected for name in _names_of(each) if self._claimants[name] == 1
        }

    def is_shared(self, name: str) -> bool:
        return self._claimants[name] > 1

    def published(self, operation: Operation) -> str:
        """The name to publish: the short one, if it differs from all others in more than case and underscores."""
        names = _names_of(operation)
        return names[0] if self._lookalikes[_folded(names[0])] == 1 else names[-1]


def _names_of(operation: Operation) -> list[str]:
    short = "_".join(re.findall("[A-Za-z0-9]+", f"{operation.method.lower()} {operation.path}"))
    # No short name has two underscores in a row, so none can be another route's long name.
    long = f"{short}__{hashlib.sha256(str(operation).encode()).hexdigest()[:8]}"
    return [short, long] if operation.path.isascii() else [long]


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def for_generators(operation: Operation) -> Operation:
    """The same route, with params that are identifiers, and its body as one param where fields would not serve."""
    signature = operation.signature
    body, arguments = signature.body, list(signature.arguments)
    if body and body.flat and _needs_whole_body(operation):
        name = unique_name("request_body" if "body" in signature.by_name else "body", signature.by_name)
        arguments = [each for each in arguments if each.place is not Place.FIELD]
        arguments.append(Argument(name, Place.WHOLE_BODY, "", body.schema, body.required, types=frozenset({"object"})))
        arguments.sort(key=lambda argument: not argument.required)
        body = replace(body, flat=False)
    taken = {*signature.by_name, *(each.name for each in arguments)}
    for index, argument in enumerate(arguments):
        if (name := _identifier(argument.name)) != argument.name:
            arguments[index] = replace(argument, name=unique_name(name, taken))
            taken.add(arguments[index].name)
    return replace(operation, signature=replace(signature, arguments=tuple(arguments), body=body))


def read_call(
    plain: Operation, generated: Operation, params: dict[str, Any] | list[Any]
) -> tuple[Operation, dict[str, Any] | list[Any]]:
    """Which of the two signatures the params are meant for, and the params as it should get them."""
    signature = generated.signature
    if isinstance(params, dict):
        is_generated = any(name in signature.by_name and name not in plain.signature.by_name for name in params)
        return generated if is_generated else plain, params
    if len(params) > len(signature.arguments):
        return generated, params
    # JavaScript writes a skipped param, `undefined`, as null.
    given = zip(signature.arguments, params, strict=False)
    return generated, {argument.name: value for argument, value in given if value is not None or argument.required}


def _needs_whole_body(operation: Operation) -> bool:
    body = operation.signature.body
    fields = [each for each in operation.signature.arguments if each.place is Place.FIELD]
    # By position, a null cannot be told from a gap. An update tells them apart, and so does a default.
    null_matters = any(
        not each.required
        and "null" in each.types
        and (operation.method != "POST" or each.schema.get("default") is not None)
        for each in fields
    )
    return null_matters or len(fields) > _MOST_BODY_PARAMS or bool(body and body.extras is not False)


def _identifier(name: str) -> str:
    """A param's name in snake case, which a generated Python client sends whatever the document says."""
    snake = "_".join(re.findall("[a-z0-9]+", name if name.islower() else to_snake(name)))
    return snake if snake.isidentifier() and snake not in _RESERVED else f"param_{snake}".rstrip("_")
