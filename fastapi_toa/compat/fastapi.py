"""Every use of the non-public names of FastAPI and Starlette, for FastAPI 0.135 and later.

When a FastAPI release breaks us, the fix belongs here. `probe` tries these names at start-up.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import re
import traceback
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any, NamedTuple, cast, get_args

import fastapi.routing
import starlette
from fastapi import params
from fastapi.applications import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute, APIRouter
from pydantic import AliasChoices, BaseModel, Json
from pydantic.fields import FieldInfo
from starlette.convertors import Convertor
from starlette.middleware import Middleware
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..core.problems import ConfigurationError

LAST_TESTED_FASTAPI = "0.169.1"
LAST_TESTED_STARLETTE = "1.11.2"


def unsupported(error: Exception) -> ConfigurationError:
    """The error for a release in which one of these names has moved."""
    return ConfigurationError(
        f"fastapi_toa uses a non-public name that has moved in FastAPI {fastapi.__version__} or Starlette "
        f"{starlette.__version__} ({error}). The last versions tested are FastAPI {LAST_TESTED_FASTAPI} and Starlette "
        f"{LAST_TESTED_STARLETTE}. Install those, or upgrade fastapi-toa."
    )


try:
    import fastapi.dependencies.models
    from fastapi._compat import get_definitions, get_flat_models_from_fields, get_model_name_map
    from fastapi.datastructures import DefaultPlaceholder
    from fastapi.dependencies.models import Dependant
    from fastapi.dependencies.utils import (
        _validate_value_with_model_field,
        get_dependant,
        get_typed_return_annotation,
        solve_dependencies,
    )
    from fastapi.openapi.utils import get_fields_from_routes
    from fastapi.security.base import SecurityBase
    from starlette._exception_handler import wrap_app_handling_exceptions
    from starlette._utils import get_route_path
    from starlette.routing import compile_path
except ImportError as error:
    raise unsupported(error) from error

__all__ = ["Dependant", "compile_path", "get_route_path"]

# The keys of a scope that identify the route which a request reached.
ROUTE_KEYS = ("route", "endpoint", "fastapi")

_SOLVED_VALUES_KEY = "toa.given"


# Routes


def flat_routes(app: FastAPI) -> Iterator[tuple[BaseRoute, Scope]]:
    """An app's routes in the router's order, each with what the router adds to a scope that reaches it.

    An included route is returned as a copy that has its routers' prefixes and dependencies.
    """
    walk = getattr(fastapi.routing, "iter_route_contexts", None)
    if walk is None:
        yield from ((route, _routed_scope(route)) for route in app.routes)
        return
    for context in walk(app.routes):
        original, effective = context.original_route, context._effective_route
        if isinstance(effective, BaseRoute):
            yield effective, _routed_scope(effective)
            continue
        route = copy.copy(original)
        vars(route).update({name: getattr(effective, name, own) for name, own in vars(original).items()})
        yield route, _routed_scope(original) | {"fastapi": {"effective_route_context": effective}}


def route_objects(routes: Iterable[BaseRoute]) -> Iterator[BaseRoute]:
    """Each route as it was added, with those of included routers and mounts."""
    for route in routes:
        yield route
        yield from route_objects(getattr(getattr(route, "original_router", route), "routes", ()))


def _routed_scope(route: BaseRoute) -> dict[str, Any]:
    return {"route": route, "endpoint": getattr(route, "endpoint", None)}


class PathPattern(NamedTuple):
    regex: re.Pattern[str]
    # The path with its variables' converters left out, as in OpenAPI.
    template: str
    convertors: dict[str, Convertor[Any]]


def pattern_of(route: Route | Mount) -> PathPattern:
    return PathPattern(route.path_regex, route.path_format, route.param_convertors)


def has_router_with_own_matches(routes: Iterable[BaseRoute]) -> bool:
    routers = (router for route in routes if (router := getattr(route, "original_router", None)))
    return any(
        type(router).matches is not APIRouter.matches or has_router_with_own_matches(router.routes)
        for router in routers
    )


def picked_route(app: FastAPI, scope: Scope) -> BaseRoute | None:
    """The route that the routers themselves pick for a request, at a cost that grows with the routes."""
    scope = {**scope, "fastapi": {}}
    route: Any = next((route for route in app.routes if route.matches(scope)[0] is Match.FULL), None)
    while hasattr(route, "original_router"):
        route = route._match(scope)[2]
    return route if isinstance(route, BaseRoute) else None


def wrap_router(app: FastAPI, wrapper: Callable[[FastAPI, ASGIApp], ASGIApp]) -> None:
    """Put `wrapper` between the app's last middleware and its router, once."""
    if not getattr(app.router, "_toa_wrapped", False):
        vars(app.router).update(middleware_stack=wrapper(app, app.router.middleware_stack), _toa_wrapped=True)


