"""The Request that guards are handed in a listing. It stands for each route in turn, and notes what they read of it."""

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
from .state import RequestState, hold_the_same

# A part of the request that differs between routes: one of these three, or the name of a route variable.
RoutePart = str

METHOD: RoutePart = "<method>"
ROUTE: RoutePart = "<route>"
BODY: RoutePart = "<body>"


@dataclass(slots=True)
class Reads:
    """What a dependency read of its route.

    `seen` tells for which other routes its result also holds. The two flags say that it looked for something that
    only a real call has: an argument, or state that nothing had set.
    """

    seen: dict[RoutePart, object] = field(default_factory=dict)
    wanted_arguments: bool = False
    missed_state: bool = False

    def note(self, part: RoutePart, operation: Operation) -> None:
        self.seen[part] = _value_of(part, operation)

    def holds_for(self, operation: Operation) -> bool:
        return not self.seen or all(_value_of(part, operation) == value for part, value in self.seen.items())


def _value_of(part: RoutePart, operation: Operation) -> object:
    if part == ROUTE:
        return operation
    if part == METHOD:
        return operation.method
    if part == BODY:
        return operation.signature.body is not None
    return part in operation.pattern.groupindex


# Stands for the key where all are read at once.
EVERY_KEY = "*"


class WatchedStore(dict[str, Any]):
    """A request's scope or state, as a dictionary that tells when it is read or written."""

    is_written = False
    on_read: Callable[[WatchedStore, str], None] | None = None

    def contents(self) -> dict[str, Any]:
        return dict(dict.items(self))

    def fill(self, contents: dict[str, Any]) -> None:
        dict.clear(self)
        dict.update(self, contents)
        self.is_written = False


def _watch(name: str, *, reads: str | None = None, writes: bool = False) -> None:
    method = getattr(dict, name)

    def watched(store: WatchedStore, /, *arguments: Any, **keywords: Any) -> Any:
        if reads and store.on_read:
            store.on_read(store, EVERY_KEY if reads == "all" else arguments[0])
        store.is_written |= writes
        return method(store, *arguments, **keywords)

    setattr(WatchedStore, name, watched)


# No method of `dict` goes through another, so each needs watching.
for _name in ("__getitem__", "__contains__", "get"):
    _watch(_name, reads="one")
for _name in ("__iter__", "keys", "copy", "items", "values"):
    _watch(_name, reads="all")
for _name in ("pop", "setdefault", "__delitem__"):
    _watch(_name, reads="one", writes=True)
for _name in ("__setitem__", "update", "__ior__", "popitem", "clear"):
    _watch(_name, writes=True)


