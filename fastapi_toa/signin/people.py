"""Asks the app who a user is and which scopes they may grant. Each lookup is a request through its middleware.

Passwords and tokens pass through here, so an exception is logged without its message or its frames' variables.
"""

import asyncio
import logging
import re
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode, urlsplit

from fastapi import Depends, FastAPI, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.types import ASGIApp, Receive, Scope, Send

from ..core import jsontext
from ..core.caller import Caller, Secret, SecretBytes
from ..core.problems import ConfigurationError, Header, Problem, excerpt
from ..http.request import Credentials, OuterRequest
from ..invoke.request import AT_ROUTER, AtRouter, InnerRequest, RawResponse, inner_scope
from ..invoke.response import decompress
from ..oauth.exchange import Exchanger
from ..routes.registry import Catalog
from ..routes.signature import Place
from .forms import FORM, display_text
from .login_response import NoTokenError, SecondStepError, find_access_token
from .settings import SignIn

logger = logging.getLogger("fastapi_toa")

_MAX_RESPONSE_BYTES = 256 * 1024
_MAX_SUBJECT_LENGTH = 512
# The response of Starlette's TrustedHostMiddleware. It points to a proxy problem, so it must not end a grant.
_UNTRUSTED_HOST = b"Invalid host header"
_RESULTS_KEY = "toa.signin.findings"
# The scope keys in which a parent app's middleware stores its signed-in user.
_PARENT_LOGIN_KEYS = ("session", "user", "auth")
_FIELD_LABELS = {"email": "Email", "username": "Username or email"}
_CHECK_EXCHANGE_HINT = (
    "OAuth(exchange=...) must make a token like those of the app's login. Give SignedToken the app's key, algorithm, "
    "audience and issuer, and use claims= for any other claim that the app reads, such as id."
)
_ADD_EXCHANGE_HINT = (
    "Give OAuth an exchange=, such as SignedToken with the app's key, or have subject read current_caller."
)

# The event loop keeps only weak references to tasks.
_running_tasks: set[asyncio.Task[None]] = set()


@dataclass(frozen=True)
class User:
    """A user whom the app has recognised."""

    subject: str
    # The scopes that the user may grant.
    grantable: frozenset[str]
    # None if the app returned no name, or was not asked for one.
    display_name: str | None = None


@dataclass
class _DependencyResults:
    """What `SignIn`'s dependencies returned during one request."""

    has_run: bool = False
    subject: Any = None
    grantable: frozenset[str] = frozenset()
    display_name: Any = None


class AppRefusedError(Exception):
    """The app rejected the credentials. The message gives the reason, for the log."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class SecondStepRequiredError(AppRefusedError):
    """The app's password route asked for more than a password."""


class AppUnavailableError(Exception):
    """The app failed or rate-limited the request, so it neither accepted nor rejected the credentials."""

    def __init__(self, response: RawResponse | None = None) -> None:
        self.is_rate_limited = bool(response and response.status == 429)
        self.headers = [header for header in response.headers if header[0] == b"retry-after"] if response else []


@dataclass(frozen=True)
class PasswordRoute:
    """The app's password route, and the body that it declares."""

    path: str
    content_type: str
    name_field: str
    needs_grant_type: bool

    @property
    def label(self) -> str:
        return _FIELD_LABELS.get(self.name_field.lower()) or self.name_field.replace("_", " ").capitalize()

    def body(self, name: str, password: str) -> SecretBytes:
        fields = {self.name_field: name, "password": password}
        if self.needs_grant_type:
            fields["grant_type"] = "password"
        return SecretBytes(urlencode(fields).encode() if self.content_type == FORM else jsontext.encode(fields))


def find_password_route(catalog: Catalog, path: str) -> PasswordRoute:
    operation = next((op for op in catalog.operations if (op.method, op.path) == ("POST", path)), None)
    if operation is None or operation.defect:
        cause = operation.defect if operation else "the app has no POST route there"
        raise ConfigurationError(f"SignIn(password_path={path!r}): {cause}. Give the whole path, with any prefix.")
    body, arguments = operation.signature.body, operation.signature.arguments
    string_fields = {
        argument.wire_name for argument in arguments if argument.place is Place.FIELD and "string" in argument.types
    }
    required = {argument.wire_name for argument in arguments if argument.required}
    # Some routes give every field a default. Then only a well-known field can be the username.
    names = required - {"password", "grant_type"} or string_fields & _FIELD_LABELS.keys()
    if not body or "password" not in string_fields or len(names) != 1 or not names <= string_fields:
        raise ConfigurationError(
            f"SignIn(password_path={path!r}): the route must take a form or JSON with a `password` string and one "
            f"other required string, but it requires {sorted(required) or 'nothing'}. "
            "For any other login, use login_url=."
        )
    content_type = FORM if body.encoding == "form" else body.media_type
    return PasswordRoute(path, content_type, names.pop(), "grant_type" in required)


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
            results = request.scope[_RESULTS_KEY]
            results.grantable = frozenset(grantable.split() if isinstance(grantable, str) else grantable)
            results.subject, results.has_run = subject, True

        async def read_display_name(request: Request, display_name: Any = Depends(sign_in.display_name)) -> None:
            request.scope[_RESULTS_KEY].display_name = display_name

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


