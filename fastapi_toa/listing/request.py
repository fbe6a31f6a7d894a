"""The Request that guards get in a listing. It represents each route in turn, and tracks what the guards read."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Collection, Iterator, MutableMapping
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any, NoReturn
from urllib.parse import SplitResult

from starlette.datastructures import URL, Headers, QueryParams, State
from starlette.requests import Request
from starlette.types import Scope

from ..compat import fastapi as fastapi_compat
from ..routes.operation import Operation
from ..routes.signature import Place
from .plan import BODY_HEADERS
from .state import RequestState, have_identical_items

# A part of the request that differs between routes: one of the constants below, or the name of a path parameter.
RoutePart = str

METHOD: RoutePart = "<method>"
ROUTE: RoutePart = "<route>"
BODY: RoutePart = "<body>"


@dataclass(slots=True)
class RequestReads:
    """What a dependency read from the request."""

    # The route parts that were read, with their values. The result applies to any route with the same values.
    route_parts: dict[RoutePart, object] = field(default_factory=dict)
    # True if the dependency looked for an argument, which only a real call has.
    read_arguments: bool = False
    # True if the dependency looked for state that nothing had set.
    read_missing_state: bool = False

    def add(self, part: RoutePart, operation: Operation) -> None:
        self.route_parts[part] = _route_part_value(part, operation)

    def applies_to(self, operation: Operation) -> bool:
        """Whether the dependency would read the same values on this operation's route."""
        return not self.route_parts or all(
            _route_part_value(part, operation) == value for part, value in self.route_parts.items()
        )


def _route_part_value(part: RoutePart, operation: Operation) -> object:
    if part == ROUTE:
        return operation
    if part == METHOD:
        return operation.method
    if part == BODY:
        return operation.signature.body is not None
    return part in operation.path_variables


# Reported as the key when all keys are read at once.
ALL_KEYS = "*"


class WatchedDict(dict[str, Any]):
    """A request's scope or state, as a dictionary that tracks reads and writes."""

    is_written = False
    on_read: Callable[[WatchedDict, str], None] | None = None

    def contents(self) -> dict[str, Any]:
        """Returns a plain copy, without reporting a read."""
        return dict(dict.items(self))

    def fill(self, contents: dict[str, Any]) -> None:
        """Replaces the contents, without reporting a write."""
        dict.clear(self)
        dict.update(self, contents)
        self.is_written = False


def _watch(name: str, *, reads: str | None = None, writes: bool = False) -> None:
    method = getattr(dict, name)

    def watched(watched_dict: WatchedDict, /, *arguments: Any, **keywords: Any) -> Any:
        if reads and watched_dict.on_read:
            watched_dict.on_read(watched_dict, ALL_KEYS if reads == "all" else arguments[0])
        watched_dict.is_written |= writes
        return method(watched_dict, *arguments, **keywords)

    setattr(WatchedDict, name, watched)


# The methods of `dict` do not call each other, so each must be wrapped.
for _name in ("__getitem__", "__contains__", "get"):
    _watch(_name, reads="one")
for _name in ("__iter__", "keys", "copy", "items", "values"):
    _watch(_name, reads="all")
for _name in ("pop", "setdefault", "__delitem__"):
    _watch(_name, reads="one", writes=True)
for _name in ("__setitem__", "update", "__ior__", "popitem", "clear"):
    _watch(_name, writes=True)


