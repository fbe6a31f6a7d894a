"""Finds the user for a password, a token, a cookie or a grant. Each lookup is a request to the app."""

import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from ...compat import fastapi as fastapi_compat
from ...core.caller import Caller, SecretBytes
from ...core.problems import Header, Problem
from ...http.request import Credentials, OuterRequest
from ...invoke.request import PARENT_LOGIN_KEYS, RawResponse, inner_scope
from ...oauth.exchange import Exchanger
from ..forms import display_text
from .app_request import send_to_app
from .dependencies import RESULTS_KEY, DependencyResults, UserRoutes
from .errors import AppRefusedError, AppUnavailableError
from .password_route import PasswordRoute, read_access_token

logger = logging.getLogger("fastapi_toa")

_MAX_SUBJECT_LENGTH = 512
_CHECK_EXCHANGE_HINT = (
    "OAuth(exchange=...) must make a token like those of the app's login. Give SignedToken the app's key, algorithm, "
    "audience and issuer, and use claims= for any other claim that the app reads, such as id."
)
_ADD_EXCHANGE_HINT = (
    "Give OAuth an exchange=, such as SignedToken with the app's key, or have subject read current_caller."
)


@dataclass(frozen=True)
class User:
    """A user whom the app has recognised."""

    subject: str
    # The scopes that the user may grant.
    grantable: frozenset[str]
    # None if the app returned no name, or was not asked for one.
    display_name: str | None = None