class UserLookup:
    """Finds the user for a password, a token, a cookie or a grant, at one resource.

    Each public method raises AppRefusedError or AppUnavailableError if it cannot return a user.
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
            return self._send(outer, self._scope(outer, headers, post_to=route.path), body, _to_router)

        try:
            # Chunked, because Sentry reports any body that has a Content-Length, including the password.
            response = await post((b"transfer-encoding", b"chunked"))
        except AppRefusedError as refusal:
            if refusal.status != HTTPStatus.LENGTH_REQUIRED:
                raise
            response = await post((b"content-length", b"%d" % len(body)))
        token = _access_token(response, route.path)
        try:
            return await self.by_token(outer, token)
        except AppRefusedError as refusal:
            remedy = "SignIn's subject must accept that token as Authorization: Bearer, and return the user's id."
            logger.warning("%s accepted a password, but its token was rejected: %s. %s", route.path, refusal, remedy)
            raise

    async def by_token(self, outer: OuterRequest, token: str) -> User:
        if not _is_header_safe(token):
            raise AppRefusedError("the token is not valid in an HTTP header")
        return await self._identify_with_display_name(outer, lambda: self._scope(outer, [_bearer_header(token)]))

    async def by_cookies(self, outer: OuterRequest, cookies: bytes) -> User:
        # Keep a parent app's login from these cookies, unless that login may have come from Authorization instead.
        parent_keys = ("session",) if outer.header(b"authorization") else _PARENT_LOGIN_KEYS

        def scope() -> Scope:
            parent_login = {key: outer.scope[key] for key in parent_keys if key in outer.scope}
            return {**self._scope(outer, [(b"cookie", cookies)] if cookies else []), **parent_login}

        return await self._identify_with_display_name(outer, scope)

    async def by_caller(self, outer: OuterRequest, caller: Caller) -> User:
        """Returns the user that the app would see on this caller's tool call, who must be the caller's subject."""
        try:
            headers = [_bearer_header(await self._exchanger.exchange_uncached(caller))] if self._exchanger else []
        except Problem as problem:
            if problem.code == "exchange_refused":
                raise AppRefusedError(f"the exchange raised status {problem.status}", problem.status) from None
            raise AppUnavailableError from None
        user = await self._identify(
            outer, self._scope(outer, headers, caller), self._routes.without_display_name, _DependencyResults()
        )
        if user.subject != caller.subject:
            raise AppRefusedError(f"subject returned {user.subject!r}, which is a different user")
        return user

    async def _identify_with_display_name(self, outer: OuterRequest, new_scope: Callable[[], Scope]) -> User:
        """Identifies the user, with `display_name`. If that dependency may be what failed, retries without it."""
        routes, results = self._routes, _DependencyResults()
        try:
            return await self._identify(outer, new_scope(), routes.with_display_name, results)
        except (AppRefusedError, AppUnavailableError):
            if routes.with_display_name is routes.without_display_name or not results.has_run:
                raise
        user = await self._identify(outer, new_scope(), routes.without_display_name, _DependencyResults())
        logger.warning("SignIn's display_name failed for subject %r, so the pages show no display name", user.subject)
        return user

    async def _identify(self, outer: OuterRequest, scope: Scope, route: APIRoute, results: _DependencyResults) -> User:
        def run_dependencies(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> Any:
            scope.setdefault("router", app.router)
            scope.update({"route": route, "endpoint": route.endpoint, "path_params": {}, _RESULTS_KEY: results})
            return route.app(scope, receive, send)

        await self._send(outer, scope, b"", run_dependencies)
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
            raise AppRefusedError(
                f"subject returned a {type(subject).__name__} that is not a string of 1 to 512 characters"
            )
        return User(str.__str__(subject), results.grantable, display_text(results.display_name) or None)

    def _scope(
        self, outer: OuterRequest, headers: list[Header], caller: Caller | None = None, *, post_to: str | None = None
    ) -> Scope:
        """Builds the ASGI scope of a GET to `survey_path`, or of a POST. Only `headers` and `caller` identify it."""
        forwarded = [header for header in self._forwarded(outer) if header[0] != b"cookie"]
        plain_headers = [(name, bytes(value)) for name, value in headers]
        method, path = ("POST", post_to) if post_to else ("GET", self._routes.path)
        scope = inner_scope(outer, "signin", Credentials(forwarded + plain_headers, caller=caller), method, path, [])
        for key in _PARENT_LOGIN_KEYS:
            scope.pop(key, None)
        return scope

    async def _send(self, outer: OuterRequest, scope: Scope, body: bytes, at_router: AtRouter) -> RawResponse:
        """Sends a request through the app, and returns the response if it is a success."""
        path = scope["path"]
        label = f"Sign-in's {scope['method']} {path}"
        outcomes: list[RawResponse | Problem | None] = []
        is_routed = False

        async def record_outcome(outcome: RawResponse | Problem) -> None:
            outcomes.append(outcome)

        async def enter_router(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
            nonlocal is_routed
            is_routed = True
            try:
                await at_router(app, router, scope, receive, send)
            except Exception as error:
                clear_frame_locals(error)
                raise

        async def whole_app(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                await self._app(scope, receive, send)
            except Exception as error:
                log_failure(label, error)
                outcomes.append(None)  # Even after a response, since a dependency's exit code can fail too.

        scope[AT_ROUTER] = enter_router
        inner = InnerRequest(
            outer, bytes(body), limit=_MAX_RESPONSE_BYTES, seconds=self._timeout, finish=record_outcome
        )
        await _wait_for_request(self._timeout, inner.run(whole_app, scope, label))
        if not outcomes:
            logger.error("%s was not answered within %g seconds (Limits.stream_seconds)", label, self._timeout)
            raise AppUnavailableError
        response = outcomes[0]
        if None in outcomes or not isinstance(response, RawResponse):
            raise AppUnavailableError
        if response.status < 300:
            return response
        if not is_routed and response.body == _UNTRUSTED_HOST:
            logger.error("%s: TrustedHostMiddleware refused the host %r", label, excerpt(outer.header(b"host")))
            raise AppUnavailableError
        # A redirect to the same path, as from http to https, says nothing about the user.
        is_self_redirect = response.status < 400 and urlsplit(response.header(b"location")).path == path
        if response.status >= 500 or response.status in (408, 429) or is_self_redirect:
            logger.warning("%s was answered with status %d", label, response.status)
            raise AppUnavailableError(response)
        if is_routed or scope["method"] == "GET" or response.status == HTTPStatus.LENGTH_REQUIRED:
            logger.info("%s was refused with status %d", label, response.status)
        else:
            # No route has read the password, yet the user is told to check it. CSRF middleware causes this.
            logger.warning("%s was refused by middleware, with status %d", label, response.status)
        raise AppRefusedError(f"the app answered with status {response.status}", response.status)


def _to_router(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
    return router(scope, receive, send)


async def _wait_for_request(seconds: float, request: Coroutine[Any, Any, None]) -> None:
    """Runs a request to the app, and waits at most `seconds` for it.

    A late request keeps running, as it does on a server when its client disconnects. Cancelling would not stop a `def`
    route's thread, and would close the dependencies that the thread is using.
    """
    task = asyncio.create_task(request)
    _running_tasks.add(task)
    task.add_done_callback(_running_tasks.discard)
    try:
        await asyncio.wait([task], timeout=seconds)
    except asyncio.CancelledError:
        task.cancel()
        raise


def _access_token(response: RawResponse, path: str) -> Secret:
    """Returns the token in the password route's response. Raises AppRefusedError if the sign-in failed."""
    try:
        return find_access_token(_take_json(response), response.status)
    except NoTokenError as error:
        logger.warning("%s signed nobody in: %s", path, str(error))
        error_class = SecondStepRequiredError if isinstance(error, SecondStepError) else AppRefusedError
    # Raised outside the `except` block, so that it does not link to the frames that hold the response's tokens.
    raise error_class("the password route returned no access token")


