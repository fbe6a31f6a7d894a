"""The consent page: validates a client's authorization request, and asks the user to allow or deny it."""

import json
import re
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from starlette.responses import Response

from ...core.audit import audit_event
from ...core.problems import Problem
from ..addresses import host_of, redirect_matches, with_query
from ..forms import FormFields, invalid_request, oauth_error, read_form, read_query
from ..protocol.clients import ClientInfo
from ..protocol.endpoints import check_resource, oauth_error_body
from ..protocol.grants import Consent, NotGrantedError
from ..scopes import Scopes
from ..store.approvals import Nonces
from ..store.grants import Grant, hash_of
from ..store.tables import grants
from ..tenant import Tenant
from .browser import Browser, LoginSession, Message
from .login import Login, sign_in_error_message
from .render import PageRenderer, see_other

# How long a browser remembers the unticked boxes, and the grants that it has created.
_COOKIE_SECONDS = 24 * 3600
_MAX_REMEMBERED_GRANTS = 10


@dataclass(frozen=True)
class AuthorizationRequest:
    """A validated request. It is sealed in the form, so an anonymous request stores nothing on the server."""

    client: ClientInfo
    redirect_uri: str
    state: str | None
    code_challenge: str
    scopes: list[str]

    @classmethod
    def of(cls, sealed: dict[str, Any]) -> Self:
        return cls(ClientInfo(**sealed.pop("client")), **sealed)

    @property
    def key(self) -> str:
        """An id for this request, which is the same each time that its page is opened."""
        return hash_of(json.dumps(asdict(self)))[:24]

    @property
    def unticked_cookie(self) -> str:
        """The name of the cookie that holds the indexes of the scopes that the user has unticked."""
        return f"unticked_{self.key}"


class CoveredTool(NamedTuple):
    """A tool that a scope lets an agent call."""

    title: str
    deletes: bool


