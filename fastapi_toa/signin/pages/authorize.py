"""The consent page: validates a client's authorization request, signs the user in, and asks them to allow or deny it.

A request has at most one grant. The user can come back to the page and answer again, and the latest answer stands.
"""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any, Self

from starlette.responses import Response

from ...core.audit import audit_event
from ...core.problems import Problem
from ...http.subset import read_subset_query
from ..addresses import redirect_matches, with_query
from ..forms import FormFields, invalid_request, oauth_error, read_form, read_query
from ..protocol.clients import ClientInfo
from ..protocol.endpoints import check_resource, oauth_error_body
from ..protocol.grants import Consent, NotGrantedError
from ..scopes import Scopes
from ..store.grants import Grant, hash_of
from ..tenant import Tenant
from .browser import Browser, LoginSession, Message
from .login import Login
from .offer import Offers
from .render import PageRenderer, see_other

# How long a browser remembers the unticked boxes.
_COOKIE_SECONDS = 24 * 3600
_CONSEQUENCE = "your answer was not taken"


@dataclass(frozen=True)
class AuthorizationRequest:
    """A validated request. It is sealed in the form, so the server stores nothing until the user answers."""

    # Identifies the request, each time that its page is opened.
    key: str
    client: ClientInfo
    redirect_uri: str
    state: str | None
    code_challenge: str
    scopes: list[str]

    @classmethod
    def of(cls, sealed: dict[str, Any]) -> Self:
        return cls(client=ClientInfo(**sealed.pop("client")), **sealed)

    def unticked_cookie(self, subject: str) -> str:
        """The name of the cookie that holds the indexes of the scopes that this user has unticked."""
        return f"unticked_{hash_of(self.key + subject)[:24]}"


