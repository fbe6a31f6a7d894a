"""Refuses a route's function that was also added to `toa.mcp`, where it would run without the route's guards."""

from collections.abc import Callable, Collection, Iterator
from types import MethodType
from typing import Any

from fastapi.applications import FastAPI
from fastmcp.prompts import Prompt
from fastmcp.tools import Tool
from fastmcp.tools.tool_transform import TransformedTool
from fastmcp.utilities.components import FastMCPComponent

from ..compat import fastapi as fastapi_compat
from ..core.problems import ConfigurationError
from ..routes.marks import wrapped_functions
from ..routes.table import RouteTable


def check_not_routes(app: FastAPI, components: Collection[FastMCPComponent]) -> None:
    """Raises if a component is a route's function. FastMCP would call it without dependencies and middleware."""
    if not components:
        return
    routes_by_function: dict[int, list[tuple[object, str]]] = {}
    for path, endpoint in _endpoints(app):
        for function, instance in _unwrap(endpoint):
            routes_by_function.setdefault(id(function), []).append((instance, path))
    for component in components:
        for function, instance in _component_functions(component):
            for route_instance, path in routes_by_function.get(id(function), ()):
                # The same method on two objects, such as two repositories, counts as two functions.
                if instance is route_instance or instance is None or route_instance is None:
                    raise _unguarded_error(component, path)


def _endpoints(app: FastAPI) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Yields the path and function of each route, including routes added since the last reading."""
    for node in RouteTable(app).walk():
        # A mounted FastAPI app has nodes of its own. A mounted router or Starlette app has none.
        if node.mounted:
            continue
        for route in fastapi_compat.route_objects([node.route]):
            if endpoint := getattr(route, "endpoint", None):
                below_mount = "" if route is node.route else getattr(route, "path", "")
                yield node.template + below_mount, endpoint


def _component_functions(component: FastMCPComponent) -> Iterator[tuple[object, object]]:
    if function := getattr(component, "fn", None):
        yield from _unwrap(function)
    if isinstance(component, TransformedTool):
        yield from _component_functions(component.parent_tool)


def _unwrap(function: Callable[..., Any]) -> Iterator[tuple[object, object]]:
    """Yields a function and each function that it wraps, with the instance that each is bound to, or None."""
    for layer in wrapped_functions(function, by_signature=True):
        if not isinstance(layer, MethodType):
            yield layer, None
        elif layer == getattr(layer.__self__, "__call__", None):  # noqa: B004
            # FastMCP keeps a callable object's `__call__`, and FastAPI keeps the object.
            yield from _unwrap(layer.__self__)  # type: ignore[arg-type]
        else:
            yield layer.__func__, layer.__self__


def _unguarded_error(component: FastMCPComponent, path: str) -> ConfigurationError:
    kind = "resource"
    if isinstance(component, Tool):
        kind = "tool"
    elif isinstance(component, Prompt):
        kind = "prompt"
    return ConfigurationError(
        f"The {kind} {component.name!r} on toa.mcp is the function of the route {path}, and would run without that "
        "route's dependencies and middleware. Remove it from toa.mcp, and mark the route with fastapi_toa's @tool."
    )
