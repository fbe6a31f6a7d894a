"""What the consent page offers each user, and what becomes of a request that is answered more than once."""

import asyncio
import logging
from typing import Annotated

import pytest
from fastapi import Depends, Header, HTTPException
from fastmcp.server.auth import require_scopes
from fastmcp.server.transforms import Transform

from fastapi_toa import SignedToken, tool
from fastapi_toa.assembly import assembly_of
from fastapi_toa.testing import SignedInClient
from tests.support.signin import PASSWORDS, app_token, at_once, error, visit

LOGINS = pytest.mark.parametrize("login", [{}, {"login_url": "/in?next={next}"}], ids=["password_path", "login_url"])


def consent(agent, name="ann", **request):
    """The consent page, under either kind of login."""
    agent.http.cookies["app"] = app_token(name)
    return agent.consent(name, **request)


def ticks(page):
    return page.forms[0].fields["scope"]


def grants(site):
    return [(grant.subject, sorted(grant.scopes)) for grant in asyncio.run(site.sign_in.grants())]


def connect(agent, **fields):
    assert agent.redeem(consent(agent).allow(**fields).answer["code"]).status_code == 200
    return agent


@pytest.fixture
def shop(make):
    """Makes a site where both users may grant every scope, and guards keep some routes for Ann, who is staff."""

    def shop(**options):
        site = make(**options)
        site.held = {name: {"read", "write", "stock_admin"} for name in PASSWORDS}

        def staff(name: Annotated[str, Depends(site.current_user)]):
            if name != "ann":
                raise HTTPException(403)

        for method, path, title, guards, scopes in [
            ("POST", "/orders/create", "Place an order", [], []),
            ("PATCH", "/address", "Set my address", [], []),
            ("GET", "/sales", "Sales report", [Depends(staff)], []),
            ("DELETE", "/products/1", "Remove a product", [Depends(staff)], []),
            ("PATCH", "/stock", "Correct the stock", [Depends(staff)], ["stock_admin"]),
        ]:
            endpoint = tool(name=title.replace(" ", "_"), title=title, scopes=scopes)(lambda: "done")
            site.app.add_api_route(path, endpoint, methods=[method], dependencies=guards)
        assembly_of(site.app).registry.read()
        return site

    return shop


def test_nothing_about_the_app_is_shown_before_a_sign_in(shop):
    page = shop().agent().page()
    assert (page.boxes, "order" in page.text, "A program asks to use your account" in page.text) == ([], False, True)


@LOGINS
def test_each_user_is_shown_only_what_they_can_do_by_effect(shop, login):
    site = shop(**login)
    staff, customer = consent(site.agent(), "ann"), consent(site.agent(), "bob")
    assert (
        "See your orders What this covers (3) See Me Sales report Seen "
        "Stock admin What this covers (1) Change Correct the stock "
        "Make changes for you What this covers (4), including deleting data "
        "Delete Remove a product Change Set my address Add Place an order Other actions Refund Allow"
    ) in staff.text
    assert (
        "See your orders What this covers (2) See Me Seen "
        "Make changes for you What this covers (3) Change Set my address Add Place an order Other actions Refund "
        "It also asks for access that your account does not have. It will not get that. Allow"
    ) in customer.text


def test_a_scope_that_was_not_offered_is_not_granted(shop):
    site = shop()
    site.agent().consent("bob").allow(scope=["read", "stock_admin"])
    assert grants(site) == [("bob", ["read"])]
    page = site.agent().consent("bob", scope="stock_admin")
    assert ("none of the access" in page.text, "Allow Deny" in page.text) == (True, False)
    assert page.submit(decision="deny").answer["error"] == "access_denied"
    with SignedInClient(site.app, "bob", PASSWORDS["bob"]) as client:
        assert "Correct_the_stock" not in client.list_tools()
    assert grants(site)[0] == ("bob", ["read", "write"])


def test_a_tool_is_listed_under_each_scope_that_implies_its_own(make):
    site = make(oauth={"implies": {"write": ["read"]}})
    assert "What this covers (3) Other actions Refund See Me Seen" in site.agent().consent(scope="write").text


def test_a_tool_that_the_agent_could_not_call_is_not_listed(site):
    @site.app.get("/audit")
    @tool(title="Audit trail", scopes=["read", "audit"])
    def audit(): ...

    site.held["ann"].add("audit")
    assembly_of(site.app).registry.read()
    site.toa.mcp.disable(names={"seen"})
    assert "What this covers (1) See Me Allow" in site.agent().consent(scope="read").text
    assert "Audit trail" in site.agent().consent(scope="read audit").text


