"""From discovery to a tool call."""

import asyncio
import time

import pytest

from tests.support.signin import CALLBACK, ORIGIN, error
from tests.support.wire import Wire, bearer


def test_from_the_first_refusal_to_a_tool_call_and_back(make, any_store):
    site = make(any_store)
    with site.http() as http:
        challenge = Wire(http).tool_reply("me").headers["www-authenticate"]
        resource = http.get(challenge.split('"')[1]).json()
        assert resource["authorization_servers"] == [ORIGIN]
        assert http.get("/.well-known/oauth-authorization-server").json()["issuer"] == ORIGIN

        agent = site.agent()
        back = agent.page(resource=resource["resource"]).allow()
        assert back.location.startswith(f"{CALLBACK}?")
        assert back.answer == {"code": back.answer["code"], "state": "the state", "iss": ORIGIN}
        reply = agent.redeem(back.answer["code"], resource=resource["resource"])
        assert reply.headers["cache-control"] == "no-store"
        assert [agent.tokens[key] for key in ("token_type", "expires_in", "scope")] == ["Bearer", 3600, "read write"]
        assert agent.call("me").value == {"name": "ann"}
        assert agent.refresh().status_code == 200
        assert agent.call("refund", {"order": "7"}).value == {"refunded": "7"}

        assert asyncio.run(site.sign_in.revoke("ann")) == 1
        assert agent.status() == 401
        assert error(agent.refresh()) == (400, "invalid_grant")


def test_the_metadata(make):
    http = make(client_document_origins=["http://127.0.0.1:9"]).http()
    document = http.get("/.well-known/oauth-authorization-server").json()
    assert document == {
        "issuer": ORIGIN,
        "authorization_endpoint": f"{ORIGIN}/oauth/authorize",
        "token_endpoint": f"{ORIGIN}/oauth/token",
        "revocation_endpoint": f"{ORIGIN}/oauth/revoke",
        "registration_endpoint": f"{ORIGIN}/oauth/register",
        "scopes_supported": ["read", "write"],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none", "client_secret_basic", "client_secret_post"],
        "revocation_endpoint_auth_methods_supported": ["none", "client_secret_basic", "client_secret_post"],
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": False,
    }
    openid = http.get("/.well-known/openid-configuration").json()
    assert document.items() <= openid.items()
    assert openid.keys() - document.keys() == {
        "jwks_uri",
        "subject_types_supported",
        "id_token_signing_alg_values_supported",
    }
    assert http.get(openid["jwks_uri"]).json() == {"keys": []}


def test_the_metadata_offers_only_what_is_on_and_ignores_host(make):
    http = make(registration=False, path="/connect/").http()
    document = http.get("/.well-known/oauth-authorization-server", headers={"host": "evil.example"}).json()
    assert document["token_endpoint"] == f"{ORIGIN}/connect/token"
    assert "registration_endpoint" not in document
    assert document["client_id_metadata_document_supported"] is False
    assert http.post("/connect/register", json={"redirect_uris": [CALLBACK]}).status_code == 404


def test_under_a_prefix(make):
    site = make(prefix="/api")
    for path in (
        "/.well-known/oauth-authorization-server/api",
        "/api/.well-known/oauth-authorization-server",
        "/api/.well-known/openid-configuration",
    ):
        document = site.http().get(ORIGIN + path).json()
        assert (document["issuer"], document["token_endpoint"]) == (f"{ORIGIN}/api", f"{ORIGIN}/api/oauth/token")
    assert site.agent().page().allow().answer["iss"] == f"{ORIGIN}/api"
    assert site.connected().call("me").value == {"name": "ann"}


@pytest.mark.parametrize("has_grantable", [True, False])
def test_the_caller_and_the_token_that_the_app_sees(make, clock, has_grantable):
    site = make(**{} if has_grantable else {"grantable": None})
    signed_in = int(time.time())
    agent = site.connected()
    clock.shift(100)
    agent.refresh()
    seen = agent.call("seen").value
    assert (seen["subject"], seen["client_id"], seen["unattended"]) == ("ann", agent.client_id, False)
    assert seen["claims"] == {
        "iss": ORIGIN,
        "aud": site.resource,
        "sub": "ann",
        "client_id": agent.client_id,
        "scope": "read write",
        "iat": signed_in + 100,
        "exp": signed_in + 3700,
        "auth_time": signed_in,
    }
    assert (seen["token"]["sub"], seen["token"]["auth_time"]) == ("ann", signed_in)
    assert seen["token"].get("scope") == ("read write" if has_grantable else None)


def test_each_token_works_in_its_own_place_only(site):
    agent = site.agent()
    code = agent.code()
    assert agent.status(code) == 401
    agent.redeem(code)
    access, refresh = agent.tokens["access_token"], agent.tokens["refresh_token"]
    assert agent.http.get("/me", headers=bearer(access)).status_code == 401
    assert agent.status(refresh) == agent.status("é".encode().hex()) == 401
    assert error(agent.refresh(access)) == error(agent.refresh(code)) == (400, "invalid_grant")
    assert error(agent.redeem(refresh)) == (400, "invalid_grant")
    assert Wire(agent.http).tool_reply("me", query={"access_token": access}).status_code == 401
    assert agent.status() == 200
