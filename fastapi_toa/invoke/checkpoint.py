"""Puts a checkpoint before each router, where an in-process request can be checked or stopped."""

from __future__ import annotations

from collections.abc import Awaitable

from fastapi.applications import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from ..compat import fastapi as fastapi_compat
from ..routes.table import RouteTable
from .request import AT_ROUTER, AtRouter


class _Checkpoint:
    """Runs between an app's last middleware and its router, and calls the scope's `AT_ROUTER` function."""

    def __init__(self, owner: FastAPI, app: ASGIApp) -> None:
        self._owner = owner
        self.app = app

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        hook: AtRouter | None = scope.get(AT_ROUTER)
        return self.app(scope, receive, send) if hook is None else hook(self._owner, self.app, scope, receive, send)


def install_checkpoints(root: RouteTable) -> None:
    for table in (root, *(node.mounted for node in root.walk() if node.mounted)):
        fastapi_compat.wrap_router(table.app, _Checkpoint)
