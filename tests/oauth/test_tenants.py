"""Many tenants behind one outside issuer."""

import pytest
from fastmcp.server.auth.providers.jwt import JWTVerifier

from fastapi_toa import ConfigurationError, OAuth, SignedToken
from tests.support.oauth import API, SECRET, protected
from tests.support.wire import bearer

WILDCARD = "https://*.example.com/mcp"
RED, BLUE = "https://red.example.com/mcp", "https://blue.example.com/mcp"


def at(host, token):
    return {"host": host} | bearer(token)


@pytest.mark.parametrize(
    ("host", "resource"),
    [
        ("red.example.com", RED),
        ("RED.Example.com:443", RED),
        ("a-1.example.com", "https://a-1.example.com/mcp"),
        ("own.example.com", "https://own.example.com/api/mcp"),
        ("shop.example:8443", "https://shop.example:8443/mcp"),
        *(
            (host, None)
            for host in (
                *("example.com", ".example.com", "a.b.example.com", "*.example.com", "redxexample.com", "shop.example"),
                *("red.example.com.other.example", "red.example.com:8443", 'a".example.com', "a@red.example.com"),
                *("a/red.example.com", "a" * 64 + ".example.com", "red.example.com, blue.example.com", ""),
            )
        ),
    ],
)
def test_host_picks_the_resource(app, issuer, host, resource):
    resources = [WILDCARD, "https://own.example.com/api/mcp", "https://shop.example:8443/mcp"]
    http = protected(app, issuer.url, resource=resources).http
    reply = http.get("/.well-known/oauth-protected-resource", headers={"host": host})
    assert (reply.status_code, reply.json().get("resource")) == (200 if resource else 404, resource)
    assert http.post("/mcp", headers={"host": host}).status_code == (401 if resource else 404)


@pytest.mark.parametrize("has_verifier", [False, True])
def test_a_token_for_one_tenant_is_refused_at_another(app, issuer, has_verifier):
    verifier = JWTVerifier(jwks_uri=f"{issuer.url}/jwks") if has_verifier else None
    wire, token = protected(app, issuer.url, resource=WILDCARD, verifier=verifier), issuer.token(aud=RED)
    assert wire.tool_reply("whoami", headers=at("red.example.com", token)).status_code == 200
    refused = wire.tool_reply("whoami", headers=at("blue.example.com", token))
    assert refused.status_code == 401
    assert 'resource_metadata="https://blue.example.com/' in refused.headers["www-authenticate"]
    assert wire.tool_reply("whoami", headers=at("red.example.com", issuer.token(aud=WILDCARD))).status_code == 401


def test_a_token_for_two_tenants_is_exchanged_for_each(app, issuer):
    async def exchange(caller):
        return caller.claims["aud"]

    wire, token = protected(app, issuer.url, resource=[RED, BLUE], exchange=exchange), issuer.token(aud=[RED, BLUE])
    for host, url in (("red.example.com", RED), ("blue.example.com", BLUE)):
        assert wire.tool("whoami", headers=at(host, token)).value["backwards"][::-1] == f"Bearer {url}"


def test_the_app_sees_only_the_matched_host(app, issuer):
    wire = protected(app, issuer.url, resource=WILDCARD, forward_headers=["X-Original-Host"])
    other = dict.fromkeys(("x-forwarded-host", "x-original-host"), "blue.example.com")
    other["forwarded"] = 'for=10.0.0.1;Host="blue.example.com";proto=https, for="a;host=blue.example.com"'
    seen = wire.tool("whoami", headers=at("Red.example.com:443", issuer.token(aud=RED)) | other).value["headers"]
    assert {seen[name] for name in ("host", "x-forwarded-host", "x-original-host")} == {"red.example.com"}
    assert seen["forwarded"].startswith("for=10.0.0.1;host=red.example.com;proto=https")
    assert "blue" not in seen["forwarded"]


@pytest.mark.parametrize(
    ("message", "settings"),
    [
        ("one whole label", {"resource": "https://shop-*.example.com/mcp"}),
        ("one whole label", {"resource": "https://*.*.example.com/mcp"}),
        ("one whole label", {"resource": "https://*/mcp"}),
        ("the same host", {"resource": [RED, "https://red.example.com:443/other"]}),
        ("full URL", {"resource": []}),
        ("full URL", {"resource": [RED, None]}),
        ("another tenant's token", {"audiences": ["api"]}),
        ("another tenant's token", {"client_ids": ["agent"]}),
        ("also the MCP endpoint's", {"exchange": SignedToken(SECRET, audience=BLUE)}),
    ],
)
def test_mistakes(message, settings):
    with pytest.raises(ConfigurationError, match=message):
        OAuth(**{"resource": WILDCARD, "issuer": API, "exchange": None} | settings)