def forget_outer_request(scope: Scope) -> None:
    """Detach a parent FastAPI app's state for the outer request, which a call would otherwise modify."""
    scope.pop("fastapi.telemetry", None)
    if "fastapi" in scope:
        scope["fastapi"] = dict(scope["fastapi"])


def owns_key(key: str) -> bool:
    """Whether a key of a scope is FastAPI's or Starlette's own bookkeeping."""
    return key in ("app", "router", *ROUTE_KEYS) or str(key).startswith(("fastapi", "starlette."))


def note_router(scope: Scope, app: FastAPI) -> None:
    """Set `router` in a scope as the outermost router does, for `url_for`."""
    scope.setdefault("router", app.router)


def note_mount(scope: Scope, path: str) -> None:
    """Update a scope as a mount at `path` does."""
    scope.setdefault("app_root_path", scope.get("root_path", ""))
    scope["root_path"] = scope.get("root_path", "") + path


def response_class_of(route: APIRoute) -> type[Response]:
    chosen = route.response_class
    return chosen.value if isinstance(chosen, DefaultPlaceholder) else chosen


# OpenAPI


def describable_copy(route: APIRoute, key: str) -> APIRoute:
    """A copy that OpenAPI generation describes in full, as `POST` at the path `key`."""
    visible = copy.copy(route)
    vars(visible).update(
        path_format=key,
        operation_id=key,
        methods={"POST"},
        include_in_schema=True,
        callbacks=None,
        dependant=_with_visible_parameters(route.dependant),
    )
    return visible


def _with_visible_parameters(dependant: Dependant) -> Dependant:
    def visible(field: Any) -> Any:
        if getattr(field.field_info, "include_in_schema", True):
            return field
        field = copy.copy(field)
        field.field_info = copy.copy(field.field_info)
        field.field_info.include_in_schema = True
        return field

    return dataclasses.replace(
        dependant,
        path_params=[visible(field) for field in dependant.path_params],
        query_params=[visible(field) for field in dependant.query_params],
        header_params=[visible(field) for field in dependant.header_params],
        dependencies=[_with_visible_parameters(child) for child in dependant.dependencies],
    )


def own_openapi(app: FastAPI) -> dict[str, Any] | None:
    """The app's OpenAPI document, or None if the app does not customize it. Leaves the app's cache unchanged."""
    if app.openapi_schema is None and getattr(app.openapi, "__func__", None) is FastAPI.openapi:
        return None
    cache = {name: value for name, value in vars(app).items() if name in ("openapi_schema", "_openapi_routes_version")}
    try:
        return app.openapi()
    finally:
        vars(app).update(cache)


def exact_schemas(routes: Sequence[BaseRoute]) -> dict[str, dict[str, Any]]:
    """The routes' named schemas as Pydantic wrote them, before `get_openapi` makes a float of every bound."""
    fields = get_fields_from_routes(routes)
    names = get_model_name_map(get_flat_models_from_fields(fields, known_models=set()))
    return get_definitions(fields=fields, model_name_map=names)[1]


def return_annotation_of(endpoint: Callable[..., Any]) -> Any:
    """The return annotation as FastAPI reads it, with a string annotation resolved."""
    return get_typed_return_annotation(endpoint)


# Dependencies


def dependant_of(route: APIRoute) -> Dependant:
    return route.dependant


def overrides_of(route: APIRoute) -> Mapping[Callable[..., Any], Callable[..., Any]]:
    return getattr(route.dependency_overrides_provider, "dependency_overrides", {})


def cache_key_of(dependant: Dependant) -> Hashable:
    """The key by which FastAPI runs a dependency only once in a request."""
    compute = getattr(fastapi.dependencies.models, "_get_cache_key", None)
    key: Hashable = compute(dependant=dependant) if compute else cast(Any, dependant).cache_key
    return key


def has_own_scopes(dependant: Dependant) -> bool:
    return bool(dependant.own_oauth_scopes)


def walk_dependencies(dependant: Dependant) -> Iterator[Dependant]:
    for child in dependant.dependencies:
        yield child
        yield from walk_dependencies(child)


def body_parameters(dependant: Dependant) -> dict[str, FieldInfo]:
    """The body parameters of a dependant and of its dependencies, by their Python names."""
    dependants = (dependant, *walk_dependencies(dependant))
    return {field.name: field.field_info for node in dependants for field in node.body_params}


