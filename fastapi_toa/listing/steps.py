"""Runs the steps of many routes in one pass through the middleware, and caches the results that routes can share.

A cached result is reused only for the same dependency, with identical inputs and identical request state, on a route
that matches everything the dependency read. If any of those objects is changed in place, the cache is cleared.
"""

from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from contextlib import AsyncExitStack
from contextvars import Context
from dataclasses import dataclass
from typing import Any

from ..routes.operation import Operation
from .plan import Dependency, Plan, Step
from .request import RequestReads, WatchedRequest
from .sessions import WriteBarrier
from .snapshot import Snapshot
from .state import Baseline, RequestState, run_in_context

_EMPTY_SNAPSHOT = Snapshot([])
_STOPPED = object()


@dataclass(eq=False, slots=True, repr=False)
class StepResult:
    """The outcome of one run of a dependency.

    It has no `repr`, because error trackers would send that, and the value is often a credential.
    """

    value: Any
    error: Exception | None
    reads: RequestReads
    # The request state after the step.
    state: RequestState
    # A snapshot of the objects that the step created: its value, and whatever it added to the request state.
    created: Snapshot
    # True if the step's writes were not allowed and were rolled back. The step then has no value, and does not refuse.
    was_stopped: bool = False


@dataclass(slots=True)
class _OpenDependency:
    """A `yield` dependency whose exit code has not run yet."""

    dependency: Dependency
    result: StepResult
    stack: AsyncExitStack
    context: Context
    sessions: list[Any]


