"""Keeps FastMCP's response cache from serving one caller's answer to another."""

from __future__ import annotations

import logging
from typing import Any

from fastmcp import FastMCP
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.server.middleware.caching import ResponseCachingMiddleware

from .call import current_request
from .provider import own_tool_behind

logger = logging.getLogger("fastapi_toa")


class GuardedCache(Middleware):
    """FastMCP's cache tells callers apart by their OAuth token alone, and would answer in a route's place.

    So it never sees a route's tool or the tool list, and sees nothing of a caller who has no such token.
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
                    "ResponseCachingMiddleware on .mcp is left out: without oauth= it cannot tell callers apart."
                )
            return await call_next(context)
        if context.method == "tools/list":
            return await call_next(context)
        if context.method == "tools/call" and own_tool_behind(await self._server.get_tool(context.message.name)):
            return await call_next(context)
        return await self._cache(context, call_next)
