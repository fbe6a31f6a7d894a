"""Finds the marks of `@tool` and `@guard` under wrappers, including wrappers that do not use `functools.wraps`.

A function that only calls a marked function must never inherit the mark, or the wrong route would become a tool.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any

from fastapi.routing import APIRoute

from ..declarations import ToolDeclaration, declared_guard, declared_tool

Function = Callable[..., Any]

# A function on more paths than this is probably a proxy, so each of its paths is judged separately.
MAX_ALIASES = 4


def declaration_of(route: APIRoute) -> ToolDeclaration | None:
    """The options of the outermost `@tool` on a route, plus the restrictions of any inner `@tool`."""
    declaration = None
    for mark in filter(None, map(declared_tool, _endpoint_layers(route))):
        declaration = declaration.over(mark.restrictions()) if declaration else mark
    return declaration


def endpoint_of(route: APIRoute) -> Function:
    """The function that carries `@tool`, or else the route's own endpoint."""
    return next((layer for layer in _endpoint_layers(route) if declared_tool(layer)), route.endpoint)


def function_key(route: APIRoute) -> tuple[int, ...]:
    """A key that is equal for routes that run the same function, ignoring wrappers. Methods differ by instance."""
    *_, function = _endpoint_layers(route)
    return (id(function.__func__), id(function.__self__)) if isinstance(function, MethodType) else (id(function),)


def guard_mark_of(dependency: Function) -> bool | None:
    return next((mark for mark in map(declared_guard, wrapped_functions(dependency)) if mark is not None), None)


def _endpoint_layers(route: APIRoute) -> Iterator[Function]:
    return wrapped_functions(route.endpoint, by_signature=type(route).__init__ is not APIRoute.__init__)


def wrapped_functions(function: Function, *, by_signature: bool = False) -> Iterator[Function]:
    seen: list[Function] = []
    layer: Function | None = function
    while layer is not None and not any(layer is earlier for earlier in seen):
        yield layer
        seen.append(layer)
        layer = _wrapped_by(layer, by_signature)


def _wrapped_by(wrapper: Function, by_signature: bool) -> Function | None:
    """The function that `wrapper` wraps, or None if it is not a wrapper.

    Without `__wrapped__`, a wrapper must take `**kwargs` and refer to a function that has the wrapper's name. With
    `by_signature`, which is for custom route classes, having the same parameters is enough.
    """
    if isinstance(wrapper, functools.partial):
        return wrapper.func
    if hasattr(wrapper, "__wrapped__"):
        return wrapper.__wrapped__ if callable(wrapper.__wrapped__) else None
    code = getattr(wrapper if inspect.isroutine(wrapper) else type(wrapper).__call__, "__code__", None)
    if code is None or not code.co_flags & inspect.CO_VARKEYWORDS:
        return None
    # Older FastAPI wraps again at each `include_router`, so a wrapper may wrap another of the same class.
    kinds = (FunctionType, MethodType, functools.partial, type(wrapper))
    functions: list[Any] = [
        inner for inner in _referenced_values(wrapper) if inner is not wrapper and isinstance(inner, kinds)
    ]
    name = getattr(wrapper, "__name__", None)
    matches = [inner for inner in functions if name and getattr(inner, "__name__", None) == name]
    if not matches and by_signature:
        matches = [inner for inner in functions if _parameter_names(inner) == _parameter_names(wrapper)]
    return matches[0] if matches and all(inner == matches[0] for inner in matches) else None


def _referenced_values(wrapper: Function) -> Iterator[object]:
    yield from getattr(wrapper, "__dict__", {}).values()
    for cell in getattr(wrapper, "__closure__", None) or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents


def _parameter_names(function: Function) -> list[str] | None:
    with suppress(ValueError):  # A partial of a built-in may have no signature.
        return list(inspect.signature(function).parameters)
    return None