class WatchedRequest(Request):
    """A Request that notes in `reads` what each dependency reads of it.

    One object serves the whole survey, so a shared result that kept it sees the current route.
    """

    # In slots, so that `vars()` holds only what a guard may set or change.
    __slots__ = (
        "_argument_headers",
        "_has_read_all",
        "_missed",
        "_posed",
        "_prefix",
        "_real_scope",
        "_shown",
        "_state_store",
        "context",
        "in_security_scheme",
        "left_by_middleware",
        "operation",
        "reads",
        "scope",
    )

    scope: WatchedStore
    operation: Operation
    known_variables: dict[str, Any]

    def __init__(self, scope: Scope, prefix: str, argument_headers: Collection[str]) -> None:
        self.reads = Reads()
        self.in_security_scheme = False
        self.context: Context = copy_context()
        self._prefix = prefix
        self._argument_headers = argument_headers
        self._missed: list[tuple[dict[str, Any], str]] = []
        self._has_read_all = False
        self._posed: dict[str, Any] = {}
        self._shown: RequestState | None = None
        # Middleware may have kept its own Request for guards to use, and the two must share their state.
        state = scope.get("state", {})
        self._state_store = state if isinstance(state, WatchedStore) else WatchedStore(state)
        left_state = self._state_store.contents()
        self._real_scope = {**scope, "state": left_state}
        super().__init__(WatchedStore(scope))
        self.scope.on_read = self._state_store.on_read = self._note_key

        left = {key: value for key, value in scope.items() if key not in ("method", "path", "raw_path")}
        left = {key: value for key, value in left.items() if key not in fastapi_compat.ROUTE_KEYS}
        left |= {"state": self._state_store, "path_params": _WatchedVariables(self)}
        attributes = vars(self) | {
            "sent_headers": scope["headers"],
            "sent_cookies": Request(dict(scope)).cookies,
            "known_variables": dict(scope.get("path_params", ())),
        }
        self.left_by_middleware = RequestState(left, left_state, attributes, copy_context())

    def pose_as(self, operation: Operation) -> None:
        self.operation = operation
        path = self._prefix + operation.path
        routed = operation.node.routed_scope
        self._posed = {**routed, "method": operation.method, "path": path, "raw_path": path.encode()}
        self._shown = None

    def show(self, request_state: RequestState) -> None:
        """Makes this state what the next dependency finds, and begins to note its reads."""
        self.reads = Reads()
        self._missed.clear()
        self._has_read_all = False
        if request_state is not self._shown:
            self._shown = request_state
            self.scope.fill(self._posed | request_state.scope)
            self._state_store.fill(request_state.state)
            vars(self).clear()
            vars(self).update(request_state.attributes)
            # A variable cannot be unset, so it takes another context to be rid of one.
            if not hold_the_same(self.context, request_state.context):
                self.context = request_state.context.copy()

    def left_after(self, before: RequestState) -> RequestState:
        """The state that the dependency has left, which is `before` itself if it changed nothing."""
        if self._missed:
            self.reads.missed_state = any(not dict.__contains__(place, key) for place, key in self._missed)
        if (
            self.scope.is_written
            or self._state_store.is_written
            or not hold_the_same(vars(self), before.attributes)
            or not hold_the_same(self.context, before.context)
        ):
            posed = self._posed
            scope = {key: value for key, value in dict.items(self.scope) if key not in posed or posed[key] is not value}
            after = RequestState(scope, self._state_store.contents(), dict(vars(self)), self.context.copy())
            self._shown = before if after.is_same_as(before) else after
            return self._shown
        return before

    def forget_what_is_shown(self) -> None:
        self._shown = None

    def hand_back(self) -> None:
        """Restores `request.state`, so that on the way out middleware finds it as it left it."""
        self._state_store.on_read = None
        self._state_store.fill(self.left_by_middleware.state)

    @property
    def own_stores(self) -> set[int]:
        return {id(self.scope), id(self._state_store)}

    def for_solver(self) -> Request:
        """The same request unwatched, from which FastAPI takes a dependency's declared parameters."""
        return _SolversRequest(dict(self._real_scope), self.sent_headers, self.cookies)

    def note(self, part: RoutePart, *, is_argument: bool = False) -> None:
        self.reads.note(part, self.operation)
        self.reads.wanted_arguments |= is_argument

    def note_path(self) -> None:
        self.note(ROUTE, is_argument=bool(self.operation.pattern.groupindex))

    def note_address(self) -> None:
        """Notes a read of the whole URL. That is mostly for a log, so only a query that the route declares counts."""
        self.note_path()
        if any(argument.place is Place.QUERY for argument in self.operation.signature.arguments):
            self.note_argument()

    def note_argument(self) -> None:
        self.reads.wanted_arguments = True

    def _note_key(self, store: WatchedStore, key: str) -> None:
        if key != EVERY_KEY and not dict.__contains__(store, key):
            self._missed.append((store, key))
        if store is not self.scope:
            return
        if key == "method":
            self.note(METHOD)
        elif key in ("path", "raw_path"):
            self.note_path()
        elif key in fastapi_compat.ROUTE_KEYS:
            self.note(ROUTE)
        elif key == EVERY_KEY:
            # Copying the scope goes on to read each key, which tells no more than this.
            self._has_read_all = True
            self.note_address()
        elif key == "query_string" and not self.in_security_scheme and not self._has_read_all:
            self.note_argument()

    def _note_header(self, name: str) -> None:
        if name in self._argument_headers:
            self.note_argument()
        elif name in BODY_HEADERS:
            self.note(BODY, is_argument=self.operation.signature.body is not None)

    def __getattr__(self, name: str) -> Any:
        self._missed.append((vars(self), name))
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
        return _WatchedHeaders(self.sent_headers, self._note_header)

    @property
    def cookies(self) -> dict[str, str]:
        cookies: dict[str, str] = self.sent_cookies
        return cookies

    def stream(self) -> AsyncGenerator[bytes, None]:
        self._no_body()

    def form(self, **limits: Any) -> Any:
        self._no_body()

    def _no_body(self) -> NoReturn:
        self.note_argument()
        raise LookupError("A listing has no request body.")


class _SolversRequest(Request):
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


class _WatchedVariables(MutableMapping[str, Any]):
    """`request.path_params`, with only the variables that are real: a parent mount's, and those that a guard set."""

    def __init__(self, request: WatchedRequest) -> None:
        self._request = request

    def __getitem__(self, key: str) -> Any:
        self._request.note(key, is_argument=key in self._request.operation.pattern.groupindex)
        return self._request.known_variables[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._request.known_variables[key] = value

    def __delitem__(self, key: str) -> None:
        self.__getitem__(key)
        del self._request.known_variables[key]

    def __iter__(self) -> Iterator[str]:
        self._request.note_path()
        return iter(self._request.known_variables)

    def __len__(self) -> int:
        self._request.note_path()
        return len(self._request.known_variables)

    def copy(self) -> dict[str, Any]:
        return dict(self)


class _WatchedURL(URL):
    """`request.url`, which follows the current route. Reading only the scheme or the host ties a guard to none."""

    def __init__(self, request: WatchedRequest) -> None:
        self._request = request

    @property
    def components(self) -> SplitResult:
        return URL(scope=self._request.scope.contents()).components

    @property
    def path(self) -> str:
        self._request.note_path()
        return super().path

    @property
    def query(self) -> str:
        self._request.note_argument()
        return super().query

    def replace(self, **parts: Any) -> URL:
        return URL(str(self)).replace(**parts)

    def __str__(self) -> str:
        self._request.note_address()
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
