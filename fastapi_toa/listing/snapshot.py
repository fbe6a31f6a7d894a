"""Detects whether objects were changed in place, without running any of the app's code."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from enum import Enum
from operator import is_
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from starlette.applications import Starlette
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute, Router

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
    if slots := _slot_descriptors(cls):
        readers.append(functools.partial(_read_slots, slots))
    return tuple(readers)


def _slot_descriptors(cls: type) -> list[MemberDescriptorType]:
    bases = [base for base in cls.__mro__ if "__slots__" in vars(base)]
    return [member for base in bases for member in vars(base).values() if isinstance(member, MemberDescriptorType)]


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