def test_an_added_tool_is_named_in_words_and_keeps_its_scope_on_offer(shop):
    site = shop()
    site.toa.mcp.tool(lambda: 1, name="count_all_stock", auth=require_scopes("stock_admin"))
    page = site.agent().consent("bob", scope="stock_admin")
    assert "What this covers (1) More, if your account has access Count all stock" in page.text


@pytest.mark.parametrize("fault", ["a guard crashes", "the app rejects the exchanged token"])
def test_the_page_says_when_it_cannot_tell_what_the_user_can_do(shop, fault):
    site = shop() if fault == "a guard crashes" else shop(oauth={"exchange": SignedToken("not the app's key")})

    def crashes(authorization: Annotated[str, Header()]):
        raise RuntimeError

    if fault == "a guard crashes":
        site.app.get("/broken", dependencies=[Depends(crashes)])(tool(name="broken")(lambda: "done"))
        assembly_of(site.app).registry.read()
    page = site.agent().consent("bob")
    assert (page.boxes, "What this covers" in page.text) == (["read", "stock_admin", "write"], False)
    assert "Make changes for you This may include deleting data. We could not check which actions" in page.text
    assert ("code" in page.allow().answer) == (fault == "a guard crashes")


def test_step_up_asks_for_the_password_and_for_both_scopes(make):
    site = make(oauth={"step_up": True})
    agent = site.connected(scope="read")
    assert agent.new_request().page(scope="read write").forms[0].action == "/oauth/login"
    page = agent.consent(scope="read write")
    assert (ticks(page), "already" in page.text) == (["read", "write"], False)
    agent.redeem(page.allow().answer["code"])
    assert agent.call("refund", {"order": "7"}).value == {"refunded": "7"}


def test_a_sign_in_for_another_page_does_not_reach_the_consent_page(site):
    agent = site.agent()
    visit(agent.http, "/oauth/grants").sign_in()
    assert "Sign in again, and then choose" in agent.page().text


@LOGINS
def test_the_latest_answer_stands_for_tokens_that_were_issued_on_another_worker(make, store, clock, login):
    first, second = make(store, **login), make(store, **login)
    agent = connect(first.agent())
    wider, elsewhere = agent.tokens["access_token"], second.http(cookies=agent.http.cookies)
    assert agent.status() == agent.status(at=elsewhere) == 200

    saved = visit(elsewhere, agent.address()).allow(scope=["read"])
    assert "Helper is connected, and can do this and no more: See your orders." in saved.text
    assert (grants(first), agent.status(wider, at=elsewhere)) == ([("ann", ["read"])], 401)
    assert agent.refresh().json()["scope"] == "read"
    clock.shift(30)
    assert agent.status(wider) == 401
    assert agent.call("refund", {"order": "7"}).problem["code"] == "insufficient_scope"

    # This browser has no cookie for the unticked box.
    page = agent.page()
    assert (ticks(page), "It can do this: See your orders." in page.text) == (["read"], True)
    page.allow(scope=["read", "write"])
    assert agent.refresh().json()["scope"] == "read write"
    assert "Helper is now disconnected" in visit(elsewhere, agent.address()).submit(decision="deny").text
    assert (grants(first), error(agent.refresh())) == ([], (400, "invalid_grant"))


def test_a_changed_answer_voids_the_earlier_code(make, store):
    site = make(store)
    agent = site.agent()
    page = agent.consent()
    wider, narrower = page.allow().answer["code"], page.allow(scope=["read"]).answer["code"]
    assert "has not finished connecting" in agent.page().text
    assert error(agent.redeem(wider)) == (400, "invalid_grant")
    assert (agent.redeem(narrower).json()["scope"], grants(site)) == ("read", [("ann", ["read"])])


def test_deny_voids_the_code_and_allow_after_deny_starts_anew(make, store):
    site = make(store)
    agent = site.agent()
    page = agent.consent()
    code = page.allow().answer["code"]
    assert page.submit(decision="deny").answer["error"] == "access_denied"
    latest = page.allow().answer["code"]
    assert (agent.redeem(code).status_code, agent.redeem(latest).status_code) == (400, 200)


