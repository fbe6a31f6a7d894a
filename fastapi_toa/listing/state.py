"""The state that dependencies leave on a request for later dependencies, and how it is copied.

A listing runs the guards of many routes in one request, and each route must see that request as middleware left it.
"""

from __future__ import annotations

import copy
import functools
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Awaitable, Callable, Collection, Container, Generator, Iterable, Iterator, Mapping
from contextvars import Context
from dataclasses import dataclass
from enum import Enum
from operator import is_
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute, Router

from ..compat import fastapi as fastapi_compat
from ..invoke.request import AT_ROUTER

T = TypeVar("T")
ContentReader = Callable[[Any], list[Any]]

# The limit for each value in a Snapshot. The check after every guard takes time in proportion to it.
MAX_REFERENCES = 2000

_UNTRACKED_TYPES = (str, bytes, int, float, Enum, type, ModuleType, HTTPConnection, Starlette, Router, BaseRoute)
_COLLECTIONS = (list, set, deque, bytearray, tuple, frozenset)
# Objects of these libraries change with every query or log line, and no guard depends on those changes. Objects of any
# other package count as the app's data, which at worst makes a guard run again.
_CLIENT_LIBRARIES = frozenset(
    {"aiobotocore", "aiohttp", "aiomysql", "aiosqlite", "anyio", "asyncpg", "botocore", "databases", "ddtrace"}
    | {"elasticsearch", "grpc", "httpcore", "httpcore2", "httpx", "httpx2", "motor", "opentelemetry", "psycopg"}
    | {"psycopg2", "psycopg_pool", "pymongo", "pymysql", "redis", "requests", "sentry_sdk", "sqlalchemy", "urllib3"}
    | {"valkey"}
)
_UNTRACKED_PACKAGES = _CLIENT_LIBRARIES | (
    sys.stdlib_module_names - {"abc", "argparse", "builtins", "collections", "types"}
)
_CLOSE_METHODS = ("close", "aclose", "__exit__", "__aexit__")
_COPIED_TYPES = (dict, list, set, deque, defaultdict, OrderedDict, Counter)
_UNSET = object()


class Snapshot:
    """The contents of some objects at one moment, used to detect later whether any of them was changed in place."""

    __slots__ = ("_tracked", "is_complete", "reached", "sessions")

    def __init__(self, values: Iterable[Any], ignored_ids: Container[int] = ()) -> None:
        # False if a value was too large to track, or is an iterator, whose position cannot be read.
        self.is_complete = True
        # Every object that was visited, by id.
        self.reached: dict[int, Any] = {}
        # The SQLAlchemy sessions among those objects.
        self.sessions: list[Any] = []
        self._tracked: list[tuple[Any, ContentReader, list[Any]]] = []
        for value in values:
            cls: type = type(value)
            if _content_readers(cls) != ():
                self._track(value, ignored_ids)

    def __bool__(self) -> bool:
        return bool(self._tracked)

    def changed(self) -> list[Any]:
        """Returns the objects whose contents have changed since the snapshot was taken."""
        return [value for value, read, before in self._tracked if not are_identical(read(value), before)]

    def _track(self, root: Any, ignored_ids: Container[int]) -> None:
        pending, remaining = deque([root]), MAX_REFERENCES
        while pending:
            value = pending.popleft()
            cls: type = type(value)
            readers = _content_readers(cls)
            if readers is None:
                self.is_complete = False
            if not readers or id(value) in self.reached or id(value) in ignored_ids:
                continue
            self.reached[id(value)] = value
            if readers[0] is _read_session_info:
                self.sessions.append(value)
            for read in readers:
                contents = read(value)
                if len(contents) > remaining:
                    self.is_complete = False
                    continue
                remaining -= len(contents)
                pending += contents
                if cls not in (tuple, frozenset):
                    self._tracked.append((value, read, contents))


def are_identical(first: Collection[Any], second: Collection[Any]) -> bool:
    """Compares members by identity. An app's `__eq__` may be slow, raise, or ignore a field that a guard checks."""
    return len(first) == len(second) and all(map(is_, first, second))


@functools.lru_cache(maxsize=1024)
def _content_readers(cls: type) -> tuple[ContentReader, ...] | None:
    """Returns functions that list an object's contents without running the app's code.

    The result is empty for a type that need not be tracked, and None for a type that cannot be tracked.
    """
    if issubclass(cls, _UNTRACKED_TYPES):
        return ()
    if cls in _CALLABLE_READERS:
        return (_CALLABLE_READERS[cls],)
    readers: list[ContentReader] = [_read_dict] if issubclass(cls, dict) else []
    readers += [functools.partial(_read_collection, base) for base in _COLLECTIONS if issubclass(cls, base)]
    if hasattr(cls, "expunge_all") and hasattr(cls, "in_transaction"):
        return (_read_session_info,)
    if _package_name(cls) in _UNTRACKED_PACKAGES or _is_connection(cls):
        return tuple(readers)
    if issubclass(cls, Iterator):
        return None
    # Skip the attributes of Starlette's session, since merely reading the session changes one of them.
    if cls.__dictoffset__ and not (readers and _package_name(cls) == "starlette"):
        readers.append(_read_attributes)
    owners = [owner for owner in cls.__mro__ if "__slots__" in vars(owner)]
    if slots := [
        member for owner in owners for member in vars(owner).values() if isinstance(member, MemberDescriptorType)
    ]:
        readers.append(functools.partial(_read_slots, slots))
    return tuple(readers)


def _is_connection(cls: type) -> bool:
    """Whether a class derives from a client library's connection, client, pool or lock."""
    return any(_package_name(base) in _CLIENT_LIBRARIES for base in cls.__mro__ if vars(base).keys() & _CLOSE_METHODS)


def _package_name(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _read_dict(value: dict[Any, Any]) -> list[Any]:
    return [*dict.keys(value), *dict.values(value)]


def _read_collection(base: Any, value: Any) -> list[Any]:
    return [*base.__iter__(value)]


def _read_attributes(value: Any) -> list[Any]:
    return _read_dict(object.__getattribute__(value, "__dict__"))


def _read_slots(slots: list[MemberDescriptorType], value: Any) -> list[Any]:
    contents = []
    for slot in slots:
        try:
            contents.append(slot.__get__(value))
        except AttributeError:
            contents.append(_UNSET)
    return contents


def _read_session_info(session: Any) -> list[Any]:
    """Reads `info`, the only part of a SQLAlchemy session where the app stores its own data."""
    return [getattr(session, "info", None)]


def _read_cell(cell: CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


_CALLABLE_READERS: dict[type, ContentReader] = {
    FunctionType: lambda function: [*(function.__closure__ or ())],
    CellType: _read_cell,
    MethodType: lambda method: [method.__self__],
    functools.partial: lambda call: [call.func, call.args, call.keywords],
}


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
        # The session is usually a dict subclass that belongs to some middleware, and is copied too.
        scope = {
            key: self._copy(value, is_plain=key == "session" and isinstance(value, dict)) if is_app_key(key) else value
            for key, value in source.scope.items()
        }
        for variable, value in source.context.items():
            context.run(variable.set, self._copy(value))
        state = {key: self._copy(value) for key, value in source.state.items()}
        return RequestState(
            scope, state, {name: self._copy(value) for name, value in source.attributes.items()}, context
        )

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