def _take_json(response: RawResponse) -> Any:
    """Returns the body as JSON, or None. Clears the body, since the response may appear in an error report."""
    try:
        decompress(response, _MAX_RESPONSE_BYTES)
        return from_json(response.body)
    except (ValueError, Problem):
        return None
    finally:
        response.body.clear()


def _is_header_safe(token: str) -> bool:
    return bool(re.fullmatch("[!-~]+", token))


def _bearer_header(token: str) -> Header:
    return b"authorization", SecretBytes(b"Bearer " + token.encode())


def _is_valid_subject(subject: Any) -> bool:
    """Whether a subject can be stored. Databases reject a NUL or a lone surrogate."""
    is_text = isinstance(subject, str) and not re.search("[\0\ud800-\udfff]", subject)
    return is_text and bool(subject.strip()) and len(subject) <= _MAX_SUBJECT_LENGTH


def log_failure(label: str, error: BaseException) -> None:
    """Logs an exception without its variables, and without its message, which might quote one."""
    logger.error("%s raised %s\n%s", label, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


def clear_frame_locals(error: BaseException) -> None:
    """Clears the variables in the finished frames of this exception, and of every exception that led to it."""
    pending: list[BaseException | None] = [error]
    seen = {id(None)}
    while pending:
        if (current := pending.pop()) is not None and id(current) not in seen:
            seen.add(id(current))
            traceback.clear_frames(current.__traceback__)
            pending += [current.__cause__, current.__context__]
            pending += current.exceptions if isinstance(current, BaseExceptionGroup) else ()