def test_allow_after_the_code_has_expired_does_not_revive_it(make, store, clock):
    agent = make(store).agent()
    page = agent.consent()
    expired = page.allow().answer["code"]
    clock.shift(61)
    latest = page.allow().answer["code"]
    assert (agent.redeem(expired).status_code, agent.redeem(latest).status_code) == (400, 200)


def test_answers_that_arrive_at_once_make_one_grant_and_one_record(make, store, caplog):
    caplog.set_level(logging.INFO, "fastapi_toa.audit")
    workers = [make(store), make(store)]
    agent = workers[0].agent()
    page = agent.consent()
    form = page.forms[0].fields | {"decision": "allow"}
    cookies = {"cookie": "; ".join(map("=".join, agent.http.cookies.items()))}
    assert {reply.status_code for reply in at_once(workers, 4, agent.address(), data=form, headers=cookies)} == {303}
    assert agent.redeem(agent.page().allow().answer["code"]).status_code == 200
    assert (page.allow().location, agent.status()) == (None, 200)
    [grant] = asyncio.run(workers[0].sign_in.grants())
    [record] = [record for record in caplog.records if getattr(record, "outcome", None) == "consent"]
    assert (record.subject, record.client, record.client_name) == ("ann", agent.client_id, "Helper")
    assert record.grant == grant.id


@LOGINS
def test_another_user_can_neither_see_nor_change_the_answer(make, login):
    site = make(**login)
    agent, bobs = site.agent(), site.agent()
    bobs.address = agent.address
    early = consent(bobs, "bob")
    connect(agent, scope=["read"])
    page = consent(bobs, "bob")
    assert (page.status, page.forms, "Helper" in page.text, "allowed" in page.text) == (409, [], False, False)
    assert early.allow().answer["error"] == early.submit(decision="deny").answer["error"] == "access_denied"
    assert (grants(site), agent.status()) == ([("ann", ["read"])], 200)


@LOGINS
@pytest.mark.parametrize("meanwhile", ["a pause", "a sign-out"])
def test_deny_disconnects_after_a_pause_but_not_after_a_sign_out(make, clock, login, meanwhile):
    agent = connect(make(**login).agent())
    page = agent.page()
    if meanwhile == "a sign-out":
        page.sign_out()
    clock.shift(1800)
    del agent.http.cookies["app"]
    expected = ("is now disconnected", 401) if meanwhile == "a pause" else ("your answer was not taken", 200)
    assert (expected[0] in page.submit(decision="deny").text, agent.status()) == (True, expected[1])


@LOGINS
def test_allow_after_a_pause_asks_again_and_keeps_the_ticks(make, clock, login):
    site = make(**login)
    agent = site.agent()
    page = consent(agent)
    clock.shift(601)
    stale = page.allow(scope=["read"])
    assert (stale.status, "your answer was not taken" in stale.text, grants(site)) == (403, True, [])
    assert ticks(agent.consent()) == ["read"]
    assert ticks(agent.consent(state="another request")) == ["read", "write"]


def test_allow_with_nothing_ticked_is_not_an_answer(site):
    page = site.agent().consent().allow(scope=[])
    assert (page.location, "Nothing is ticked" in page.text, ticks(page)) == (None, True, [])


@pytest.mark.parametrize(
    ("scope", "words"),
    [
        ("orders:read", "Orders read"),
        ("refundOrders", "Refund orders"),
        ("https://a.example/auth/files.all", "Files all"),
    ],
)
def test_a_scope_with_no_description_is_shown_in_words(make, scope, words):
    site = make(refund={"scopes": [scope]})
    site.held["ann"].add(scope)
    agent = site.agent()
    page = agent.consent()
    agent.connect()
    for text in (page.text, visit(agent.http, "/oauth/grants").text):
        assert (words in text, scope in text) == (True, False)


def test_an_error_that_was_written_for_a_developer_is_folded_away(site):
    shown, _, folded = site.agent().page(code_challenge=None).reply.text.partition("<details")
    assert ("Go back to the program" in shown, "code_challenge" in folded.partition("</details>")[0]) == (True, True)
    assert "code_challenge" not in shown


def test_a_crash_does_not_send_the_user_to_a_log(site):
    class Broken(Transform):
        async def list_tools(self, tools):
            raise RuntimeError

    agent = site.agent()
    site.toa.mcp.add_transform(Broken())
    page = agent.consent()
    assert (page.status, "went wrong on our side" in page.text, "log" in page.text) == (500, True, False)