def declared_parameters(route: APIRoute, place: str, name: str) -> list[FieldInfo]:
    """Each declaration of a `query`, `header` or `body` parameter, by its name in the request.

    The fields of a parameter model or a form count as parameters, and the fields of a JSON body's model do not.
    """
    found: list[tuple[str, FieldInfo]] = []
    for dependant in (route.dependant, *walk_dependencies(route.dependant)):
        fields: list[Any] = getattr(dependant, f"{place}_params")
        for field in fields:
            if place != "body" or isinstance(field.field_info, params.Form):
                found += _named_fields(field)
            elif route.body_field and field.field_info is route.body_field.field_info:
                found.append(("", field.field_info))
            else:
                found += ((alias, field.field_info) for alias in _request_names(field.alias, field.field_info))
    if place == "header":
        return [info for alias, info in found if _header_name(alias) == _header_name(name)]
    return [info for alias, info in found if alias == name]


def _header_name(name: str) -> str:
    return name.lower().replace("_", "-")


@functools.cache
def takes_null_for_missing() -> bool:
    """Whether FastAPI gives a JSON body parameter its default in place of null, as older releases do."""

    def sample(value: Any = params.Body(1)) -> None: ...  # noqa: B008

    field = get_dependant(path="/", call=sample).body_params[0]
    value, _ = _validate_value_with_model_field(field=field, value=None, values={}, loc=())
    return value is not None


def body_annotation_of(route: APIRoute) -> Any:
    """The type of the whole body, or None. FastAPI makes one model of several parameters."""
    return route.body_field.field_info.annotation if route.body_field else None


def scopes_of(dependant: Dependant) -> list[str]:
    return [*(dependant.parent_oauth_scopes or ()), *(dependant.own_oauth_scopes or ())]


def security_scheme_of(dependant: Dependant) -> SecurityBase | None:
    call = _unwrapped(dependant.call)
    return call if isinstance(call, SecurityBase) else None


def overridden(dependant: Dependant, call: Callable[..., Any]) -> Dependant:
    """What FastAPI's solver puts in place of `dependant` when `dependency_overrides` maps it to `call`."""
    return get_dependant(
        path=dependant.path or "",
        call=call,
        name=dependant.name,
        parent_oauth_scopes=scopes_of(dependant),
        scope=dependant.scope,
    )


def names_used_by(dependant: Dependant) -> frozenset[str]:
    """The global and attribute names in the code of a dependency or an endpoint."""
    call = _unwrapped(dependant.call)
    code = getattr(call if inspect.isroutine(call) else type(call).__call__, "__code__", None)
    return frozenset(code.co_names if code else ())


def takes_response(dependant: Dependant) -> bool:
    return dependant.response_param_name is not None


def was_raised_by_dependency(error: BaseException) -> bool:
    return any(frame.f_code.co_name == "solve_dependencies" for frame, _ in traceback.walk_tb(error.__traceback__))


@dataclasses.dataclass(frozen=True)
class Needs:
    """What one dependency needs from a request, not counting its own dependencies."""

    arguments: bool
    headers: frozenset[str]
    cookies: bool
    request: bool
    security_scopes: bool
    scheme: bool
    yields: bool
    lifespan: bool


def needs_of(dependant: Dependant) -> Needs:
    call = _unwrapped(dependant.call)
    required_query = any(info.is_required() for field in dependant.query_params for _, info in _named_fields(field))
    return Needs(
        arguments=bool(dependant.path_params or dependant.body_params or required_query),
        headers=frozenset(_header_name(name) for field in dependant.header_params for name, _ in _named_fields(field)),
        cookies=bool(dependant.cookie_params),
        request=bool(dependant.request_param_name or dependant.http_connection_param_name),
        security_scopes=dependant.security_scopes_param_name is not None,
        scheme=isinstance(call, SecurityBase),
        yields=any(
            inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
            for function in (dependant.call, call, inspect.unwrap(type(call).__call__))
        ),
        lifespan=dependant.scope == "lifespan",
    )


def _named_fields(field: Any) -> list[tuple[str, FieldInfo]]:
    """A parameter under each of its names, or for a parameter model, each of the model's fields."""
    kinds = (field.field_info.annotation, *get_args(field.field_info.annotation))
    models = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
    if models and not any(isinstance(item, Json) for item in field.field_info.metadata):  # type: ignore[misc]
        fields = [item for model in models for item in model.model_fields.items()]
    else:
        fields = [(field.alias, field.field_info)]
    return [(alias, info) for name, info in fields for alias in _request_names(name, info)]


def _request_names(name: str, info: FieldInfo) -> list[str]:
    """The names under which a request may carry a parameter."""
    alias = info.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [choice for choice in choices if isinstance(choice, str)] or [info.alias or name]


