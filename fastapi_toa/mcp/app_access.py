"""Puts the app's middleware and global dependencies in front of what was added to `toa.mcp`.

An added tool, prompt or resource is not a route. Without OAuth, nothing else would keep a stranger from using it.
"""

from collections.abc import Awaitable

from fastapi import FastAPI, Response
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..core.problems import Problem
from ..invoke.request import AT_ROUTER, InnerRequest, RawResponse, inner_scope
from ..settings import Settings
from ..tools.context import CallContext

_MAX_RESPONSE_BYTES = 64 * 1024
_KEPT_HEADERS = (b"www-authenticate", b"retry-after")


class AppAccess:
    """Checks a caller with a GET to `survey_path`, which ends in an empty route with the global dependencies."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self._app = app
        self._path = settings.survey_path
        self._seconds = settings.limits.stream_seconds

    async def refusal(self, context: CallContext) -> Problem | None:
        """Returns None if the app lets this caller in. Under OAuth, the token has already decided that."""
        app = self._app
        if context.gate or not (app.user_middleware or app.router.dependencies):
            return None
        has_passed, responses = False, list[RawResponse | Problem]()

        async def endpoint() -> Response:
            nonlocal has_passed
            has_passed = True
            return Response(status_code=204, headers={"cache-control": "no-store"})

        async def keep(response: RawResponse | Problem) -> None:
            responses.append(response)

        route = APIRoute(self._path, endpoint, dependencies=app.router.dependencies, dependency_overrides_provider=app)

        def at_router(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            fastapi_compat.note_router(scope, app)
            scope.update({"route": route, "endpoint": endpoint, "path_params": {}})
            return route.app(scope, receive, send)

        credentials = await context.credentials()
        keys = {key for operation in context.toolbox.catalog.operations for key in operation.credential_keys}
        scope = inner_scope(
            context.outer, "survey", credentials, "GET", self._path, credentials.query_credentials(keys)
        )
        scope[AT_ROUTER] = at_router
        request = InnerRequest(context.outer, b"", limit=_MAX_RESPONSE_BYTES, seconds=self._seconds, finish=keep)
        await request.run(app, scope, "The access check for toa.mcp")
        [response] = responses
        return None if has_passed and response.status < 300 else _refusal_for(response)


def _refusal_for(response: RawResponse | Problem) -> Problem:
    # Middleware may also refuse with a login page, or with a redirect to one.
    status = response.status if response.status in (401, 429) or response.status >= 500 else 403
    detail = f"The app's middleware or a global dependency answered with status {response.status}. Nothing ran."
    return Problem(status, detail, headers=[header for header in response.headers if header[0] in _KEPT_HEADERS])
