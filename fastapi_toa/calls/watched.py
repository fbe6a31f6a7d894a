"""The Request that guards are handed in a survey. It poses as each route in turn and notes what they read.

What a guard read tells two things: for which other routes its result also holds, and whether it
looked for something that only a real call has.
"""

import sys
from collections.abc import AsyncGenerator, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from starlette.datastructures import URL, Headers, QueryParams
from starlette.requests import Request
from starlette.types import Scope

from ..registry.operation import Operation

# A part of the request that can differ between routes: (kind, key).
Facet = tuple[str, str]

_METHOD: Facet = ("method", "")
_ROUTE: Facet = ("route", "")
_MISSING = object()


@dataclass(slots=True)
class Reading:
    """What one dependency, with those beneath it, took from the request and left in its state."""

    seen: dict[Facet, object] = field(default_factory=dict)
    written: dict[str, Any] = field(default_factory=dict)
    wanted_arguments: bool = False

    def note(self, facet: Facet, value: object) -> None:
        if facet[0] != "state" or facet[1] not in self.written:
            self.seen.setdefault(facet, value)

    def include(self, beneath: "Reading") -> None:
        for facet, value in beneath.seen.items():
            self.note(facet, value)
        self.written |= beneath.written
        self.wanted_arguments |= beneath.wanted_arguments


class WatchedRequest(Request):
    """One object serves the whole survey, so a shared result that kept it sees the current route."""

    operation: Operation

    def __init__(self, scope: Scope, prefix: str, argument_headers: Collection[str]) -> None:
        self.reading = Reading()
        self.in_security_scheme = False
        self._base = scope
        self._prefix = prefix
        self._argument_headers = argument_headers
        self._values = _WatchedState(self)
        super().__init__(_WatchedScope(scope, self._scope_read))
        self.scope.update(state=self._values, path_params=_WatchedVariables(self, scope.get("path_params", {})))

    def pose_as(self, operation: Operation) -> None:
        self.operation = operation
        path = self._prefix + operation.path
        self.scope.update(operation.site.routed_scope, method=operation.method, path=path, raw_path=path.encode())
        self._values.clear()
        self._values.update(self._base.get("state", ()))

    def repeat(self, reading: Reading) -> bool:
        """If a dependency would read the same on this route, leave in the state what it left, and say so."""
        if any(self._value_of(facet) is not value for facet, value in reading.seen.items()):
            return False
        self._values.update(reading.written)
        return True

    def note(self, facet: Facet, *, is_argument: bool = False) -> None:
        self.reading.note(facet, self._value_of(facet))
        self.reading.wanted_arguments |= is_argument

    def note_path(self) -> None:
        self.note(_ROUTE, is_argument=bool(self.operation.pattern.groupindex))

    def note_argument(self) -> None:
        self.reading.wanted_arguments = True

    def _value_of(self, facet: Facet) -> object:
        kind, key = facet
        if kind == "method":
            return sys.intern(self.operation.method)
        if kind == "variable":
            return key in self.operation.pattern.groupindex
        return dict.get(self._values, key, _MISSING) if kind == "state" else self.operation

    def _scope_read(self, key: str) -> None:
        if key == "method":
            self.note(_METHOD)
        elif key in ("path", "raw_path"):
            self.note_path()
        elif key in ("route", "endpoint", "fastapi"):
            self.note(_ROUTE)
        elif key == "query_string" and not self.in_security_scheme:
            self.note_argument()

    @property
    def url(self) -> URL:
        return _WatchedURL(self)

    @property
    def query_params(self) -> QueryParams:
        return QueryParams(self.scope["query_string"])

    @property
    def headers(self) -> Headers:
        return _WatchedHeaders(self._base, self._argument_headers, self.note_argument)

    def stream(self) -> AsyncGenerator[bytes, None]:
        self._no_body()

    def form(self, **limits: Any) -> Any:
        self._no_body()

    def _no_body(self) -> NoReturn:
        self.note_argument()
        raise LookupError("A listing has no request body.")


class _WatchedScope(dict[str, Any]):
    def __init__(self, scope: Scope, on_read: Callable[[str], None]) -> None:
        super().__init__(scope)
        self._on_read = on_read

    def __getitem__(self, key: str) -> Any:
        self._on_read(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._on_read(key)
        return super().get(key, default)


class _WatchedState(_WatchedScope):
    def __init__(self, request: WatchedRequest) -> None:
        super().__init__({}, lambda key: request.note(("state", key)))
        self._request = request

    def __setitem__(self, key: str, value: Any) -> None:
        self._request.reading.written[key] = value
        super().__setitem__(key, value)


class _WatchedVariables(Mapping[str, Any]):
    """Holds only the variables of a parent app's mount, which are real."""

    def __init__(self, request: WatchedRequest, known: Mapping[str, Any]) -> None:
        self._request = request
        self._known = known

    def __getitem__(self, key: str) -> Any:
        self._request.note(("variable", key), is_argument=key in self._request.operation.pattern.groupindex)
        return self._known[key]

    def __iter__(self) -> Iterator[str]:
        self._request.note_path()
        return iter(self._known)

    def __len__(self) -> int:
        self._request.note_path()
        return len(self._known)


class _WatchedURL(URL):
    """Reading only the scheme or the host ties a guard to no route."""

    def __init__(self, request: WatchedRequest) -> None:
        super().__init__(scope=dict(request.scope))
        self._request = request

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
        self._request.note(_ROUTE, is_argument=True)
        return super().__str__()


class _WatchedHeaders(Headers):
    def __init__(self, scope: Scope, arguments: Collection[str], on_argument: Callable[[], None]) -> None:
        super().__init__(raw=scope["headers"])
        self._arguments = arguments
        self._on_argument = on_argument

    def _note(self, name: str) -> None:
        if name.lower() in self._arguments:
            self._on_argument()

    def __getitem__(self, name: str) -> str:
        self._note(name)
        return super().__getitem__(name)

    def __contains__(self, name: Any) -> bool:
        self._note(name)
        return super().__contains__(name)

    def getlist(self, name: str) -> list[str]:
        self._note(name)
        return super().getlist(name)
