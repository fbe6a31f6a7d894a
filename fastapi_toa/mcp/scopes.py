"""Finds the scopes of the tools, prompts and resources that were added to `toa.mcp`."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastmcp import FastMCP
from fastmcp.server.middleware import AuthMiddleware
from fastmcp.tools import Tool

from ..compat import fastmcp as fastmcp_compat
from ..settings import Settings
from .provider import unwrap_own_tool

logger = logging.getLogger("fastapi_toa")


class DefaultScopes:
    """The scopes of the tools that were added with no `auth=`: `read_scope` to read, and `write_scope` for the rest."""

    def __init__(self, settings: Settings) -> None:
        self._read_scope = settings.oauth.read_scope if settings.oauth else None
        self._write_scope = settings.oauth.write_scope if settings.oauth else None
        self.enabled = bool(self._read_scope or self._write_scope)
        self._warned: set[str] = set()

    def for_built_in_tool(self, name: str) -> tuple[str, ...]:
        """Returns the scope that the tools behind a search tool or `show_result` usually need."""
        scope = self._write_scope if name == "call_write_tool" else self._read_scope
        return (scope,) if scope else ()

    def for_tool(self, tool: Tool) -> tuple[str, ...] | None:
        """Returns a tool's default scopes. None means hide the tool, because a read-only token could call it."""
        if not self.enabled or tool.auth is not None or unwrap_own_tool(tool):
            return ()
        if is_read_only(tool):
            return (self._read_scope,) if self._read_scope else ()
        if self._write_scope is None and tool.name not in self._warned:
            self._warned.add(tool.name)
            logger.warning(
                "The tool %s on toa.mcp is not offered. It may write but requires no scope, so a read-only token "
                "could call it. Set write_scope, give the tool auth=, or mark the tool with readOnlyHint.",
                tool.name,
            )
        return (self._write_scope,) if self._write_scope else None


class _ScopeRequirement(NamedTuple):
    """The scopes that an added tool, prompt, resource or middleware requires."""

    # None for middleware.
    title: str | None
    scopes: tuple[str, ...]
    # True for a tool that is not marked as read-only.
    writes: bool = False
    # True for a tool that writes and can challenge the client for these scopes later.
    waits_for_step_up: bool = False


def added_tools(server: FastMCP[Any], defaults: DefaultScopes) -> list[tuple[str, tuple[str, ...]]]:
    """The titles of the added tools, prompts and resources, with the scopes that each needs."""
    return [
        (requirement.title, requirement.scopes) for requirement in _requirements(server, defaults) if requirement.title
    ]


def added_scopes(server: FastMCP[Any], defaults: DefaultScopes, *, step_up: bool, read_only: bool = False) -> list[str]:
    """The scopes that a new client should request for what was added. With step-up, writes are left for later."""
    requirements = [
        requirement
        for requirement in _requirements(server, defaults)
        if not (step_up and requirement.waits_for_step_up) and not (read_only and requirement.writes)
    ]
    return [scope for requirement in requirements for scope in requirement.scopes]


def _requirements(server: FastMCP[Any], defaults: DefaultScopes) -> Iterator[_ScopeRequirement]:
    local_ids = set(map(id, fastmcp_compat.local_tools(server)))
    for component in fastmcp_compat.added_components(server):
        title, auth = component.title or component.name, getattr(component, "auth", None)
        declared = fastmcp_compat.scopes_of_checks(auth)
        if not isinstance(component, Tool):
            yield _ScopeRequirement(title, declared)
            continue
        is_local, writes = id(component) in local_ids, not is_read_only(component)
        can_wait = writes and is_local and fastmcp_compat.checks_only_scopes(auth)
        yield _ScopeRequirement(title, declared, writes=writes, waits_for_step_up=can_wait)
        # A mounted server does not expose its tools' `auth`, so those tools also need the default scope.
        as_listed = component if is_local else component.model_copy(update={"auth": None})
        yield _ScopeRequirement(title, defaults.for_tool(as_listed) or (), writes=writes, waits_for_step_up=writes)
    for provider in fastmcp_compat.providers_within(server):
        if isinstance(provider, FastMCP):
            for middleware in provider.middleware:
                if isinstance(middleware, AuthMiddleware):
                    yield _ScopeRequirement(None, fastmcp_compat.scopes_of_checks(middleware.auth))


def is_read_only(tool: Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)
