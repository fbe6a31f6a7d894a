"""A call that needs confirmation, from a client that cannot show a form."""

import asyncio
import json
from collections import Counter
from datetime import timedelta

import pytest
from fastapi import HTTPException

from fastapi_toa import tool
from fastapi_toa.signin.store import approval_history
from tests.support.signin import ORIGIN, SECRET_KEY, app_token, at_once, rows_in, visit
from tests.support.wire import LEGACY, bearer, mcp_request, messages_in

ASKS = {"confirm": "Refund order {order}?"}
CAN_ASK = {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}}}


@pytest.fixture
def site(make, store, clock):
    return make(store, refund=ASKS)


def refund(agent, order="A-7731"):
    outcome = agent.call("refund", {"order": order}, version=LEGACY)
    return outcome.problem or {"code": "ran"}


def opened(site, url, name="ann"):
    return visit(site.http(), url).sign_in(name).follow()


def test_the_user_sees_the_call_and_it_then_runs_once(site, store):
    agent = site.connected()
    asked = refund(agent)
    assert asked["code"] == "confirmation_required"
    assert asked["url"].startswith(f"{ORIGIN}/oauth/approve?")
    assert refund(agent)["url"] == asked["url"]
    assert "A-7731" not in asked["url"] + visit(site.http(), asked["url"]).text + repr(rows_in(store))

    page = opened(site, asked["url"])
    assert all(each in page.text for each in ("Helper", "Refund order A-7731?", "Action Refund", "Order A-7731"))
    assert site.refunds == []
    assert "You allowed this" in page.submit(decision="allow").follow().text
    agent.refresh()
    assert refund(agent, "another")["code"] == refund(site.connected())["code"] == "confirmation_required"
    assert refund(agent)["code"] == "ran"
    assert "This was done" in page.submit(decision="allow").follow().text
    assert refund(agent)["url"] != asked["url"]
    assert site.refunds == ["A-7731"]


def test_a_denial_stands_for_ten_minutes(site, clock):
    agent = site.connected()
    page = opened(site, refund(agent)["url"])
    clock.shift(300)
    assert "You denied this" in page.submit(decision="deny").follow().text
    late = page.submit(decision="allow")
    assert (late.status, "You denied this" in late.text, "that answer stands" in late.text) == (409, True, True)
    clock.shift(599)
    assert refund(agent)["code"] == "confirmation_declined"
    clock.shift(1)
    assert refund(agent)["code"] == "confirmation_required"


def test_a_question_and_a_yes_each_last_ten_minutes(site, clock):
    agent = site.connected()
    urls = {order: refund(agent, order)["url"] for order in ("early", "late", "unanswered")}
    clock.shift(599)
    for order in ("early", "late"):
        opened(site, urls[order]).submit(decision="allow")
    unanswered = opened(site, urls["unanswered"])
    clock.shift(599)
    assert unanswered.submit(decision="allow").status == 404
    assert refund(agent, "early")["code"] == "ran"
    clock.shift(1)
    assert refund(agent, "late")["code"] == refund(agent, "unanswered")["code"] == "confirmation_required"


def test_another_user_sees_and_approves_nothing(site):
    anns, bobs = site.connected("ann"), site.connected("bob")
    url = refund(anns)["url"]
    own = opened(site, refund(bobs, "his")["url"], "bob")
    own.forms[0].action = url
    assert own.submit(decision="allow").status == 403
    hers = opened(site, url)
    hers.http.cookies.update({name: value for name, value in own.http.cookies.items() if "session" in name})
    hers.http.cookies.delete("__Host-toa_session", domain="api.example.com")
    assert hers.submit(decision="allow").status == 404
    page = opened(site, url, "bob")
    assert (page.status, "A-7731" in page.text) == (404, False)
    assert visit(site.http(), url, headers=bearer(anns.tokens["access_token"])).forms[0].action == "/oauth/login"
    assert refund(anns)["code"] == "confirmation_required"
    assert "A-7731" in page.sign_in("ann").follow().text


