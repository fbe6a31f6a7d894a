"""A small app with a login of its own, and a minimal OAuth client and browser to sign in with."""

import asyncio
import base64
import hashlib
import secrets
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import Annotated
from urllib.parse import parse_qsl, quote_plus, urlencode, urlsplit

import httpx2
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.security import OAuth2PasswordBearer, OAuth2PasswordRequestForm
from fastapi.testclient import TestClient
from jose import JWTError, jwt
from sqlalchemy import MetaData, NullPool, create_engine

from fastapi_toa import OAuth, OAuthClient, SignedToken, SignIn, current_caller, tool
from tests.support.wire import Wire, bearer

ORIGIN = "https://api.example.com"
CALLBACK = "https://agent.example/callback"
JWT_KEY = "the key with which the app signs its tokens"
SECRET_KEY = "the key with which sign-in seals its values"
PASSWORDS = {"ann": "correct horse ä&=+", "bob": "battery staple"}
BASIC, POST = "client_secret_basic", "client_secret_post"
# Form-encoding changes this secret, and so does decoding it.
CLIENT_SECRET = "a declared secret: 100%41 + more & more=/"


def app_token(name):
    return jwt.encode({"sub": name}, JWT_KEY)


def declared(**changes):
    defaults = {"id": "copilot", "name": "Copilot", "redirect_uris": [CALLBACK], "secret": CLIENT_SECRET}
    return OAuthClient(**defaults | changes)


class Site:
    """An app with sign-in. `held` has each user's scopes. `interfere` is called whenever the app looks up a user.

    `oauth`, `toa` and `refund` are keywords for `OAuth`, `include_toa` and the refund's `@tool`.
    """

    def __init__(self, store, *, origin=ORIGIN, prefix="", oauth=None, toa=None, refund=None, **sign_in):
        self.origin, self.prefix = origin, prefix
        self.held = {name: {"read", "write"} for name in PASSWORDS}
        self.interfere = lambda request: None
        self.refunds = []
        self.app = app = FastAPI(title="Corner Shop")
        scheme = OAuth2PasswordBearer("/login", auto_error=False, scopes={"read": "See your orders"})

        async def current_user(request: Request, token: Annotated[str | None, Depends(scheme)]):
            self.interfere(request)
            try:
                name = jwt.decode(token or request.cookies.get("app", ""), JWT_KEY)["sub"]
            except JWTError:
                name = None
            if name not in self.held:
                raise HTTPException(401)
            return name

        async def grantable(name: Annotated[str, Depends(current_user)]):
            return self.held[name]

        @app.post("/login")
        async def login(form: Annotated[OAuth2PasswordRequestForm, Depends()]):
            if PASSWORDS.get(form.username) != form.password:
                raise HTTPException(401)
            return {"access_token": app_token(form.username)}

        @app.get("/me")
        @tool()
        async def me(name: Annotated[str, Depends(current_user)]):
            return {"name": name}

        @app.get("/seen")
        @tool()
        async def seen(request: Request, caller: Annotated[object, Depends(current_caller)]):
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
            return {"token": token and jwt.get_unverified_claims(token), **vars(caller), "claims": dict(caller.claims)}

        @app.post("/refunds", dependencies=[Depends(current_user)])
        @tool(**refund or {})
        async def refund(order: str):
            self.refunds.append(order)
            return {"refunded": order}

        self.current_user = current_user
        login_keywords = {} if "login_url" in sign_in else {"password_path": "/login"}
        defaults = {"subject": current_user, "grantable": grantable, "client_document_origins": ()}
        self.sign_in = SignIn(store=store, **defaults | login_keywords | sign_in)
        self.issuer = origin + prefix
        self.resource = f"{self.issuer}/mcp"
        guard = {"exchange": SignedToken(JWT_KEY), "read_scope": "read", "write_scope": "write"} | (oauth or {})
        settings = {"secret_key": SECRET_KEY} | (toa or {})
        self.toa = app.include_toa(oauth=OAuth(resource=self.resource, issuer=self.sign_in, **guard), **settings)

    def http(self, **options):
        """A browser or a program, with cookies of its own."""
        return TestClient(self.app, base_url=self.issuer, root_path=self.prefix, follow_redirects=False, **options)

    def async_http(self):
        return httpx2.AsyncClient(transport=httpx2.ASGITransport(self.app), base_url=self.issuer)

    def agent(self, **options):
        return Agent(self.http(), **options)

    def declared_agent(self, **options):
        """The agent for the client that `declared` makes."""
        return self.agent(**{"client_id": "copilot", "secret": CLIENT_SECRET, "method": BASIC} | options)

    def connected(self, name="ann", **request):
        return self.agent().connect(name, **request)


