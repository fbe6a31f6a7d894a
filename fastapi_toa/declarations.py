"""`@tool` and `@guard`. They only leave a mark on a callable; the registry reads it later."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from .problems import ConfigurationError

F = TypeVar("F", bound=Callable[..., Any])

# Model APIs refuse dots and longer names, though MCP allows both.
TOOL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")

_TOOL_MARK = "__toa_tool__"
_GUARD_MARK = "__toa_guard__"


@dataclass(frozen=True)
class ToolDeclaration:
    name: str | None = None
    title: str | None = None
    description: str | None = None
    read_only: bool | None = None
    destructive: bool | None = None
    idempotent: bool | None = None
    scopes: tuple[str, ...] = ()
    person_only: bool = False


@overload
def tool(endpoint: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    title: str | None = None,
    description: str | None = None,
    read_only: bool | None = None,
    destructive: bool | None = None,
    idempotent: bool | None = None,
    scopes: Iterable[str] = (),
    person_only: bool = False,
) -> Callable[[F], F]: ...
def tool(
    endpoint: F | None = None,
    /,
    *,
    name: str | None = None,
    title: str | None = None,
    description: str | None = None,
    read_only: bool | None = None,
    destructive: bool | None = None,
    idempotent: bool | None = None,
    scopes: Iterable[str] = (),
    person_only: bool = False,
) -> F | Callable[[F], F]:
    """Offer a route as an MCP tool. Works above or below the route decorator, and returns the function."""
    declaration = ToolDeclaration(
        name, title, description, read_only, destructive, idempotent, as_names(scopes), person_only
    )

    def mark(function: F) -> F:
        if not callable(function):
            raise ConfigurationError(f"@tool takes keywords only. Write @tool(name={function!r}).")
        return _marked(function, _TOOL_MARK, declaration)

    return mark if endpoint is None else mark(endpoint)


@overload
def guard(dependency: bool = True, /) -> Callable[[F], F]: ...
@overload
def guard(dependency: F, /) -> F: ...
def guard(dependency: F | bool = True, /) -> F | Callable[[F], F]:
    """Say that a dependency is an access check, or with `@guard(False)` that a listing must not run it."""
    if isinstance(dependency, bool):
        return lambda function: _marked(function, _GUARD_MARK, dependency)
    return _marked(dependency, _GUARD_MARK, True)


def declared_tool(endpoint: Callable[..., Any]) -> ToolDeclaration | None:
    mark = _mark_on(endpoint, _TOOL_MARK)
    return mark if isinstance(mark, ToolDeclaration) else None


def declared_guard(dependency: Callable[..., Any]) -> bool | None:
    mark = _mark_on(dependency, _GUARD_MARK)
    return mark if isinstance(mark, bool) else None


def as_names(names: Iterable[str]) -> tuple[str, ...]:
    """A lone string is one name, not a sequence of letters."""
    return (names,) if isinstance(names, str) else tuple(names)


def _marked(function: F, attribute: str, value: object) -> F:
    setattr(function.__func__ if inspect.ismethod(function) else function, attribute, value)
    return function


def _mark_on(function: Callable[..., Any], attribute: str) -> object:
    mark = getattr(function, attribute, None)
    if mark is not None:
        return mark
    if isinstance(function, functools.partial):
        return _mark_on(function.func, attribute)
    if wrapped := getattr(function, "__wrapped__", None):
        return _mark_on(wrapped, attribute)
    return getattr(type(function).__call__, attribute, None)