def _unwrapped(call: Any) -> Any:
    while isinstance(call, functools.partial):
        call = call.func
    return inspect.unwrap(call)


class Solver:
    """Runs one dependency, whose own dependencies have been solved already, as FastAPI's solver would."""

    def __init__(self, dependant: Dependant) -> None:
        names = (dependant.request_param_name, dependant.http_connection_param_name)
        self._request_names = [name for name in names if name]
        self._plain_call = dependant.call if _can_call_directly(dependant) else None
        if dependant.scope != "lifespan":
            given = [*(child.name for child in dependant.dependencies), *self._request_names]
            dependant = dataclasses.replace(
                dependant,
                request_param_name=None,
                http_connection_param_name=None,
                dependencies=[_solved_dependency(name) for name in given if name],
            )
        self._root = Dependant(dependencies=[dataclasses.replace(dependant, name="value")])

    def run(
        self, given: dict[str, Any], request: Request, get_source: Callable[[], Request], stack: AsyncExitStack | None
    ) -> Awaitable[Any]:
        """Runs the dependency with the values in `given`, and with `request` as its Request.

        Its other parameters are read from `get_source()`. The exit code of a yield dependency is added to `stack`.
        """
        for name in self._request_names:
            given[name] = request
        if self._plain_call:
            awaitable: Awaitable[Any] = self._plain_call(**given)
            return awaitable
        return self._solve(given, get_source(), stack or AsyncExitStack())

    async def _solve(self, given: dict[str, Any], request: Request, stack: AsyncExitStack) -> Any:
        request.scope.update(
            {_SOLVED_VALUES_KEY: given, "fastapi_inner_astack": stack, "fastapi_function_astack": stack}
        )
        solved = await solve_dependencies(
            request=request, dependant=self._root, async_exit_stack=stack, embed_body_fields=False
        )
        if solved.errors:
            raise RequestValidationError(solved.errors)
        return solved.values["value"]


def _can_call_directly(dependant: Dependant) -> bool:
    """Whether a dependency is a coroutine function that takes only other dependencies and the Request.

    A value in any other field of the Dependant, such as a field that a newer FastAPI adds, makes this false.
    """
    call = dependant.call
    function = call if inspect.isroutine(call) else type(call).__call__
    supported = {"call", "name", "path", "use_cache", "dependencies", "own_oauth_scopes", "parent_oauth_scopes"}
    supported |= {"request_param_name", "http_connection_param_name"}
    others = (getattr(dependant, field.name) for field in dataclasses.fields(dependant) if field.name not in supported)
    return inspect.iscoroutinefunction(function) and not needs_of(dependant).yields and not any(others)


@functools.cache
def _solved_dependency(name: str) -> Dependant:
    """A dependency that returns an already solved value. Cached, since FastAPI keeps every callable that it sees."""

    async def value(request: Request) -> Any:
        return request.scope[_SOLVED_VALUES_KEY][name]

    return Dependant(call=value, name=name, request_param_name="request")


def handle_exception(error: BaseException, request: Request, send: Send) -> Awaitable[None]:
    """Send the response of the app's exception handler for `error`. Raises `error` again if there is no handler."""
    return wrap_app_handling_exceptions(_app_that_raises(error), request)(request.scope, request.receive, send)


def handle_crash(error: BaseException, app: FastAPI, request: Request, send: Send) -> Awaitable[None]:
    """Send the response of the app's catch-all exception handler for `error`, and raise `error` again."""
    handler = app.exception_handlers.get(Exception) or app.exception_handlers.get(500)
    return ServerErrorMiddleware(_app_that_raises(error), handler)(request.scope, request.receive, send)


def _app_that_raises(error: BaseException) -> ASGIApp:
    async def fail(scope: Scope, receive: Receive, send: Send) -> None:
        raise error

    return fail


# Middleware


def middleware_of(app: FastAPI, *kinds: type) -> list[Middleware]:
    """The app's middleware of these classes, outermost first."""
    return [
        middleware
        for middleware in app.user_middleware
        if isinstance(middleware.cls, type) and issubclass(middleware.cls, kinds)
    ]


def layers_of(app: Any) -> Iterator[Any]:
    """An ASGI app and the apps that it wraps. By convention, middleware keeps the wrapped app as `.app`."""
    seen: set[int] = set()
    while app is not None and id(app) not in seen:
        seen.add(id(app))
        yield app
        app = getattr(app, "app", None)


def is_from_app_mcp(route: BaseRoute) -> bool:
    """Whether FastAPI's own `app.mcp()` added this route."""
    return type(route).__module__ == "fastapi._mcp"
