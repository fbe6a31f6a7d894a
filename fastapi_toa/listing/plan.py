"""Finds the guards among a route's dependencies, and flattens them into the steps that a listing runs."""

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

# These headers are set from the body of each call, so a listing cannot know their values.
BODY_HEADERS = frozenset({"content-type", "content-length"})


@dataclass(frozen=True, eq=False)
class Dependency:
    """A dependency and its sub-dependencies. Routes that would get the same result share one instance."""

    dependant: fastapi_compat.Dependant
    needs: fastapi_compat.Needs
    children: tuple[tuple[str | None, Dependency], ...]
    name: str
    # True for `@guard`, False for `@guard(False)`, and None if unmarked. `is_guard=` overrides the decorator.
    guard_mark: bool | None
    # The `Security` scopes, if the dependency takes `SecurityScopes`.
    required_scopes: frozenset[str]
    # True if the dependency is marked `@guard`, or a parameter uses its value. Otherwise it may exist only to write.
    may_commit: bool
    # Each of the next three flags is also true if it is true for any sub-dependency.
    checks_access: bool
    needs_arguments: bool
    # Marked `@guard(False)`.
    excluded: bool

    @property
    def is_guard(self) -> bool:
        return self.checks_access and not self.needs_arguments and not self.excluded

    @functools.cached_property
    def solver(self) -> fastapi_compat.Solver:
        return fastapi_compat.Solver(self.dependant)

    @functools.cached_property
    def holds_open(self) -> bool:
        """Whether this is a `yield` dependency, which may keep a connection open until the request ends."""
        return self.needs.yields and not self.needs.lifespan


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """One run of a dependency. Routes share a Step only if all their earlier steps are the same too."""

    dependency: Dependency
    # For each sub-dependency: the name of its parameter, and the index of the step that produces its value.
    inputs: tuple[tuple[str | None, int], ...]
    # True if this step comes after a dependency that only a real call can run.
    follows_call_only: bool
    # True if such a dependency takes the Request, and so may set state that is missing in a listing.
    may_lack_state: bool


@dataclass(frozen=True, slots=True)
class Plan:
    """The dependencies that a listing runs for one route, and those that it skips."""

    guards: tuple[Dependency, ...]
    skipped: tuple[Dependency, ...]
    # The guards and their sub-dependencies, in the order that FastAPI runs them.
    steps: tuple[Step, ...]
    yield_dependencies: tuple[Dependency, ...]


class DependencyNode(NamedTuple):
    """One `Depends` in a route's dependency tree."""

    dependency: Dependency
    # The dependant as the route declares it, before `dependency_overrides` apply.
    declared: fastapi_compat.Dependant
    children: list[DependencyNode]


class PlanBuilder:
    """Flattens one route's dependency tree into a Plan."""

    def __init__(self, shared_steps: dict[Hashable, Step]) -> None:
        self._shared_steps = shared_steps
        self._steps: list[Step] = []
        self._index_by_cache_key: dict[Hashable, int] = {}
        self._visited: dict[Dependency, None] = {}
        # The dependencies so far that only a real call can run.
        self._call_only: list[Dependency] = []

    def add(self, node: DependencyNode) -> None:
        """Adds the steps of a guard. For any other dependency, looks for guards among its sub-dependencies."""
        dependency = node.dependency
        self._visited[dependency] = None
        if dependency.is_guard:
            self._add_step(node)
            return
        for child in node.children:
            self.add(child)
        if dependency.needs_arguments or dependency.excluded:
            self._call_only.append(dependency)

    def plan(self) -> Plan:
        return Plan(
            guards=tuple(dependency for dependency in self._visited if dependency.is_guard),
            skipped=tuple(dependency for dependency in self._visited if not dependency.is_guard),
            steps=tuple(self._steps),
            yield_dependencies=tuple(step.dependency for step in self._steps if step.dependency.holds_open),
        )

    def _add_step(self, node: DependencyNode) -> int:
        """Adds steps for a dependency and its sub-dependencies, and returns the index of its own step."""
        inputs = tuple((child.declared.name, self._add_step(child)) for child in node.children)
        key = fastapi_compat.cache_key_of(node.declared)
        if node.declared.use_cache and key in self._index_by_cache_key:
            return self._index_by_cache_key[key]
        follows_call_only = bool(self._call_only)
        may_lack_state = any(earlier.needs.request for earlier in self._call_only)
        fields = (node.dependency, inputs, follows_call_only, may_lack_state)
        previous = self._steps[-1] if self._steps else None
        index = len(self._steps)
        self._steps.append(self._shared_steps.setdefault((previous, fields), Step(*fields)))
        self._index_by_cache_key.setdefault(key, index)
        return index


