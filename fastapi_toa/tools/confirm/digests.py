"""The digests that bind an answer to one caller and one call."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from fastapi.security import APIKeyHeader
from pydantic import TypeAdapter

from ...compat import fastapi as fastapi_compat
from ...routes import vocabulary
from ...routes.operation import Operation
from ...routes.signature import IN_BODY
from ...schema.shape import Shape
from ..catalog.definition import Definition
from ..context import CallContext

_READ_AS: dict[str, TypeAdapter[Any]] = {
    "boolean": TypeAdapter(bool),
    "uuid": TypeAdapter(UUID),
    "date": TypeAdapter(date),
    "date-time": TypeAdapter(datetime),
    "duration": TypeAdapter(timedelta),
}


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def caller_digest(context: CallContext, operation: Operation) -> str:
    """A digest of who is asked: under OAuth the person and the agent, and otherwise the request's credentials."""
    if context.bearer:
        caller = context.bearer.caller
        return digest_of([caller.claims.get("iss"), caller.subject, caller.client_id])
    declared = _declared_headers(operation)
    credentials = context.outer.credentials()
    identifying = (each for each in credentials.headers if _may_identify(each[0].decode("latin-1"), declared))
    # Stable, since of two headers of one name an app reads the first.
    headers = sorted(identifying, key=lambda each: each[0])
    query = credentials.query_credentials(operation.credential_keys)
    return digest_of([[(name.hex(), value.hex()) for name, value in headers], query])


def _declared_headers(operation: Operation) -> set[str]:
    """The headers that the route, its dependencies and its security schemes declare, with dashes for underscores."""
    endpoint = fastapi_compat.dependant_of(operation.route)
    names: set[str] = set()
    for dependant in (endpoint, *fastapi_compat.walk_dependencies(endpoint)):
        names |= fastapi_compat.needs_of(dependant).headers
        if isinstance(scheme := fastapi_compat.security_scheme_of(dependant), APIKeyHeader):
            names.add(scheme.model.name.lower().replace("_", "-"))
    return names


def _may_identify(header: str, declared: set[str]) -> bool:
    """Whether a header may tell callers apart. Middleware reads headers that no route declares, so names count too."""
    header = header.replace("_", "-")
    if any(part in header for part in vocabulary.PER_REQUEST_HEADER_PARTS):
        return False
    return header in declared or (
        header != "user-agent" and any(part in header for part in vocabulary.IDENTITY_HEADER_PARTS)
    )


def canonical_arguments(definition: Definition, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as their route would read them, which is the same for each way to spell them."""
    shapes = definition.operation.signature.shapes
    read = {}
    for name, value in arguments.items():
        argument = definition.arguments.get(name)
        # In an edit, a field that is given its default is changed.
        has_defaults = not (definition.edit and argument and argument.place in IN_BODY)
        if argument is None:
            read[name] = value
        elif argument.required or not has_defaults or not _is_default(value, shapes[name]):
            read[name] = _canonical(value, shapes[name], has_defaults=has_defaults)
    return read


def _is_default(value: Any, shape: Shape) -> bool:
    if (default := shape.says("default")) is None:
        return value in (None, [], {})
    return bool(_canonical(value, shape, has_defaults=True) == _canonical(default, shape, has_defaults=True))


def _canonical(value: Any, shape: Shape, *, has_defaults: bool) -> Any:
    if type(value) is dict:
        return {
            key: _canonical(member, shape.member(key), has_defaults=has_defaults)
            for key, member in value.items()
            # A key that no model declares is ignored.
            if not shape.models or shape.member(key).choices
            if not (has_defaults and key in shape.optional and _is_default(member, shape.member(key)))
        }
    if type(value) is list:
        return [_canonical(each, shape.items, has_defaults=has_defaults) for each in value]
    types = shape.types - {"null"}
    if value is None:
        return None
    if types == {"array"} and shape.items.types != {"array"}:
        return [_canonical(value, shape.items, has_defaults=has_defaults)]
    with suppress(ValueError, ArithmeticError):
        if adapter := _READ_AS.get("boolean" if types == {"boolean"} else str(shape.says("format")).rstrip("1345")):
            read = adapter.validate_python(value)
            return str(read.astimezone(UTC) if isinstance(read, datetime) and read.tzinfo else read)
        if types & {"integer", "number"}:
            sign, digits, exponent = Decimal(int(value) if type(value) is bool else str(value)).as_tuple()
            significant = "".join(map(str, digits)).rstrip("0")
            scale = exponent + len(digits) - len(significant) if isinstance(exponent, int) else exponent
            return [sign, significant, scale] if significant else 0
    return value if type(value) is str else json.dumps(value)