@dataclass
class Form:
    action: str
    fields: dict = field(default_factory=dict)


class Page(HTMLParser):
    """A page as a browser reads it. Only ticked boxes are among a form's fields, and sign-out is not among `forms`."""

    def __init__(self, http, reply):
        super().__init__()
        self.http, self.reply, self.status = http, reply, reply.status_code
        self.forms, self.tags, self.boxes, self.text, self._is_code = [], [], [], "", False
        self.links = []
        self.feed(reply.text)
        self._sign_out = self.forms.pop() if self.forms and self.forms[-1].action.endswith("/sign-out") else None
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.append(tag)
        self._is_code = tag in ("style", "script")
        if tag == "a":
            self.links.append(given["href"])
        if tag == "form":
            self.forms.append(Form(given["action"]))
        if tag == "input" and given["type"] == "checkbox":
            self.boxes.append(given["value"])
            self.forms[-1].fields.setdefault(given["name"], []).extend([given["value"]] * ("checked" in given))
        elif tag == "input":
            self.forms[-1].fields[given["name"]] = given.get("value", "")

    def handle_data(self, data):
        self.text += "" if self._is_code else data

    @property
    def location(self):
        return self.reply.headers.get("location")

    @property
    def answer(self):
        """The parameters of the redirect back to the client."""
        assert self.status == 303, self.text
        return dict(parse_qsl(urlsplit(self.location).query))

    def submit(self, index=0, /, *, headers=None, by=None, **fields):
        return self._post(self.forms[index], by or self.http, headers, fields)

    def sign_out(self, *, headers=None, **fields):
        return self._post(self._sign_out, self.http, headers, fields)

    def _post(self, form, http, headers, fields):
        data = {name: value for name, value in (form.fields | fields).items() if value is not None}
        return Page(http, http.post(self.reply.url.join(form.action), data=data, headers=headers))

    def sign_in(self, name="ann", **fields):
        return self.submit(**{"username": name, "password": PASSWORDS.get(name)} | fields)

    def allow(self, name="ann", **fields):
        """Presses Allow, after signing in if this is the login page. Returns that page again if the sign-in fails."""
        page = self
        if "password" in self.forms[0].fields:
            typed = {field: fields.pop(field) for field in ("username", "password") if field in fields}
            page = self.sign_in(name, **typed, **{key: fields[key] for key in ("headers", "by") if key in fields})
            if page.location == self.forms[0].fields["next"]:
                page = page.follow()
            if not page.forms or "password" in page.forms[0].fields:
                return page
        return page.submit(decision="allow", **fields)

    def follow(self):
        assert self.status == 303, self.text
        return visit(self.http, self.reply.url.join(self.location))


def visit(http, address, **options):
    return Page(http, http.get(address, **options))


def challenge_of(verifier):
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