class Planner:
    """Builds and caches the Plan of each operation."""

    def __init__(self, is_guard: Callable[[Any], bool | None] | None, header_arguments: Collection[str]) -> None:
        self._is_guard = is_guard
        self._argument_headers = BODY_HEADERS | {name.replace("_", "-") for name in header_arguments}
        self._used_dependencies: set[Callable[..., Any] | None] = set()
        self._shared_dependencies: dict[Hashable, Dependency] = {}
        self._shared_steps: dict[Hashable, Step] = {}
        self._plans: WeakKeyDictionary[Operation, tuple[Overrides, Plan]] = WeakKeyDictionary()

    def read(self, routes: RouteTable) -> None:
        """Finds the dependencies whose value is used by a parameter anywhere in the app, even in an unserved route."""
        roots = (fastapi_compat.dependant_of(node.route) for node in routes.walk() if isinstance(node.route, APIRoute))
        self._used_dependencies = {
            dependant.call
            for root in roots
            for dependant in fastapi_compat.walk_dependencies(root)
            if _value_is_used(dependant)
        }

    def plan(self, operation: Operation) -> Plan:
        """Returns the operation's Plan under the current `dependency_overrides`."""
        route = operation.route
        overrides = fastapi_compat.overrides_of(route)
        cached = self._plans.get(operation)
        if cached is None or cached[0] != overrides:
            builder = PlanBuilder(self._shared_steps)
            for child in fastapi_compat.dependant_of(route).dependencies:
                builder.add(self._build_node(child, overrides))
            cached = self._plans[operation] = dict(overrides), builder.plan()
        return cached[1]

    def _build_node(self, declared: fastapi_compat.Dependant, overrides: Overrides) -> DependencyNode:
        dependant = declared
        call = cast(Callable[..., Any], dependant.call)
        name, guard_mark = _display_name(call), self._guard_mark(call)
        declares_check = fastapi_compat.has_own_scopes(dependant)
        needs = fastapi_compat.needs_of(dependant)
        if call in overrides and not needs.lifespan:
            # An override, such as a fake user, reads no credential. Guards that depend on it must still run.
            declares_check = self._build_node(dependant, {}).dependency.checks_access
            call = overrides[call]
            dependant = fastapi_compat.overridden(dependant, call)
            needs = fastapi_compat.needs_of(dependant)
            if (override_mark := self._guard_mark(call)) is not None:
                guard_mark = override_mark

        child_nodes = [] if needs.lifespan else [self._build_node(child, overrides) for child in dependant.dependencies]
        children = tuple((node.declared.name, node.dependency) for node in child_nodes)
        required_scopes = frozenset(fastapi_compat.scopes_of(dependant) if needs.security_scopes else ())
        reads_credential = needs.scheme or needs.cookies or needs.headers - self._argument_headers
        checks_access = bool(guard_mark or declares_check or required_scopes or reads_credential)
        needs_arguments = needs.arguments or bool(needs.headers & self._argument_headers)
        value_is_used = declared.call in self._used_dependencies or _value_is_used(declared)
        dependency = Dependency(
            dependant=dependant,
            needs=needs,
            children=children,
            name=name,
            guard_mark=guard_mark,
            required_scopes=required_scopes,
            may_commit=bool(guard_mark) or value_is_used,
            checks_access=checks_access or any(child.checks_access for _, child in children),
            needs_arguments=needs_arguments or any(child.needs_arguments for _, child in children),
            excluded=guard_mark is False or any(child.excluded for _, child in children),
        )
        key = (call, needs, children, guard_mark, required_scopes, dependency.checks_access, dependency.may_commit)
        return DependencyNode(self._shared_dependencies.setdefault(key, dependency), declared, child_nodes)

    def _guard_mark(self, call: Callable[..., Any]) -> bool | None:
        chosen = self._is_guard(call) if self._is_guard else None
        return guard_mark_of(call) if chosen is None else bool(chosen)


def _value_is_used(dependant: fastapi_compat.Dependant) -> bool:
    """Whether a parameter takes the dependency's value. A name that starts with `_` marks the value as unused."""
    return bool(dependant.name and not dependant.name.startswith("_"))


def _display_name(call: Callable[..., Any]) -> str:
    if isinstance(call, functools.partial):
        return _display_name(call.func)
    qualified = str(getattr(call, "__qualname__", type(call).__qualname__))
    return ".".join(qualified.replace(".<locals>", "").split(".")[-2:])


def notices_about(plan: Plan) -> Iterator[Notice]:
    """Yields a notice for each skipped dependency that might be an access check."""
    for dependency in plan.skipped:
        if dependency.guard_mark is False or dependency.needs_arguments or dependency.dependant.call is current_caller:
            continue
        if dependency.excluded and dependency.checks_access:
            yield Notice(
                "guard-not-run",
                f"The dependency {dependency.name} is not run for listings, because a sub-dependency is marked "
                "@guard(False). Its routes are listed even for callers that it would refuse.",
            )
        elif dependency.needs.request and not dependency.excluded:
            yield Notice(
                "unmarked-dependency",
                f"The dependency {dependency.name} takes only the Request, so it may or may not be an access check, "
                "and listings do not run it. Mark it @guard or @guard(False).",
            )