class UserLookup:
    """Finds the user for a password, a token, a cookie or a grant, at one resource.

    Each public method raises AppRefusedError or AppUnavailableError if the app refuses or fails.
    """

    def __init__(
        self,
        app: FastAPI,
        routes: UserRoutes,
        exchanger: Exchanger | None,
        *,
        forwarded: Callable[[OuterRequest], list[Header]],
        timeout: float,
    ) -> None:
        """`forwarded` returns the request headers that the app receives on a tool call.

        The app has `timeout` seconds to respond to each request.
        """
        self._app = app
        self._routes = routes
        self._exchanger = exchanger
        self._forwarded = forwarded
        self._timeout = timeout
        # Logged when the app accepts a user's own login but not their agent.
        self.exchange_remedy = _CHECK_EXCHANGE_HINT if exchanger else _ADD_EXCHANGE_HINT

    async def by_password(self, outer: OuterRequest, route: PasswordRoute, name: str, password: str) -> User:
        body = route.body(name, password)

        def post(length_header: Header) -> Awaitable[RawResponse]:
            headers = [(b"content-type", route.content_type.encode()), length_header]
            scope = self._scope(outer, headers, post_to=route.path)
            return send_to_app(self._app, outer, scope, body, _to_router, seconds=self._timeout)

        try:
            # Chunked, because Sentry reports any body that has a Content-Length, including the password.
            response = await post((b"transfer-encoding", b"chunked"))
        except AppRefusedError as refusal:
            if refusal.status != HTTPStatus.LENGTH_REQUIRED:
                raise
            response = await post((b"content-length", b"%d" % len(body)))
        token = read_access_token(response, route.path)
        try:
            return await self.by_token(outer, token)
        except AppRefusedError as refusal:
            remedy = "SignIn's subject must accept that token as Authorization: Bearer, and return the user's id."
            logger.warning(
                "%s accepted a password, but its token did not sign the user in: %s. %s", route.path, refusal, remedy
            )
            raise

    async def by_token(self, outer: OuterRequest, token: str) -> User:
        if not _is_header_safe(token):
            raise AppRefusedError("the token is not valid in an HTTP header")
        return await self._identify_with_display_name(outer, lambda: self._scope(outer, [_bearer_header(token)]))

    async def by_cookies(self, outer: OuterRequest, cookies: bytes) -> User:
        # Keep a parent app's login from these cookies, unless that login may have come from Authorization instead.
        parent_keys = ("session",) if outer.header(b"authorization") else PARENT_LOGIN_KEYS

        def scope() -> Scope:
            parent_login = {key: outer.scope[key] for key in parent_keys if key in outer.scope}
            return {**self._scope(outer, [(b"cookie", cookies)] if cookies else []), **parent_login}

        return await self._identify_with_display_name(outer, scope)

    async def agent_credentials(self, outer: OuterRequest, caller: Caller) -> Credentials:
        """Returns the credentials that the app would receive with this caller's tool call."""
        try:
            headers = [_bearer_header(await self._exchanger.exchange_uncached(caller))] if self._exchanger else []
        except Problem as problem:
            if problem.code == "exchange_refused":
                raise AppRefusedError(f"the exchange raised status {problem.status}", problem.status) from None
            raise AppUnavailableError from None
        return self._credentials(outer, headers, caller)

    async def by_agent(self, outer: OuterRequest, credentials: Credentials, subject: str) -> User:
        """Returns the user that the app sees in `agent_credentials`, who must have this subject."""
        scope = inner_scope(outer, "signin", credentials, "GET", self._routes.path, [])
        user = await self._identify(outer, scope, self._routes.without_display_name, DependencyResults())
        if user.subject != subject:
            raise AppRefusedError(f"subject returned {user.subject!r}, which is a different user")
        return user

    async def _identify_with_display_name(self, outer: OuterRequest, new_scope: Callable[[], Scope]) -> User:
        """Identifies the user, with `display_name`. If that dependency may be what failed, retries without it."""
        routes, results = self._routes, DependencyResults()
        try:
            return await self._identify(outer, new_scope(), routes.with_display_name, results)
        except (AppRefusedError, AppUnavailableError):
            if routes.with_display_name is routes.without_display_name or not results.has_run:
                raise
        user = await self._identify(outer, new_scope(), routes.without_display_name, DependencyResults())
        logger.warning("SignIn's display_name failed for subject %r, so the pages show no display name", user.subject)
        return user

    async def _identify(self, outer: OuterRequest, scope: Scope, route: APIRoute, results: DependencyResults) -> User:
        def run_dependencies(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> Any:
            fastapi_compat.note_router(scope, app)
            scope.update({"route": route, "endpoint": route.endpoint, "path_params": {}, RESULTS_KEY: results})
            return route.app(scope, receive, send)

        await send_to_app(self._app, outer, scope, b"", run_dependencies, seconds=self._timeout)
        if not results.has_run:
            logger.error(
                "Middleware responded to sign-in's request for %s before it reached the router. See survey_path=.",
                route.path,
            )
            raise AppUnavailableError
        subject = results.subject
        if not _is_valid_subject(subject):
            if subject and not isinstance(subject, str):
                # Under login_url, the only other sign of this is a login page that comes up again and again.
                logger.error("SignIn's subject returned a %s. Convert the id with str().", type(subject).__name__)
            expected = f"a string of 1 to {_MAX_SUBJECT_LENGTH} characters"
            raise AppRefusedError(f"subject returned a {type(subject).__name__} that is not {expected}")
        return User(str.__str__(subject), results.grantable, display_text(results.display_name) or None)

    def _credentials(self, outer: OuterRequest, headers: list[Header], caller: Caller | None = None) -> Credentials:
        forwarded = [header for header in self._forwarded(outer) if header[0] != b"cookie"]
        plain_headers = [(name, bytes(value)) for name, value in headers]
        return Credentials(forwarded + plain_headers, caller=caller)

    def _scope(self, outer: OuterRequest, headers: list[Header], *, post_to: str | None = None) -> Scope:
        """Builds the ASGI scope of a GET to `survey_path`, or of a POST. Only `headers` identify the user."""
        method, path = ("POST", post_to) if post_to else ("GET", self._routes.path)
        scope = inner_scope(outer, "signin", self._credentials(outer, headers), method, path, [])
        for key in PARENT_LOGIN_KEYS:
            scope.pop(key, None)
        return scope


def _to_router(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
    return router(scope, receive, send)


def _is_header_safe(token: str) -> bool:
    return bool(re.fullmatch("[!-~]+", token))


def _bearer_header(token: str) -> Header:
    return b"authorization", SecretBytes(b"Bearer " + token.encode())


def _is_valid_subject(subject: Any) -> bool:
    """Whether a subject can be stored. Databases reject a NUL or a lone surrogate."""
    is_text = isinstance(subject, str) and not re.search("[\0\ud800-\udfff]", subject)
    return is_text and bool(subject.strip()) and len(subject) <= _MAX_SUBJECT_LENGTH
