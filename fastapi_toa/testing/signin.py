"""A test client that connects an agent through the real pages of `SignIn`, as a user would."""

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
from ..oauth.resources import Resources, host_header_for
from ..routes.table import fastapi_inside
from ..signin.addresses import origin_of, with_query
from ..signin.settings import SignIn
from .client import Client, RefusedError

_REDIRECT_URI = "http://127.0.0.1/callback"

_File = bytes | IO[bytes] | tuple[Any, ...]


class SignedInClient(Client):
    """A `Client` that acts as both an agent and its user, who signs in and allows access at the first MCP message.

    With `password_path`, pass `username` and `password`. With `login_url`, pass the app's `cookies`, log in with this
    client first, or pass the `login_token` that the app's page would post.

    `scopes` are the scopes to request. By default the client requests all scopes, and gets those that the user can
    grant. If the app has tenants, `base_url` picks the tenant. The agent's token is sent only to the MCP endpoint.

    The agent registers itself. With `registration=False`, it acts as the first client in `SignIn(clients=...)`.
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
        fastapi_app = fastapi_inside(app)
        assembly = assembly_of(fastapi_app) if fastapi_app else None
        oauth = assembly.settings.oauth if assembly else None
        if not (assembly and assembly.sign_in and oauth and isinstance(oauth.issuer, SignIn)):
            raise ConfigurationError("SignedInClient needs an app whose include_toa has OAuth(issuer=SignIn(...)).")
        self._declared_client = None if oauth.issuer.registration else next(iter(oauth.issuer.clients), None)
        if not oauth.issuer.registration and not self._declared_client:
            raise ConfigurationError("With SignIn(registration=False), SignedInClient needs a client in clients=.")
        self._addresses = assembly.sign_in.tenant_at(_resource_url(oauth, options.get("base_url"))).addresses
        options.setdefault("base_url", self._addresses.origin)
        super().__init__(app, **options)
        self._mcp_path = self.base_url.path.rstrip("/") + str(assembly.settings.mcp).rstrip("/")
        self._login_origin = origin_of(oauth.issuer.login_url or "") or origin_of(self._addresses.origin)
        self._login_fields = {"username": username, "password": password}
        self._login_token = login_token
        self._scope = " ".join(as_names(scopes))
        self._access_token: str | None = None
        self.auth = self._authorize

    @property
    def access_token(self) -> str:
        """The agent's token. Raises `RefusedError` if the user cannot sign in or grant access."""
        self._access_token = self._access_token or self._connect()
        return self._access_token

    def approve(self, url: str) -> None:
        """Approves the call at the `url` of a `confirmation_required`, so that the call runs when it is repeated.

        Raises `RefusedError` if the link has expired or belongs to another user, or if the call was already denied.
        """
        self._decide(url, "allow")

    def deny(self, url: str) -> None:
        """Denies the call at `url`. Raises `RefusedError` as `approve` does, or if the call was already approved."""
        self._decide(url, "deny")

    def upload(self, url: str, file: _File | list[_File] | None = None, /, **files: _File | list[_File]) -> None:
        """Uploads files at the `url` of an `upload_required`. That runs the call, and the model can fetch its result.

        A file is bytes, an open file, or a tuple of a file name, the content and an optional content type. If several
        arguments need a file, pass each file by its argument's name. Raises `RefusedError` if the page rejects the
        files.
        """
        page = self._open_page(url)
        inputs = re.findall(r'<input [^>]*name="(\w+)" type="file" data-argument="([^"]*)"', page.text)
        if not inputs:
            raise RefusedError({"status": 409, "code": "conflict", "detail": "This link does not expect a file."})
        parts = []
        for field, argument in inputs:
            given = files.get(html.unescape(argument), file)
            uploads = given if isinstance(given, list) else [given]
            parts += [(field, upload) for upload in uploads if upload is not None]
        _expect_status(303, self._submit_form(page, parts), code="upload_refused")

    def download(self, url: str) -> Any:
        """Presses the download button at a tool's file `url`. Returns the response, whose `content` is the file."""
        return _expect_status(200, self._submit_form(self._open_page(url)))

    def _authorize(self, request: Any) -> Any:
        if request.url.path.rstrip("/") == self._mcp_path:
            request.headers["authorization"] = f"Bearer {self.access_token}"
        return request

    def _connect(self) -> str:
        path = self._addresses.path
        if declared := self._declared_client:
            client = {"client_id": declared.id, "redirect_uri": declared.redirect_uris[0]}
            secret = {"client_secret": declared.secrets[0]} if declared.secrets else {}
        else:
            metadata = {"client_name": "Test client", "redirect_uris": [_REDIRECT_URI]}
            client, secret = {"client_id": _json_member(self.post(f"{path}/register", json=metadata), "client_id")}, {}
        verifier = secrets.token_urlsafe(32)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        request = {**client, "code_challenge": challenge, "code_challenge_method": "S256"}
        page_url = with_query(self._addresses.path_of("authorize"), response_type="code", scope=self._scope, **request)
        code = self._consent(page_url)
        form = {"grant_type": "authorization_code", **client, **secret, "code": code, "code_verifier": verifier}
        return _json_member(self.post(f"{path}/token", data=form), "access_token")

    def _consent(self, page_url: str) -> str:
        """Presses Allow on the consent page, and returns the authorization code."""
        page = self._open_page(page_url)
        if 'value="allow"' not in page.text:
            detail = "Nothing was granted, since the account has none of the access that the client asks for."
            raise RefusedError({"status": 403, "code": "access_denied", "detail": detail})
        response = self._submit_form(page, decision="allow")
        query = dict(parse_qsl(urlsplit(_expect_status(303, response).headers["location"]).query))
        if "code" not in query:
            raise RefusedError({"status": 403, "code": "access_denied", "detail": "Nothing was granted; see the log."})
        return str(query["code"])

    def _decide(self, url: str, decision: str) -> None:
        page = self._open_page(url)
        if 'value="allow"' in page.text:
            _expect_status(303, self._submit_form(page, decision=decision))
            return
        was_denied = "<h1>You denied this" in page.text
        if was_denied != (decision == "deny"):
            raise RefusedError(
                {"status": 409, "code": "conflict", "detail": "The call already has the opposite decision."}
            )

    def _open_page(self, page_url: str) -> Any:
        """Opens one of sign-in's pages, and signs the user in first if needed."""
        login = self._addresses.path_of("login")
        if self._login_token:
            form, headers = {"access_token": self._login_token, "next": page_url}, {"origin": str(self._login_origin)}
            response = self.post(self._local_path(login), data=form, headers=headers, follow_redirects=False)
            _expect_status(303, response, code="not_signed_in")
        page = self.get(self._local_path(page_url), follow_redirects=False)
        if page.headers.get("location", "").startswith(self._addresses.url_of("")):
            page = self.get(self._local_path(page.headers["location"]), follow_redirects=False)
        if f'action="{login}"' in page.text:
            _expect_status(303, self._submit_form(page, **self._login_fields))
            page = self.get(page.url, follow_redirects=False)
        return _expect_status(200, page)

    def _submit_form(self, page: Any, files: list[Any] | None = None, /, **values: str) -> Any:
        """Submits a page's first form, with every checkbox checked."""
        [(action, form), *_] = re.findall(r'<form [^>]*action="([^"]*)"(.*?)</form>', page.text, re.DOTALL)
        fields: dict[str, Any] = dict(values)
        for name, value in re.findall(r'<input type="(?:hidden|checkbox)" name="(\w+)" value="([^"]*)"', form):
            fields.setdefault(name, []).append(html.unescape(value))
        return self.post(self._local_path(html.unescape(action)), data=fields, files=files, follow_redirects=False)

    def _local_path(self, page_url: str) -> str:
        """Converts a public sign-in URL to the path that the app's router sees."""
        return page_url.removeprefix(self._addresses.origin).removeprefix(self._addresses.prefix)


def _resource_url(oauth: OAuthConfig, base_url: object) -> str:
    """Returns the URL of the resource that is served at `base_url`."""
    if not oauth.has_tenants:
        return oauth.url
    url = Resources(oauth.urls).at_host(host_header_for(str(base_url or oauth.url)))
    if url is None:
        raise ConfigurationError(f"This app has tenants. Give SignedInClient the base_url= of one of {oauth.urls}.")
    return url


def _expect_status(status: int, response: Any, code: str | None = None) -> Any:
    """Returns the response if it has this status. Otherwise raises `RefusedError` with the page's message."""
    if response.status_code == status:
        return response
    alert = re.search('role="alert">([^<]*)', response.text)
    detail = html.unescape(alert[1]) if alert else "SignIn's subject refused, so the user was sent to login_url."
    code = code or {403: "access_denied", 404: "not_found", 409: "conflict"}.get(response.status_code, "not_signed_in")
    raise RefusedError({"status": response.status_code, "code": code, "detail": detail})


def _json_member(response: Any, name: str) -> str:
    document = response.json()
    if name not in document:
        raise RefusedError(
            {"status": response.status_code, "code": document["error"], "detail": document["error_description"]}
        )
    return str(document[name])
