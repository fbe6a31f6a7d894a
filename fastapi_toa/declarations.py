"""The `@tool` and `@guard` decorators. They only set an attribute on a callable, which the registry reads later."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast, overload

from typing_extensions import TypeVar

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
        # A second @tool replaces the first, but keeps the restrictions of the first.
        earlier = declared_tool(endpoint) or ToolDeclaration()
        return _set_mark(endpoint, _TOOL_MARK, self.over(earlier.restrictions()))

    def restrictions(self) -> "ToolDeclaration":
        """Only the options that restrict a model. They apply at every address of the function."""
        return ToolDeclaration(
            scopes=self.scopes,
            person_only=self.person_only,
            hide=self.hide,
            fixed=self.fixed,
            confirm=self.confirm,
            preview=self.preview,
        )

    def over(self, other: "ToolDeclaration") -> "ToolDeclaration":
        """Merges two declarations. Restrictions add up. For other options, such as `reveal`, `self` wins."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        questions = [question for question in (self.confirm, other.confirm) if question]
        combined: dict[str, Any] = {
            "scopes": tuple(dict.fromkeys((*self.scopes, *other.scopes))),
            "hide": tuple(dict.fromkeys((*self.hide, *other.hide))),
            "fixed": {**other.fixed, **self.fixed},
            "person_only": self.person_only or other.person_only,
            "confirm": next((question for question in questions if isinstance(question, str)), bool(questions)),
        }
        return replace(other, **given | combined)


# The decorated function, or the decorator where `tool` is given only keywords.
Decorated = TypeVar("Decorated", bound=Callable[..., Any], default=ToolDeclaration)


def tool(
    endpoint: Decorated | None = None,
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
) -> Decorated:
    """Offer a route as an MCP tool.

    Put `@tool` or `@tool(...)` above or below the route decorator. It returns the function itself. You can also give
    `tool(...)` to `tools=` and `search=` of `include_toa`, for a route that you cannot decorate.

    `scopes`, `person_only`, `hide`, `fixed`, `confirm` and `preview` apply at every address of the function.

    Args:
        name: The tool's name. Defaults to the route's `operation_id`, or else the function's name.
        title: A name for users. Defaults to the route's summary.
        description: What the model reads about the tool. Defaults to the route's description.
        read_only: Whether a call changes nothing. Give `True` to a POST that only reads.
        destructive: A hint to the host that a call may delete or overwrite. Defaults to true for every write.
        idempotent: A hint that a second call changes nothing more. Defaults to true for reads, PUT and DELETE.
        scopes: The OAuth scopes that an agent needs.
        person_only: Refuse an agent that acts for no user. Needs `oauth=`.
        hide: Dotted paths of result fields that a model never gets, such as `"items.cost"`.
        fixed: Values for arguments that a model is not offered and may not send.
        fields: Add the argument `fields`, with which a model asks for only some fields of the result.
        output_schema: With `False`, list no output schema, and check no result against one.
        links: Add `_links` to the result, with the response's `Location`, `Retry-After` and `Link` headers.
        open_world: A hint that a call may reach systems outside your app. Defaults to true.
        confirm: Ask the user before each call. Give `True`, or a question such as `"Refund order {id}?"`.
        preview: Show the record in the question. Needs `confirm`.
        pick: Send the result in pages, and add the argument `pick`, with which a model filters and sorts it.
        edit: Read the record first, and keep the fields that a model leaves out. On by default for a PUT, a PATCH,
            and a POST that updates. Give `False`, `True`, or the procedure name of the GET that reads the record.
        reveal: Dotted paths of credentials that a model does get, or `True` for all of them.
    """
    # Every keyword is a field of ToolDeclaration.
    options = {keyword: value for keyword, value in locals().items() if keyword != "endpoint"}
    if confirm == "":
        raise ConfigurationError("tool(confirm='') has no question. Pass a question, or True to use the title.")
    options |= {"scopes": as_names(scopes), "hide": as_names(hide), "fixed": dict(fixed or {})}
    if not isinstance(reveal, bool | None):
        options["reveal"] = as_names(reveal)
    declaration = ToolDeclaration(**options)
    return cast(Decorated, declaration) if endpoint is None else declaration(endpoint)


@overload
def guard(dependency: bool = True, /) -> Callable[[F], F]: ...
@overload
def guard(dependency: F, /) -> F: ...
def guard(dependency: F | bool = True, /) -> F | Callable[[F], F]:
    """Mark a dependency as an access check. With `@guard(False)`, a listing never runs the dependency."""
    if isinstance(dependency, bool):
        return lambda function: _set_mark(function, _GUARD_MARK, dependency)
    return _set_mark(dependency, _GUARD_MARK, True)


def declared_tool(endpoint: Callable[..., Any]) -> ToolDeclaration | None:
    mark = _get_mark(endpoint, _TOOL_MARK)
    return mark if isinstance(mark, ToolDeclaration) else None


def declared_guard(dependency: Callable[..., Any]) -> bool | None:
    mark = _get_mark(dependency, _GUARD_MARK)
    return mark if isinstance(mark, bool) else None


def _set_mark(function: F, attribute: str, value: object) -> F:
    setattr(function.__func__ if inspect.ismethod(function) else function, attribute, value)
    return function


def _get_mark(function: Callable[..., Any], attribute: str) -> object:
    mark = getattr(function, attribute, None)
    if mark is not None:
        return mark
    if isinstance(function, functools.partial):
        return _get_mark(function.func, attribute)
    if wrapped := getattr(function, "__wrapped__", None):
        return _get_mark(wrapped, attribute)
    return getattr(type(function).__call__, attribute, None)
