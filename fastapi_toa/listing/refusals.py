"""Decides what a guard's exception means in a listing."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import Message, Send

from ..compat import fastapi as fastapi_compat
from ..core.problems import Problem
from ..invoke.request import RawResponse
from ..invoke.response import read_error
from .plan import Step
from .request import RequestReads, WatchedRequest
from .state import run_in_context


@dataclass(frozen=True)
class Refusal:
    """The reason why an operation is not listed."""

    # The name of the dependency that refused, or "middleware".
    guard: str
    problem: Problem


# What a guard raises when a value that it expects is missing, or is a placeholder such as `{id}`.
_MISSING_VALUE_ERRORS = (LookupError, ValueError, TypeError, AttributeError)


class GuardCrashError(Exception):
    """A guard crashed, so the listing cannot tell whether its operation is allowed."""


class RateLimitedError(Exception):
    """A guard responded with 429, which becomes the response to the whole listing."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class GuardErrorHandler:
    """Decides whether a guard's exception refuses its route, is ignored, or fails the whole listing."""

    def __init__(self, request: WatchedRequest, granted: frozenset[str] | None, warn: Callable[[str], None]) -> None:
        """If `granted` is given, a guard that requires any other scope is ignored, since the caller can step up."""
        self._request = request
        self._granted = granted
        self._warn = warn
        self._last_error: BaseException | None = None
        self._last_outcome: tuple[Problem | None, int] = (None, 500)

    async def refusal(
        self, error: BaseException, step: Step, reads: RequestReads, *, after_failure: bool
    ) -> Refusal | None:
        """Returns the refusal that the exception stands for, or None if the exception is ignored.

        `after_failure` is true if an earlier guard of the route did not finish.
        """
        dependency = step.dependency
        problem, status = await self._problem_and_status(error)
        if problem and status == 429:
            raise RateLimitedError(problem)

        needed_real_call = reads.read_arguments
        if status != 401 and reads.read_missing_state:
            needed_real_call |= step.may_lack_state or after_failure
        # Reads of context variables and object attributes are not tracked, but these errors show that one was unset.
        if status >= 500 and (type(error) is LookupError or isinstance(error, AttributeError)):
            needed_real_call |= step.follows_call_only or after_failure
        if needed_real_call and (status < 500 or isinstance(error, _MISSING_VALUE_ERRORS)):
            self._warn(
                f"The guard {dependency.name} looked for something that only a real call has, such as the body or a "
                "path parameter, and then refused. Listings ignore that refusal and let the other guards decide. Move "
                "the checks that need only the credential into a separate dependency."
            )
            return None
        if problem is None or status >= 500:
            raise GuardCrashError(
                f"The guard {dependency.name} of {self._request.toa_operation} failed in a listing. If its exception "
                "is a refusal, add an exception handler for it. If it is not an access check, mark it @guard(False)."
            ) from error
        lacks_scope = self._granted is not None and not dependency.required_scopes <= self._granted
        return None if lacks_scope else Refusal(dependency.name, problem)

    async def _problem_and_status(self, error: BaseException) -> tuple[Problem | None, int]:
        # A cached exception fails many routes in a row, so the handlers' last response is reused.
        if error is not self._last_error:
            response = await run_in_context(self._request.toa_context, self._handler_response(error))
            self._last_outcome = (read_error(response), response.status) if response else (None, 500)
            self._last_error = error
        return self._last_outcome

    async def _handler_response(self, error: BaseException) -> RawResponse | None:
        """Returns the response of the app's exception handlers, or None if they do not handle the exception."""
        request = Request(self._request.scope.contents())
        vars(request).update(vars(self._request))
        response = RawResponse(500, [])
        with suppress(Exception):
            await fastapi_compat.handle_exception(error, request, _collect_into(response))
            return response
        response = RawResponse(500, [])
        with suppress(Exception):
            app = self._request.toa_operation.node.table.app
            await fastapi_compat.handle_crash(error, app, request, _collect_into(response))
        # A handler for `Exception` also handles real crashes, so only its 401 or 403 counts as a refusal.
        return response if response.status in (401, 403) else None


def _collect_into(response: RawResponse) -> Send:
    async def send(message: Message) -> None:
        response.status = message.get("status", response.status)
        response.headers += message.get("headers", ())
        response.body += message.get("body", b"")

    return send
