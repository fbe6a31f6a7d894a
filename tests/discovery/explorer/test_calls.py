"""One click is one call, and the page tells the truth about a call that got no answer."""

import json

import pytest
from playwright.sync_api import expect
from uvicorn.protocols.http.h11_impl import H11Protocol

from tests.support.programs import live, wait_until

from .actions import apply, button, field, open_route, picture, result_of_run, run, sign_in
from .bench import ALICE, BOB


def test_a_double_click_or_a_held_key_is_one_call_however_quick(page, bench):
    field(page, "amount").fill("1")
    button(page, "Run").hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator("#result")).to_contain_text('"paid": 1')
    field(page, "amount").fill("3")
    for _ in range(3):
        page.keyboard.down("Enter")
        expect(page.locator("#result")).to_contain_text('"paid": 3')
    page.keyboard.up("Enter")
    assert result_of_run(page) == {"paid": 3}
    assert bench.writes == [1, 3, 3]


def test_a_second_press_of_enter_repeats_no_write_until_a_second_has_passed(own_page, bench):
    page = own_page
    page.clock.install(time=0)
    page.goto(f"{bench.url}/discovery#POST/pay")
    page.clock.pause_at(60_000)
    field(page, "amount").fill("1")
    for _ in range(2):
        page.keyboard.press("Enter")
        expect(page.locator("#result")).to_contain_text('"paid": 1')
        page.clock.run_for(150)
    expect(button(page, "Run")).to_be_disabled()
    assert bench.writes == [1]
    page.clock.run_for(700)
    page.keyboard.press("Enter")
    wait_until(lambda: bench.writes == [1, 1])


def test_a_call_under_way_blocks_another_even_after_a_look_at_another_route(page, bench):
    bench.gate.clear()
    run(page).to_contain_text("Waiting for the answer")
    expect(button(page, "Run")).to_be_disabled()
    picture(page, "running")
    open_route(page, "Notes")
    expect(page.locator("#result")).to_be_hidden()
    page.go_back()
    button(page, "Run").click(force=True)
    field(page, "amount").press("Enter")
    bench.gate.set()
    expect(page.locator("#result")).to_contain_text('"paid": 0')
    expect(button(page, "Run")).to_be_enabled()
    assert bench.writes == [0]


def test_an_abandoned_write_may_have_run_and_never_overwrites_a_newer_result(page, bench):
    bench.gate.clear()
    field(page, "amount").fill("1")
    run(page)
    wait_until(lambda: bench.writes)
    with page.expect_event("requestfailed"):
        button(page, "Abandon").press("Enter")
    expect(page.locator("#result")).to_contain_text("may have run")
    expect(page.locator("#result")).to_be_focused()
    field(page, "amount").fill("2")
    assert result_of_run(page) == {"paid": 2}
    bench.gate.set()
    page.evaluate("fetch('/openapi.json').then(() => {})")
    expect(page.locator("#result")).to_contain_text('"paid": 2')


def test_a_change_of_credential_during_a_write_says_that_it_may_have_run(page, bench):
    sign_in(page, ALICE)
    bench.gate.clear()
    run(page)
    wait_until(lambda: bench.writes)
    with page.expect_event("requestfailed"):
        apply(page, BOB)
    expect(page.locator("#caller")).to_contain_text("POST /pay was under way when the credential changed. It may have")
    expect(page.locator("#result")).to_be_hidden()
    button(page, "Dismiss").click()
    expect(page.locator("#caller")).not_to_contain_text("may have run")


def test_a_connection_that_drops_in_the_answer(page, app):
    ran = []
    app.post("/pay", summary="Pay")(lambda: ran.append("pay"))
    app.get("/look", summary="Look")(lambda: ran.append("look"))
    app.include_toa()

    async def cut_short(scope, receive, send):
        async def first_half(message):
            await send(message | {"body": b"{", "more_body": True} if "body" in message else message)

        await app(scope, receive, first_half if scope["path"] == "/rpc" else send)

    with live(cut_short, lifespan="off") as url:
        page.goto(f"{url}/discovery#POST/pay")
        run(page).to_contain_text("The connection failed before the answer came. It may have run")
        picture(page, "dropped")
        open_route(page, "Look")
        run(page).to_contain_text("before the answer came. Check that the server is running, and press Run again.")
    assert ran == ["pay", "look"]


def test_a_connection_that_drops_before_any_answer(page, app):
    ran, transports = [], []

    class Remembered(H11Protocol):
        def data_received(self, data):
            transports.append(self.transport)
            super().data_received(data)

    @app.post("/pay")
    async def pay():
        ran.append("pay")
        transports[-1].abort()

    app.include_toa()
    with live(app, http=Remembered) as url:
        page.goto(f"{url}/discovery")
        run(page).to_contain_text("It may have run, so check before you send it again. The browser may also have")
    assert ran


