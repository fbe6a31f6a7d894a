"""The endpoints that a client calls: the metadata, `/register`, `/token` and `/revoke`."""

import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from ...core import jsontext
from ...core.problems import Problem, internal_error
from ...http.gateway import View
from ...http.request import OuterRequest
from ...oauth.config import OAuthConfig
from ..addresses import ANY_ORIGIN, SignInUrls
from ..forms import FormFields, check_method, invalid_client, is_oauth_error, oauth_error, read_form
from ..scopes import Scopes
from ..settings import SignIn
from ..tracebacks import log_failure
from .clients import SECRET_METHODS, Clients
from .credentials import read_credentials
from .documents import MAX_METADATA_BYTES
from .grants import Grants

Handler = Callable[[OuterRequest], Awaitable[Response]]

_NO_STORE = {"cache-control": "no-store", "pragma": "no-cache"}
_GRANT_TYPES = ["authorization_code", "refresh_token"]
# All three hold with `registration=False` too, since earlier registrations stay.
_AUTH_METHODS = ["none", *SECRET_METHODS]


class Endpoints:
    """The endpoints of one resource's issuer."""

    def __init__(
        self,
        oauth: OAuthConfig,
        sign_in: SignIn,
        addresses: SignInUrls,
        scopes: Scopes,
        clients: Clients,
        grants: Grants,
    ) -> None:
        self._oauth = oauth
        self._sign_in = sign_in
        self._addresses = addresses
        self._scopes = scopes
        self._clients = clients
        self._grants = grants

    async def metadata(self, outer: OuterRequest) -> Response:
        return JSONResponse(self._metadata())

    async def openid_metadata(self, outer: OuterRequest) -> Response:
        """Serves the metadata in OpenID's format. We issue no ID token, but strict clients require these members."""
        openid_members = {
            "jwks_uri": self._addresses.url_of("jwks"),
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
        }
        return JSONResponse(self._metadata() | openid_members)

    async def keys(self, outer: OuterRequest) -> Response:
        return JSONResponse({"keys": []})

    async def register(self, outer: OuterRequest) -> Response:
        if not self._sign_in.registration:
            raise Problem(404, "Clients cannot register themselves here.")
        body = await outer.read_post(MAX_METADATA_BYTES)
        try:
            metadata = jsontext.parse(body)
        except Problem as problem:
            raise oauth_error("invalid_client_metadata", str(problem)) from None
        client, secret = await self._clients.register(metadata)
        registered = {
            "client_id": client.id,
            "client_id_issued_at": int(time.time()),
            "client_name": client.name,
            "redirect_uris": client.redirect_uris,
            "grant_types": _GRANT_TYPES,
            "response_types": ["code"],
            "token_endpoint_auth_method": metadata["token_endpoint_auth_method"] if secret else "none",
        }
        if secret:
            registered |= {"client_secret": secret, "client_secret_expires_at": 0}
        return JSONResponse(registered, 201, _NO_STORE)

    async def token(self, outer: OuterRequest) -> Response:
        form = await read_form(outer)
        grant_type = form.require("grant_type")
        if grant_type not in _GRANT_TYPES:
            raise oauth_error("unsupported_grant_type", "grant_type is authorization_code or refresh_token.")
        credentials = read_credentials(outer, form)
        if credentials is None:
            raise invalid_client("Send client_id, or the client's id and secret by HTTP Basic.")
        client = self._clients.authenticate(credentials)
        check_resource(form, self._oauth)
        if grant_type == "refresh_token":
            issued = await self._grants.refresh(outer, form.require("refresh_token"), client, form.get("scope"))
        else:
            code, verifier = form.require("code"), form.get("code_verifier")
            if verifier and not re.fullmatch("[A-Za-z0-9._~-]{43,128}", verifier):
                raise oauth_error("invalid_grant", "code_verifier takes 43 to 128 unreserved characters (RFC 7636).")
            issued = await self._grants.redeem(code, client, verifier, form.get("redirect_uri"))
        return JSONResponse({"token_type": "Bearer", **vars(issued)}, headers=_NO_STORE)

    async def revoke(self, outer: OuterRequest) -> Response:
        form = await read_form(outer)
        credentials = read_credentials(outer, form)
        client = self._clients.authenticate(credentials) if credentials else None
        await self._grants.revoke(form.require("token"), client)
        return Response(headers=_NO_STORE)

    def _metadata(self) -> dict[str, Any]:
        url_of = self._addresses.url_of
        registration = {"registration_endpoint": url_of("register")} if self._sign_in.registration else {}
        origins = self._sign_in.client_document_origins
        # A client that sees documents advertised never registers, so a short list of origins would lock it out.
        advertises_documents = ANY_ORIGIN in origins if registration else bool(origins)
        return {
            "issuer": self._addresses.issuer,
            "authorization_endpoint": url_of("authorize"),
            "token_endpoint": url_of("token"),
            "revocation_endpoint": url_of("revoke"),
            **registration,
            "scopes_supported": self._scopes.needed,
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": _GRANT_TYPES,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": _AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": _AUTH_METHODS,
            "authorization_response_iss_parameter_supported": True,
            "client_id_metadata_document_supported": advertises_documents,
        }


def make_view(handler: Handler, error_response: Callable[[Problem], Response], methods: tuple[str, ...]) -> View:
    """Returns a view that sends the handler's response. `error_response` renders a Problem or a crash."""

    async def view(outer: OuterRequest) -> None:
        try:
            check_method(outer, methods)
            response = await handler(outer)
        except Problem as problem:
            response = error_response(problem)
            response.raw_headers += [header for header in problem.headers if header not in response.raw_headers]
        except ClientDisconnect:
            return
        except Exception as error:
            log_failure("Sign-in", error)
            response = error_response(internal_error())
        await response(outer.scope, outer.receive, outer.send)

    return view


def check_resource(fields: FormFields, oauth: OAuthConfig) -> None:
    if not all(map(oauth.accepts_audience, fields.get_all("resource"))):
        raise oauth_error("invalid_target", f"The only resource here is {oauth.url}.")


def oauth_error_body(problem: Problem) -> dict[str, str]:
    """Converts a Problem to the members of an OAuth error response."""
    fallback = {500: "server_error", 503: "temporarily_unavailable"}.get(problem.status, "invalid_request")
    # RFC 6749 allows only these characters in a description.
    description = re.sub(r"[^ !#-\[\]-~]", "?", str(problem))
    return {
        "error": problem.code if is_oauth_error(problem) else fallback,
        "error_description": description,
    }


def error_response(problem: Problem) -> Response:
    return JSONResponse(oauth_error_body(problem), problem.status, _NO_STORE)
