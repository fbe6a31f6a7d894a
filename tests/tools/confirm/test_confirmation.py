"""confirm=, by the client's form. The link of the sign-in pages is tested with them."""

import logging
import time
from typing import Annotated

import pytest
import time_machine
from fastapi import Body, Depends, FastAPI, Form, Header, Response, UploadFile
from fastapi.security import APIKeyHeader, APIKeyQuery
from fastmcp import Context
from fastmcp.server.transforms import Namespace
from pydantic import BaseModel, ConfigDict

from fastapi_toa import ConfigurationError, OAuth, tool
from fastapi_toa.testing import Client, RefusedError
from tests.support.paths import FORMS, KEY, YES, params_for, problem_in, result_in, send, use_engine
from tests.support.wire import LEGACY, MODERN, bearer, mcp_request, record_requests, serve

SCHEMES = [Depends(APIKeyHeader(name="X-Key", auto_error=False)), Depends(APIKeyQuery(name="key", auto_error=False))]


def build(engine=False, confirm="Refund order {id} for {reason} {{now}}?", secret_key=KEY, **settings):
    app = FastAPI()

    @app.post("/orders/{id}/refund", dependencies=SCHEMES, summary="Refund {it}")
    @tool(confirm=confirm, fixed={"ledger": "private-ledger"}, scopes=["refunds"])
    def refund(id: int, ledger: str, reason: Annotated[str, Body(embed=True)] = ""):
        return [id, reason]

    app.post("/other/{id}")(tool(name="other", confirm=True)(lambda id: id))
    seen = record_requests(app)
    wire = use_engine(serve(app, secret_key=secret_key, search=[], **settings), engine)
    wire.seen = seen
    return wire


@pytest.fixture(params=[False, True], ids=["direct", "engine"])
def wire(request):
    return build(request.param)


def ask(wire, arguments=None, name="refund", through=None, **options):
    return result_in(send(wire, params_for(name, arguments or {"id": 7}, through), meta=FORMS, **options))


def answer(wire, asked, response=YES, arguments=None, name="refund", through=None, **options):
    params = params_for(name, arguments or {"id": 7}, through)
    params |= {"requestState": asked["requestState"], "inputResponses": {"confirm": response}}
    return result_in(send(wire, params, meta=FORMS, **options))


def message_of(asked):
    return asked["inputRequests"]["confirm"]["params"]["message"]


def ran(result):
    assert result.get("resultType") == "input_required" or not result["isError"]
    return "structuredContent" in result


@pytest.mark.parametrize("through", [None, "call_write_tool"])
def test_a_yes_runs_it_and_asking_runs_nothing(wire, through, caplog):
    caplog.set_level(logging.INFO, "fastapi_toa.audit")
    arguments = {"id": 7, "reason": "late"}
    asked = ask(wire, arguments, through=through)
    assert message_of(asked) == "Refund order 7 for late {now}?\n\nAction: Refund {it}\nID: 7\nReason: late"
    form = asked["inputRequests"]["confirm"]["params"]["requestedSchema"]
    assert ({name: each["type"] for name, each in form["properties"].items()}, wire.seen) == (
        {"confirm": "boolean"},
        [],
    )
    assert problem_in(answer(wire, asked, {"action": "decline"}, arguments, through=through))["status"] == 403
    asked = answer(wire, asked, YES, arguments, through=through)
    assert answer(wire, asked, YES, arguments, through=through)["structuredContent"] == {"result": [7, "late"]}
    assert len(wire.seen) == 1
    words = ["asked", "declined", "asked", "confirmed"]
    assert [(each.tool, each.outcome, each.confirmation) for each in caplog.records if hasattr(each, "tool")] == [
        ("refund", w, w) for w in words
    ]


def test_the_list_says_so_and_other_forms_are_unchanged(wire):
    assert wire.tools()["refund"]["_meta"]["anthropic/requiresUserInteraction"] is True
    assert wire.procedure("orders._id.refund.POST", {"id": 7, "ledger": "x"}).value == [7, ""]
    assert wire.http.post("/orders/7/refund?ledger=x").json() == [7, ""]


@pytest.mark.parametrize(
    "response",
    [
        *({"action": action, "content": {"confirm": True}} for action in ("decline", "cancel", None)),
        *({"action": "accept", "content": {"confirm": value}} for value in (False, "true", 1, None)),
        *({"action": "accept"}, True, "yes"),
    ],
)
def test_any_other_answer_declines(wire, response):
    assert (problem_in(answer(wire, ask(wire), response))["code"], wire.seen) == ("confirmation_declined", [])


