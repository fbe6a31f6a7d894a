"""Tells which of a route's dependencies are guards that a listing can run, and lays them out as a row of steps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

from fastapi.routing import APIRoute

from ..compat import fastapi as fastapi_compat
from ..core.caller import current_caller
from ..core.problems import Notice
from ..routes.marks import guard_mark_of
from ..routes.operation import Operation
from ..routes.table import RouteTable

Overrides = Mapping[Callable[..., Any], Callable[..., Any]]

# We set these from the body of each call, so a survey cannot know them.
BODY_HEADERS = frozenset({"content-type", "content-length"})


@dataclass(frozen=True, eq=False)
class Dependency:
    """A dependency with all that is beneath it. Routes that would get the same result share one object."""

    dependant: fastapi_compat.Dependant
    needs: fastapi_compat.Needs
    children: tuple[tuple[str | None, Dependency], ...]
    name: str
    mark: bool | None
    asked_scopes: frozenset[str]
    # Whether it is marked `@guard`, or some parameter takes its value. Any other may be there only to write.
    may_commit: bool
    # These three also hold if they hold for anything beneath.
    checks_access: bool
    needs_arguments: bool
    excluded: bool

    @property
    def is_guard(self) -> bool:
        return self.checks_access and not self.needs_arguments and not self.excluded

    @functools.cached_property
    def solver(self) -> fastapi_compat.Solver:
        return fastapi_compat.Solver(self.dependant)

    @functools.cached_property
    def holds_open(self) -> bool:
        """Whether it keeps something, such as a connection, until the request ends."""
        return self.needs.yields and not self.needs.lifespan


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """One run of a dependency. Routes share the object where all the steps before it are the same too."""

    dependency: Dependency
    # For each of its own dependencies, the parameter and the number of the step that gives it.
    inputs: tuple[tuple[str | None, int], ...]
    # Whether a dependency that only a real call can run comes before it, and whether one of those takes the Request.
    follows_unrun: bool
    may_lack_state: bool


@dataclass(frozen=True, slots=True)
class Plan:
    """What a listing runs for one route, and what it passes over."""

    guards: tuple[Dependency, ...]
    passed_over: tuple[Dependency, ...]
    # The guards and all beneath them, as FastAPI would run them.
    steps: tuple[Step, ...]
    yielding: tuple[Dependency, ...]


class Use(NamedTuple):
    """One `Depends` in a route's tree."""

    dependency: Dependency
    declared: fastapi_compat.Dependant
    beneath: list[Use]


class Layout:
    """Lays one route's tree out as a row of steps."""

    def __init__(self, shared: dict[Hashable, Step]) -> None:
        self._shared = shared
        self._steps: list[Step] = []
        self._numbers: dict[Hashable, int] = {}
        self._met: dict[Dependency, None] = {}
        self._unrun: list[Dependency] = []

    def add(self, use: Use) -> None:
        dependency = use.dependency
        self._met[dependency] = None
        if dependency.is_guard:
            self._step_for(use)
            return
        for each in use.beneath:
            self.add(each)
        if dependency.needs_arguments or dependency.excluded:
            self._unrun.append(dependency)

    def plan(self) -> Plan:
        return Plan(
            guards=tuple(each for each in self._met if each.is_guard),
            passed_over=tuple(each for each in self._met if not each.is_guard),
            steps=tuple(self._steps),
            yielding=tuple(step.dependency for step in self._steps if step.dependency.holds_open),
        )

    def _step_for(self, use: Use) -> int:
        inputs = tuple((each.declared.name, self._step_for(each)) for each in use.beneath)
        key = fastapi_compat.cache_key_of(use.declared)
        if use.declared.use_cache and key in self._numbers:
            return self._numbers[key]
        facts = (use.dependency, inputs, bool(self._unrun), any(each.needs.request for each in self._unrun))
        number, before = len(self._steps), self._steps[-1] if self._steps else None
        self._steps.append(self._shared.setdefault((before, facts), Step(*facts)))
        self._numbers.setdefault(key, number)
        return number