def test_under_login_url(make):
    site = make(refund=ASKS, login_url="/in?next={next}")
    agent = site.agent()
    agent.http.cookies["app"] = app_token("ann")
    url = refund(agent.connect())["url"]
    assert visit(site.http(), url).location.startswith("/in?next=%2Foauth%2Fapprove%3Fid%3D")
    stranger = visit(site.http(cookies={"app": app_token("bob")}), url)
    assert (stranger.status, stranger.forms, "another account" in stranger.text) == (404, [], True)
    visit(agent.http, url).submit(decision="allow")
    assert refund(agent)["code"] == "ran"


def test_ten_retries_at_once_run_it_once(make, store, site):
    agent, other = site.connected(), make(store, refund=ASKS)
    post = mcp_request("tools/call", {"name": "refund", "arguments": {"order": "7"}}, LEGACY)
    post["headers"] |= bearer(agent.tokens["access_token"])

    def urls():
        results = [messages_in(reply)[-1]["result"] for reply in at_once([site, other], 10, "/mcp", **post)]
        return Counter(json.loads(result["content"][0]["text"]).get("url") for result in results)

    [url] = urls()
    opened(site, url).submit(decision="allow")
    assert sorted(urls().values()) == [1, 9]
    assert site.refunds + other.refunds == ["7"]


def test_a_forms_answer_works_once(make, store, site):
    agent, other = site.connected(), make(store, refund=ASKS)

    def post(**more):
        made = mcp_request("tools/call", {"name": "refund", "arguments": {"order": "7"}, **more}, meta=CAN_ASK)
        return made | {"headers": made["headers"] | bearer(agent.tokens["access_token"])}

    state = agent.http.post("/mcp", **post()).json()["result"]["requestState"]
    answer = post(requestState=state, inputResponses={"confirm": {"action": "accept", "content": {"confirm": True}}})
    kinds = Counter(reply.json()["result"]["resultType"] for reply in at_once([site, other], 10, "/mcp", **answer))
    assert kinds == {"complete": 1, "input_required": 9}
    assert site.refunds + other.refunds == ["7"]


def test_what_waits_is_bounded_for_each_grant(site, clock):
    agent = site.connected()
    urls = [refund(agent, str(number))["url"] for number in range(20)]
    assert refund(agent, "one more")["code"] == "confirmation_unavailable"
    assert refund(agent, "0")["url"] == urls[0]
    assert refund(site.connected(), "one more")["code"] == "confirmation_required"
    opened(site, urls[0]).submit(decision="deny")
    assert refund(agent, "one more")["code"] == "confirmation_required"


def test_an_approval_ends_with_its_grant_at_once_on_every_worker(make, store, site):
    agent = site.connected()
    opened(site, refund(agent)["url"]).submit(decision="allow")
    asyncio.run(make(store).sign_in.revoke("ann"))
    assert rows_in(store)["toa_approvals"] == []
    post = mcp_request("tools/call", {"name": "refund", "arguments": {"order": "A-7731"}}, LEGACY)
    reply = agent.http.post("/mcp", json=post["json"], headers=post["headers"] | bearer(agent.tokens["access_token"]))
    assert "invalid_token" in reply.text
    assert site.refunds == []


def test_an_approval_outlasts_a_new_key_but_not_the_loss_of_its_own(make, store, site):
    agent, new = site.connected(), "n" * 32
    url = refund(agent)["url"]
    assert visit(make(store, refund=ASKS, toa={"secret_key": new}).http(), url).status == 404
    rotated = make(store, refund=ASKS, toa={"secret_key": [new, SECRET_KEY]})
    opened(rotated, url).submit(decision="allow")
    agent.http = rotated.http()
    assert refund(agent)["code"] == "ran"


def test_arguments_stay_visible_text(make):
    site = make(refund=ASKS)
    order = "<img src=x>\N{RIGHT-TO-LEFT OVERRIDE}\x1b" + "a" * 1500
    page = opened(site, refund(site.connected(), order)["url"])
    assert "img" not in page.tags
    assert page.text.count("<img src=x>") == page.text.count("a" * 1500) == 2
    assert not {"\N{RIGHT-TO-LEFT OVERRIDE}", "\x1b"} & set(page.reply.text)


