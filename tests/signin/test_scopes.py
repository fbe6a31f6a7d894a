"""A user can grant only the scopes that they have."""

import pytest

from tests.support.signin import error

IMPLIES = {"implies": {"write": "read", "admin": "write"}}


@pytest.mark.parametrize(
    ("asked", "offered"),
    [
        (None, ["read", "write"]),
        ("read", ["read"]),
        ("write openid offline_access", ["write"]),
        ("offline_access", ["read", "write"]),
    ],
)
def test_what_is_offered(site, asked, offered):
    page = site.agent().consent(scope=asked)
    assert page.boxes == page.forms[0].fields["scope"] == offered


def test_a_scope_is_described_by_the_scheme_unless_we_are_told(make):
    assert "See your orders" in make().agent().consent().text
    text = make(scope_descriptions={"write": "Refund <orders>"}).agent().consent().text
    assert "See your orders" in text
    assert "Refund <orders>" in text


def test_an_unticked_scope_is_not_granted(site):
    agent = site.agent()
    agent.redeem(agent.page().allow(scope=["read"]).answer["code"])
    assert agent.call("refund", {"order": "7"}).problem["code"] == "insufficient_scope"
    assert agent.page().allow(scope=[]).status == 400


def test_a_grant_is_cut_to_grantable(site):
    site.held["ann"] = "read other"
    assert site.connected().tokens["scope"] == "read"
    assert site.agent().consent(scope="write").boxes == []


def test_a_scope_is_grantable_only_with_all_that_it_implies(make):
    site = make(oauth=IMPLIES)
    site.held = {"ann": {"admin", "write"}, "bob": {"admin", "write", "read"}}
    assert site.agent().consent(scope="admin write").boxes == []
    agent = site.connected("bob", scope="admin")
    assert sorted(agent.call("seen").value["scopes"]) == ["admin", "read", "write"]
    assert agent.refresh(scope="read").json()["scope"] == "read"


def test_without_grantable_only_the_gateways_two_scopes_are_granted(make):
    site = make(grantable=None, oauth=IMPLIES)
    assert site.connected(scope="admin read write").tokens["scope"] == "read write"


def test_a_refresh_cuts_lost_scopes_for_good(make, store):
    site = make(store)
    agent = site.connected()
    wider = agent.tokens["access_token"]
    assert agent.status() == 200
    site.held["ann"] = {"read"}
    assert agent.refresh().json()["scope"] == "read"
    assert (agent.status(wider), agent.status()) == (401, 200)
    site.held["ann"] = {"read", "write"}
    assert agent.refresh(scope="read write").json()["scope"] == "read"
    site.held["ann"] = {"write"}
    assert error(agent.refresh()) == (400, "invalid_grant")
    assert agent.status() == 401


def test_a_refresh_may_ask_for_less_and_never_for_more(make, store):
    site = make(store)
    agent = site.connected()
    assert agent.refresh(scope="read").json()["scope"] == "read"
    assert agent.call("refund", {"order": "7"}).problem["code"] == "insufficient_scope"
    assert agent.refresh().json()["scope"] == "read write"
    reader = site.connected(scope="read")
    assert error(reader.refresh(scope="write")) == (400, "invalid_scope")
    assert reader.refresh().json()["scope"] == "read"
