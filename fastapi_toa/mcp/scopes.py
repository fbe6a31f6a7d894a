"""The scopes of the tools, prompts and resources that were added to `toa.mcp`."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastmcp import FastMCP
from fastmcp.server.middleware import AuthMiddleware
from fastmcp.tools import Tool

from ..compat import fastmcp as fastmcp_compat
from ..settings import Settings
from .provider import own_tool_behind

logger = logging.getLogger("fastapi_toa")


class DefaultScopes:
    """The scopes of the tools that were added with no `auth=`: `read_scope` to read, and `write_scope` for the rest."""

    def __init__(self, settings: Settings) -> None:
        self._read_scope = settings.oauth.read_scope if settings.oauth else None
        self._write_scope = settings.oauth.write_scope if settings.oauth else None
        self.apply = bool(self._read_scope or self._write_scope)
        self._warned: set[str] = set()

    def of_search(self, name: str) -> tuple[str, ...]:
        """The scope that the tools behind one of search's usually need."""
        scope = self._write_scope if name == "call_write_tool" else self._read_scope
        return (scope,) if scope else ()

    def of(self, tool: Tool) -> tuple[str, ...] | None:
        """None for a tool that is left out, since a token that may only read could not be kept from it."""
        if not self.apply or tool.auth is not None or own_tool_behind(tool):
            return ()
        if is_read_only(tool):
            return (self._read_scope,) if self._read_scope else ()
        if self._write_scope is None and tool.name not in self._warned:
            self._warned.add(tool.name)
            logger.warning(
                "The tool %s on .mcp is left out: it may write and needs no scope, so a token that may only read "
                "could call it. Set write_scope, give it auth=, or mark it with readOnlyHint.",
                tool.name,
            )
        return (self._write_scope,) if self._write_scope else None


class _ScopeNeed(NamedTuple):
    """The scopes that an added tool, prompt, resource or middleware needs. Middleware has no title.

    `waits_for_step_up` is true for a tool that writes, and that can challenge a client for these scopes.
    """

    title: str | None
    scopes: tuple[str, ...]
    waits_for_step_up: bool = False


def added_tools(server: FastMCP[Any], defaults: DefaultScopes) -> list[tuple[str, tuple[str, ...]]]:
    """The titles of the added tools, prompts and resources, with the scopes that each needs."""
    return [(need.title, need.scopes) for need in _scope_needs(server, defaults) if need.title]


def added_scopes(server: FastMCP[Any], defaults: DefaultScopes, *, step_up: bool) -> list[str]:
    """The scopes that a new client should ask for to use what was added. With step-up it begins by reading."""
    needs = [need for need in _scope_needs(server, defaults) if not (step_up and need.waits_for_step_up)]
    return [scope for need in needs for scope in need.scopes]


def _scope_needs(server: FastMCP[Any], defaults: DefaultScopes) -> Iterator[_ScopeNeed]:
    own_tools = set(map(id, fastmcp_compat.local_tools(server)))
    for component in fastmcp_compat.added_components(server):
        title, auth = component.title or component.name, getattr(component, "auth", None)
        named = fastmcp_compat.scopes_of_checks(auth)
        if not isinstance(component, Tool):
            yield _ScopeNeed(title, named)
            continue
        is_own, writes = id(component) in own_tools, not is_read_only(component)
        yield _ScopeNeed(title, named, writes and is_own and fastmcp_compat.checks_only_scopes(auth))
        # A mounted server keeps its tools' `auth` to itself, so those tools need the default scope as well.
        as_listed = component if is_own else component.model_copy(update={"auth": None})
        yield _ScopeNeed(title, defaults.of(as_listed) or (), writes)
    servers = [each for each in fastmcp_compat.providers_within(server) if isinstance(each, FastMCP)]
    for middleware in (each for inner in servers for each in inner.middleware):
        if isinstance(middleware, AuthMiddleware):
            yield _ScopeNeed(None, fastmcp_compat.scopes_of_checks(middleware.auth))


def is_read_only(tool: Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)
