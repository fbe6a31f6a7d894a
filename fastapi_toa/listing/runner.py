"""Runs the guards of each route for one caller, and decides which routes refuse that caller."""

from __future__ import annotations

from bisect import bisect, insort
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from starlette.types import Scope

from ..routes.operation import Operation
from .plan import Plan, Step
from .refusals import GuardErrorHandler, Refusal
from .request import RequestReads, WatchedRequest
from .sessions import in_listing
from .state import Baseline
from .steps import StepResult, StepRunner


@dataclass(frozen=True)
class Access:
    """The result of a listing. With a limit, operations past the limit may be in neither collection."""

    allowed: list[Operation]
    refused: dict[Operation, Refusal]


class ListingProgress:
    """The operations that a listing has allowed or refused so far."""

    def __init__(self, operations: Sequence[Operation], limit: int | None) -> None:
        """With a `limit`, `operations` must be sorted best first."""
        self.limit = limit
        self._operations = operations
        self._rank = {operation: rank for rank, operation in enumerate(operations)}
        self._allowed_ranks: list[int] = []
        self._refused: dict[Operation, Refusal] = {}

    def is_needed(self, operation: Operation, not_yet_added: int = 0) -> bool:
        """Whether the operation could still be within the limit.

        `not_yet_added` is the number of better operations that are allowed, but have not been passed to `add`.
        """
        return self.limit is None or bisect(self._allowed_ranks, self._rank[operation]) + not_yet_added < self.limit

    def add(self, operation: Operation, refusal: Refusal | None) -> None:
        if refusal:
            self._refused[operation] = refusal
        else:
            insort(self._allowed_ranks, self._rank[operation])

    @property
    def allows_any(self) -> bool:
        return bool(self._allowed_ranks)

    def access(self) -> Access:
        return Access([self._operations[rank] for rank in self._allowed_ranks[: self.limit]], self._refused)


class BaselineChangedError(Exception):
    """A guard changed an object that middleware created, so the next route needs a new pass through middleware."""


