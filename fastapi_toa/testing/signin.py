"""A test client whose agent a person has connected, through the real pages of `SignIn`."""

import base64
import hashlib
import html
import re
import secrets
from collections.abc import Iterable
from typing import IO, Any
from urllib.parse import parse_qsl, urlsplit

from starlette.types import ASGIApp

from ..assembly import assembly_of
from ..core.names import as_names
from ..core.problems import ConfigurationError
from ..oauth.config import OAuthConfig
from ..oauth.resources import Resources, host_in
from ..routes.table import fastapi_inside
from ..signin.addresses import origin_of, with_query
from ..signin.settings import SignIn
from .client import Client, RefusedError

_CALLBACK = "http://127.0.0.1/callback"

_File = bytes | IO[bytes] | tuple[Any, ...]


class SignedInClient(Client):
    """A `Client` that is both an agent and its person, who signs in and allows access at the first MCP message.

    Under `password_path`, give `username` and `password`. Under `login_url`, give the app's `cookies`, log in
    with this client first, or give the `login_token` that the app's page would post. `scopes` are those to ask
    for: by default all, of which it gets those that the person can give. Where the app has tenants, `base_url`
    picks one. The agent's token goes to the MCP endpoint only.
    """

    def __init__(
        self,
        app: ASGIApp,
        username: str = "",
        password: str = "",
        *,
        login_token: str | None = None,
        scopes: Iterable[str] = (),
        **options: Any,
    ) -> None:
        inside = fastapi_inside(app)
        assembly = assembly_of(inside) if inside else None
        oauth = assembly.settings.oauth if assembly else None
        if not (assembly and assembly.sign_in and oauth and isinstance(oauth.issuer, SignIn)):
            raise ConfigurationError("SignedInClient needs an app whose include_toa has OAuth(issuer=SignIn(...)).")
        if not oauth.issuer.registration:
            raise ConfigurationError("SignedInClient registers itself, which SignIn(registration=False) forbids.")
        self._addresses = assembly.sign_in.tenant_at(_resource(oauth, options.get("base_url"))).addresses
        options.setdefault("base_url", self._addresses.origin)
        super().__init__(app, **options)
        self._mcp_path = self.base_url.path.rstrip("/") + str(assembly.settings.mcp).rstrip("/")
        self._login_origin = origin_of(oauth.issuer.login_url or "") or origin_of(self._addresses.origin)
        self._typed = {"username": username, "password": password}
        self._login_token = login_token
        self._scope = " ".join(as_names(scopes))
        self._access_token: str | None = None
        self.auth = self._authorize

    @property
    def access_token(self) -> str:
        """The agent's token. Raises `RefusedError` if the person cannot sign in or grant."""
        self._access_token = self._access_token or self._connect()
        return self._access_token

    def approve(self, url: str) -> None:
        """Allows the call at the `url` of a `confirmation_required`, so that it runs when it is made again.

        Raises `RefusedError` if the link has expired, is another person's, or has been denied.
        """
        self._answer(url, "allow")

    def deny(self, url: str) -> None:
        """Denies that call. Raises `RefusedError` as `approve` does, and if the call has been allowed."""
        self._answer(url, "deny")

    def upload(self, url: str, file: _File | list[_File] | None = None, /, **files: _File | list[_File]) -> None:
        """Uploads at the `url` of an `upload_required`, which makes the call. Its result is then the model's to fetch.

        A file is bytes, an open file, or a tuple of a name, one of those, and maybe a content type. Where several
        arguments lack one, give each by its name. Raises `RefusedError` if the page does not take the files.
        """
        page = self._open(url)
        inputs = re.findall(r'<input [^>]*name="(\w+)" type="file" data-argument="([^"]*)"', page.text)
        if not inputs:
            raise RefusedError({"status": 409, "code": "conflict", "detail": "This link waits for no file."})
        given = [(field, files.get(html.unescape(argument), file)) for field, argument in inputs]
        parts = [(field, each) for field, one in given for each in (one if isinstance(one, list) else [one])]
        _expect(303, self._submit(page, [part for part in parts if part[1] is not None]), code="upload_refused")

    def download(self, url: str) -> Any:
        """The reply to the button at the `url` that a tool gave for a file. Its `content` is the file."""
        return _expect(200, self._submit(self._open(url)))

    def _authorize(self, request: Any) -> Any:
        if request.url.path.rstrip("/") == self._mcp_path:
            request.headers["authorization"] = f"Bearer {self.access_token}"
        return request

    def _connect(self) -> str:
        path = self._addresses.path
        metadata = {"client_name": "Test client", "redirect_uris": [_CALLBACK]}
        client_id = _member(self.post(f"{path}/register", json=metadata), "client_id")
        verifier = secrets.token_urlsafe(32)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        request = {"client_id": client_id, "code_challenge": challenge, "code_challenge_method": "S256"}
        address = with_query(self._addresses.path_of("authorize"), response_type="code", scope=self._scope, **request)
        code = self._consent(address)
        form = {"grant_type": "authorization_code", "client_id": client_id, "code": code, "code_verifier": verifier}
        return _member(self.post(f"{path}/token", data=form), "access_token")

    def _consent(self, address: str) -> str:
        """The code that the agent gets for the person's Allow."""
        reply = self._submit(self._open(address), decision="allow", **self._typed)
        if reply.status_code == 200:  # The page now offers only what this person can give.
            reply = self._submit(reply, decision="allow")
        answer = dict(parse_qsl(urlsplit(_expect(303, reply).headers["location"]).query))
        if "code" not in answer:
            raise RefusedError({"status": 403, "code": "access_denied", "detail": "Nothing was granted; see the log."})
        return str(answer["code"])

    def _answer(self, url: str, decision: str) -> None:
        page = self._open(url)
        if 'name="decision"' in page.text:
            _expect(303, self._submit(page, decision=decision))
        elif ("<h1>You denied this" in page.text) != (decision == "deny"):
            raise RefusedError({"status": 409, "code": "conflict", "detail": "It has the other answer, which stands."})

    def _open(self, address: str) -> Any:
        """One of sign-in's pages, as the person sees it once they have signed in."""
        login = self._addresses.path_of("login")
        if self._login_token:
            form, headers = {"access_token": self._login_token, "next": address}, {"origin": str(self._login_origin)}
            reply = self.post(self._local(login), data=form, headers=headers, follow_redirects=False)
            _expect(303, reply, code="not_signed_in")
        page = self.get(self._local(address), follow_redirects=False)
        if page.headers.get("location", "").startswith(self._addresses.url_of("")):
            page = self.get(self._local(page.headers["location"]), follow_redirects=False)
        if f'action="{login}"' in page.text:
            _expect(303, self._submit(page, **self._typed))
            page = self.get(page.url, follow_redirects=False)
        return _expect(200, page)

    def _submit(self, page: Any, files: list[Any] | None = None, /, **given: str) -> Any:
        """Posts a page's first form, with every box ticked."""
        [(action, form), *_] = re.findall(r'<form [^>]*action="([^"]*)"(.*?)</form>', page.text, re.DOTALL)
        fields: dict[str, Any] = dict(given)
        for name, value in re.findall(r'<input type="(?:hidden|checkbox)" name="(\w+)" value="([^"]*)"', form):
            fields.setdefault(name, []).append(html.unescape(value))
        return self.post(self._local(html.unescape(action)), data=fields, files=files, follow_redirects=False)

    def _local(self, address: str) -> str:
        """A public address of sign-in's, as the app's own router would name it."""
        return address.removeprefix(self._addresses.origin).removeprefix(self._addresses.prefix)


def _resource(oauth: OAuthConfig, base_url: object) -> str:
    """The URL of the resource that is served at `base_url`."""
    if not oauth.has_tenants:
        return oauth.url
    url = Resources(oauth.urls).at_host(host_in(str(base_url or oauth.url)))
    if url is None:
        raise ConfigurationError(f"This app has tenants. Give SignedInClient the base_url= of one of {oauth.urls}.")
    return url


def _expect(status: int, reply: Any, code: str | None = None) -> Any:
    """The reply, if it has this status. Else raises what its page says."""
    if reply.status_code == status:
        return reply
    alert = re.search('role="alert">([^<]*)', reply.text)
    detail = html.unescape(alert[1]) if alert else "The app's subject refused, so the person was sent to login_url."
    code = code or {403: "access_denied", 404: "not_found", 409: "conflict"}.get(reply.status_code, "not_signed_in")
    raise RefusedError({"status": reply.status_code, "code": code, "detail": detail})


def _member(reply: Any, name: str) -> str:
    answer = reply.json()
    if name not in answer:
        raise RefusedError(
            {"status": reply.status_code, "code": answer["error"], "detail": answer["error_description"]}
        )
    return str(answer[name])
