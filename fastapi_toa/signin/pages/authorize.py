"""The consent page: checks a client's authorization request, and asks the person."""

import json
import re
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

from starlette.responses import Response

from ...core.audit import audit_event
from ...core.problems import Problem
from ..addresses import host_of, redirect_matches, with_query
from ..forms import Fields, invalid_request, oauth_error, read_form, read_query
from ..protocol.clients import ClientInfo
from ..protocol.endpoints import check_resource, error_of
from ..protocol.grants import Consent, NotGrantedError
from ..scopes import Scopes
from ..store.approvals import Nonces
from ..store.grants import Grant, hash_of
from ..store.tables import grants
from ..tenant import Tenant
from .browser import Browser, Message, Session
from .login import Login, refused_sign_in
from .render import Pages, see_other

# For how long a browser keeps the boxes that were unticked, and the grants that it has made.
_REMEMBERED_SECONDS = 24 * 3600
_REMEMBERED_GRANTS = 10


@dataclass(frozen=True)
class AuthorizationRequest:
    """A checked request. It travels sealed in the form, so an anonymous one stores nothing."""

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
        """The same each time that this request's page is opened."""
        return hash_of(json.dumps(asdict(self)))[:24]

    @property
    def unticked_cookie(self) -> str:
        """The cookie with the indexes of the scopes that the person has unticked."""
        return f"unticked_{self.key}"