class WatchedRequest(Request):
    """A Request that tracks, in `toa_reads`, what each dependency reads from it.

    One instance serves the whole survey, so a cached result that keeps a reference to it sees the current route.
    """

    # These are slots so that `vars()` contains only the attributes that a guard may set or change.
    # Apps set attributes of their own, such as `request.context`, so common names have a prefix.
    __slots__ = (
        "_argument_headers",
        "_has_read_all",
        "_loaded_state",
        "_missing_keys",
        "_prefix",
        "_real_scope",
        "_route_scope",
        "_state_dict",
        "in_security_scheme",
        "middleware_state",
        "scope",
        "toa_context",
        "toa_operation",
        "toa_reads",
    )

    scope: WatchedDict
    toa_operation: Operation
    known_path_params: dict[str, Any]

    def __init__(self, scope: Scope, prefix: str, argument_headers: Collection[str]) -> None:
        self.toa_reads = RequestReads()
        self.in_security_scheme = False
        self.toa_context: Context = copy_context()
        self._prefix = prefix
        self._argument_headers = argument_headers
        self._missing_keys: list[tuple[dict[str, Any], str]] = []
        self._has_read_all = False
        self._route_scope: dict[str, Any] = {}
        self._loaded_state: RequestState | None = None
        # Guards may use a Request that middleware has kept, so both Requests must share one state dictionary.
        state = scope.get("state", {})
        self._state_dict = state if isinstance(state, WatchedDict) else WatchedDict(state)
        initial_state = self._state_dict.contents()
        self._real_scope = {**scope, "state": initial_state}
        super().__init__(WatchedDict(scope))
        self.scope.on_read = self._state_dict.on_read = self._on_key_read

        route_keys = {"method", "path", "raw_path", *fastapi_compat.ROUTE_KEYS}
        initial_scope = {key: value for key, value in scope.items() if key not in route_keys}
        initial_scope |= {"state": self._state_dict, "path_params": _WatchedPathParams(self)}
        attributes = vars(self) | {
            "sent_headers": scope["headers"],
            "sent_cookies": Request(dict(scope)).cookies,
            "known_path_params": dict(scope.get("path_params", ())),
        }
        self.middleware_state = RequestState(initial_scope, initial_state, attributes, copy_context())

    def set_route(self, operation: Operation) -> None:
        """Makes this look like a request to the operation's route, from the next `load_state` on."""
        self.toa_operation = operation
        path = self._prefix + operation.path
        routed = operation.node.routed_scope
        self._route_scope = {**routed, "method": operation.method, "path": path, "raw_path": path.encode()}
        self._loaded_state = None

    def load_state(self, request_state: RequestState) -> None:
        """Loads the state that the next dependency will see, and starts tracking that dependency's reads."""
        self.toa_reads = RequestReads()
        self._missing_keys.clear()
        self._has_read_all = False
        if request_state is not self._loaded_state:
            self._loaded_state = request_state
            self.scope.fill(self._route_scope | request_state.scope)
            self._state_dict.fill(request_state.state)
            vars(self).clear()
            vars(self).update(request_state.attributes)
            # A context variable cannot be unset, so switch to a new context instead.
            if not have_identical_items(self.toa_context, request_state.context):
                self.toa_context = request_state.context.copy()

    def state_after(self, before: RequestState) -> RequestState:
        """Returns the state after a dependency has run. That is `before` itself if nothing changed."""
        if self._missing_keys:
            self.toa_reads.read_missing_state = any(
                not dict.__contains__(mapping, key) for mapping, key in self._missing_keys
            )
        may_have_changed = (
            self.scope.is_written
            or self._state_dict.is_written
            or not have_identical_items(vars(self), before.attributes)
            or not have_identical_items(self.toa_context, before.context)
        )
        if not may_have_changed:
            return before
        # The route's own keys are left out, so that other routes can share this state.
        scope = {
            key: value
            for key, value in dict.items(self.scope)
            if key not in self._route_scope or self._route_scope[key] is not value
        }
        after = RequestState(scope, self._state_dict.contents(), dict(vars(self)), self.toa_context.copy())
        self._loaded_state = before if after.is_same_as(before) else after
        return self._loaded_state

    def forget_loaded_state(self) -> None:
        self._loaded_state = None

    def restore_state(self) -> None:
        """Restores `request.state`, so that middleware finds it unchanged when the response passes back through."""
        self._state_dict.on_read = None
        self._state_dict.fill(self.middleware_state.state)

    @property
    def watched_dict_ids(self) -> set[int]:
        return {id(self.scope), id(self._state_dict)}

    def for_solver(self) -> Request:
        """Returns an untracked copy of the request, from which FastAPI reads a dependency's declared parameters."""
        return _UnwatchedRequest(dict(self._real_scope), self.sent_headers, self.cookies)

    def track_read(self, part: RoutePart, *, is_argument: bool = False) -> None:
        self.toa_reads.add(part, self.toa_operation)
        self.toa_reads.read_arguments |= is_argument

    def track_path_read(self) -> None:
        self.track_read(ROUTE, is_argument=bool(self.toa_operation.path_variables))

    def track_url_read(self) -> None:
        """Tracks a read of the whole URL.

        That is usually for a log, so the query string counts as an argument only if the route declares a query
        parameter.
        """
        self.track_path_read()
        if any(argument.place is Place.QUERY for argument in self.toa_operation.signature.arguments):
            self.track_argument_read()

    def track_argument_read(self) -> None:
        self.toa_reads.read_arguments = True

    def _on_key_read(self, watched_dict: WatchedDict, key: str) -> None:
        if key != ALL_KEYS and not dict.__contains__(watched_dict, key):
            self._missing_keys.append((watched_dict, key))
        if watched_dict is not self.scope:
            return
        if key == "method":
            self.track_read(METHOD)
        elif key in ("path", "raw_path"):
            self.track_path_read()
        elif key in fastapi_compat.ROUTE_KEYS:
            self.track_read(ROUTE)
        elif key == ALL_KEYS:
            # Copying the scope then reads every key. That must not count as a deliberate read of the query string.
            self._has_read_all = True
            self.track_url_read()
        elif key == "query_string" and not self.in_security_scheme and not self._has_read_all:
            self.track_argument_read()

    def _on_header_read(self, name: str) -> None:
        if name in self._argument_headers:
            self.track_argument_read()
        elif name in BODY_HEADERS:
            self.track_read(BODY, is_argument=self.toa_operation.signature.body is not None)

    def __getattr__(self, name: str) -> Any:
        self._missing_keys.append((vars(self), name))
        raise AttributeError(f"'Request' object has no attribute {name!r}")

    @property
    def state(self) -> State:
        return State(self.scope["state"])

    @property
    def url(self) -> URL:
        return _WatchedURL(self)

    @property
    def base_url(self) -> URL:
        return Request(self.scope.contents()).base_url

    @property
    def query_params(self) -> QueryParams:
        return QueryParams(self.scope["query_string"])

    @property
    def headers(self) -> Headers:
        return _WatchedHeaders(self.sent_headers, self._on_header_read)

    @property
    def cookies(self) -> dict[str, str]:
        cookies: dict[str, str] = self.sent_cookies
        return cookies

    def stream(self) -> AsyncGenerator[bytes, None]:
        self._raise_no_body()

    def form(self, **limits: Any) -> Any:
        self._raise_no_body()

    def _raise_no_body(self) -> NoReturn:
        self.track_argument_read()
        raise LookupError("A listing has no request body.")


