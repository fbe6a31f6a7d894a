"""Tells one caller from another: for a confirmation, a repeated write, and the lock on a record such as `/settings`.

The sign-in store keeps digests, so a change to `digest_of` invalidates stored answers.
"""

import hashlib
import json
from typing import Any

from fastapi.security import APIKeyHeader

from ..compat import fastapi as fastapi_compat
from ..routes import vocabulary
from ..routes.operation import Operation
from .context import CallContext


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def caller_digest(context: CallContext, operation: Operation | None) -> str:
    """A digest of who is calling: the tenant, user and agent under OAuth, and otherwise the credentials sent."""
    if context.bearer and context.gate:
        caller = context.bearer.caller
        return digest_of([context.gate.resource, caller.claims.get("iss"), caller.subject, caller.client_id])
    declared = _declared_identity_headers(operation) if operation else set()
    credentials = context.outer.credentials()
    identifying = (
        header for header in credentials.headers if _may_identify_caller(header[0].decode("latin-1"), declared)
    )
    # Sort by name only. Repeated headers must keep their order, because an app reads the first.
    headers = sorted(identifying, key=lambda header: header[0])
    query = credentials.query_credentials(operation.credential_keys if operation else frozenset())
    return digest_of([[(name.hex(), _stable_part(name, value).hex()) for name, value in headers], query])


def _stable_part(name: bytes, value: bytes) -> bytes:
    """A header's value, without the cookies that a load balancer renews with each response."""
    if name != b"cookie":
        return value
    cookies = (cookie.strip() for cookie in value.split(b";"))
    return b";".join(cookie for cookie in cookies if not cookie.startswith(vocabulary.ROTATING_COOKIE_PREFIXES))


def _declared_identity_headers(operation: Operation) -> set[str]:
    """The route's declared headers that may tell callers apart, with dashes for underscores.

    A security scheme's header always counts, whatever its name.
    """
    endpoint = fastapi_compat.dependant_of(operation.route)
    documented = (operation.route.openapi_extra or {}).get("parameters", ())
    headers = (str(each.get("name")).lower().replace("_", "-") for each in documented if each.get("in") == "header")
    names = {name for name in headers if not _is_per_request(name)}
    for dependant in (endpoint, *fastapi_compat.walk_dependencies(endpoint)):
        names |= {name for name in fastapi_compat.needs_of(dependant).headers if not _is_per_request(name)}
        if isinstance(scheme := fastapi_compat.security_scheme_of(dependant), APIKeyHeader):
            names.add(scheme.model.name.lower().replace("_", "-"))
    return names


def _may_identify_caller(header: str, declared: set[str]) -> bool:
    """Whether a header may tell callers apart. Middleware reads headers that no route declares, so names count too."""
    header = header.replace("_", "-")
    if header in declared:
        return True
    has_identity_word = any(part in header for part in vocabulary.IDENTITY_HEADER_PARTS)
    return has_identity_word and header != "user-agent" and not _is_per_request(header)


def _is_per_request(header: str) -> bool:
    return header.endswith(tuple(vocabulary.PER_REQUEST_HEADER_ENDINGS))
