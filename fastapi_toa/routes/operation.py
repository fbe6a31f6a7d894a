"""`Operation`, which describes one method of one route for every view, and its `Tool`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from fastapi.routing import APIRoute

from ..declarations import ToolDeclaration
from .effects import Effect, effect_of_write
from .marks import endpoint_of
from .outputs import Output
from .signature import Signature
from .table import RouteNode


@dataclass(frozen=True, kw_only=True)
class Tool:
    """How an operation is offered over MCP."""

    name: str
    title: str
    description: str
    destructive: bool
    idempotent: bool
    # All the scopes that an agent needs.
    scopes: tuple[str, ...]
    person_only: bool
    # False for a tool that a model finds only by search.
    listed: bool
    hide: tuple[str, ...]
    fixed: Mapping[str, Any] = field(repr=False, hash=False)
    # The fixed arguments whose values were given as Pydantic secrets.
    secret_arguments: frozenset[str]
    # Arguments or nested fields, such as `include_secrets` and `permissions`, that a model may not see or send.
    withheld: frozenset[str]
    fields: bool
    output_schema: bool
    links: bool
    open_world: bool | None
    # None for a tool that does not ask the user first.
    question: str | None
    preview: bool
    pick: bool
    edit: str | bool | None
    reveal: tuple[str, ...] | bool
    # Whether the name stays the same when other routes are added.
    name_is_pinned: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation:
    """One method of one route. `procedure` is its procedure name, even if it is not served as a procedure."""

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
    # Why a route that was chosen as a tool is not offered, such as "its path has the word 'token'".
    left_out: str | None = None

    # The fields below are not public.
    # Whether `procedures=` chose this operation.
    selected: bool = field(repr=False, default=False)
    # For a route that is not a tool: the restrictions on its function at any address. An edit's read obeys them.
    restrictions: ToolDeclaration = field(repr=False, default=ToolDeclaration())
    # Why the route cannot be served at all.
    defect: str | None = field(repr=False)
    node: RouteNode = field(repr=False)
    pattern: re.Pattern[str] = field(repr=False)
    # The path variables that may contain slashes.
    spanning_variables: frozenset[str] = field(repr=False)
    # The query parameters that carry an API key.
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
    def effect(self) -> Effect:
        """What the route does: "read", "create", "update", "delete" or "action"."""
        if self.read_only:
            return "read"
        return effect_of_write(self.method, self.function_name, self.path, self.route.status_code)

    @cached_property
    def function_name(self) -> str:
        return str(getattr(endpoint_of(self.route), "__name__", ""))

    @cached_property
    def path_parts(self) -> list[str]:
        """The path split into literal text and variable names, which alternate."""
        return re.split(r"\{(\w+)\}", self.path)

    @cached_property
    def path_variables(self) -> list[str]:
        return self.path_parts[1::2]

    def fill_path(self, values: Mapping[str, str]) -> str:
        """The path with these values in place of its variables. A variable that has no value stays as `{name}`."""
        parts = self.path_parts.copy()
        for index in range(1, len(parts), 2):
            name = parts[index]
            parts[index] = values.get(name, f"{{{name}}}")
        return "".join(parts)

    @cached_property
    def is_always_matched(self) -> bool:
        """Whether no earlier route can match a request for this operation."""
        return self.node.table.is_always_matched(self.node, self.method)

    def __str__(self) -> str:
        return f"{self.method} {self.path}"
