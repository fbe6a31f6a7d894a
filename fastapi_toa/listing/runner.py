"""Takes one caller through the guards of route after route, and tells which routes refuse."""

from __future__ import annotations

from bisect import bisect, insort
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.types import Message, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..core.problems import Problem
from ..invoke.request import RawResponse
from ..invoke.response import read_refusal
from ..routes.operation import Operation
from .plan import Plan, Step
from .request import Reads, WatchedRequest
from .sessions import in_listing
from .state import Baseline, run_in
from .steps import StepResult, StepRunner


@dataclass(frozen=True)
class Refusal:
    """Why an operation is not listed: the name of what refused, and its answer."""

    guard: str
    problem: Problem


@dataclass(frozen=True)
class Access:
    """The answer of a listing. An operation past its limit may be neither allowed nor refused."""

    allowed: list[Operation]
    refused: dict[Operation, Refusal]


class Findings:
    """What a listing has found out so far, and which operations it has yet to ask about."""

    def __init__(self, operations: Sequence[Operation], limit: int | None) -> None:
        """With a `limit`, `operations` come best first."""
        self.limit = limit
        self._operations = operations
        self._rank = {operation: rank for rank, operation in enumerate(operations)}
        self._allowed_ranks: list[int] = []
        self._refused: dict[Operation, Refusal] = {}

    def is_wanted(self, operation: Operation, unrecorded: int = 0) -> bool:
        """Whether it could be among the first that are allowed, given so many better ones not yet recorded."""
        return self.limit is None or bisect(self._allowed_ranks, self._rank[operation]) + unrecorded < self.limit

    def record(self, operation: Operation, refusal: Refusal | None) -> None:
        if refusal:
            self._refused[operation] = refusal
        else:
            insort(self._allowed_ranks, self._rank[operation])

    @property
    def allows_any(self) -> bool:
        return bool(self._allowed_ranks)

    def access(self) -> Access:
        return Access([self._operations[rank] for rank in self._allowed_ranks[: self.limit]], self._refused)


# What code raises when a value that it counted on is missing, or is the placeholder `{id}`.
_FOR_LACK_OF_A_VALUE = (LookupError, ValueError, TypeError, AttributeError)


class GuardCrashError(Exception):
    """A guard failed, so nothing true can be said of its operation."""


class RateLimitedError(Exception):
    """A guard answered 429, which is then the answer to the whole listing."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class ExceptionReader:
    """Tells what a guard's exception means for its route: a refusal, nothing, or the end of the listing."""

    def __init__(self, request: WatchedRequest, granted: frozenset[str] | None, warn: Callable[[str], None]) -> None:
        """Where `granted` is given, a guard that asks for a scope beyond it decides nothing (step-up)."""
        self._request = request
        self._granted = granted
        self._warn = warn
        self._last: tuple[BaseException, Problem | None, int] | None = None

    async def refusal(self, error: BaseException, step: Step, reads: Reads, *, after_failure: bool) -> Refusal | None:
        """The refusal, or None if it decides nothing. `after_failure` says that an earlier guard did not finish."""
        dependency = step.dependency
        # A shared failure ends many routes in a row.
        if self._last is None or self._last[0] is not error:
            response = await run_in(self._request.context, self._answer_to(error))
            self._last = (error, read_refusal(response), response.status) if response else (error, None, 500)
        _, problem, status = self._last
        if problem and status == 429:
            raise RateLimitedError(problem)

        was_blind = reads.wanted_arguments
        if status != 401 and reads.missed_state:
            was_blind |= step.may_lack_state or after_failure
        # Reads of a context variable or of an object's attribute are not watched, but these say that one was unset.
        if status >= 500 and (type(error) is LookupError or isinstance(error, AttributeError)):
            was_blind |= step.follows_unrun or after_failure
        if was_blind and (status < 500 or isinstance(error, _FOR_LACK_OF_A_VALUE)):
            self._warn(
                f"The guard {dependency.name} looked for something that only a real call has, and then refused. A "
                "listing leaves its routes to the other guards. Move what it can decide from the credential alone "
                "into a dependency."
            )
            return None
        if problem is None or status >= 500:
            raise GuardCrashError(
                f"The guard {dependency.name} of {self._request.operation} failed in a listing. If that was a "
                "refusal, give its exception a handler. If it is no access check, mark it @guard(False)."
            ) from error
        lacks_scope = self._granted is not None and not dependency.asked_scopes <= self._granted
        return None if lacks_scope else Refusal(dependency.name, problem)

    async def _answer_to(self, error: BaseException) -> RawResponse | None:
        """What the app's exception handlers make of an exception, if they know it."""
        request = Request(self._request.scope.contents())
        vars(request).update(vars(self._request))
        response = RawResponse(500, [])
        with suppress(Exception):
            await fastapi_compat.handle_exception(error, request, _collect_into(response))
            return response
        response = RawResponse(500, [])
        with suppress(Exception):
            app = self._request.operation.node.table.app
            await fastapi_compat.handle_crash(error, app, request, _collect_into(response))
        # A handler for every exception also answers real crashes, so only a clear no from it counts.
        return response if response.status in (401, 403) else None


