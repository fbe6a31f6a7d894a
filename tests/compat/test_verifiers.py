"""Each non-public name of FastMCP's token verifiers that we use. A failure here says that one of them moved."""

import httpx2
import pytest
from fastmcp.server.auth import MultiAuth
from fastmcp.server.auth.providers.introspection import IntrospectionTokenVerifier
from fastmcp.server.auth.providers.jwt import JWTVerifier, StaticTokenVerifier

from fastapi_toa.compat import fastmcp as verifiers

pytestmark = pytest.mark.anyio

URL = "http://127.0.0.1:0/"


def answering(status, document):
    return httpx2.AsyncClient(transport=httpx2.MockTransport(lambda request: httpx2.Response(status, json=document)))


@pytest.mark.parametrize(("status", "key_set"), [(200, {"keys": []}), (404, None)])
async def test_keys_are_fetched_through_the_verifiers_own_client(status, key_set):
    verifier = JWTVerifier(jwks_uri=URL, http_client=answering(status, {"keys": []}))
    assert await verifiers.fetch_key_set(verifier) == key_set


async def test_a_copy_introspects_through_another_client():
    own = answering(200, {"active": False})
    verifier = IntrospectionTokenVerifier(introspection_url=URL, client_id="a", client_secret="b", http_client=own)
    twin = verifiers.with_http_client(verifier, answering(200, {"active": True, "sub": "ann"}))
    assert verifiers.get_http_client(verifier) is own
    assert await verifier.verify_token("token") is None
    assert (await twin.verify_token("token")).claims["sub"] == "ann"


async def test_a_copy_of_several_verifiers_asks_their_stand_ins():
    several = MultiAuth(verifiers=[StaticTokenVerifier({})])
    twin = verifiers.with_each_source(several, lambda source: StaticTokenVerifier({"token": {"client_id": "a"}}))
    assert await several.verify_token("token") is None
    assert await twin.verify_token("token")