def test_a_proxy_that_answers_in_the_apps_place(page, bench):
    answers = [
        ({"status": 504, "content_type": "text/html", "body": "<h1>Gateway Time-out</h1>"}, "504. It may have run"),
        ({"status": 502, "json": {"message": "Timed out"}}, "502: Timed out. It may have run"),
        ({"status": 200, "body": json.dumps({"jsonrpc": "2.0"})}, "cannot read the answer. It may have run"),
        ({"status": 302, "headers": {"location": "/login"}}, "a sign-in page. It may have run"),
        ({"status": 413, "body": "Too large"}, '413The server answered 413.{\n  "status"'),
    ]
    pending = [answer for answer, _ in answers]
    page.route("**/rpc", lambda route: route.fulfill(**pending.pop(0)))
    for amount, (_, words) in enumerate(answers):
        field(page, "amount").fill(str(amount))
        run(page).to_contain_text(words)


@pytest.mark.parametrize("form", ["Procedure", "Tool"])
def test_null_empty_text_and_several_lines(page, bench, form):
    open_route(page, "Notes")
    for name in ("text", "count", "tags"):
        page.get_by_title(f"How to send {name}").select_option("null")
    assert result_of_run(page, form) == {"text": None, "count": None, "tags": None}
    page.get_by_title("How to send text").select_option("empty text")
    page.get_by_title("How to send count").select_option("as typed")
    assert result_of_run(page, form) == {"text": "", "count": 1, "tags": None}
    page.get_by_title("How to send text").select_option("several lines")
    field(page, "text").press_sequentially("a\nb")
    assert result_of_run(page, form)["text"] == "a\nb"


def test_pasted_lines_stay_lines(page, bench):
    open_route(page, "Notes")
    page.evaluate("navigator.clipboard.writeText('one\\ntwo')")
    field(page, "text").fill("> ")
    page.keyboard.press("ControlOrMeta+v")
    assert result_of_run(page)["text"] == "> one\ntwo"


def test_arguments_as_json(page, bench):
    open_route(page, "Notes")
    field(page, "tags").fill("[oops")
    run(page).to_have_text("Resultnot senttags is not valid JSON.")
    button(page, "Edit as JSON").click()
    expect(page.get_by_role("alert")).to_have_text("tags is not valid JSON.")
    field(page, "tags").fill("")
    field(page, "count").fill(str(2**70 + 1))
    button(page, "Edit as JSON").click()
    editor = page.get_by_label("Arguments as JSON")
    expect(editor).to_have_value(f'{{\n  "count": {2**70 + 1}\n}}')
    for text, words in [("{'text': 1}", "not sentThe arguments are not valid JSON"), ("[1]", "one JSON object")]:
        editor.fill(text)
        run(page).to_contain_text(words)


def test_edits_made_as_json_reach_the_fields_or_the_json_stays(page, bench):
    open_route(page, "Notes")
    field(page, "text").fill("old")
    editor = page.get_by_label("Arguments as JSON")
    for values in ({"tags": [""], "count": None, "text": "a\n"}, {"text": "", "count": 2**70 + 1}, {"text": None}, {}):
        button(page, "Edit as JSON").click()
        editor.fill(json.dumps(values))
        button(page, "Edit as fields").click()
        expect(editor).to_be_hidden()
        assert result_of_run(page) == {"text": "unset", "count": 1, "tags": ["unset"]} | values
    button(page, "Edit as JSON").click()
    for text, words in [('{"txet": 1}', "hold txet"), ('{"text": 5}', "hold text"), ("{", "not valid JSON")]:
        editor.fill(text)
        button(page, "Edit as fields").click()
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(editor).to_have_value(text)


def test_secrets_and_a_file_outlast_a_look_at_the_json(page, bench):
    open_route(page, "Accounts")
    for name in ("password", "name", "motto"):
        field(page, name).fill(f"my {name}")
    button(page, "Edit as JSON").click()
    button(page, "Edit as fields").click()
    expect(field(page, "motto")).to_have_value("my motto")
    assert result_of_run(page)["password"] == "my password"
    open_route(page, "Files")
    field(page, "file").set_input_files({"name": "a", "mimeType": "text/plain", "buffer": b"abc"})
    button(page, "Edit as JSON").click()
    button(page, "Edit as fields").click()
    expect(field(page, "file")).to_be_visible()
    assert result_of_run(page) == {"size": 3}


@pytest.mark.parametrize("form", ["Procedure", "Tool"])
def test_fields_show_their_bounds_and_a_refused_one_is_marked(page, bench, form):
    open_route(page, "Bounded")
    expect(page.locator("form .bounds")).to_have_text(["1 to 100", "more than 0", "at most 3 characters, matches ^a"])
    expect(field(page, "next_page_token")).to_have_attribute("type", "text")
    field(page, "page[size]").fill("101")
    field(page, "word").fill("ab")
    run(page, form).to_contain_text("422")
    expect(page.locator("[aria-invalid]")).to_have_accessible_description("Input should be less than or equal to 100")
    expect(field(page, "page[size]")).to_have_attribute("aria-invalid", "true")
    picture(page, "refused")
    field(page, "page[size]").fill("100")
    expect(page.locator("[aria-invalid]")).to_have_count(0)
