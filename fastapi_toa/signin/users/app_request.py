"""Sends one of sign-in's requests through the app's middleware, and interprets the response's status.

Passwords and tokens pass through here, so an exception is logged without its message or its frames' variables.
"""

import asyncio
import logging
from collections.abc import Coroutine
from http import HTTPStatus
from typing import Any, NoReturn
from urllib.parse import urlsplit

from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from ...core.problems import Problem, excerpt
from ...http.request import OuterRequest
from ...invoke.request import AT_ROUTER, AtRouter, InnerRequest, RawResponse
from ..tracebacks import clear_frame_locals, log_failure
from .errors import AppRefusedError, AppUnavailableError

logger = logging.getLogger("fastapi_toa")

MAX_RESPONSE_BYTES = 256 * 1024
# The response of Starlette's TrustedHostMiddleware. It points to a proxy problem, so it must not end a grant.
_UNTRUSTED_HOST = b"Invalid host header"
# The event loop keeps only weak references to tasks.
_running_tasks: set[asyncio.Task[None]] = set()


async def send_to_app(
    app: FastAPI, outer: OuterRequest, scope: Scope, body: bytes, at_router: AtRouter, *, seconds: float
) -> RawResponse:
    """Sends a request through the app, and returns the response if it is a success.

    Otherwise raises AppRefusedError or AppUnavailableError. `at_router` runs in place of the app's router.
    """
    path = scope["path"]
    label = f"Sign-in's {scope['method']} {path}"
    outcomes: list[RawResponse | Problem | None] = []
    is_routed = False

    async def record_outcome(outcome: RawResponse | Problem) -> None:
        outcomes.append(outcome)

    async def enter_router(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        nonlocal is_routed
        is_routed = True
        try:
            await at_router(app, router, scope, receive, send)
        except Exception as error:
            clear_frame_locals(error)
            raise

    async def whole_app(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except Exception as error:
            log_failure(label, error)
            outcomes.append(None)  # Even after a response, since a dependency's exit code can fail too.

    scope[AT_ROUTER] = enter_router
    inner = InnerRequest(outer, bytes(body), limit=MAX_RESPONSE_BYTES, seconds=seconds, finish=record_outcome)
    await _wait_for_request(seconds, inner.run(whole_app, scope, label))
    if not outcomes:
        logger.error("%s was not answered within %g seconds (Limits.stream_seconds)", label, seconds)
        raise AppUnavailableError
    response = outcomes[0]
    if None in outcomes or not isinstance(response, RawResponse):
        raise AppUnavailableError
    if response.status >= 300:
        _raise_for_status(outer, scope, response, label=label, path=path, is_routed=is_routed)
    return response


def _raise_for_status(
    outer: OuterRequest, scope: Scope, response: RawResponse, *, label: str, path: str, is_routed: bool
) -> NoReturn:
    """Logs a failed response, and raises. `is_routed` is whether the request got past the middleware."""
    if not is_routed and response.body == _UNTRUSTED_HOST:
        logger.error("%s: TrustedHostMiddleware refused the host %r", label, excerpt(outer.header(b"host")))
        raise AppUnavailableError
    # A redirect to the same path, as from http to https, says nothing about the user.
    is_self_redirect = response.status < 400 and urlsplit(response.header(b"location")).path == path
    if response.status >= 500 or response.status in (408, 429) or is_self_redirect:
        logger.warning("%s was answered with status %d", label, response.status)
        raise AppUnavailableError(response)
    if is_routed or scope["method"] == "GET" or response.status == HTTPStatus.LENGTH_REQUIRED:
        logger.info("%s was refused with status %d", label, response.status)
    else:
        # No route has read the password, yet the user is told to check it. CSRF middleware causes this.
        logger.warning("%s was refused by middleware, with status %d", label, response.status)
    raise AppRefusedError(f"the app answered with status {response.status}", response.status)


async def _wait_for_request(seconds: float, request: Coroutine[Any, Any, None]) -> None:
    """Runs a request to the app, and waits at most `seconds` for it.

    A late request keeps running, as it does on a server when its client disconnects. Cancelling would not stop a `def`
    route's thread, and would close the dependencies that the thread is using.
    """
    task = asyncio.create_task(request)
    _running_tasks.add(task)
    task.add_done_callback(_running_tasks.discard)
    try:
        await asyncio.wait([task], timeout=seconds)
    except asyncio.CancelledError:
        task.cancel()
        raise