def test_a_link_tells_its_outcome_on_any_worker_for_as_long_as_activity_is_kept(make, store, site, clock):
    agent = site.connected()
    urls = {order: refund(agent, order)["url"] for order in ("ran", "unused", "denied", "unanswered")}
    for order, decision in (("ran", "allow"), ("unused", "allow"), ("denied", "deny")):
        opened(site, urls[order]).submit(decision=decision)
    refund(agent, "ran")
    asyncio.run(site.sign_in.activity())
    asyncio.run(site.sign_in.revoke("ann"))
    clock.shift(timedelta(days=30, seconds=-1))
    other = make(store)
    pages = {order: opened(other, url) for order, url in urls.items()}
    assert "This was done" in pages["ran"].text
    assert "never done You allowed it, but that expired" in pages["unused"].text
    assert "You denied this Nothing was done. Refund" in pages["denied"].text
    assert "never done It expired with no answer" in pages["unanswered"].text
    assert all(f"Refund order {order}?" in page.text and not page.forms for order, page in pages.items())
    assert "Refund" not in opened(other, urls["ran"], "bob").text
    assert "unanswered" not in repr(rows_in(store))
    other_app = make(store, origin="https://other.example.com")
    assert visit(other_app.http(), urls["ran"].removeprefix(ORIGIN)).status == 404
    clock.shift(1)
    assert "no record of this link" in visit(other.http(), urls["ran"]).text


def test_a_users_history_is_bounded(site, store, clock, monkeypatch):
    monkeypatch.setattr(approval_history, "MAX_PER_USER", 2)
    anns, bobs = site.connected(), site.connected("bob")
    for agent, order in ((bobs, "1"), (anns, "2"), (anns, "3"), (anns, "4")):
        refund(agent, order)
        clock.shift(1)
    assert sorted(row.subject for row in rows_in(store)["toa_approval_history"]) == ["ann", "ann", "bob"]


def test_the_page_of_a_list_says_how_far_it_got(make):
    site = make(toa={"search": True})

    @site.app.post("/parcels/{id}/send")
    @tool(confirm=True)
    def send_parcel(id: int):
        if id == 3:
            raise HTTPException(409, "For developers only")

    agent = site.connected()
    for numbers, says in [
        ((1, 2), "This was done All 2 were done"),
        ((1, 2, 3, 4), "Only 2 of 4 were done Number 3 was not done, because Corner Shop refused it"),
        ((3, 4), "This was refused Number 1 was not done"),
    ]:
        arguments = {"name": "send_parcel", "each": [{"id": number} for number in numbers]}
        page = opened(site, agent.call("call_write_tool", arguments, version=LEGACY).problem["url"])
        page.submit(decision="allow")
        agent.call("call_write_tool", arguments, version=LEGACY)
        text = visit(page.http, page.reply.url).text
        assert says in text
        assert ("The rest were not tried" in text, "developers" in text) == (4 in numbers, False)


def test_an_answer_after_the_sign_in_has_ended_is_said_not_to_count(make, clock):
    site = make(refund=ASKS)
    agent = site.connected()
    clock.shift(590)
    page = visit(agent.http, refund(agent)["url"])
    clock.shift(11)
    asked = page.submit(decision="deny")
    assert "Your sign-in had ended, so your answer was not taken" in asked.text
    assert "You denied this" in asked.sign_in().follow().submit(decision="deny").follow().text


def test_an_approval_cannot_be_withdrawn_once_it_is_used(site):
    agent = site.connected()
    allowed = opened(site, refund(agent)["url"]).submit(decision="allow").follow()
    assert refund(agent)["code"] == "ran"
    late = allowed.submit(decision="withdraw")
    assert (late.status, "too late" in late.text, "This was done" in late.text) == (409, True, True)


def test_a_link_says_so_once_the_grant_has_lost_the_scope(site):
    agent = site.connected()
    url = refund(agent)["url"]
    agent.consent().submit(decision="allow", scope=["read"])
    page = opened(site, url)
    assert ("no longer has your permission" in page.text, 'value="allow"' in page.reply.text) == (True, False)