class AuthorizePage:
    """The `authorize` page. `tools_for` returns the tools that a scope covers."""

    def __init__(
        self,
        tenant: Tenant,
        pages: PageRenderer,
        login: Login,
        scopes: Scopes,
        tools_for: Callable[[str], list[CoveredTool]],
    ) -> None:
        self._tenant = tenant
        self._pages = pages
        self._login = login
        self._scopes = scopes
        self._tools_for = tools_for

    async def page(self, browser: Browser) -> Response:
        query = read_query(browser.outer)
        if browser.is_post:
            return await self._decide(browser, await read_form(browser.outer))
        client = await self._tenant.clients.find(query.require("client_id"))
        if client is None:
            detail = "The program that sent you here is not registered. Remove the connection and add it again."
            raise Problem(400, detail)
        redirect_uri, state = _redirect_uri(client, query.get("redirect_uri")), query.get("state")
        try:
            challenge, scopes = self._validate_request(query), self._scopes.offered(query.get("scope"))
        except Problem as problem:
            # Anyone can register any redirect URI, so this would be an open redirect (RFC 9700, 4.11.2).
            if not client.is_verified:
                raise
            return see_other(self._client_redirect_url(redirect_uri, state, **oauth_error_body(problem)))
        if not await self._login.load_session(browser) and not self._login.password_route:
            return self._login.ask(browser)
        return await self._show(browser, AuthorizationRequest(client, redirect_uri, state, challenge, scopes))

    def _validate_request(self, query: FormFields) -> str:
        """Validates an authorization request, and returns its PKCE challenge."""
        if query.require("response_type") != "code":
            raise oauth_error("unsupported_response_type", "response_type must be code.")
        if query.get("response_mode") not in (None, "query") or query.get("request") or query.get("request_uri"):
            raise invalid_request("Send plain parameters, and take the response in the query.")
        challenge = query.get("code_challenge") or ""
        if query.get("code_challenge_method") != "S256" or not re.fullmatch("[A-Za-z0-9_-]{43}", challenge):
            raise invalid_request("PKCE is required: send a code_challenge, with code_challenge_method=S256.")
        check_resource(query, self._tenant.oauth)
        return challenge

    async def _show(self, browser: Browser, request: AuthorizationRequest) -> Response:
        session = browser.session
        if session and self._login.password_route and session.consent != request.key:
            session = None  # Each authorization request needs the password again.
        offered = self._scopes.filter_grantable(request.scopes, session.grantable) if session else request.scopes
        unticked = browser.cookie(request.unticked_cookie).split(".")
        sealed = browser.seal_form(
            "authorize",
            request=asdict(request),
            subject=session and session.subject,
            offered=offered,
            # Chosen now, so that a form which is sent twice makes one grant.
            grant_id=secrets.token_hex(16),
        )
        return self._pages.show(
            browser,
            "authorize",
            sealed=sealed,
            request=request,
            is_verified=request.client.is_verified_at(request.redirect_uri),
            is_connected=bool(await self._earlier_grants(browser, request)),
            offered=offered,
            ticked=[scope for index, scope in enumerate(request.scopes) if str(index) not in unticked],
            tools_for=self._tools_for,
            cookie=browser.script_cookie(request.unticked_cookie, _COOKIE_SECONDS),
            route=None if session else self._login.password_route,
        )

    async def _show_again(self, browser: Browser, request: AuthorizationRequest, message: Message) -> Response:
        return self._pages.redirect_with_message(browser, message) or await self._show(browser, request)

    async def _decide(self, browser: Browser, form: FormFields) -> Response:
        # Open the form without its age limit first, so that the ticks are saved even if the form has expired.
        sealed = browser.open_form("authorize", form, consequence="your answer was not taken", seconds=None)
        request = AuthorizationRequest.of(sealed["request"])
        ticked = [scope for scope in sealed["offered"] if scope in form.get_all("scope")]
        _save_unticked(browser, request, ticked)
        browser.open_form("authorize", form, consequence="your answer was not taken")
        is_allowed = read_decision(form) == "allow"
        await self._login.load_session(browser)
        if not is_allowed:
            return await self._deny(browser, request)
        if (route := self._login.password_route) and not sealed["subject"]:
            try:
                self._login.set_consent_key(browser, await self._login.by_password(browser, route, form), request.key)
            except Problem as problem:
                return await self._show_again(browser, request, sign_in_error_message(problem, form))
        if (session := browser.session) is None:
            message = Message("Your sign-in had ended, so nothing was allowed. Decide again.", 403)
            if self._login.password_route:
                return await self._show_again(browser, request, message)
            browser.flash(message, browser.address)
            return self._login.redirect_to_login_url(browser, browser.address)
        try:
            if sealed["subject"] not in (None, session.subject):
                raise Problem(409, "Someone else is signed in now. Check the account and decide again.")
            if ungrantable := self._describe_ungrantable(session, request, ticked):
                text = f"Your account cannot give {ungrantable}. Nothing is allowed yet: you can allow the rest."
                return await self._show_again(browser, request, Message(text))
            return await self._allow(browser, request, session, ticked, sealed["grant_id"])
        except Problem as problem:
            return await self._show_again(browser, request, Message.of(problem))

    def _describe_ungrantable(self, session: LoginSession, request: AuthorizationRequest, ticked: list[str]) -> str:
        """Describes the ticked scopes that this user cannot grant. Raises a Problem if nothing can be granted."""
        if not self._scopes.filter_grantable(request.scopes, session.grantable):
            raise Problem(403, "Nothing was granted, since your account has none of the access that it asks for.")
        if not ticked:
            raise Problem(400, "Nothing is ticked, so nothing was allowed. Tick what it may do, or press Deny.")
        ungrantable = [scope for scope in ticked if not self._scopes.filter_grantable([scope], session.grantable)]
        return ", ".join(f"“{self._scopes.describe(scope)}”" for scope in ungrantable)

    async def _allow(
        self, browser: Browser, request: AuthorizationRequest, session: LoginSession, scopes: list[str], grant_id: str
    ) -> Response:
        client = request.client
        consent = Consent(
            grant_id=grant_id,
            subject=session.subject,
            auth_time=session.auth_time,
            revocations=session.revocations,
            client=client,
            redirect_uri=request.redirect_uri,
            code_challenge=request.code_challenge,
            scopes=scopes,
        )
        code, reason = None, ""
        try:
            code = await self._tenant.grants.begin(browser.outer, consent)
        except NotGrantedError as error:
            reason = str(error)
        self._clear_request_state(browser, request)
        # A form that is sent twice finds its grant already made.
        if not code and not await self._live_grants([grant_id]):
            error_params = {"error": "access_denied", "error_description": reason}
            return see_other(self._client_redirect_url(request.redirect_uri, request.state, **error_params))
        remembered = [[request.key, grant_id], *(browser.recall("allowed", _COOKIE_SECONDS) or [])]
        browser.remember("allowed", remembered[:_MAX_REMEMBERED_GRANTS], _COOKIE_SECONDS)
        if not code:
            text = f"You had already allowed this, and {client.name} is connected. You can close this page."
            return self._pages.show_message(
                browser, Message(text, heading="Already connected", link=self._grants_link())
            )
        if await Nonces(self._tenant.store.database).spend(f"consent {grant_id}"):
            audit_event("consent", subject=session.subject, client=client.id, client_name=client.name, grant=grant_id)
        return see_other(self._client_redirect_url(request.redirect_uri, request.state, code=code))

    async def _deny(self, browser: Browser, request: AuthorizationRequest) -> Response:
        client, session = request.client, browser.session
        subject = session.subject if session else None
        audit_event("denial", subject=subject, client=client.id, client_name=client.name)
        self._clear_request_state(browser, request)
        if earlier_grants := await self._earlier_grants(browser, request):
            return self._pages.show_message(browser, await self._end_earlier_grants(earlier_grants, subject))
        address = self._client_redirect_url(request.redirect_uri, request.state, error="access_denied")
        host = host_of(request.redirect_uri)
        if session or client.is_verified or host is None:
            return see_other(address)
        # Do not redirect, or an attacker's link would lead through our page to their site (RFC 9700, 4.11.2).
        text = (
            f"{client.name} was given no access. You can close this page. "
            f"It asks us to send you on to {host}, a site that we have not verified. Go there only if you know it."
        )
        return self._pages.show_message(
            browser, Message(text, heading="You denied this", link=(f"Go to {host}", address))
        )

    async def _end_earlier_grants(self, earlier_grants: list[Grant], subject: str | None) -> Message:
        """Ends this user's grants for a request that was first allowed and is now denied."""
        name = earlier_grants[0].client_name
        for grant in earlier_grants:
            if grant.subject == subject:
                await self._tenant.grants.end(grant.id, grant.subject, "denied")
        if all(grant.subject == subject for grant in earlier_grants):
            text = f"You had allowed this before. {name} is now disconnected, and can no longer use that access."
            return Message(text, heading="You denied this", link=self._grants_link())
        text = f"This was allowed before, and {name} is still connected. Sign in with that account to disconnect it."
        return Message(text, 409, heading="Still connected", link=self._grants_link())

    def _clear_request_state(self, browser: Browser, request: AuthorizationRequest) -> None:
        """Clears the state that was kept while the request was undecided."""
        browser.forget(request.unticked_cookie)
        if browser.session and browser.session.consent:
            self._login.set_consent_key(browser, browser.session, None)

    async def _earlier_grants(self, browser: Browser, request: AuthorizationRequest) -> list[Grant]:
        """Returns the live grants that this browser has already created for this request."""
        remembered = browser.recall("allowed", _COOKIE_SECONDS) or []
        ids = [grant_id for key, grant_id in remembered if key == request.key]
        return await self._live_grants(ids) if ids else []

    async def _live_grants(self, ids: list[str]) -> list[Grant]:
        store = self._tenant.store
        return await store.database.read(lambda connection: store.live_grants(connection, grants.c.id.in_(ids)))

    def _client_redirect_url(self, redirect_uri: str, state: str | None, **params: str) -> str:
        """Returns the URL that delivers the authorization response to the client."""
        return with_query(redirect_uri, **params, state=state, iss=self._tenant.addresses.issuer)

    def _grants_link(self) -> tuple[str, str]:
        return "See connected programs", self._tenant.addresses.path_of("grants")


def _save_unticked(browser: Browser, request: AuthorizationRequest, ticked: list[str]) -> None:
    """Saves which scopes the user has unticked, for the next time that the page is shown."""
    indexes = [str(index) for index, scope in enumerate(request.scopes) if scope not in ticked]
    if indexes:
        browser.set_cookie(request.unticked_cookie, ".".join(indexes), _COOKIE_SECONDS, for_script=True)
    else:
        browser.forget(request.unticked_cookie)


def read_decision(form: FormFields) -> str:
    """Returns the form's decision: `allow` or `deny`."""
    decision = form.get("decision")
    if decision not in ("allow", "deny"):
        raise invalid_request("The form holds no decision.")
    return str(decision)


def _redirect_uri(client: ClientInfo, requested: str | None) -> str:
    if requested is None and len(client.redirect_uris) == 1:
        return client.redirect_uris[0]
    if requested is None or not any(redirect_matches(registered, requested) for registered in client.redirect_uris):
        raise Problem(400, "The program that sent you here gave a return address (redirect_uri) that is not its own.")
    return requested
