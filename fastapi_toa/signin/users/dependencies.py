"""The routes that run `SignIn`'s `subject`, `grantable` and `display_name` dependencies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.routing import APIRoute

from ..settings import SignIn

RESULTS_KEY = "toa.signin.findings"


@dataclass
class DependencyResults:
    """What `SignIn`'s dependencies returned during one request."""

    has_run: bool = False
    subject: Any = None
    grantable: frozenset[str] = frozenset()
    display_name: Any = None


class UserRoutes:
    """Two routes, in no router, that run `SignIn`'s dependencies: one with `display_name` and one without."""

    def __init__(self, app: FastAPI, sign_in: SignIn, default_scopes: frozenset[str], path: str) -> None:
        async def defaults() -> frozenset[str]:
            return default_scopes

        async def identify(
            request: Request,
            subject: Any = Depends(sign_in.subject),
            grantable: Any = Depends(sign_in.grantable or defaults),
        ) -> None:
            results = request.scope[RESULTS_KEY]
            results.grantable = frozenset(grantable.split() if isinstance(grantable, str) else grantable)
            results.subject, results.has_run = subject, True

        async def read_display_name(request: Request, display_name: Any = Depends(sign_in.display_name)) -> None:
            request.scope[RESULTS_KEY].display_name = display_name

        async def endpoint() -> Response:
            return Response(status_code=204, headers={"cache-control": "no-store"})

        def route(*dependencies: Callable[..., Any]) -> APIRoute:
            depends = [Depends(dependency) for dependency in dependencies]
            return APIRoute(
                path, endpoint, dependencies=depends, dependency_overrides_provider=app, include_in_schema=False
            )

        self.path = path
        self.without_display_name = route(identify)
        self.with_display_name = (
            route(identify, read_display_name) if sign_in.display_name else self.without_display_name
        )