class Agent:
    """An OAuth client, over a TestClient or an HTTP client that follows no redirects.

    With a `method`, it registers for a secret, or uses `secret`, and sends that secret by this method.
    """

    def __init__(self, http, *, client_id=None, redirect_uri=CALLBACK, name="Helper", method=None, secret=None):
        self.http, self.redirect_uri = http, redirect_uri
        self.verifier = secrets.token_urlsafe(32)
        self.tokens = {}
        metadata = {"client_name": name, "redirect_uris": [redirect_uri]}
        self.client_id, self.method, self.secret = client_id, method, secret
        if not client_id:
            metadata |= {"token_endpoint_auth_method": method} if method else {}
            registered = http.post("/oauth/register", json=metadata).json()
            self.client_id, self.secret = registered["client_id"], registered.get("client_secret")

    def address(self, **request):
        query = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": self.redirect_uri,
            "state": "the state",
            "code_challenge": challenge_of(self.verifier),
            "code_challenge_method": "S256",
        } | request
        return "/oauth/authorize?" + urlencode({key: value for key, value in query.items() if value is not None}, True)

    def page(self, **request):
        return visit(self.http, self.address(**request))

    def consent(self, name="ann", **request):
        """The consent page, after signing in if that is needed."""
        page = self.page(**request)
        return page.sign_in(name).follow() if page.forms and "password" in page.forms[0].fields else page

    def new_request(self):
        """Takes a new verifier, as a client does for each authorization request."""
        self.verifier = secrets.token_urlsafe(32)
        return self

    def code(self, name="ann", **request):
        if self.tokens:
            self.new_request()
        return self.page(**request).allow(name).answer["code"]

    def code_form(self, code, **form):
        fields = {"code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect_uri}
        return self._form("authorization_code", fields | form)

    def refresh_form(self, token=None, **form):
        return self._form("refresh_token", {"refresh_token": token or self.tokens["refresh_token"]} | form)

    def redeem(self, code, /, **form):
        return self._keep(self._post("/oauth/token", self.code_form(code, **form)))

    def refresh(self, token=None, **form):
        return self._keep(self._post("/oauth/token", self.refresh_form(token, **form)))

    def revoke(self, token=None):
        return self._post("/oauth/revoke", {"client_id": self.client_id, "token": token or self.tokens["access_token"]})

    def connect(self, name="ann", **request):
        assert self.redeem(self.code(name, **request)).status_code == 200
        return self

    def status(self, token=None, *, at=None):
        """The HTTP status of a tool call, here or at another worker."""
        headers = bearer(token or self.tokens["access_token"])
        return Wire(at or self.http).tool_reply("me", headers=headers).status_code

    def call(self, name, arguments=None, **options):
        return Wire(self.http).tool(name, arguments, headers=bearer(self.tokens["access_token"]), **options)

    def _form(self, grant_type, fields):
        form = {"grant_type": grant_type, "client_id": self.client_id} | fields
        return {name: value for name, value in form.items() if value is not None}

    def _post(self, path, form):
        if self.secret and self.method == BASIC:
            return self.http.post(path, data=form, auth=(self.client_id, quote_plus(self.secret)))
        return self.http.post(path, data=form | ({"client_secret": self.secret} if self.secret else {}))

    def _keep(self, reply):
        self.tokens = reply.json() if reply.status_code == 200 else self.tokens
        return reply


def at_once(workers, count, path, **post):
    """Sends `count` identical POSTs concurrently, spread over the workers, and returns the responses."""

    async def send(worker):
        async with worker.async_http() as http:
            return await http.post(path, **post)

    async def send_all():
        return await asyncio.gather(*(send(workers[number % len(workers)]) for number in range(count)))

    return asyncio.run(send_all())


def engine_of(store):
    return create_engine(store, poolclass=NullPool)


def rows_in(store):
    """Returns all of a store's rows, by table."""
    metadata = MetaData()
    with engine_of(store).connect() as connection:
        metadata.reflect(connection)
        return {name: connection.execute(table.select()).all() for name, table in metadata.tables.items()}


def error(reply):
    return reply.status_code, reply.json().get("error")
