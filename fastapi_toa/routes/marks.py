"""Finds the marks of `@tool` and `@guard` beneath wrappers, also those that do not use `functools.wraps`.

A function that merely calls a marked one must never inherit its mark: that would make a tool of the wrong route.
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


def declaration_of(route: APIRoute) -> ToolDeclaration | None:
    """The outermost mark, which never lifts what one beneath it keeps from a model."""
    declaration = None
    for mark in filter(None, map(declared_tool, _endpoint_layers(route))):
        declaration = declaration.over(mark.restrictions()) if declaration else mark
    return declaration


def endpoint_of(route: APIRoute) -> Function:
    """The function that carries `@tool`, or else the route's own endpoint."""
    return next((layer for layer in _endpoint_layers(route) if declared_tool(layer)), route.endpoint)


def function_key(route: APIRoute) -> tuple[int, ...]:
    """Equal for two routes that run one function, whatever wraps it. A method is another function on each object."""
    *_, function = _endpoint_layers(route)
    return (id(function.__func__), id(function.__self__)) if isinstance(function, MethodType) else (id(function),)


def guard_mark_of(dependency: Function) -> bool | None:
    return next((mark for mark in map(declared_guard, wrapped_functions(dependency)) if mark is not None), None)


def _endpoint_layers(route: APIRoute) -> Iterator[Function]:
    return wrapped_functions(route.endpoint, by_signature=type(route).__init__ is not APIRoute.__init__)


def wrapped_functions(function: Function, *, by_signature: bool = False) -> Iterator[Function]:
    seen: list[Function] = []
    layer: Function | None = function
    while layer is not None and not any(layer is each for each in seen):
        yield layer
        seen.append(layer)
        layer = _wrapped_by(layer, by_signature)


def _wrapped_by(wrapper: Function, by_signature: bool) -> Function | None:
    """A wrapper takes any keywords, and poses as a function that it holds.

    It poses by taking that function's name, or under a route class of the app's own, just its parameters.
    """
    if isinstance(wrapper, functools.partial):
        return wrapper.func
    if hasattr(wrapper, "__wrapped__"):
        return wrapper.__wrapped__ if callable(wrapper.__wrapped__) else None
    code = getattr(wrapper if inspect.isroutine(wrapper) else type(wrapper).__call__, "__code__", None)
    if code is None or not code.co_flags & inspect.CO_VARKEYWORDS:
        return None
    # Older FastAPI wraps again at each `include_router`, so a wrapper may hold one of its own kind.
    kinds = (FunctionType, MethodType, functools.partial, type(wrapper))
    held: list[Any] = [each for each in _held_by(wrapper) if each is not wrapper and isinstance(each, kinds)]
    name = getattr(wrapper, "__name__", None)
    posed_as = [each for each in held if name and getattr(each, "__name__", None) == name]
    if not posed_as and by_signature:
        posed_as = [each for each in held if _parameters(each) == _parameters(wrapper)]
    return posed_as[0] if posed_as and all(each == posed_as[0] for each in posed_as) else None


def _held_by(wrapper: Function) -> Iterator[object]:
    yield from getattr(wrapper, "__dict__", {}).values()
    for cell in getattr(wrapper, "__closure__", None) or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents


def _parameters(function: Function) -> list[str] | None:
    with suppress(ValueError):  # A partial of a built-in may have no signature.
        return list(inspect.signature(function).parameters)
    return None
