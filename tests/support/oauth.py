"""An app behind OAuth, and an issuer whose every response a test can set."""

import json
import time
from typing import Annotated

from fastapi import Depends, FastAPI, Form, HTTPException, Request, Security
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer, SecurityScopes
from joserfc import jwk, jws, jwt

from fastapi_toa import Caller, OAuth, SignedToken, current_caller, tool

from .wire import serve

API = "https://api.example"
RESOURCE = "http://testserver/mcp"
SECRET = "a secret that is long enough for HS256"


def claims_of(token):
    return json.loads(jws.extract_compact(token.encode()).payload)


def current_user(needed: SecurityScopes, credentials=Depends(HTTPBearer())):
    claims = claims_of(credentials.credentials)
    if claims.get("aud") != API:
        raise HTTPException(401)
    if not set(needed.scopes) <= set(claims.get("scope", "").split()):
        raise HTTPException(403)
    return claims


def staff(claims=Depends(current_user)):
    if claims["sub"] not in ("staff", "robot"):
        raise HTTPException(403)


def protected(app, issuer_url, origins=(), **oauth):
    @app.get("/whoami")
    @tool
    def whoami(request: Request, caller: Annotated[Caller | None, Depends(current_caller)]):
        facts = caller and {name: getattr(caller, name) for name in ("subject", "client_id", "actors", "unattended")}
        return {
            "headers": dict(request.headers),
            # Backwards, since a tool's result hides the token that we sent.
            "backwards": request.headers.get("authorization", "")[::-1],
            "query": request.url.query,
            "caller": caller and facts | {"scopes": sorted(caller.scopes)},
        }

    @app.get("/orders")
    @tool
    def read_orders(claims=Security(current_user, scopes=["orders:read"])):
        return claims

    @app.post("/orders")
    @tool(scopes=["orders:write"])
    def place_order(note: str = "", claims=Depends(current_user)):
        return "placed"

    @app.post("/refunds", dependencies=[Depends(staff)])
    @tool(person_only=True, scopes=["orders:write"])
    def refund():
        return "refunded"

    usual = {"resource": RESOURCE, "issuer": issuer_url, "exchange": SignedToken(SECRET, audience=API)}
    return serve(app, tools=None, origins=origins, oauth=OAuth(**usual | oauth))


class ScriptedIssuer:
    """`url` is set by whoever serves `app`. `replies` holds the responses that replace those at some paths."""

    def __init__(self):
        self.app = FastAPI()
        self.url = None
        self.keys = [jwk.generate_key("EC", "P-256", auto_kid=True)]
        self.is_down = False
        self.requests = []
        self.replies = {}
        self.answer = lambda form: JSONResponse({"access_token": self.token(aud=API, scope=form.get("scope", ""))})

        @self.app.middleware("http")
        async def count(request, call_next):
            self.requests.append(request.url.path)
            if self.is_down:
                return JSONResponse({}, 502)
            return self.replies.get(request.url.path) or await call_next(request)

        self.app.get("/.well-known/oauth-authorization-server/tenant")(self.metadata)

        @self.app.get("/jwks")
        def keys():
            return {"keys": [{"kty": "unheard of"}, *(key.as_dict(private=False) for key in self.keys)]}

        @self.app.post("/token")
        async def exchange(request: Request):
            self.form, self.client = dict(await request.form()), request.headers.get("authorization")
            return self.answer(self.form)

        @self.app.post("/introspect")
        def introspect(token: Annotated[str, Form()]):
            return {"active": True, **claims_of(token)} if token.count(".") == 2 else {"active": False}

    @property
    def origin(self):
        return "/".join(self.url.split("/")[:3])

    def metadata(self):
        return {
            "issuer": self.url,
            "jwks_uri": f"{self.origin}/jwks",
            "authorization_endpoint": f"{self.origin}/authorize",
            "token_endpoint": f"{self.origin}/token",
            "response_types_supported": ["code"],
        }

    def token(self, key=None, algorithm="ES256", header=None, **claims):
        key = key or self.keys[0]
        usual = {"iss": self.url, "aud": RESOURCE, "sub": "alice", "client_id": "agent", "exp": time.time() + 600}
        present = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode({"alg": algorithm, "kid": key.kid} | (header or {}), present, key, algorithms=[algorithm])
