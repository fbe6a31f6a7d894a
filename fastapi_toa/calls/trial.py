"""Runs the guards of many operations for one asker, sharing every result that would come out the same.

FastAPI's solver runs each dependency. This module only decides which ones, and when to reuse a result.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.types import Message, Scope

from .. import internals
from ..problems import Problem
from ..registry.guards import Dependency, Plan
from ..registry.operation import Operation
from .refusals import read_refusal
from .roundtrip import Answer
from .watched import Reading, WatchedRequest

# Dependencies with `yield` that stay open from one operation to the next.
_MOST_HELD = 3


@dataclass(frozen=True)
class Refusal:
    guard: str
    problem: Problem


class GuardCrashError(Exception):
    """A guard failed, so nothing true can be said of its operation."""


class RateLimitedError(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


@dataclass(eq=False, slots=True)
class _Held:
    dependency: Dependency
    stack: AsyncExitStack
    is_open: bool = True


@dataclass(slots=True)
class _Solved:
    last_used_for: Operation
    value: Any = None
    refusal: Refusal | None = None
    undecided: bool = False
    reading: Reading = field(default_factory=Reading)
    stands_on: set[_Held] = field(default_factory=set)


class Trial:
    def __init__(
        self, scope: Scope, prefix: str, argument_headers: Collection[str], granted: frozenset[str] | None
    ) -> None:
        """Where `granted` is given, a guard that asks for a scope beyond it decides nothing (step-up)."""
        self._request = Request(dict(scope))
        self._shown = WatchedRequest(scope, prefix, argument_headers)
        self._granted = granted
        self._solved: dict[Dependency, _Solved] = {}
        self._held: list[_Held] = []

    async def judge(self, plans: Mapping[Operation, Plan]) -> dict[Operation, Refusal]:
        """The operations that a guard refuses."""
        # Side by side, operations with the same scopes can share what a guard holds open.
        order = sorted(plans, key=lambda operation: operation.scopes)
        last_need = {
            dependency: position
            for position, operation in enumerate(order)
            for guard in plans[operation].guards
            for dependency in guard.yielding
        }
        refusals = {}
        try:
            for position, operation in enumerate(order):
                self._shown.pose_as(operation)
                for guard in plans[operation].guards:
                    if refusal := (await self._solve(guard)).refusal:
                        refusals[operation] = refusal
                        break
                # Newest first: exit code runs in the reverse of the order of entry.
                while self._held and (len(self._held) > _MOST_HELD or last_need[self._held[-1].dependency] <= position):
                    await self._release_newest().aclose()
        except BaseException as error:
            await self._unwind(error)
            raise
        return refusals

    async def _solve(self, dependency: Dependency) -> _Solved:
        operation = self._shown.operation
        known = self._solved.get(dependency)
        if (
            known
            and all(held.is_open for held in known.stands_on)
            and (known.last_used_for is operation or self._shown.repeat(known.reading))
        ):
            known.last_used_for = operation
            return known

        solved = self._solved[dependency] = _Solved(operation)
        given = {}
        for name, child in dependency.children:
            beneath = await self._solve(child)
            solved.reading.include(beneath.reading)
            solved.stands_on |= beneath.stands_on
            solved.undecided |= beneath.undecided
            solved.refusal = beneath.refusal
            if solved.refusal:
                break
            if name:
                given[name] = beneath.value
        if not solved.refusal and not solved.undecided:
            await self._run(dependency, given, solved)
        if solved.refusal or solved.undecided:
            solved.stands_on = set()
        return solved

    async def _run(self, dependency: Dependency, given: dict[str, Any], solved: _Solved) -> None:
        self._shown.reading = solved.reading
        self._shown.in_security_scheme = dependency.needs.scheme
        stack = AsyncExitStack()
        if dependency in dependency.yielding:
            self._held.append(_Held(dependency, stack))
            solved.stands_on.add(self._held[-1])
        try:
            solved.value = await internals.solve_one(
                dependency.dependant, given, request=self._request, shown=self._shown, stack=stack
            )
            return
        except Exception as error:
            failure: BaseException = error
        finally:
            self._shown.reading = Reading()
        if dependency in dependency.yielding:
            await self._release_newest().aclose()

        # In REST a `yield` dependency sees the exception first, and may turn it into a refusal.
        answer = await self._answer_to(failure) or await self._answer_to(failure := await self._unwind(failure))
        if answer and answer.status == 429:
            raise RateLimitedError(read_refusal(answer))
        lacks_scope = self._granted is not None and not dependency.asked_scopes <= self._granted
        if solved.reading.wanted_arguments or (answer and answer.status == 404):
            solved.undecided = True
        elif answer is None or answer.status >= 500:
            raise GuardCrashError(
                f"The guard {dependency.name} of {self._shown.operation} failed in a listing. "
                "If it is not an access check, mark it @guard(False)."
            ) from failure
        elif lacks_scope:
            solved.undecided = True
        else:
            solved.refusal = Refusal(dependency.name, read_refusal(answer))

    async def _answer_to(self, error: BaseException) -> Answer | None:
        """What the app's exception handlers make of an exception, if they know it."""
        answer = Answer(500, [])

        async def send(message: Message) -> None:
            answer.status = message.get("status", answer.status)
            answer.headers += message.get("headers", ())
            answer.body += message.get("body", b"")

        try:
            await internals.handle_exception(error, Request(dict(self._shown.scope)), send)
        except Exception:
            return None
        return answer

    async def _unwind(self, error: BaseException) -> BaseException:
        """Throw an exception into all that is held open, and give back what comes out."""
        while self._held:
            try:
                await self._release_newest().__aexit__(type(error), error, error.__traceback__)
            except Exception as replacement:
                error = replacement
        return error

    def _release_newest(self) -> AsyncExitStack:
        held = self._held.pop()
        held.is_open = False
        return held.stack
