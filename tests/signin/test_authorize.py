"""What `/authorize` and `/register` accept, and where they send a user."""

import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.signin import CALLBACK, ORIGIN, error, visit

JSON = {"content-type": "application/json"}


def register(site, **metadata):
    return site.http().post("/oauth/register", json={"redirect_uris": [CALLBACK]} | metadata)


def test_a_client_gets_only_what_we_support(make, store):
    asked = {"token_endpoint_auth_method": "private_key_jwt", "grant_types": ["password"], "client_id": "mine"}
    reply = register(make(store), client_name="Helper", **asked)
    registered = reply.json()
    assert (reply.status_code, reply.headers["cache-control"]) == (201, "no-store")
    assert registered.pop("client_id") != "mine"
    assert registered.pop("client_id_issued_at")
    assert registered == {
        "client_name": "Helper",
        "redirect_uris": [CALLBACK],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


def test_addresses_that_may_be_registered(site):
    for address in (
        "https://agent.example:8443/back?tenant=1",
        "http://localhost/back",
        "http://127.0.0.1:33418",
        "http://[::1]:80/back",
        "cursor://anysphere.cursor-mcp/oauth/callback",
        "com.example.app:/back",
    ):
        back = site.agent(redirect_uri=address).page().allow()
        assert back.location.startswith(address + ("&" if "?" in address else "?") + "code=")


def test_addresses_that_may_not(site):
    for address in (
        *("javascript:alert(1)", "JavaScript://a/%0aalert(1)", " javascript://a", "java\tscript://a", "data:/text"),
        *("file:///etc/passwd", "blob://a", "vbscript://a", "ftp://a/", "x-safari-https://a", "mailto:a@example.com"),
        *("http://agent.example/", "http://localhost.evil.example/", "http://127.0.0.1@evil.example/", "http:/a"),
        *("https://good.example@evil.example/", "https://evil.example\\@good.example/", "https:evil.example"),
        *("https://*.example/", "https://a.example/#part", "https://a.example/a b", "https://a.example:99999/"),
        *("https://\N{CYRILLIC SMALL LETTER A}.example/", "https://a.example/\r\nx: y", "https://a.example/\n"),
        *("https:///a", "/back", "//a.example/", "", "https://a.example/" + "a" * 500, None, 7, ["https://a.example"]),
    ):
        assert error(register(site, redirect_uris=[CALLBACK, address])) == (400, "invalid_redirect_uri"), address
    for addresses in (None, [], CALLBACK, {CALLBACK: 1}, [CALLBACK] * 11):
        assert error(register(site, redirect_uris=addresses)) == (400, "invalid_redirect_uri")


def test_a_registration_that_cannot_be_read(site):
    post = site.http().post
    for body in (b"[]", b"{", b"\xff", b"[" * 5000):
        assert error(post("/oauth/register", content=body, headers=JSON)) == (400, "invalid_client_metadata")
    assert error(post("/oauth/register", data={"a": "b"})) == (415, "invalid_request")
    assert error(register(site, client_name="a" * 20_000)) == (413, "invalid_request")
    assert site.http().get("/oauth/register").headers["allow"] == "POST"


def test_an_address_matches_exactly(site):
    agent = site.agent()
    for other in (
        *(CALLBACK + "/", CALLBACK + "?a=1", CALLBACK + "/../x", CALLBACK + "#a", CALLBACK.upper(), CALLBACK[:-1]),
        *("https://agent.example:443/callback", "https://agent.example:8443/callback", [CALLBACK, CALLBACK]),
    ):
        page = agent.page(redirect_uri=other)
        assert (page.status, page.location, page.forms) == (400, None, []), other


def test_only_the_port_of_a_loopback_address_may_differ(site):
    agent = site.agent(redirect_uri="http://127.0.0.1:1000/back")
    for other in ("http://127.0.0.1:1000/other", "http://127.0.0.1:1@a.example/back"):
        assert agent.page(redirect_uri=other).status == 400
    back = agent.page(redirect_uri="http://127.0.0.1:2000/back").allow()
    assert back.location.startswith("http://127.0.0.1:2000/back?")
    assert error(agent.redeem(back.answer["code"])) == (400, "invalid_grant")
    assert agent.redeem(back.answer["code"], redirect_uri="http://127.0.0.1:2000/back").status_code == 200


def test_the_address_may_be_left_out_only_where_there_is_one(site):
    assert site.agent().page(redirect_uri=None, state=None).allow().answer.keys() == {"code", "iss"}
    client_id = register(site, redirect_uris=[CALLBACK, CALLBACK + "2"]).json()["client_id"]
    assert site.agent(client_id=client_id).page(redirect_uri=None).status == 400


def test_an_unknown_client_gets_an_error_page(make, store):
    agent = make(store).agent()
    for client_id in ("unknown", "a\0b", "é", None, "a" * 5000, [agent.client_id] * 2):
        page = agent.page(client_id=client_id)
        assert (page.status, page.location, page.forms) == (400, None, [])


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"response_type": "token"}, "response_type"),
        ({"response_type": None}, "response_type"),
        ({"response_mode": "fragment"}, "query"),
        ({"request_uri": "urn:a"}, "plain parameters"),
        ({"code_challenge": None}, "PKCE"),
        ({"code_challenge": "short"}, "PKCE"),
        ({"code_challenge_method": "plain"}, "S256"),
        ({"code_challenge_method": None}, "S256"),
        ({"resource": "https://other.example/mcp"}, "resource"),
        ({"resource": [f"{ORIGIN}/mcp", ORIGIN]}, "resource"),
        ({"scope": ["read", "write"]}, "more than once"),
    ],
)
def test_a_bad_request_of_a_self_registered_client_leads_nowhere(site, request_, named):
    page = site.agent().page(**request_)
    assert (page.status, page.location, page.forms) == (400, None, [])
    assert named in page.text