def test_no_answer_or_an_invalid_state_asks_again(wire):
    asked = ask(wire)
    state = asked["requestState"]
    forged = [
        None,
        "",
        "junk",
        5,
        {},
        state[:-4],
        state[4:],
        state + "é",
        ask(build(secret_key="x" * 32))["requestState"],
    ]
    for through in (None, "call_write_tool"):
        assert not any(ran(answer(wire, {"requestState": each}, through=through)) for each in forged)
    assert not ran(answer(wire, asked, None))
    assert not ran(answer(wire, asked, arguments={"id": 8}))
    assert not ran(answer(wire, asked, arguments={"id": 7, "reason": "more"}))
    assert not ran(answer(wire, asked, name="other"))
    with time_machine.travel(time.time() + 602):
        assert not ran(answer(wire, asked))
    assert wire.seen == []
    with time_machine.travel(time.time() + 590):
        assert ran(answer(wire, asked))


def test_a_state_is_bound_to_the_credentials_and_nothing_else(wire):
    own = {"authorization": "Bearer a", "cookie": "s=a", "x-key": "a"}
    asked = ask(wire, headers=own, query={"key": "a"})
    for name in own:
        assert not ran(answer(wire, asked, headers=own | {name: "s=b"}, query={"key": "a"}))
    assert not ran(answer(wire, asked, headers=own, query={"key": "b"}))
    assert ran(answer(wire, asked, headers=own | {"x-request-id": "2"}, query={"key": "a", "n": "2"}))


def test_under_oauth_it_is_bound_to_the_user_and_agent_and_scopes_come_first(issuer):
    wire = build(oauth=OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None))

    def as_(subject, client_id="agent"):
        return bearer(issuer.token(subject, client_id=client_id, scopes=["refunds"]))

    assert problem_in(ask(wire, headers=bearer(issuer.token())))["code"] == "insufficient_scope"
    asked = ask(wire, headers=as_("ann"))
    assert [ran(answer(wire, asked, headers=each)) for each in (as_("bob"), as_("ann", "x"), as_("ann"))] == [0, 0, 1]


@pytest.mark.parametrize("engine", [False, True])
def test_another_worker_and_lane_take_the_answer_after_a_new_key(wire, engine):
    assert ran(answer(build(engine, secret_key=["a newer key of thirty-two characters", KEY]), ask(wire)))


def test_under_another_name_and_from_a_tool_added_by_hand(wire):
    @wire.toa.mcp.tool
    async def by_hand(context: Context):
        return await wire.toa.mcp.call_tool("shop_refund", {"id": 7})

    wire.toa.mcp.add_transform(Namespace("shop"))
    assert not ran(answer(wire, {"requestState": "junk"}, name="shop_refund"))
    assert not ran(result_in(send(wire, params_for("shop_by_hand", {}), meta=FORMS)))
    assert "mcp" not in [form for *_, form in wire.seen]
    assert ran(answer(wire, ask(wire, name="shop_refund"), name="shop_refund"))


@pytest.mark.parametrize(
    ("version", "elicitation"),
    [(MODERN, None), (MODERN, {"url": {}}), (LEGACY, {"form": {}}), (None, {}), ("batch", {})],
)
def test_a_client_that_cannot_be_asked(wire, version, elicitation):
    meta = {"io.modelcontextprotocol/clientCapabilities": {} if elicitation is None else {"elicitation": elicitation}}
    answered = {"requestState": ask(wire)["requestState"], "inputResponses": {"confirm": YES}}
    for extra in ({}, answered):
        problem = problem_in(result_in(send(wire, params_for("refund", {"id": 7}) | extra, version, meta=meta)))
        assert (problem["code"], "form elicitation" in problem["detail"]) == ("confirmation_unavailable", True)
    assert "mcp" not in [form for *_, form in wire.seen]


@pytest.mark.parametrize("version", [MODERN, LEGACY, None])
def test_a_notification_runs_nothing(wire, version):
    post = mcp_request("tools/call", params_for("refund", {"id": 7}), version, FORMS)
    del post["json"]["id"]
    assert (wire.http.post("/mcp", **post).status_code, wire.seen) == (202, [])
    assert ("result" in wire.http.post("/mcp", json=[post["json"]]).text, wire.seen) == (False, [])


def test_bad_arguments_are_refused_before_anyone_is_asked(wire):
    for arguments in ({"id": 7, "typo": 1}, {"id": 7, "ledger": "x"}, {"id": ".."}, {"reason": "no id"}):
        assert problem_in(ask(wire, arguments))["code"] == "invalid_arguments"


