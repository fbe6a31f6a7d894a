"""Asks the app who a person is and what they may grant. Each question is a request through its middleware.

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
from .login_response import NoTokenError, SecondStepError, access_token_in
from .settings import SignIn

logger = logging.getLogger("fastapi_toa")

_LONGEST_ANSWER = 256 * 1024
_LONGEST_SUBJECT = 512
# The answer of Starlette's TrustedHostMiddleware. It is about the proxy's set-up, and must end no grant.
_UNTRUSTED_HOST = b"Invalid host header"
_FINDINGS = "toa.signin.findings"
# Where the middleware of a parent app notes whom it has signed in.
_PARENTS_LOGIN = ("session", "user", "auth")
_LABELS = {"email": "Email", "username": "Username or email"}
_CHECK_EXCHANGE = (
    "OAuth(exchange=...) must make a token like those of the app's login. Give SignedToken the app's key, algorithm, "
    "audience and issuer, and use claims= for any other claim that the app reads, such as id."
)
_ADD_EXCHANGE = "Give OAuth an exchange=, such as SignedToken with the app's key, or have subject read current_caller."

# The event loop keeps only weak references to tasks.
_running: set[asyncio.Task[None]] = set()


@dataclass(frozen=True)
class Person:
    """Whom the app recognised. `display_name` is None where the app gave none, or was not asked for it."""

    subject: str
    grantable: frozenset[str]
    display_name: str | None = None


@dataclass
class _Findings:
    """What the app's dependencies gave during one request."""

    has_run: bool = False
    subject: Any = None
    grantable: frozenset[str] = frozenset()
    display_name: Any = None


class AppRefusedError(Exception):
    """The app said no. The message says how, for the log."""

    def __init__(self, how: str, status: int | None = None) -> None:
        super().__init__(how)
        self.status = status


class SecondStepRequiredError(AppRefusedError):
    """The app's password route asked for more than a password."""


class UnansweredError(Exception):
    """The app failed, or limits the rate, so it said neither yes nor no."""

    def __init__(self, response: RawResponse | None = None) -> None:
        self.is_rate_limited = bool(response and response.status == 429)
        self.headers = [each for each in response.headers if each[0] == b"retry-after"] if response else []


@dataclass(frozen=True)
class PasswordRoute:
    """The app's password route, and the body that it declares."""

    path: str
    content_type: str
    name_field: str
    needs_grant_type: bool

    @property
    def label(self) -> str:
        return _LABELS.get(self.name_field.lower()) or self.name_field.replace("_", " ").capitalize()

    def body(self, name: str, password: str) -> SecretBytes:
        fields = {self.name_field: name, "password": password}
        if self.needs_grant_type:
            fields["grant_type"] = "password"
        return SecretBytes(urlencode(fields).encode() if self.content_type == FORM else jsontext.encode(fields))


def find_password_route(catalog: Catalog, path: str) -> PasswordRoute:
    operation = next((each for each in catalog.operations if (each.method, each.path) == ("POST", path)), None)
    if operation is None or operation.defect:
        cause = operation.defect if operation else "the app has no POST route there"
        raise ConfigurationError(f"SignIn(password_path={path!r}): {cause}. Give the whole path, with any prefix.")
    body, arguments = operation.signature.body, operation.signature.arguments
    texts = {each.wire_name for each in arguments if each.place is Place.FIELD and "string" in each.types}
    required = {each.wire_name for each in arguments if each.required}
    # Some routes give every field a default. Then only a well-known name can be the person's.
    names = required - {"password", "grant_type"} or texts & _LABELS.keys()
    if not body or "password" not in texts or len(names) != 1 or not names <= texts:
        raise ConfigurationError(
            f"SignIn(password_path={path!r}): the route must take a form or JSON with the text `password` and one "
            f"other required text, but requires {sorted(required) or 'nothing'}. For any other login, use login_url=."
        )
    content_type = FORM if body.encoding == "form" else body.media_type
    return PasswordRoute(path, content_type, names.pop(), "grant_type" in required)


