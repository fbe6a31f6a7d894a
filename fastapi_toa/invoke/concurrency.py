"""Decides whether a call may run at the same time as its neighbours in a batch."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from ..compat import fastapi as fastapi_compat
from ..routes.operation import Operation

_sets_cookies: WeakKeyDictionary[Operation, bool] = WeakKeyDictionary()


def can_overlap(operation: Operation) -> bool:
    """Whether a call may run concurrently in a batch: it is a read, and shows no sign of setting a cookie."""
    if not operation.read_only:
        return False
    if operation not in _sets_cookies:
        _sets_cookies[operation] = _can_set_cookie(operation)
    return not _sets_cookies[operation]


def _can_set_cookie(operation: Operation) -> bool:
    middleware = (entry.cls for table in operation.node.table.tables_from_root for entry in table.app.user_middleware)
    has_session = any("session" in getattr(factory, "__name__", "").lower() for factory in middleware)
    endpoint = fastapi_compat.dependant_of(operation.route)
    for dependant in (endpoint, *fastapi_compat.walk_dependencies(endpoint)):
        needs = fastapi_compat.needs_of(dependant)
        if (
            fastapi_compat.takes_response(dependant)
            or (has_session and needs.request and not needs.scheme)
            # Catches a function that builds its own Response.
            or fastapi_compat.names_used_by(dependant) & {"set_cookie", "delete_cookie"}
        ):
            return True
    return False