def _collect_into(response: RawResponse) -> Send:
    async def send(message: Message) -> None:
        response.status = message.get("status", response.status)
        response.headers += message.get("headers", ())
        response.body += message.get("body", b"")

    return send


class BaselineChangedError(Exception):
    """A guard has changed an object of the middleware's, so the next route needs another pass."""


class GuardRunner:
    """Judges operations for one caller, over as many passes through the middleware as that takes."""

    # These four are set for each pass of the middleware.
    _request: WatchedRequest
    _steps: StepRunner
    _exceptions: ExceptionReader
    _has_run: bool

    def __init__(
        self,
        prefix: str,
        argument_headers: Collection[str],
        granted: frozenset[str] | None,
        lasting: Iterable[Any],
        warn: Callable[[str], None],
    ) -> None:
        """`lasting` are objects that all requests share, such as those of the lifespan's state."""
        self._prefix = prefix
        self._argument_headers = argument_headers
        self._granted = granted
        self._warn = warn
        self._lasting = set(map(id, lasting))
        self._baseline: Baseline | None = None
        # The same steps from the same start come to the same end, whatever they change on the way.
        self._refused_at: dict[Step, tuple[Reads, Refusal]] = {}
        self._passed_at: dict[Step, Reads] = {}
        self._stopped_at: dict[Step, tuple[Reads, StepResult]] = {}

    @asynccontextmanager
    async def behind_middleware(self, scope: Scope) -> AsyncIterator[None]:
        """One pass: operations are judged inside it, and what their guards opened is closed at its end."""
        was_in_listing = in_listing.set(True)
        self._request = request = WatchedRequest(scope, self._prefix, self._argument_headers)
        unwatched = self._lasting | request.own_stores
        self._baseline = Baseline(request.left_by_middleware, unwatched, self._baseline)
        self._steps = StepRunner(request, self._baseline, unwatched, self._warn)
        self._exceptions = ExceptionReader(request, self._granted, self._warn)
        self._has_run = False
        try:
            yield
            await self._steps.close_from(0)
        except BaseException as error:
            await self._steps.unwind(error)
            raise
        finally:
            request.hand_back()
            in_listing.reset(was_in_listing)

    async def judge(self, operation: Operation, plan: Plan) -> Refusal | None:
        if not plan.steps:
            return None
        for step in plan.steps if self._refused_at else ():
            if (refused := self._refused_at.get(step)) and refused[0].holds_for(operation):
                return refused[1]
        if (passed := self._passed_at.get(plan.steps[-1])) and passed.holds_for(operation):
            return None
        return await self._begin(operation, plan)

    async def _begin(self, operation: Operation, plan: Plan) -> Refusal | None:
        await self._steps.begin(operation, plan)
        if self._has_run and self._baseline and self._baseline.is_changed:
            raise BaselineChangedError
        self._has_run = True
        return await self._run(operation, plan)

    async def _run(self, operation: Operation, plan: Plan) -> Refusal | None:
        steps, reads = plan.steps, Reads()
        results: dict[int, StepResult] = {}
        skipped: set[int] = set()
        undecided: Exception | None = None
        after_failure = False
        pending = list(reversed(range(len(steps))))
        while pending:
            number = pending.pop()
            step = steps[number]
            if (stopped := self._stopped_at.get(step)) and stopped[0].holds_for(operation):
                reads.seen |= stopped[0].seen
                results[number], after_failure = stopped[1], True
                continue
            result = await self._steps.solve(step, [results[each] for _, each in step.inputs])
            must_begin_again = result is None
            if result:
                results[number] = result
                reads.seen |= result.reads.seen
            if result and result.was_stopped:
                # The rollback has also undone the steps before it, so the route starts over without this one.
                self._stopped_at[step] = reads, result
                return await self._begin(operation, plan)
            if result and result.error:
                must_begin_again = self._steps.has_opened
                error = await self._steps.refuse(result.error)
                refusal = await self._exceptions.refusal(error, step, result.reads, after_failure=after_failure)
                fallen = _with_dependents(number, steps)
                # A guard's own 404 decides nothing. One beneath a guard, such as for a deleted user, does.
                deciding = fallen[1:] if refusal and refusal.problem.status == 404 else fallen
                if refusal and deciding:
                    self._refused_at[steps[deciding[0]]] = reads, refusal
                    return refusal
                undecided, after_failure = result.error, True
                skipped.update(fallen)
                pending = [each for each in pending if each not in skipped]
            if must_begin_again and (pending or result is None):
                await self._steps.begin(operation, plan)
                pending = [each for each in reversed(range(len(steps))) if each not in skipped]
        if undecided:
            # What was opened again for the other guards must not commit either.
            await self._steps.refuse(undecided)
        self._passed_at[steps[-1]] = reads
        return None


def _with_dependents(number: int, steps: tuple[Step, ...]) -> list[int]:
    """The numbers of a step and of all those that need its result."""
    fallen = [number]
    for later in range(number + 1, len(steps)):
        if any(each in fallen for _, each in steps[later].inputs):
            fallen.append(later)
    return fallen
