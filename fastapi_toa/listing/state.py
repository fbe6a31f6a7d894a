"""The state that dependencies leave on a request for later dependencies, and how it is copied.

A listing runs the guards of many routes in one request, and each route must see that request as middleware left it.
"""

from __future__ import annotations

import copy
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Awaitable, Callable, Collection, Container, Generator, Iterator, Mapping
from contextvars import Context
from dataclasses import dataclass
from typing import Any, TypeVar

from ..compat import fastapi as fastapi_compat
from ..invoke.request import AT_ROUTER
from .snapshot import Snapshot, are_identical

T = TypeVar("T")
_COPIED_TYPES = (dict, list, set, deque, defaultdict, OrderedDict, Counter)


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class RequestState:
    """An immutable copy of every place where one dependency can leave a value for the next.

    Those places are the request's scope, its `state`, its other attributes, and the context variables.
    """

    scope: dict[str, Any]
    state: dict[str, Any]
    attributes: dict[str, Any]
    context: Context

    def values(self) -> Iterator[Any]:
        """Yields the values that the app stored, without those of the framework or this package."""
        yield from (value for key, value in self.scope.items() if is_app_key(key))
        yield from self.state.values()
        yield from self.attributes.values()
        yield from self.context.values()

    def is_same_as(self, other: RequestState) -> bool:
        return (
            have_identical_items(self.scope, other.scope)
            and have_identical_items(self.state, other.state)
            and have_identical_items(self.attributes, other.attributes)
            and have_identical_items(self.context, other.context)
        )


def is_app_key(scope_key: str) -> bool:
    is_internal = scope_key in ("state", "path_params", "asgi", AT_ROUTER)
    return not is_internal and not fastapi_compat.owns_key(scope_key)


def have_identical_items(first: Mapping[Any, Any], second: Mapping[Any, Any]) -> bool:
    return are_identical(first, second) and (not first or are_identical(first.values(), second.values()))


@types.coroutine
def run_in_context(context: Context, awaitable: Awaitable[T]) -> Generator[Any, Any, T]:
    """Awaits in another context without starting a task: a `yield` dependency must exit in the task that entered it."""
    running = awaitable.__await__()
    resume: Callable[[Any], Any] = running.send
    value = None
    while True:
        try:
            signal = context.run(resume, value)
        except StopIteration as done:
            result: T = done.value
            return result
        try:
            resume, value = running.send, (yield signal)
        except BaseException as error:
            resume, value = running.throw, error


class Baseline:
    """The request state as middleware left it. Each route gets a fresh copy.

    Only plain collections are copied. Other objects may be shared with concurrent requests, so they are neither copied
    nor restored. Once a guard has changed such an object, only a new pass through the middleware can recreate it.
    """

    def __init__(self, source: RequestState, ignored_ids: Collection[int], previous: Baseline | None) -> None:
        """`ignored_ids` are the ids of objects that outlive the request, such as those in the lifespan's state."""
        self._source = source
        self._ignored_ids = ignored_ids
        too_large = {id(value) for value in source.values() if not Snapshot([value], ignored_ids).is_complete}
        copier = _Copier({*ignored_ids, *too_large})
        copier.copy_all(source)
        self._not_copied = Snapshot(copier.not_copied, ignored_ids)
        # Collections inside an object that is not copied are not copied either.
        self._kept_ids = {*ignored_ids, *too_large, *self._not_copied.reached}
        self._previous_objects = previous._not_copied.reached if previous else {}

    @property
    def is_changed(self) -> bool:
        """Whether a guard has changed an object that a new pass through the middleware would recreate."""
        # An object that the previous pass also had is shared by the whole app, so it would not be recreated.
        return any(id(value) not in self._previous_objects for value in self._not_copied.changed())

    def fresh_copy(self) -> tuple[RequestState, Snapshot]:
        request_state = _Copier(self._kept_ids).copy_all(self._source)
        return request_state, Snapshot(request_state.values(), self._ignored_ids)


class _Copier:
    """Copies plain collections at any depth, except those whose ids are in `kept_ids`."""

    def __init__(self, kept_ids: Container[int]) -> None:
        self.not_copied: list[Any] = []
        self._kept_ids = kept_ids
        self._copies: dict[int, Any] = {}

    def copy_all(self, source: RequestState) -> RequestState:
        context = source.context.copy()
        scope = dict(source.scope)
        for key, value in source.scope.items():
            if is_app_key(key):
                # The session is usually a dict subclass that belongs to some middleware, and is copied too.
                is_session = key == "session" and isinstance(value, dict)
                scope[key] = self._copy(value, is_plain=is_session)
        for variable, value in source.context.items():
            context.run(variable.set, self._copy(value))
        state = {key: self._copy(value) for key, value in source.state.items()}
        attributes = {name: self._copy(value) for name, value in source.attributes.items()}
        return RequestState(scope, state, attributes, context)

    def _copy(self, value: Any, *, is_plain: bool = False) -> Any:
        if id(value) in self._copies:
            return self._copies[id(value)]
        if id(value) in self._kept_ids or not (is_plain or type(value) in _COPIED_TYPES):
            self.not_copied.append(value)
            return value
        duplicate = self._copies[id(value)] = copy.copy(value)
        if isinstance(value, set):
            self.not_copied += value
        else:
            for key, member in list(value.items() if isinstance(value, dict) else enumerate(value)):
                duplicate[key] = self._copy(member)
        return duplicate