class TestWhatTheUserSees:
    def test_the_title_and_no_fixed_value(self):
        asked = ask(build(confirm=True))
        assert message_of(asked) == "Refund {it}\n\nAction: Refund {it}\nID: 7"
        assert "(not given)" in message_of(ask(build()))

    @pytest.mark.parametrize(
        ("text", "shown"),
        [
            ("Late, and broken", "Late, and broken"),
            ("a\nID: 8", "a↵ID: 8"),
            (r"<b>{id}</b> C:\temp é 字", r"<b>{id}</b> C:\temp é 字"),
            ("x" * 9000, "x" * 9000),
            ("", "(empty)"),
            # A text is quoted if it has a character that cannot be seen, or could be taken for our own words.
            ("\u202e1\u2066\u200b\u2028\x1b[2J\x7f\x85", r'"\u202e1\u2066\u200b\u2028\u001b[2J\u007f\u0085"'),
            ("\U000e0041\ufe0f\u3164\xa0", r'"\udb40\udc41\ufe0f\u3164\u00a0"'),
            ("C:\temp\\", r'"C:\temp\\"'),
            *((text, f'"{text}"') for text in ("(empty)", "(none)", "No", "5 → 6", "a↵b", " a", "a ", "a  b")),
            ('"a"', r'"\"a\""'),
        ],
        ids=range(17),
    )
    def test_a_models_text_stays_visible_text(self, text, shown):
        lines = message_of(ask(build(), {"id": 7, "reason": text})).split("\n")
        assert (lines[0], lines[-1], len(lines)) == (f"Refund order 7 for {shown} {{now}}?", f"Reason: {shown}", 5)

    def test_a_call_too_long_to_show(self):
        problem = problem_in(ask(build(), {"id": 7, "reason": "x" * 10_001}))
        assert (problem["code"], "too long" in problem["detail"]) == ("confirmation_unavailable", True)

    def test_files_and_what_only_looks_like_one(self, app):
        class Note(BaseModel):
            model_config = ConfigDict(extra="allow")
            data: dict

        def upload(scan: UploadFile, more: list[UploadFile], note: str = Form()): ...
        def clash(scan: UploadFile, note: str = Form(alias="id"), id: int = 0): ...
        def raw(data: Annotated[bytes, Body(media_type="application/pdf")]): ...
        def save(note: Note): ...

        for function in (upload, clash, raw, save):
            app.post(f"/{function.__name__}")(function)
        wire = serve(app, tools=lambda operation: tool(confirm=True), secret_key=KEY)
        file = {"filename": "a\u202e.pdf", "content_type": "application/pdf", "base64": "AAAA\n" * 10_000}
        shown = r'(file "a\u202e.pdf", 30,000 bytes, application/pdf)'

        def lines(name, **arguments):
            return message_of(ask(wire, arguments, name)).split("\n")[3:]

        assert lines("upload", scan=file, more=[{"base64": ""}], note="n") == [
            f"Scan: {shown}",
            "More: (file with no name, 0 bytes)",
            "Note: n",
        ]
        assert lines("clash", body={"scan": file, "id": "1"}) == [f"Scan: {shown}", "ID: 1", "ID (default): 0"]
        assert lines("raw", body=file) == [f"Content: {shown}"]
        assert lines("save", data='{"base64": "AAAA"}', **{"a\nb": 1}) == ["Data / Base64: AAAA", "Extra field a↵b: 1"]

    def test_a_field_that_is_sent_as_text_is_shown_whole(self, app):
        form = {"type": "object", "properties": {"note": {"type": "object"}}}
        content = {"multipart/form-data": {"schema": form, "encoding": {"note": {"style": "deepObject"}}}}
        app.post("/x", openapi_extra={"requestBody": {"content": content}})(tool(name="x", confirm=True)(lambda: 1))
        asked = ask(serve(app, secret_key=KEY), {"note": {"base64": "AAAA"}}, "x")
        assert message_of(asked).endswith("Note / Base64: AAAA")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        *(
            ({"confirm": each}, "can use only these placeholders: {id}, {reason}")
            for each in ("{ids}", "{}", "{id.real}", "{id!r}", "{ledger}")
        ),
        ({"confirm": "Sure {"}, "lone brace"),
        ({"confirm": ""}, "no question"),
        ({"secret_key": None}, "secret_key"),
        *(({"secret_key": each}, "32 characters") for each in ("short", [], [KEY, ""], b"x" * 40, 5)),
    ],
)
def test_mistakes_in_set_up(settings, said):
    with pytest.raises(ConfigurationError) as raised:
        build(**settings).toa.refresh()
    assert said in str(raised.value)