class PersonRoutes:
    """Two routes that are in no router. Each runs `SignIn`'s dependencies, one with `display_name` and one without."""

    def __init__(self, app: FastAPI, sign_in: SignIn, default_scopes: frozenset[str], path: str) -> None:
        async def defaults() -> frozenset[str]:
            return default_scopes

        async def identify(
            request: Request,
            subject: Any = Depends(sign_in.subject),
            grantable: Any = Depends(sign_in.grantable or defaults),
        ) -> None:
            findings = request.scope[_FINDINGS]
            findings.grantable = frozenset(grantable.split() if isinstance(grantable, str) else grantable)
            findings.subject, findings.has_run = subject, True

        async def name(request: Request, display_name: Any = Depends(sign_in.display_name)) -> None:
            request.scope[_FINDINGS].display_name = display_name

        async def answer() -> Response:
            return Response(status_code=204, headers={"cache-control": "no-store"})

        def route(*dependencies: Callable[..., Any]) -> APIRoute:
            needs = [Depends(each) for each in dependencies]
            return APIRoute(
                path, answer, dependencies=needs, dependency_overrides_provider=app, include_in_schema=False
            )

        self.path = path
        self.plain = route(identify)
        self.named = route(identify, name) if sign_in.display_name else self.plain


class People:
    """Finds the person behind a password, a token, a cookie or a grant, at one resource.

    Each public method raises AppRefusedError or UnansweredError where it has no person to give.
    """

    def __init__(
        self,
        app: FastAPI,
        routes: PersonRoutes,
        exchanger: Exchanger | None,
        *,
        forwarded: Callable[[OuterRequest], list[Header]],
        seconds: float,
    ) -> None:
        """`forwarded` gives those of a request's headers that the app is shown on a tool call.

        The app has `seconds` to answer each request.
        """
        self._app = app
        self._routes = routes
        self._exchanger = exchanger
        self._forwarded = forwarded
        self._seconds = seconds
        # For the log, when the app accepts a user's own login but not their agent.
        self.exchange_remedy = _CHECK_EXCHANGE if exchanger else _ADD_EXCHANGE

    async def with_password(self, outer: OuterRequest, route: PasswordRoute, name: str, password: str) -> Person:
        body = route.body(name, password)

        def post(framing: Header) -> Awaitable[RawResponse]:
            headers = [(b"content-type", route.content_type.encode()), framing]
            return self._send(outer, self._scope(outer, headers, post_to=route.path), body, _to_router)

        try:
            # Sentry puts a body of stated length in its reports and spans, password and all.
            response = await post((b"transfer-encoding", b"chunked"))
        except AppRefusedError as refusal:
            if refusal.status != HTTPStatus.LENGTH_REQUIRED:
                raise
            response = await post((b"content-length", b"%d" % len(body)))
        token = _access_token(response, route.path)
        try:
            return await self.with_token(outer, token)
        except AppRefusedError as refusal:
            remedy = "SignIn's subject must accept that token as Authorization: Bearer, and return the user's id."
            logger.warning("%s took a password, but its token signed nobody in: %s. %s", route.path, refusal, remedy)
            raise

    async def with_token(self, outer: OuterRequest, token: str) -> Person:
        if not _is_token(token):
            raise AppRefusedError("the token cannot stand in a header")
        return await self._ask_with_name(outer, lambda: self._scope(outer, [_bearer(token)]))

    async def with_cookies(self, outer: OuterRequest, cookies: bytes) -> Person:
        # What a parent app made of these cookies holds, unless it may have read Authorization instead.
        kept = ("session",) if outer.header(b"authorization") else _PARENTS_LOGIN

        def scope() -> Scope:
            parents = {key: outer.scope[key] for key in kept if key in outer.scope}
            return {**self._scope(outer, [(b"cookie", cookies)] if cookies else []), **parents}

        return await self._ask_with_name(outer, scope)

    async def behind(self, outer: OuterRequest, caller: Caller) -> Person:
        """Whom the app would see on this caller's tool call, which must be the caller's own subject."""
        try:
            headers = [_bearer(await self._exchanger.exchange_uncached(caller))] if self._exchanger else []
        except Problem as problem:
            if problem.code == "exchange_refused":
                raise AppRefusedError(f"the exchange raised status {problem.status}", problem.status) from None
            raise UnansweredError from None
        person = await self._ask(outer, self._scope(outer, headers, caller), self._routes.plain, _Findings())
        if person.subject != caller.subject:
            raise AppRefusedError(f"subject gave {person.subject!r}, who is someone else")
        return person

    async def _ask_with_name(self, outer: OuterRequest, new_scope: Callable[[], Scope]) -> Person:
        """Asks for `display_name` too. If that may be what failed, asks again without it."""
        routes, findings = self._routes, _Findings()
        try:
            return await self._ask(outer, new_scope(), routes.named, findings)
        except (AppRefusedError, UnansweredError):
            if routes.named is routes.plain or not findings.has_run:
                raise
        person = await self._ask(outer, new_scope(), routes.plain, _Findings())
        logger.warning("SignIn's display_name failed for subject %r, so the pages do without it", person.subject)
        return person

    async def _ask(self, outer: OuterRequest, scope: Scope, route: APIRoute, findings: _Findings) -> Person:
        def run_dependencies(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> Any:
            scope.setdefault("router", app.router)
            scope.update({"route": route, "endpoint": route.endpoint, "path_params": {}, _FINDINGS: findings})
            return route.app(scope, receive, send)

        await self._send(outer, scope, b"", run_dependencies)
        if not findings.has_run:
            logger.error("Sign-in's request for %s was answered before the router. See survey_path=.", route.path)
            raise UnansweredError
        subject = findings.subject
        if not _is_subject(subject):
            if subject and not isinstance(subject, str):
                # Under login_url, the only other sign of this is a login page that comes up again and again.
                logger.error("SignIn's subject gave a %s. Give the id as text, with str().", type(subject).__name__)
            raise AppRefusedError(f"subject gave a {type(subject).__name__} that is not text of 1 to 512 characters")
        return Person(str.__str__(subject), findings.grantable, display_text(findings.display_name) or None)

    def _scope(
        self, outer: OuterRequest, headers: list[Header], caller: Caller | None = None, *, post_to: str | None = None
    ) -> Scope:
        """A GET at `survey_path`, or a POST. Only `headers` and `caller` say who it is from."""
        forwarded = [each for each in self._forwarded(outer) if each[0] != b"cookie"]
        plain = [(name, bytes(value)) for name, value in headers]
        method, path = ("POST", post_to) if post_to else ("GET", self._routes.path)
        scope = inner_scope(outer, "signin", Credentials(forwarded + plain, caller=caller), method, path, [])
        for key in _PARENTS_LOGIN:
            scope.pop(key, None)
        return scope

    async def _send(self, outer: OuterRequest, scope: Scope, body: bytes, at_router: AtRouter) -> RawResponse:
        """The app's answer, if it is a success."""
        path = scope["path"]
        label = f"Sign-in's {scope['method']} {path}"
        outcomes: list[RawResponse | Problem | None] = []
        is_routed = False

        async def keep(outcome: RawResponse | Problem) -> None:
            outcomes.append(outcome)

        async def meet(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
            nonlocal is_routed
            is_routed = True
            try:
                await at_router(app, router, scope, receive, send)
            except Exception as error:
                clear_variables(error)
                raise

        async def whole_app(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                await self._app(scope, receive, send)
            except Exception as error:
                log_failure(label, error)
                outcomes.append(None)  # Even after a response: a dependency's exit code counts too.

        scope[AT_ROUTER] = meet
        inner = InnerRequest(outer, bytes(body), limit=_LONGEST_ANSWER, seconds=self._seconds, finish=keep)
        await _run_for(self._seconds, inner.run(whole_app, scope, label))
        if not outcomes:
            logger.error("%s was not answered within %g seconds (Limits.stream_seconds)", label, self._seconds)
            raise UnansweredError
        response = outcomes[0]
        if None in outcomes or not isinstance(response, RawResponse):
            raise UnansweredError
        if response.status < 300:
            return response
        if not is_routed and response.body == _UNTRUSTED_HOST:
            logger.error("%s: TrustedHostMiddleware refused the host %r", label, excerpt(outer.header(b"host")))
            raise UnansweredError
        # A redirect to the same path, as from http to https, says nothing about the person.
        is_moved = response.status < 400 and urlsplit(response.header(b"location")).path == path
        if response.status >= 500 or response.status in (408, 429) or is_moved:
            logger.warning("%s was answered with status %d", label, response.status)
            raise UnansweredError(response)
        if is_routed or scope["method"] == "GET" or response.status == HTTPStatus.LENGTH_REQUIRED:
            logger.info("%s was refused with status %d", label, response.status)
        else:
            # The person is told to check their password, which no route has read. CSRF middleware does this.
            logger.warning("%s was refused by middleware, with status %d", label, response.status)
        raise AppRefusedError(f"the app answered with status {response.status}", response.status)


def _to_router(app: FastAPI, router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
    return router(scope, receive, send)


async def _run_for(seconds: float, request: Coroutine[Any, Any, None]) -> None:
    """Runs a request to the app, and waits at most `seconds` for it.

    A late request runs on, as it does on a server when its client leaves. Cancelling would not stop a `def` route's
    thread, and would close the dependencies that the thread is using.
    """
    task = asyncio.create_task(request)
    _running.add(task)
    task.add_done_callback(_running.discard)
    try:
        await asyncio.wait([task], timeout=seconds)
    except asyncio.CancelledError:
        task.cancel()
        raise


def _access_token(response: RawResponse, path: str) -> Secret:
    """The token in the password route's response. Raises AppRefusedError unless the sign-in succeeded."""
    try:
        return access_token_in(_take_json(response), response.status)
    except NoTokenError as error:
        logger.warning("%s signed nobody in: %s", path, str(error))
        refusal = SecondStepRequiredError if isinstance(error, SecondStepError) else AppRefusedError
    # Raised out here, so that it does not lead to the frames that hold the response's tokens.
    raise refusal("the password route gave no access token")


def _take_json(response: RawResponse) -> Any:
    """The body as JSON, or None. Empties the response, which may yet be shown in an error report."""
    try:
        decompress(response, _LONGEST_ANSWER)
        return from_json(response.body)
    except (ValueError, Problem):
        return None
    finally:
        response.body.clear()


def _is_token(token: str) -> bool:
    return bool(re.fullmatch("[!-~]+", token))


def _bearer(token: str) -> Header:
    return b"authorization", SecretBytes(b"Bearer " + token.encode())


def _is_subject(subject: Any) -> bool:
    """No database holds a NUL or half of a surrogate pair."""
    is_text = isinstance(subject, str) and not re.search("[\0\ud800-\udfff]", subject)
    return is_text and bool(subject.strip()) and len(subject) <= _LONGEST_SUBJECT


def log_failure(what: str, error: BaseException) -> None:
    """Logs an exception without its variables, and without its message, which might quote one."""
    logger.error("%s raised %s\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


def clear_variables(error: BaseException) -> None:
    """Empty the finished frames of this exception, and of all that led to it."""
    pending: list[BaseException | None] = [error]
    seen = {id(None)}
    while pending:
        if (each := pending.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            traceback.clear_frames(each.__traceback__)
            pending += [each.__cause__, each.__context__]
            pending += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
