"""Keeps FastMCP's response cache from serving one caller's response to another."""

from __future__ import annotations

import logging
from typing import Any

from fastmcp import FastMCP
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.server.middleware.caching import ResponseCachingMiddleware

from .call import current_request
from .provider import unwrap_own_tool

logger = logging.getLogger("fastapi_toa")


class GuardedCache(Middleware):
    """Wraps FastMCP's cache, and skips it for routes' tools, the tool list and callers with no OAuth token.

    The cache tells callers apart only by their token, and a cached response would skip the route's own checks.
    """

    def __init__(self, server: FastMCP[Any], cache: ResponseCachingMiddleware) -> None:
        self._server = server
        self._cache = cache
        self._has_warned = False

    async def __call__(self, context: MiddlewareContext[Any], call_next: CallNext[Any, Any]) -> Any:
        request = current_request()
        if request and not request.context.bearer:
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    "ResponseCachingMiddleware on toa.mcp is skipped, because it cannot tell callers apart without "
                    "oauth=. Set oauth=, or remove the middleware."
                )
            return await call_next(context)
        if context.method == "tools/list":
            return await call_next(context)
        if context.method == "tools/call":
            tool = await self._server.get_tool(context.message.name)
            # A tool that this URL does not offer may have a response from a call at another URL.
            if tool is None or unwrap_own_tool(tool):
                return await call_next(context)
        return await self._cache(context, call_next)