class StepRunner:
    """Runs each step or reuses its result, and keeps `yield` dependencies open while routes can share them."""

    def __init__(
        self, request: WatchedRequest, baseline: Baseline, ignored_ids: Collection[int], warn: Callable[[str], None]
    ) -> None:
        self._warn = warn
        self._request = request
        self._baseline = baseline
        self._ignored_ids = ignored_ids
        self._cache: dict[Hashable, StepResult] = {}
        self._open: list[_OpenDependency] = []
        self._start_state, self._start_snapshot = baseline.fresh_copy()
        # True once a shared object has changed, so that the next route must start with an empty cache.
        self._is_stale = False
        # For the current route: its request state, snapshots of the objects that it can reach, and how many of the open
        # dependencies it has used so far.
        self._current_state = self._start_state
        self._reachable = [self._start_snapshot]
        self._used_count = 0

    async def start_route(self, operation: Operation, plan: Plan) -> None:
        """Starts or restarts a route, and closes the open dependencies that this route does not use."""
        # Close unused yield dependencies, or concurrent listings can exhaust the connection pool.
        kept = 0
        for opened, wanted in zip(self._open, plan.yield_dependencies, strict=False):
            if opened.dependency is not wanted or not opened.result.reads.applies_to(operation):
                break
            kept += 1
        if kept < len(self._open):
            await self.close_from(kept)
        if self._is_stale:
            await self.close_from(0)
            self._cache.clear()
            self._start_state, self._start_snapshot = self._baseline.fresh_copy()
            self._is_stale = False
        self._request.set_route(operation)
        self._current_state = self._start_state
        self._reachable = [self._start_snapshot]
        self._used_count = 0

    async def solve(self, step: Step, inputs: Sequence[StepResult]) -> StepResult | None:
        """Returns the step's result, or None if another route changed its objects and this route must restart."""
        dependency = step.dependency
        key: Hashable = (dependency, self._current_state, *inputs)
        result = None if self._is_stale else self._cache.get(key)
        # If FastAPI runs a dependency twice in one request, each run creates its own objects and needs its own entry.
        while result and result.created in self._reachable:
            key = (result,)
            result = self._cache.get(key)
        if result and self._can_reuse(dependency, result):
            if result.created and result.created.changed():
                self._is_stale = True
                return None
        else:
            if dependency.holds_open and self._used_count < len(self._open):
                was_stale = self._is_stale
                await self.close_from(self._used_count)
                if self._is_stale and not was_stale:
                    return None
            result = await self._run(step, inputs)
            if result.created.is_complete:
                self._cache[key] = result
        self._current_state = result.state
        if result.created:
            self._reachable.append(result.created)
        if dependency.holds_open and not result.error:
            self._used_count += 1
        return result

    def _can_reuse(self, dependency: Dependency, result: StepResult) -> bool:
        if dependency.holds_open and not result.error:
            is_open = self._used_count < len(self._open) and self._open[self._used_count].result is result
            if not is_open:
                return False
        return result.reads.applies_to(self._request.toa_operation)

    async def _run(self, step: Step, inputs: Sequence[StepResult]) -> StepResult:
        dependency, request, before = step.dependency, self._request, self._current_state
        arguments = {name: source.value for (name, _), source in zip(step.inputs, inputs, strict=True) if name}
        request.load_state(before)
        request.in_security_scheme = dependency.needs.scheme
        result = StepResult(None, None, request.toa_reads, before, _EMPTY_SNAPSHOT)
        solver, stack = dependency.solver, None
        # A `yield` dependency sees a refusal and rolls back its own session. Middleware never sees the refusal, so its
        # sessions are always watched.
        watched = [self._start_snapshot] if dependency.may_commit else self._reachable
        sessions = [session for snapshot in watched for session in snapshot.sessions]
        if dependency.holds_open:
            stack = AsyncExitStack()
            self._open.append(_OpenDependency(dependency, result, stack, request.toa_context, sessions))
        try:
            running = run_in_context(request.toa_context, solver.run(arguments, request, request.for_solver, stack))
            value = await (self._run_with_barrier(dependency, sessions, running) if sessions else running)
            if value is _STOPPED:
                result.was_stopped = True
            else:
                result.value = value
        except Exception as error:
            result.error = _strip_package_frames(error)
        result.state = request.state_after(before)
        request.toa_reads = RequestReads()
        for source in inputs:
            result.reads.read_arguments |= source.reads.read_arguments
            result.reads.read_missing_state |= source.reads.read_missing_state
        if created := _created_objects(dependency, result, before):
            result.created = Snapshot(created, self._ignored_ids)
        self._check_for_changes()
        if stack and result.error:
            await self._open.pop().stack.aclose()
        return result

    async def _run_with_barrier(self, dependency: Dependency, sessions: list[Any], running: Awaitable[Any]) -> Any:
        """Awaits a dependency's code. Returns its value, or `_STOPPED` if its writes were rolled back."""
        barrier = WriteBarrier(sessions, may_commit=dependency.may_commit)
        try:
            async with barrier.applied():
                value = await running
        finally:
            # A rollback expires every object that the session has loaded, and may have ended its transaction.
            self._is_stale |= barrier.rolled_back
            if barrier.rolled_back and not dependency.may_commit:
                self._warn(
                    f"The dependency {dependency.name} writes to the database. No parameter uses its value, so "
                    "listings stop it and roll back its writes. Mark it @guard to let it commit, or @guard(False) to "
                    "skip it."
                )
        return _STOPPED if barrier.rolled_back else value

    async def _run_exit_code(self, opened: _OpenDependency, exit_code: Awaitable[Any]) -> None:
        running = run_in_context(opened.context, exit_code)
        await (self._run_with_barrier(opened.dependency, opened.sessions, running) if opened.sessions else running)

    def _check_for_changes(self) -> None:
        if not self._is_stale:
            self._is_stale = any(snapshot.changed() for snapshot in self._reachable)

    @property
    def has_open_dependencies(self) -> bool:
        return self._used_count > 0

    async def fail_route(self, error: BaseException) -> BaseException:
        """Ends the route as an exception would end a request. Returns the exception, which exit code may replace."""
        if self._used_count:
            await self.close_from(self._used_count)
        self._request.load_state(self._current_state)
        return await self.unwind(error) if self._used_count else error

    async def close_from(self, index: int) -> None:
        """Closes the open dependencies from this index on, last first."""
        while len(self._open) > index:
            opened = self._open.pop()
            self._request.load_state(opened.result.state)
            await self._run_exit_code(opened, opened.stack.aclose())
            self._after_exit_code()

    async def unwind(self, error: BaseException) -> BaseException:
        """Throws an exception into every open dependency, so that each can roll back or raise a different one."""
        self._used_count = 0
        while self._open:
            opened = self._open.pop()
            try:
                await self._run_exit_code(opened, opened.stack.__aexit__(type(error), error, error.__traceback__))
            except BaseException as replacement:
                error = replacement
            self._after_exit_code()
        if not isinstance(error, Exception):
            raise error
        return error

    def _after_exit_code(self) -> None:
        self._request.forget_loaded_state()
        self._check_for_changes()


def _created_objects(dependency: Dependency, result: StepResult, before: RequestState) -> list[Any]:
    """Returns a step's value, and the objects that the step added to the request state."""
    created = []
    if result.value is not None and not dependency.needs.lifespan:
        created.append(result.value)
    if result.state is not before:
        old_ids = set(map(id, before.values()))
        created += [value for value in result.state.values() if id(value) not in old_ids]
    return created


def _strip_package_frames(error: Exception) -> Exception:
    """Removes this package's frames from a traceback, so that error trackers do not see the dependency's inputs."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith("fastapi_toa."):
        trace = trace.tb_next
    return error.with_traceback(trace)