def test_the_testing_client_answers():
    app = build().http.app
    assert Client(app, confirm=True).call_tool("refund", id=7) == [7, ""]
    client = Client(app, confirm=lambda question: "order 7" in question)
    assert client.call_found(client.search("refund")[0], {"id": 7}) == [7, ""]
    for confirm, code in [(False, "confirmation_declined"), (None, "confirmation_unavailable")]:
        with pytest.raises(RefusedError, match=code):
            Client(app, confirm=confirm).call_tool("refund", id=7)


class Keys(BaseModel):
    x_shop: str = ""


def by_header(shop: Annotated[str, Header()] = ""): ...


def by_alias(key: Annotated[str, Header(validation_alias="X-Shop")] = ""): ...


def by_underscore(my_shop: Annotated[str, Header(convert_underscores=False)] = ""): ...


def by_model(keys: Annotated[Keys, Header()]): ...


def by_request_id(x_request_id: Annotated[str, Header()] = ""): ...


def asking(app, dependency):
    app.post("/refund/{id}", dependencies=[Depends(dependency)])(tool(name="refund", confirm=True)(lambda id: id))
    return serve(app, secret_key=KEY)


@pytest.mark.parametrize(
    ("dependency", "header"),
    [
        (by_header, "shop"),
        (by_alias, "x-shop"),
        (by_underscore, "my_shop"),
        (by_model, "x-shop"),
        (APIKeyHeader(name="X-Signature"), "x-signature"),
        (APIKeyHeader(name="X-Request-ID"), "x-request-id"),
        # As middleware would read them.
        *((lambda: None, name) for name in ("x-api-key", "x-forwarded-user", "x-tenant-id", "x-auth-token")),
        # These hold the word of a per-request header, but name a credential.
        *((lambda: None, name) for name in ("x-dynatrace-token", "x-signature-key", "x-nonce-secret")),
    ],
)
def test_a_yes_is_bound_to_each_header_that_names_the_caller(app, dependency, header):
    wire = asking(app, dependency)
    asked = ask(wire, headers={header: "ann"})
    assert not ran(answer(wire, asked, headers={header: "bob"}))
    assert ran(answer(wire, asked, headers={header: "ann"}))


@pytest.mark.parametrize("header", ["x-request-id", "traceparent", "idempotency-key", "cf-ray"])
def test_a_yes_is_not_bound_to_a_header_that_differs_on_each_request(app, header):
    wire = asking(app, by_request_id)
    assert ran(answer(wire, ask(wire, headers={header: "1"}), headers={header: "2"}))


def test_a_yes_is_bound_to_a_header_that_only_the_openapi_document_declares(app):
    declared = {"parameters": [{"name": "X-Shop", "in": "header", "schema": {"type": "string"}}]}
    app.post("/refund/{id}", openapi_extra=declared)(tool(name="refund", confirm=True)(lambda id: id))
    wire = serve(app, secret_key=KEY)
    asked = ask(wire, headers={"x-shop": "north"})
    assert [ran(answer(wire, asked, headers={"x-shop": shop})) for shop in ("south", "north")] == [False, True]


@pytest.mark.parametrize("through", [None, "call_write_tool"])
def test_with_no_store_a_worker_refuses_a_yes_that_it_has_used(wire, through):
    asked = ask(wire)
    assert ran(answer(wire, asked))
    again = answer(wire, asked, through=through)
    assert (ran(again), len(wire.seen)) == (False, 1)
    assert "allowing it now may do it twice" in message_of(again)
    assert ran(answer(wire, again, through=through))


def test_a_confirmed_edit_that_wrote_nothing_is_audited_as_its_failure(app, caplog):
    caplog.set_level(logging.INFO, "fastapi_toa.audit")
    app.get("/notes/{id}")(lambda id: Response(status_code=500))

    @app.put("/notes/{id}")
    @tool(confirm=True)
    def change(id: int, title: Annotated[str, Body()], text: Annotated[str, Body()] = ""):
        pytest.fail("The write ran")

    wire, arguments = serve(app, secret_key=KEY), {"id": 1, "title": "New"}
    result = answer(wire, ask(wire, arguments, "change"), YES, arguments, "change")
    record = caplog.records[-1]
    assert (problem_in(result)["code"], record.outcome) == ("cannot_keep_fields", "cannot_keep_fields")
    assert record.confirmation == "confirmed"
