import pytest
from fastapi import FastAPI

from fastapi_toa import ConfigurationError
from fastapi_toa.testing import RefusedError, SignedInClient
from tests.support.signin import PASSWORDS, Site, app_token


def test_a_password_gives_an_agent_that_rest_does_not_know():
    with SignedInClient(Site("sqlite://").app, "ann", PASSWORDS["ann"]) as client:
        assert client.call_tool("me") == {"name": "ann"}
        assert client.list_tools().keys() == {"me", "seen", "refund"}
        assert "authorization" not in client.get("/me").request.headers


def test_scopes_and_a_prefix():
    client = SignedInClient(Site("sqlite://", prefix="/api").app, "bob", PASSWORDS["bob"], scopes="read")
    assert client.list_tools().keys() == {"me", "seen"}


@pytest.mark.parametrize("login_url", ["/in?next={next}", "https://www.example.com/?next={next}"])
@pytest.mark.parametrize("login", [{"cookies": {"app": app_token("bob")}}, {"login_token": app_token("bob")}])
def test_under_login_url(login_url, login):
    client = SignedInClient(Site("sqlite://", prefix="/api", login_url=login_url).app, **login)
    assert client.call_tool("me") == {"name": "bob"}


def test_a_refusal_says_why(tmp_path):
    site = Site("sqlite://")
    site.held["bob"] = set()
    for client, cause in (
        (SignedInClient(site.app, "ann", "wrong"), "did not sign you in"),
        (SignedInClient(site.app, "bob", PASSWORDS["bob"]), "Nothing was granted"),
        (SignedInClient(Site("sqlite://", login_url="/{next}").app), "sent to login_url"),
        (SignedInClient(Site(f"sqlite:///{tmp_path}/no/folder").app), "cannot be reached"),
    ):
        with pytest.raises(RefusedError, match=cause):
            client.list_tools()
    for app, cause in ((FastAPI(), "SignIn"), (Site("sqlite://", registration=False).app, "registration")):
        with pytest.raises(ConfigurationError, match=cause):
            SignedInClient(app)


def test_it_gets_the_scopes_that_its_person_can_give():
    site = Site("sqlite://")
    site.held["bob"] = {"read"}
    assert SignedInClient(site.app, "bob", PASSWORDS["bob"]).list_tools().keys() == {"me", "seen"}


def link_for(client, order):
    with pytest.raises(RefusedError) as asked:
        client.call_tool("refund", order=order)
    return asked.value.problem["url"]


@pytest.mark.parametrize(
    ("options", "login"),
    [
        ({}, lambda name: {"username": name, "password": PASSWORDS[name]}),
        ({"login_url": "/in?next={next}"}, lambda name: {"cookies": {"app": app_token(name)}}),
        ({"login_url": "https://www.example.com/?next={next}"}, lambda name: {"login_token": app_token(name)}),
    ],
    ids=["password", "cookie", "token"],
)
def test_it_approves_and_denies_its_own_persons_calls(options, login):
    site = Site("sqlite://", prefix="/api", refund={"confirm": True}, **options)
    ann, bob = SignedInClient(site.app, **login("ann")), SignedInClient(site.app, **login("bob"))
    allowed, denied = link_for(ann, "1"), link_for(ann, "2")
    with pytest.raises(RefusedError, match="another account"):
        bob.approve(allowed)
    ann.approve(allowed), ann.approve(allowed), ann.deny(denied)
    assert ann.call_tool("refund", order="1") == {"refunded": "1"}
    with pytest.raises(RefusedError, match="confirmation_declined"):
        ann.call_tool("refund", order="2")
    with pytest.raises(RefusedError, match="already has the opposite decision"):
        ann.approve(denied)
    with pytest.raises(RefusedError, match="expired"):
        ann.approve(allowed[:-32] + "0" * 32)


def test_base_url_picks_the_tenant():
    site = Site("sqlite://", origin="https://*.example.com", refund={"confirm": True})
    north, south = (
        SignedInClient(site.app, "ann", PASSWORDS["ann"], base_url=f"https://{name}.example.com")
        for name in ("north", "south")
    )
    assert south.call_tool("seen")["claims"]["aud"] == "https://south.example.com/mcp"
    url = link_for(north, "1")
    with pytest.raises(RefusedError, match="not_found"):
        south.approve(url.replace("north", "south"))
    north.approve(url)
    assert north.call_tool("refund", order="1") == {"refunded": "1"}
    with pytest.raises(ConfigurationError, match="base_url"):
        SignedInClient(site.app)