def test_consent_is_asked_every_time_and_makes_a_grant_each_time(site):
    agent = site.connected()
    first = agent.tokens["access_token"]
    assert agent.page(prompt="none").forms
    agent.connect()
    agent.http.post("/oauth/revoke", data={"token": agent.tokens["access_token"]})
    assert (agent.status(first), agent.status()) == (200, 401)


def test_a_denial_and_the_state_go_back_as_they_came(site):
    state = "a b&c=d#é+%20\"<'"
    answer = site.agent(redirect_uri="http://127.0.0.1/back").consent(state=state).submit(decision="deny").answer
    assert answer == {"error": "access_denied", "state": state, "iss": ORIGIN}
    assert site.agent().consent().submit().status == 400


def test_the_form_cannot_change_the_request(site):
    agent = site.agent()
    page = agent.consent(scope="read")
    page.forms[0].action = agent.address(redirect_uri="https://evil.example/", scope="write")
    back = page.allow(redirect_uri="https://evil.example/", scope=["read", "write"])
    assert back.location.startswith(CALLBACK)
    assert agent.redeem(back.answer["code"]).json()["scope"] == "read"


def test_oversized_and_unreadable_input_is_refused(site):
    agent = site.agent()
    assert agent.page(state="a" * 9000).status == 414
    assert agent.page(state="a" * 7000).allow().answer["state"] == "a" * 7000
    assert visit(agent.http, agent.address() + "&nonce=%ff").status == 400
    page = agent.page().allow(padding="a" * 70_000)
    assert (page.status, "65536 bytes" in page.text) == (413, True)
    assert agent.page().allow(scope=["read"] * 1001).status == 400
    endless = agent.http.post(
        "/oauth/token", content=iter([b"a" * 40_000] * 2), headers={"content-type": "application/x-www-form-urlencoded"}
    )
    assert error(endless) == (413, "invalid_request")


def test_no_field_that_is_odd_repeated_or_missing_is_a_failure_of_ours(make, store):
    site = make(store)
    agent = site.connected()
    http, pages = agent.http, [agent.consent(), site.agent().page()]
    odd = st.sampled_from(["\0", "://", "http://[", "https://a:b/", "%", "٣" * 32, "toa_rt_" + "a" * 43]) | st.text()
    values = st.none() | odd | st.lists(odd, min_size=2, max_size=2)
    asked = ("client_id", "redirect_uri", "state", "scope", "resource", "code_challenge", "response_type")
    posted = (
        "client_id",
        "client_secret",
        "code_verifier",
        "redirect_uri",
        "resource",
        "scope",
        "refresh_token",
        "token",
    )
    typed = ("username", "password", "scope", "decision", "csrf_token")

    @settings(max_examples=40)
    @given(st.sampled_from(asked), st.sampled_from(posted), st.sampled_from(typed), values)
    def check(asked, posted, typed, value):
        metadata = json.dumps({"redirect_uris": [CALLBACK], "client_name": value and f"{value}\ud800"})
        form = {name: each for name, each in (agent.refresh_form() | {posted: value}).items() if each is not None}
        replies = [
            agent.page(**{asked: value}).reply,
            *(page.sign_in(**{"decision": "allow", typed: value}).reply for page in pages),
            agent.redeem("toa_ac_" + "a" * 43, **{posted: value}),
            http.post("/oauth/token", data=form),
            http.post("/oauth/revoke", data=form),
            http.post("/oauth/register", content=metadata, headers=JSON),
            http.get("/oauth/approve", params={"id": value}),
        ]
        for reply in replies:
            assert reply.status_code in (200, 201, 303, 400, 401, 403, 404, 429), reply.text
            assert reply.headers.get("location", CALLBACK + "?").startswith((CALLBACK + "?", "/oauth/authorize?"))

    check()


def test_nothing_leads_to_a_clients_site_before_a_sign_in(site):
    agent = site.agent()
    page = agent.page()
    assert (page.links, page.forms[0].action) == ([], "/oauth/login")
    assert page.submit(decision="deny").location is None
    assert agent.consent().submit(decision="deny").location.startswith(f"{CALLBACK}?error=access_denied")


def test_a_denial_is_a_record(site, caplog):
    caplog.set_level(logging.INFO, "fastapi_toa.audit")
    site.agent().consent().submit(decision="deny")
    denials = [(each.subject, each.client_name) for each in caplog.records if getattr(each, "outcome", 0) == "denial"]
    assert denials == [("ann", "Helper")]
