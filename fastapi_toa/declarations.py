"""`@tool` and `@guard`. They only leave a mark on a callable; the registry reads it later."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, overload

from .core.names import as_names
from .core.problems import ConfigurationError

F = TypeVar("F", bound=Callable[..., Any])

# Model APIs refuse dots and longer names, though MCP allows both.
TOOL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")

_TOOL_MARK = "__toa_tool__"
_GUARD_MARK = "__toa_guard__"


@dataclass(frozen=True, kw_only=True)
class ToolDeclaration:
    """What `tool(...)` returns: a decorator, and the options for a route in `tools=` or `search=`.

    None stands for an option that was not given.
    """

    name: str | None = None
    title: str | None = None
    description: str | None = None
    read_only: bool | None = None
    destructive: bool | None = None
    idempotent: bool | None = None
    scopes: tuple[str, ...] = ()
    person_only: bool = False
    hide: tuple[str, ...] = ()
    fixed: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    fields: bool | None = None
    output_schema: bool | None = None
    links: bool | None = None
    open_world: bool | None = None
    confirm: bool | str = False
    preview: bool | None = None
    pick: bool | None = None
    edit: str | bool | None = None
    reveal: tuple[str, ...] | bool | None = None

    def __call__(self, endpoint: F, /) -> F:
        if not callable(endpoint):
            raise ConfigurationError(f"@tool takes keywords only. Write @tool(name={endpoint!r}).")
        # A second mark takes the place of the first, but never lifts what that keeps from a model.
        earlier = declared_tool(endpoint) or ToolDeclaration()
        return _marked(endpoint, _TOOL_MARK, self.over(earlier.restrictions()))

    def restrictions(self) -> "ToolDeclaration":
        """Only the options that keep something from a model. They hold on every path to the function."""
        return ToolDeclaration(
            scopes=self.scopes,
            person_only=self.person_only,
            hide=self.hide,
            fixed=self.fixed,
            confirm=self.confirm,
            preview=self.preview,
        )

    def over(self, other: "ToolDeclaration") -> "ToolDeclaration":
        """Both together. Restrictions add up. For the rest this one wins, so the other never widens its `reveal`."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        questions = [each for each in (self.confirm, other.confirm) if each]
        together: dict[str, Any] = {
            "scopes": tuple(dict.fromkeys((*self.scopes, *other.scopes))),
            "hide": tuple(dict.fromkeys((*self.hide, *other.hide))),
            "fixed": {**other.fixed, **self.fixed},
            "person_only": self.person_only or other.person_only,
            "confirm": next((each for each in questions if isinstance(each, str)), bool(questions)),
        }
        return replace(other, **given | together)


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
    hide: Iterable[str] = (),
    fixed: Mapping[str, Any] | None = None,
    fields: bool | None = None,
    output_schema: bool | None = None,
    links: bool | None = None,
    open_world: bool | None = None,
    confirm: bool | str = False,
    preview: bool | None = None,
    pick: bool | None = None,
    edit: str | bool | None = None,
    reveal: Iterable[str] | bool | None = None,
) -> ToolDeclaration: ...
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
    hide: Iterable[str] = (),
    fixed: Mapping[str, Any] | None = None,
    fields: bool | None = None,
    output_schema: bool | None = None,
    links: bool | None = None,
    open_world: bool | None = None,
    confirm: bool | str = False,
    preview: bool | None = None,
    pick: bool | None = None,
    edit: str | bool | None = None,
    reveal: Iterable[str] | bool | None = None,
) -> F | ToolDeclaration:
    """Offer a route as an MCP tool. Works above or below the route decorator, and returns the function.

    `scopes`, `person_only`, `hide`, `fixed`, `confirm` and `preview` hold at every address of that function.
    """
    if confirm == "":
        raise ConfigurationError("tool(confirm='') has no question. Give one, or True to ask with the title.")
    declaration = ToolDeclaration(
        name=name,
        title=title,
        description=description,
        read_only=read_only,
        destructive=destructive,
        idempotent=idempotent,
        scopes=as_names(scopes),
        person_only=person_only,
        hide=as_names(hide),
        fixed=dict(fixed or {}),
        fields=fields,
        output_schema=output_schema,
        links=links,
        open_world=open_world,
        confirm=confirm,
        preview=preview,
        pick=pick,
        edit=edit,
        reveal=reveal if reveal is None or isinstance(reveal, bool) else as_names(reveal),
    )
    return declaration if endpoint is None else declaration(endpoint)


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
