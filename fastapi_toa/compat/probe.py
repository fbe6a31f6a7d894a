"""Tries FastAPI's private names on a small app, so that a change in them fails at start-up and not in a call."""

from collections.abc import Coroutine
from typing import Any, cast

from fastapi import APIRouter, Depends, FastAPI, Header, Request
from fastapi.routing import APIRoute

from . import fastapi as compat


def check_fastapi() -> None:
    """Raises a ConfigurationError with the last tested version, if the FastAPI internals that we use changed."""
    try:
        _probe()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise compat.unsupported(error) from error
    except RuntimeError:
        # This FastAPI needs a running event loop to solve a dependency. That does not mean a name has moved.
        return


async def _dependency(request: Request, word: str = Header()) -> str:
    return word


async def _endpoint(word: str = Depends(_dependency)) -> None: ...


def _probe() -> None:
    app, router = FastAPI(openapi_url=None), APIRouter()
    router.get("/probe")(_endpoint)
    app.include_router(router, prefix="/included")
    headers = [(b"word", b"solved")]
    scope = {"type": "http", "method": "GET", "path": "/included/probe", "query_string": b"", "headers": headers}

    [(found, routed)] = compat.flat_routes(app)
    route = cast(APIRoute, found)
    if compat.pattern_of(route).template != scope["path"] or compat.picked_route(app, scope) is not routed["route"]:
        raise LookupError("the routes of an included router cannot be read")
    compat.has_router_with_own_matches(app.routes)
    compat.middleware_of(app)
    compat.wrap_router(app, lambda owner, inner: inner)
    compat.response_class_of(route)
    compat.body_annotation_of(route)
    compat.overrides_of(route)
    compat.describable_copy(route, "/")
    compat.exact_schemas([route])
    compat.body_parameters(compat.dependant_of(route))

    [dependant] = compat.walk_dependencies(compat.dependant_of(route))
    compat.cache_key_of(dependant)
    compat.takes_response(dependant)
    compat.needs_of(compat.overridden(dependant, _dependency))
    if _run_without_loop(_solve(compat.Solver(dependant), Request(scope))) != "solved":
        raise LookupError("a dependency cannot be solved")


async def _solve(solver: compat.Solver, request: Request) -> Any:
    return await solver.run({}, request, lambda: request, None)


def _run_without_loop(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Runs a coroutine that never waits for I/O, whether or not an event loop is running."""
    try:
        while True:
            coroutine.send(None)
    except StopIteration as done:
        return done.value
