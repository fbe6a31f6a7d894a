"""An authorization server for tests. It serves real metadata, keys and token exchange on loopback, with no login."""

import threading
import time
import uuid
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey

from ..core import jsontext
from ..core.names import as_names


class LocalIssuer:
    """An authorization server that runs at `url` until `close()` or the end of a `with` block.

    Its tokens are for `resource`, which is the value that you pass to `OAuth(resource=...)`.
    """

    def __init__(self, resource: str = "http://testserver/mcp") -> None:
        self.resource = resource
        self._key = RSAKey.generate_key(2048, auto_kid=True)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def token(
        self,
        subject: str = "user",
        *,
        scopes: Iterable[str] = (),
        client_id: str = "agent",
        actors: Iterable[str] = (),
        expires_in: float = 3600,
        **claims: Any,
    ) -> str:
        """Returns a signed access token. If `subject == client_id`, the token is for an unattended agent.

        `actors` is the chain of agents, latest first. Other keywords set claims, and a value of None removes a claim.
        """
        act: dict[str, Any] | None = None
        for actor in reversed(as_names(actors)):
            act = {"sub": actor, "act": act} if act else {"sub": actor}
        now = time.time()
        defaults = {
            "iss": self.url,
            "aud": self.resource,
            "sub": subject,
            "client_id": client_id,
            "scope": " ".join(as_names(scopes)),
            "act": act,
            "iat": int(now),
            "exp": int(now + expires_in),
            "jti": uuid.uuid4().hex,
        }
        payload = {name: value for name, value in (defaults | claims).items() if value is not None}
        return jwt.encode({"alg": "RS256", "kid": self._key.kid}, payload, self._key)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _document(self, path: str) -> tuple[int, Any]:
        if path == "/jwks":
            return 200, {"keys": [self._key.as_dict(private=False)]}
        if path in ("/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"):
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/jwks", "token_endpoint": f"{self.url}/token"}
        return 404, {"error": "not_found"}

    def _exchange(self, form: dict[str, str]) -> tuple[int, Any]:
        try:
            claims = jwt.decode(form.get("subject_token", ""), self._key).claims
        except (JoseError, ValueError):
            return 400, {"error": "invalid_grant"}
        token = self.token(
            claims["sub"],
            scopes=form.get("scope", "").split(),
            actors=[claims["client_id"]] if "client_id" in claims else [],
            aud=form.get("resource") or form.get("audience"),
        )
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600}


def _handler_for(issuer: LocalIssuer) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._reply(*issuer._document(self.path))

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            self._reply(*issuer._exchange(dict(parse_qsl(body.decode()))))

        def _reply(self, status: int, document: Any) -> None:
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(jsontext.encode(document))

        def log_message(self, format: str, *args: Any) -> None:
            """Logs nothing, to keep test output clean."""

    return Handler