class AuthorizePage:
    """The `authorize` page."""

    def __init__(self, tenant: Tenant, pages: PageRenderer, login: Login, scopes: Scopes, offers: Offers) -> None:
        self._tenant = tenant
        self._pages = pages
        self._login = login
        self._scopes = scopes
        self._offers = offers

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
            challenge, scope = self._validate_request(query, client), query.get("scope")
        except Problem as problem:
            # Anyone can register any redirect URI, so this would be an open redirect (RFC 9700, 4.11.2).
            if not client.is_verified:
                raise
            return self._redirect_to_client(redirect_uri, state, **oauth_error_body(problem))
        if any(map(_is_read_only_url, query.get_all("resource"))):
            # Some clients ask for every scope that the server has, whatever the challenge said.
            scope = " ".join(self._tenant.gate.read_scopes())
        key = hash_of(json.dumps([self._tenant.store.resource, client.id, redirect_uri, state, challenge, scope]))
        request = AuthorizationRequest(key, client, redirect_uri, state, challenge, self._scopes.offered(scope))
        await self._login.load_session(browser)
        return await self._show(browser, request)

    def _validate_request(self, query: FormFields, client: ClientInfo) -> str:
        """Validates an authorization request, and returns its PKCE challenge, which may be empty."""
        if query.require("response_type") != "code":
            raise oauth_error("unsupported_response_type", "response_type must be code.")
        if query.get("response_mode") not in (None, "query") or query.get("request") or query.get("request_uri"):
            raise invalid_request("Send plain parameters, and take the response in the query.")
        challenge, method = query.get("code_challenge") or "", query.get("code_challenge_method")
        if client.needs_pkce or challenge or method:
            if method != "S256" or not re.fullmatch("[A-Za-z0-9_-]{43}", challenge):
                raise invalid_request("PKCE is required: send a code_challenge, with code_challenge_method=S256.")
        elif not query.get("state"):
            # Nothing else would tell two requests apart, or protect the client from a forged response (RFC 9700, 2.1).
            raise invalid_request("Without PKCE, state is required. Send a new value with each request.")
        check_resource(query, self._tenant.oauth)
        return challenge

    async def _show(self, browser: Browser, request: AuthorizationRequest) -> Response:
        session = browser.session
        # A grant far outlasts a sign-in, so whoever finds a signed-in browser must not be able to create one.
        if session is None or not self._login.is_fresh_for_page(browser, session):
            return self._login.ask(browser, consequence=_CONSEQUENCE)
        grant = await self._own_grant(request, session)
        offer = await self._offers.make(browser.outer, session, request.client.id, request.scopes)
        offered = [scope.name for scope in offer.scopes]
        cookie = request.unticked_cookie(session.subject)
        unticked = browser.cookie(cookie).split(".")
        ticked = [scope for index, scope in enumerate(request.scopes) if str(index) not in unticked]
        if grant:
            ticked = [scope for scope in ticked if scope in grant.scope.split()]
        is_connected = bool(grant and grant.is_redeemed)
        sealed = browser.seal_form(
            "consent", request=asdict(request), subject=session.subject, offered=offered, is_connected=is_connected
        )
        return self._pages.show(
            browser,
            "authorize",
            sealed=sealed,
            request=request,
            is_verified=request.client.is_verified_at(request.redirect_uri),
            grant=grant,
            offer=offer,
            ticked=ticked,
            cookie=browser.script_cookie(cookie, _COOKIE_SECONDS),
        )

    async def _own_grant(self, request: AuthorizationRequest, session: LoginSession) -> Grant | None:
        """Returns the grant from the user's earlier answer. Raises a Problem if the grant is another user's."""
        grant = await self._tenant.store.grant_for(request.key)
        if grant and grant.subject != session.subject:
            detail = "This request can no longer be used. To connect your own account, start again from the program."
            raise Problem(409, detail, members={"heading": "Start again from the program"})
        return grant

    async def _decide(self, browser: Browser, form: FormFields) -> Response:
        # No age limit here, so that after a pause the ticks are saved and Deny still works.
        sealed = browser.open_form("consent", form, consequence=_CONSEQUENCE, seconds=None)
        request, subject = AuthorizationRequest.of(sealed["request"]), sealed["subject"]
        is_allowed = read_decision(form) == "allow"
        ticked = [scope for scope in sealed["offered"] if scope in form.get_all("scope")]
        _save_unticked(browser, request, subject, [scope for scope in sealed["offered"] if scope not in ticked])
        session = await self._login.load_session(browser)
        if session is None and (is_allowed or self._login.has_signed_out(browser)):
            return self._login.ask(browser, consequence=_CONSEQUENCE)
        try:
            if session and session.subject != subject:
                raise Problem(409, f"Someone else is signed in now, so {_CONSEQUENCE}.")
            if session and is_allowed:
                browser.open_form("consent", form, consequence=_CONSEQUENCE)
                return await self._allow(browser, request, session, ticked)
        except Problem as problem:
            return self._pages.redirect_with_message(browser, Message.of(problem)) or await self._show(browser, request)
        return await self._deny(browser, request, subject, was_connected=sealed["is_connected"])

    async def _allow(
        self, browser: Browser, request: AuthorizationRequest, session: LoginSession, scopes: list[str]
    ) -> Response:
        if not scopes:
            raise Problem(400, f"Nothing is ticked, so {_CONSEQUENCE}. Tick what it may do, or press Deny.")
        consent = Consent(
            request=request.key,
            subject=session.subject,
            auth_time=session.auth_time,
            revocations=session.revocations,
            client=request.client,
            redirect_uri=request.redirect_uri,
            code_challenge=request.code_challenge,
            scopes=scopes,
        )
        try:
            grant, code = await self._tenant.grants.allow(browser.outer, consent)
        except NotGrantedError as error:
            # An earlier answer must not outlast this one, which the client is told was a refusal.
            await self._end_grant(request, session.subject, "access_lost")
            refusal = {"error": "access_denied", "error_description": str(error)}
            return self._redirect_to_client(request.redirect_uri, request.state, **refusal)
        if code:
            return self._redirect_to_client(request.redirect_uri, request.state, code=code)
        # The client has its tokens, and no longer waits at its redirect URI.
        access = "; ".join(map(self._scopes.describe, grant.scope.split()))
        text = f"{request.client.name} is connected, and can do this and no more: {access}."
        return self._show_outcome(browser, "Your answer is saved", text)

    async def _deny(
        self, browser: Browser, request: AuthorizationRequest, subject: str, *, was_connected: bool
    ) -> Response:
        """`was_connected` is what the form showed. The first click of a double click has already ended that grant."""
        client = request.client
        audit_event("denial", subject=subject, client=client.id, client_name=client.name)
        ended = await self._end_grant(request, subject, "denied")
        if was_connected or (ended and ended.is_redeemed):
            text = f"You had allowed this before. {client.name} is now disconnected."
            return self._show_outcome(browser, "You denied this", text)
        return self._redirect_to_client(request.redirect_uri, request.state, error="access_denied")

    async def _end_grant(self, request: AuthorizationRequest, subject: str, cause: str) -> Grant | None:
        """Ends and returns the request's grant, if it has one and that is this user's."""
        grant = await self._tenant.store.grant_for(request.key)
        return await self._tenant.grants.end(grant.id, subject, cause) if grant else None

    def _show_outcome(self, browser: Browser, heading: str, text: str) -> Response:
        grants_path = self._tenant.addresses.path_of("grants")
        # Another worker may trust a cached access token for that long.
        text += " This takes effect within half a minute."
        message = Message(text, heading=heading, link=("See connected programs", grants_path))
        # At this page's own address, a reload would ask the question again.
        return self._pages.redirect_with_message(browser, message, grants_path) or self._pages.show_message(
            browser, message
        )

    def _redirect_to_client(self, redirect_uri: str, state: str | None, **params: str) -> Response:
        """Delivers the authorization response to the client."""
        return see_other(with_query(redirect_uri, **params, state=state, iss=self._tenant.addresses.issuer))


def _save_unticked(browser: Browser, request: AuthorizationRequest, subject: str, unticked: list[str]) -> None:
    """Saves which scopes the user has unticked, for the next time that the page is shown."""
    cookie = request.unticked_cookie(subject)
    if unticked:
        indexes = ".".join(str(request.scopes.index(scope)) for scope in unticked)
        browser.set_cookie(cookie, indexes, _COOKIE_SECONDS, for_script=True)
    else:
        browser.forget(cookie)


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
        raise invalid_request("redirect_uri is not one of the addresses that this client registered.")
    return requested


def _is_read_only_url(resource: str) -> bool:
    query = read_subset_query(resource.partition("?")[2].encode())
    return bool(query and query.read_only)