class Authorize:
    """The page `authorize`. `tools_of` gives the titles of the tools that a scope covers."""

    def __init__(
        self, tenant: Tenant, pages: Pages, login: Login, scopes: Scopes, tools_of: Callable[[str], list[str]]
    ) -> None:
        self._tenant = tenant
        self._pages = pages
        self._login = login
        self._scopes = scopes
        self._tools_of = tools_of

    async def page(self, browser: Browser) -> Response:
        query = read_query(browser.outer)
        if browser.is_posting:
            return await self._decide(browser, await read_form(browser.outer))
        client = await self._tenant.clients.find(query.need("client_id"))
        if client is None:
            detail = "The program that sent you here is not registered. Remove the connection and add it again."
            raise Problem(400, detail)
        redirect_uri, state = _redirect_uri(client, query.get("redirect_uri")), query.get("state")
        try:
            challenge, scopes = self._challenge(query), self._scopes.offered(query.get("scope"))
        except Problem as problem:
            # Anyone can register any address, and a redirect would lend it this site's name (RFC 9700, 4.11.2).
            if not client.is_verified:
                raise
            return see_other(self._answer(redirect_uri, state, **error_of(problem)))
        if not await self._login.session_of(browser) and not self._login.password_route:
            return self._login.ask(browser)
        return await self._show(browser, AuthorizationRequest(client, redirect_uri, state, challenge, scopes))

    def _challenge(self, query: Fields) -> str:
        """The PKCE challenge of a request that is in order."""
        if query.need("response_type") != "code":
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
            session = None  # Each request needs the password anew.
        offered = self._scopes.cut(request.scopes, session.grantable) if session else request.scopes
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
            is_connected=bool(await self._made_for(browser, request)),
            offered=offered,
            ticked=[scope for index, scope in enumerate(request.scopes) if str(index) not in unticked],
            tools_of=self._tools_of,
            cookie=browser.script_cookie(request.unticked_cookie, _REMEMBERED_SECONDS),
            route=None if session else self._login.password_route,
        )

    async def _show_again(self, browser: Browser, request: AuthorizationRequest, message: Message) -> Response:
        return self._pages.redirect_with(browser, message) or await self._show(browser, request)

    async def _decide(self, browser: Browser, form: Fields) -> Response:
        # Opened at any age first, so that starting again after too long keeps the ticks.
        sealed = browser.open_form("authorize", form, undone="your answer was not taken", seconds=None)
        request = AuthorizationRequest.of(sealed["request"])
        ticked = [scope for scope in sealed["offered"] if scope in form.all("scope")]
        unticked = (index for index, scope in enumerate(request.scopes) if scope not in ticked)
        if indexes := ".".join(map(str, unticked)):
            browser.set_cookie(request.unticked_cookie, indexes, _REMEMBERED_SECONDS, for_script=True)
        else:
            browser.forget(request.unticked_cookie)
        browser.open_form("authorize", form, undone="your answer was not taken")
        is_allowed = decision_in(form) == "allow"
        await self._login.session_of(browser)
        if not is_allowed:
            return await self._deny(browser, request)
        if (route := self._login.password_route) and not sealed["subject"]:
            try:
                self._login.note_consent(browser, await self._login.by_password(browser, route, form), request.key)
            except Problem as problem:
                return await self._show_again(browser, request, refused_sign_in(problem, form))
        if (session := browser.session) is None:
            message = Message("Your sign-in had ended, so nothing was allowed. Decide again.", 403)
            if self._login.password_route:
                return await self._show_again(browser, request, message)
            browser.leave(message, browser.address)
            return self._login.to_login_url(browser, browser.address)
        try:
            if sealed["subject"] not in (None, session.subject):
                raise Problem(409, "Someone else is signed in now. Check the account and decide again.")
            if withheld := self._withheld(session, request, ticked):
                text = f"Your account cannot give {withheld}. Nothing is allowed yet: you can allow the rest."
                return await self._show_again(browser, request, Message(text))
            return await self._allow(browser, request, session, ticked, sealed["grant_id"])
        except Problem as problem:
            return await self._show_again(browser, request, Message.of(problem))

    def _withheld(self, session: Session, request: AuthorizationRequest, ticked: list[str]) -> str:
        """The names of the ticked scopes that this person cannot give. Raises a Problem if nothing can be allowed."""
        if not self._scopes.cut(request.scopes, session.grantable):
            raise Problem(403, "Nothing was granted, since your account has none of the access that it asks for.")
        if not ticked:
            raise Problem(400, "Nothing is ticked, so nothing was allowed. Tick what it may do, or press Deny.")
        withheld = [scope for scope in ticked if not self._scopes.cut([scope], session.grantable)]
        return ", ".join(f"“{self._scopes.describe(scope)}”" for scope in withheld)

    async def _allow(
        self, browser: Browser, request: AuthorizationRequest, session: Session, scopes: list[str], grant_id: str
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
        self._close(browser, request)
        # A form that is sent twice finds its grant already made.
        if not code and not await self._live([grant_id]):
            refusal = {"error": "access_denied", "error_description": reason}
            return see_other(self._answer(request.redirect_uri, request.state, **refusal))
        made = [[request.key, grant_id], *(browser.recall("allowed", _REMEMBERED_SECONDS) or [])]
        browser.remember("allowed", made[:_REMEMBERED_GRANTS], _REMEMBERED_SECONDS)
        if not code:
            text = f"You had already allowed this, and {client.name} is connected. You can close this page."
            return self._pages.say(browser, Message(text, heading="Already connected", link=self._to_grants()))
        if await Nonces(self._tenant.store.database).spend(f"consent {grant_id}"):
            audit_event("consent", subject=session.subject, client=client.id, client_name=client.name, grant=grant_id)
        return see_other(self._answer(request.redirect_uri, request.state, code=code))

    async def _deny(self, browser: Browser, request: AuthorizationRequest) -> Response:
        client, session = request.client, browser.session
        subject = session.subject if session else None
        audit_event("denial", subject=subject, client=client.id, client_name=client.name)
        self._close(browser, request)
        if made := await self._made_for(browser, request):
            return self._pages.say(browser, await self._take_back(made, subject))
        address = self._answer(request.redirect_uri, request.state, error="access_denied")
        host = host_of(request.redirect_uri)
        if session or client.is_verified or host is None:
            return see_other(address)
        # Else a stranger's link would lead from our page to their site (RFC 9700, 4.11.2).
        text = (
            f"{client.name} was given no access. You can close this page. "
            f"It asks us to send you on to {host}, a site that we have not verified. Go there only if you know it."
        )
        return self._pages.say(browser, Message(text, heading="You denied this", link=(f"Go to {host}", address)))

    async def _take_back(self, made: list[Grant], subject: str | None) -> Message:
        """Ends the grants of a request that was allowed before it was denied, if they are this person's."""
        name = made[0].client_name
        for grant in made:
            if grant.subject == subject:
                await self._tenant.grants.end(grant.id, grant.subject, "denied")
        if all(grant.subject == subject for grant in made):
            text = f"You had allowed this before. {name} is now disconnected, and can no longer use that access."
            return Message(text, heading="You denied this", link=self._to_grants())
        text = f"This was allowed before, and {name} is still connected. Sign in with that account to disconnect it."
        return Message(text, 409, heading="Still connected", link=self._to_grants())

    def _close(self, browser: Browser, request: AuthorizationRequest) -> None:
        """Forgets what was kept while the request had no answer."""
        browser.forget(request.unticked_cookie)
        if browser.session and browser.session.consent:
            self._login.note_consent(browser, browser.session, None)

    async def _made_for(self, browser: Browser, request: AuthorizationRequest) -> list[Grant]:
        """The live grants that this browser has made for this request."""
        made = browser.recall("allowed", _REMEMBERED_SECONDS) or []
        ids = [grant_id for key, grant_id in made if key == request.key]
        return await self._live(ids) if ids else []

    async def _live(self, ids: list[str]) -> list[Grant]:
        store = self._tenant.store
        return await store.database.read(lambda connection: store.live_grants(connection, grants.c.id.in_(ids)))

    def _answer(self, redirect_uri: str, state: str | None, **members: str) -> str:
        """The address that gives the client its answer."""
        return with_query(redirect_uri, **members, state=state, iss=self._tenant.addresses.issuer)

    def _to_grants(self) -> tuple[str, str]:
        return "See connected programs", self._tenant.addresses.path_of("grants")


def decision_in(form: Fields) -> str:
    """`allow` or `deny`."""
    decision = form.get("decision")
    if decision not in ("allow", "deny"):
        raise invalid_request("The form holds no decision.")
    return str(decision)


def _redirect_uri(client: ClientInfo, asked: str | None) -> str:
    if asked is None and len(client.redirect_uris) == 1:
        return client.redirect_uris[0]
    if asked is None or not any(redirect_matches(each, asked) for each in client.redirect_uris):
        raise Problem(400, "The program that sent you here gave a return address (redirect_uri) that is not its own.")
    return asked