class Planner:
    """Makes and keeps the Plan of each operation."""

    def __init__(self, is_guard: Callable[[Any], bool | None] | None, header_arguments: Collection[str]) -> None:
        self._is_guard = is_guard
        self._argument_headers = BODY_HEADERS | {name.replace("_", "-") for name in header_arguments}
        self._taken: set[Callable[..., Any] | None] = set()
        self._shared: dict[Hashable, Dependency] = {}
        self._steps: dict[Hashable, Step] = {}
        self._plans: WeakKeyDictionary[Operation, tuple[Overrides, Plan]] = WeakKeyDictionary()

    def read(self, routes: RouteTable) -> None:
        """Notes the dependencies whose value a parameter takes anywhere in the app, served or not."""
        roots = (fastapi_compat.dependant_of(node.route) for node in routes.walk() if isinstance(node.route, APIRoute))
        self._taken = {
            each.call for root in roots for each in fastapi_compat.walk_dependencies(root) if _is_taken(each)
        }

    def plan(self, operation: Operation) -> Plan:
        """The operation's guards in the order that FastAPI runs them, under today's overrides."""
        route = operation.route
        overrides = fastapi_compat.overrides_of(route)
        known = self._plans.get(operation)
        if known is None or known[0] != overrides:
            layout = Layout(self._steps)
            for child in fastapi_compat.dependant_of(route).dependencies:
                layout.add(self._use(child, overrides))
            known = self._plans[operation] = dict(overrides), layout.plan()
        return known[1]

    def _use(self, declared: fastapi_compat.Dependant, overrides: Overrides) -> Use:
        dependant = declared
        call = cast(Callable[..., Any], dependant.call)
        name, mark = _name_of(call), self._mark_of(call)
        was_a_check = fastapi_compat.has_own_scopes(dependant)
        needs = fastapi_compat.needs_of(dependant)
        if call in overrides and not needs.lifespan:
            # A stand-in user reads no credential, yet the checks built on it must still run.
            was_a_check = self._use(dependant, {}).dependency.checks_access
            dependant = fastapi_compat.overridden(dependant, call := overrides[call])
            needs = fastapi_compat.needs_of(dependant)
            if (own_mark := self._mark_of(call)) is not None:
                mark = own_mark
        beneath = [] if needs.lifespan else [self._use(child, overrides) for child in dependant.dependencies]
        children = tuple((each.declared.name, each.dependency) for each in beneath)
        asked_scopes = frozenset(fastapi_compat.scopes_of(dependant) if needs.security_scopes else ())
        reads_credential = needs.scheme or needs.cookies or needs.headers - self._argument_headers
        below = [child for _, child in children]
        found = Dependency(
            dependant=dependant,
            needs=needs,
            children=children,
            name=name,
            mark=mark,
            asked_scopes=asked_scopes,
            may_commit=bool(mark) or declared.call in self._taken or _is_taken(declared),
            checks_access=bool(mark or was_a_check or asked_scopes or reads_credential)
            or any(child.checks_access for child in below),
            needs_arguments=needs.arguments
            or bool(needs.headers & self._argument_headers)
            or any(child.needs_arguments for child in below),
            excluded=mark is False or any(child.excluded for child in below),
        )
        key = (call, needs, children, mark, asked_scopes, found.checks_access, found.may_commit)
        return Use(self._shared.setdefault(key, found), declared, beneath)

    def _mark_of(self, call: Callable[..., Any]) -> bool | None:
        response = self._is_guard(call) if self._is_guard else None
        return guard_mark_of(call) if response is None else bool(response)


def _is_taken(dependant: fastapi_compat.Dependant) -> bool:
    return bool(dependant.name and not dependant.name.startswith("_"))


def _name_of(call: Callable[..., Any]) -> str:
    if isinstance(call, functools.partial):
        return _name_of(call.func)
    qualified = str(getattr(call, "__qualname__", type(call).__qualname__))
    return ".".join(qualified.replace(".<locals>", "").split(".")[-2:])


def notices_about(plan: Plan) -> Iterator[Notice]:
    """What the developer should know of the dependencies that a listing does not run."""
    for each in plan.passed_over:
        if each.mark is False or each.needs_arguments or each.dependant.call is current_caller:
            continue
        if each.excluded and each.checks_access:
            yield Notice(
                "guard-not-run",
                f"The dependency {each.name} is not run for listings, because one beneath it is marked "
                "@guard(False). Callers whom it would refuse are still listed its routes.",
            )
        elif each.needs.request and not each.excluded:
            yield Notice(
                "unmarked-dependency",
                f"The dependency {each.name} takes only the Request, so it may or may not be an access check, "
                "and listings do not run it. Mark it @guard or @guard(False).",
            )
