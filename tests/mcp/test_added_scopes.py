"""A client can get a scope that only an `auth=` on `toa.mcp` names."""

import pytest
from fastmcp import FastMCP
from fastmcp.server.auth import require_scopes, restrict_tag
from fastmcp.server.middleware import AuthMiddleware
from fastmcp.server.transforms import Namespace, ToolTransform
from fastmcp.tools.tool_transform import ToolTransformConfig

from fastapi_toa import ConfigurationError, OAuth
from tests.support.signin import Site
from tests.support.wire import bearer, serve

AUDIT = require_scopes("audit")


def report() -> dict:
    return {"rows": 3}


def add_mounted(server):
    child = FastMCP()
    child.tool(report, auth=AUDIT)
    server.mount(child)


def add_with_middleware(server):
    server.tool(report, tags={"audited"})
    server.add_middleware(AuthMiddleware(auth=restrict_tag("audited", scopes=["audit"])))


TOOLS = {
    "tool": lambda server: server.tool(report, auth=AUDIT),
    "two checks": lambda server: server.tool(report, auth=[lambda context: True, AUDIT]),
    "mounted": add_mounted,
    "middleware": add_with_middleware,
}
ADDITIONS = TOOLS | {
    "prompt": lambda server: server.prompt(lambda: "Hello", name="greet", auth=AUDIT),
    "resource": lambda server: server.resource("app://report", auth=AUDIT)(report),
    "template": lambda server: server.resource("app://report/{id}", name="row", auth=AUDIT)(lambda id: id),
}


@pytest.fixture
def site():
    site = Site("sqlite://")
    site.held["ann"].add("audit")
    with site.http():
        yield site


@pytest.fixture
def outside(app, issuer):
    return lambda **oauth: serve(app, oauth=OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, **oauth))


def advertised(http):
    return http.get("/.well-known/oauth-protected-resource/mcp").json().get("scopes_supported", [])


@pytest.mark.parametrize("add", ADDITIONS.values(), ids=list(ADDITIONS))
def test_sign_in_offers_it_to_users_who_hold_it(site, add):
    add(site.toa.mcp)
    own_metadata = site.http().get("/.well-known/oauth-authorization-server").json()
    assert advertised(site.http()) == own_metadata["scopes_supported"] == ["audit", "read", "write"]
    assert site.connected().tokens["scope"] == "audit read write"
    assert site.connected(scope="audit").tokens["scope"] == "audit"
    assert site.agent().consent("bob", scope="audit").boxes == []


@pytest.mark.parametrize("add", TOOLS.values(), ids=list(TOOLS))
def test_the_granted_scope_opens_the_tool_and_survives_a_refresh(site, add):
    add(site.toa.mcp)
    agent = site.connected()
    assert agent.refresh().json()["scope"] == "audit read write"
    assert agent.call("report").value == {"rows": 3}


def test_the_consent_page_names_the_tool(site):
    site.toa.mcp.tool(report, title="Audit report", auth=AUDIT)
    assert "Audit report" in site.agent().consent(scope="audit").text
    assert "Audit report" not in site.agent().consent(scope="write").text


def test_sign_in_needs_grantable_for_it():
    site = Site("sqlite://", grantable=None)
    site.toa.mcp.tool(report, auth=AUDIT)
    with pytest.raises(ConfigurationError, match=r"needs the scope 'audit'.*grantable="):
        site.http().__enter__()


@pytest.mark.parametrize("add", ADDITIONS.values(), ids=list(ADDITIONS))
def test_it_is_advertised_for_an_outside_issuer(outside, add):
    wire = outside(scope_prefix="api://shop/")
    add(wire.toa.mcp)
    assert advertised(wire.http) == ["api://shop/audit"]
    assert 'scope="api://shop/audit"' in wire.tool_reply("report").headers["www-authenticate"]


def test_a_mounted_tools_default_scope_is_advertised_too(outside):
    wire = outside(read_scope="read", write_scope="write")
    add_mounted(wire.toa.mcp)
    assert advertised(wire.http) == ["audit", "write"]


@pytest.mark.parametrize(
    ("transform", "name"),
    [
        (None, "report"),
        (Namespace("shop"), "shop_report"),
        (ToolTransform({"report": ToolTransformConfig(name="rows")}), "rows"),
    ],
)
def test_under_step_up_a_writing_tool_challenges_for_it(outside, issuer, transform, name):
    wire = outside(step_up=True)
    wire.toa.mcp.tool(report, auth=AUDIT)
    if transform:
        wire.toa.mcp.add_transform(transform)
    before, after = bearer(issuer.token()), bearer(issuer.token(scopes=["audit"]))
    assert advertised(wire.http) == []
    for headers in (before, after):
        assert wire.tools(headers=headers)[name]["securitySchemes"] == [{"type": "oauth2", "scopes": ["audit"]}]
    reply = wire.tool_reply(name, headers=before)
    assert (reply.status_code, 'scope="audit"' in reply.headers["www-authenticate"]) == (403, True)
    assert wire.tool(name, headers=after).value == {"rows": 3}


@pytest.mark.parametrize("name", [name for name in ADDITIONS if name != "tool"])
def test_under_step_up_what_cannot_challenge_is_asked_for_at_first(outside, issuer, name):
    wire = outside(step_up=True)
    ADDITIONS[name](wire.toa.mcp)
    assert advertised(wire.http) == ["audit"]
    assert wire.tools(headers=bearer(issuer.token())) == {}


def test_step_up_does_not_reveal_a_disabled_tool(outside, issuer):
    wire, headers = outside(step_up=True), bearer(issuer.token())
    wire.toa.mcp.tool(report, auth=AUDIT)
    wire.toa.mcp.disable(names={"report"})
    assert wire.tools(headers=headers) == {}
    assert "Unknown tool" in wire.tool_reply("report", headers=headers).text