class GuardRunner:
    """Checks one caller's access to operations, over as many passes through the middleware as needed."""

    # `middleware_pass` sets these four for each pass.
    _request: WatchedRequest
    _step_runner: StepRunner
    _error_handler: GuardErrorHandler
    _has_run: bool

    def __init__(
        self,
        prefix: str,
        argument_headers: Collection[str],
        granted: frozenset[str] | None,
        shared_objects: Iterable[Any],
        warn: Callable[[str], None],
    ) -> None:
        """`shared_objects` are shared by all requests, such as the values in the lifespan's state."""
        self._prefix = prefix
        self._argument_headers = argument_headers
        self._granted = granted
        self._warn = warn
        self._shared_ids = set(map(id, shared_objects))
        self._baseline: Baseline | None = None
        # The same steps from the same starting state have the same outcome, so outcomes are cached by their last step.
        self._refused_at: dict[Step, tuple[RequestReads, Refusal]] = {}
        self._passed_at: dict[Step, RequestReads] = {}
        self._stopped_at: dict[Step, tuple[RequestReads, StepResult]] = {}

    @asynccontextmanager
    async def middleware_pass(self, scope: Scope) -> AsyncIterator[None]:
        """Wraps one pass through the middleware. On exit, closes the `yield` dependencies that guards opened."""
        token = in_listing.set(True)
        self._request = request = WatchedRequest(scope, self._prefix, self._argument_headers)
        ignored_ids = self._shared_ids | request.watched_dict_ids
        self._baseline = Baseline(request.middleware_state, ignored_ids, self._baseline)
        self._step_runner = StepRunner(request, self._baseline, ignored_ids, self._warn)
        self._error_handler = GuardErrorHandler(request, self._granted, self._warn)
        self._has_run = False
        try:
            yield
            await self._step_runner.close_from(0)
        except BaseException as error:
            await self._step_runner.unwind(error)
            raise
        finally:
            request.restore_state()
            in_listing.reset(token)

    async def check_access(self, operation: Operation, plan: Plan) -> Refusal | None:
        """Returns the refusal, or None if the operation is allowed. Call this inside `middleware_pass`."""
        if not plan.steps:
            return None
        if refusal := self._cached_refusal(operation, plan):
            return refusal
        passed_reads = self._passed_at.get(plan.steps[-1])
        if passed_reads and passed_reads.applies_to(operation):
            return None
        return await self._start_route(operation, plan)

    def _cached_refusal(self, operation: Operation, plan: Plan) -> Refusal | None:
        if not self._refused_at:
            return None
        for step in plan.steps:
            if step in self._refused_at:
                reads, refusal = self._refused_at[step]
                if reads.applies_to(operation):
                    return refusal
        return None

    async def _start_route(self, operation: Operation, plan: Plan) -> Refusal | None:
        await self._step_runner.start_route(operation, plan)
        if self._has_run and self._baseline and self._baseline.is_changed:
            raise BaselineChangedError
        self._has_run = True
        return await self._run(operation, plan)

    async def _run(self, operation: Operation, plan: Plan) -> Refusal | None:
        """Runs a route's steps in order, until a step refuses or no step is left."""
        steps = plan.steps
        reads = RequestReads()
        results: dict[int, StepResult] = {}
        # The steps whose exception was ignored, and the steps that depend on them.
        skipped: set[int] = set()
        ignored_error: Exception | None = None
        after_failure = False
        pending = deque(range(len(steps)))
        while pending:
            index = pending.popleft()
            step = steps[index]
            if step in self._stopped_at:
                stopped_reads, stopped_result = self._stopped_at[step]
                if stopped_reads.applies_to(operation):
                    reads.route_parts |= stopped_reads.route_parts
                    results[index] = stopped_result
                    after_failure = True
                    continue

            result = await self._step_runner.solve(step, [results[source] for _, source in step.inputs])
            if result is None:
                pending = await self._restart(operation, plan, skipped)
                continue
            results[index] = result
            reads.route_parts |= result.reads.route_parts
            if result.was_stopped:
                # The rollback also undid the earlier steps, so start the route again without this step.
                self._stopped_at[step] = reads, result
                return await self._start_route(operation, plan)
            if not result.error:
                continue

            had_open_dependencies = self._step_runner.has_open_dependencies
            error = await self._step_runner.fail_route(result.error)
            refusal = await self._error_handler.refusal(error, step, result.reads, after_failure=after_failure)
            failed = _with_dependents(index, steps)
            # A guard's own 404 is ignored. A 404 from its sub-dependency, as for a deleted user, is a refusal.
            refusing = failed[1:] if refusal and refusal.problem.status == 404 else failed
            if refusal and refusing:
                self._refused_at[steps[refusing[0]]] = reads, refusal
                return refusal

            # The exception is ignored, so the guards that do not depend on this step decide.
            ignored_error = result.error
            after_failure = True
            skipped.update(failed)
            pending = deque(later for later in pending if later not in skipped)
            if pending and had_open_dependencies:
                # The exception closed the route's `yield` dependencies, which the remaining steps may need.
                pending = await self._restart(operation, plan, skipped)

        if ignored_error:
            # Dependencies that were reopened for the other guards must roll back too.
            await self._step_runner.fail_route(ignored_error)
        self._passed_at[steps[-1]] = reads
        return None

    async def _restart(self, operation: Operation, plan: Plan, skipped: set[int]) -> deque[int]:
        """Goes back to the route's first step, and returns the indexes of the steps to run."""
        await self._step_runner.start_route(operation, plan)
        return deque(index for index in range(len(plan.steps)) if index not in skipped)


def _with_dependents(index: int, steps: tuple[Step, ...]) -> list[int]:
    """Returns the index of a step, followed by the indexes of all steps that depend on it."""
    indexes = [index]
    for later in range(index + 1, len(steps)):
        if any(source in indexes for _, source in steps[later].inputs):
            indexes.append(later)
    return indexes
