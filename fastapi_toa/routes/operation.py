"""The one record of a route and method that every view reads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from fastapi.routing import APIRoute

from ..declarations import ToolDeclaration
from .outputs import Output
from .signature import Signature
from .table import RouteNode


@dataclass(frozen=True, kw_only=True)
class Tool:
    """How an operation is offered over MCP. `scopes` are all that the gateway requires of an agent.

    One that is not `listed` is found by search. `question` is None for a tool that does not ask first.
    """

    name: str
    title: str
    description: str
    destructive: bool
    idempotent: bool
    scopes: tuple[str, ...]
    person_only: bool
    listed: bool
    hide: tuple[str, ...]
    fixed: Mapping[str, Any] = field(repr=False, hash=False)
    # The fixed arguments whose values were given as Pydantic secrets.
    secret_arguments: frozenset[str]
    # Boolean arguments, or fields of one, that name secrets. A model is not offered them, and may not send them.
    withheld: frozenset[str]
    fields: bool
    output_schema: bool
    links: bool
    open_world: bool | None
    question: str | None
    preview: bool
    pick: bool
    edit: str | bool | None
    reveal: tuple[str, ...] | bool
    # Whether no other route's arrival can change the name.
    name_is_pinned: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation:
    """One method of one route. `procedure` is its name whether or not it is served as one."""

    method: str
    path: str
    procedure: str
    title: str
    description: str
    tags: tuple[str, ...]
    scopes: tuple[str, ...]
    read_only: bool
    in_schema: bool
    deprecated: bool
    tool: Tool | None = None
    # Why a route that was chosen as a tool is none, such as "its path has the word 'token'".
    left_out: str | None = None

    # The fields below are not public.
    selected: bool = field(repr=False, default=False)
    # For a route that is no tool: the restrictions given at its function's addresses. An edit's read obeys them.
    restrictions: ToolDeclaration = field(repr=False, default=ToolDeclaration())
    defect: str | None = field(repr=False)
    node: RouteNode = field(repr=False)
    pattern: re.Pattern[str] = field(repr=False)
    spanning_variables: frozenset[str] = field(repr=False)
    credential_keys: frozenset[str] = field(repr=False)
    signature: Signature = field(repr=False)
    output: Output = field(repr=False)

    @property
    def route(self) -> APIRoute:
        return cast(APIRoute, self.node.route)

    @property
    def operation_id(self) -> str:
        """The route's `operationId` in the app's OpenAPI document."""
        return self.route.unique_id

    @cached_property
    def path_parts(self) -> list[str]:
        """Literal text and the names of variables, by turns."""
        return re.split(r"\{(\w+)\}", self.path)

    @cached_property
    def has_no_rival(self) -> bool:
        return self.node.table.has_no_rival(self.node, self.method)

    def __str__(self) -> str:
        return f"{self.method} {self.path}"