class _UnwatchedRequest(Request):
    """A plain Request with the headers and cookies that earlier guards may have changed."""

    def __init__(self, scope: Scope, headers: list[tuple[bytes, bytes]], cookies: dict[str, str]) -> None:
        super().__init__(scope)
        self._sent_headers = Headers(raw=headers)
        self._sent_cookies = cookies

    @property
    def headers(self) -> Headers:
        return self._sent_headers

    @property
    def cookies(self) -> dict[str, str]:
        return self._sent_cookies


class _WatchedPathParams(MutableMapping[str, Any]):
    """`request.path_params`. It has values only for a parent mount's parameters and for those that a guard set."""

    def __init__(self, request: WatchedRequest) -> None:
        self._request = request

    def __getitem__(self, key: str) -> Any:
        self._request.track_read(key, is_argument=key in self._request.toa_operation.path_variables)
        return self._request.known_path_params[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._request.known_path_params[key] = value

    def __delitem__(self, key: str) -> None:
        self.__getitem__(key)
        del self._request.known_path_params[key]

    def __iter__(self) -> Iterator[str]:
        self._request.track_path_read()
        return iter(self._request.known_path_params)

    def __len__(self) -> int:
        self._request.track_path_read()
        return len(self._request.known_path_params)

    def copy(self) -> dict[str, Any]:
        return dict(self)


class _WatchedURL(URL):
    """`request.url`, which follows the current route. Reading the scheme or host does not tie a guard to a route."""

    def __init__(self, request: WatchedRequest) -> None:
        self._request = request

    @property
    def components(self) -> SplitResult:
        return URL(scope=self._request.scope.contents()).components

    @property
    def path(self) -> str:
        self._request.track_path_read()
        return super().path

    @property
    def query(self) -> str:
        self._request.track_argument_read()
        return super().query

    def replace(self, **parts: Any) -> URL:
        return URL(str(self)).replace(**parts)

    def __str__(self) -> str:
        self._request.track_url_read()
        return self.components.geturl()


class _WatchedHeaders(Headers):
    def __init__(self, raw: list[tuple[bytes, bytes]], on_read: Callable[[str], None]) -> None:
        super().__init__(raw=raw)
        self._on_read = on_read

    def __getitem__(self, name: str) -> str:
        self._on_read(name.lower())
        return super().__getitem__(name)

    def __contains__(self, name: Any) -> bool:
        self._on_read(name.lower())
        return super().__contains__(name)

    def getlist(self, name: str) -> list[str]:
        self._on_read(name.lower())
        return super().getlist(name)
