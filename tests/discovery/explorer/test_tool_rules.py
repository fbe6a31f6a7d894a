"""The page shows what a model gets of each route, and keeps a tool's rules when it calls one."""

from typing import Annotated

import httpx2
import pytest
from fastapi import FastAPI, Query
from playwright.sync_api import expect
from pydantic import BaseModel

from fastapi_toa import tool
from tests.support.programs import live

from .actions import button, copied_curl, field, open_route, output_of_curl, picture, result_of_curl, result_of_run, run


@pytest.fixture(scope="module")
def served():
    app, refunded = FastAPI(), []

    @app.get("/users")
    @tool(hide=["token"], fixed={"page_size": 20}, fields=True)
    def users(size: Annotated[int, Query(alias="page[size]")] = 5):
        return {"size": size, "name": "Ann", "token": "not for a model"}

    @app.post("/refunds/{id}")
    @tool(confirm="Refund order {id}?")
    def refund(id: int):
        refunded.append(id)
        return {"refunded": id}

    @app.get("/rare")
    def rare():
        return {"found": True}

    app.include_toa(search=["rare.GET"], secret_key="a key of thirty-two characters or more")
    with live(app) as url:
        yield url, refunded


def test_search_hidden_fields_fixed_arguments_and_the_size_of_the_list(page, served):
    url, _ = served
    page.goto(f"{url}/discovery")
    size = httpx2.get(f"{url}/discovery").json()["tool_list"]["bytes"]
    expect(page.locator("#tool-list")).to_contain_text(f"The model sees 6 tools ({size / 1000:.1f} kB)")
    expect(page.locator("nav .marks")).to_have_text(["toolhides valuesread", "toolasks first", "searchableread"])
    rules = expect(page.locator("#tool-rules"))
    rules.to_contain_text("Hidden from a model: token.Fixed by the app, so a model cannot give: page_size.")
    field(page, "page[size]").fill("7")
    expect(field(page, "fields")).to_be_hidden()
    assert result_of_run(page) == {"size": 7, "name": "Ann", "token": "not for a model"}
    assert result_of_run(page, "Tool") == {"size": 20, "name": "Ann"}
    field(page, "fields").fill('["size"]')
    assert result_of_run(page, "Tool") == result_of_curl(copied_curl(page)) == {"size": 20}
    expect(field(page, "page[size]")).to_be_hidden()
    picture(page, "shaped")
    open_route(page, "Rare")
    rules.to_contain_text("A model finds it with search_tools.")
    assert result_of_run(page, "Tool") == {"found": True}


def test_a_tool_that_asks_first_runs_only_the_call_that_was_confirmed(page, served):
    url, refunded = served
    page.goto(f"{url}/discovery#POST/refunds/{{id}}")
    expect(page.locator("#tool-rules")).to_contain_text("only after the user confirms")
    field(page, "id").fill("7")
    field(page, "id").press("Enter")
    expect(page.locator("#result")).to_contain_text("Refund order 7?")
    picture(page, "confirm")
    button(page, "Decline").click()
    expect(page.locator("#result")).to_contain_text("confirmation_declined")
    run(page, "Tool").to_contain_text("Refund order 7?")
    assert "Refund order 7?" in output_of_curl(copied_curl(page))
    assert refunded == []
    field(page, "id").fill("8")
    expect(page.locator("#result")).to_contain_text("The form has changed since this call.")
    expect(button(page, "Confirm")).to_be_disabled()
    open_route(page, "Rare")
    page.go_back()
    expect(button(page, "Confirm")).to_be_disabled()
    field(page, "id").fill("7")
    button(page, "Confirm").dblclick()
    expect(page.locator("#result")).to_contain_text('"refunded": 7')
    assert refunded == [7]


def test_the_procedure_of_a_tool_that_asks_first_says_that_it_does_not(page, served):
    page.goto(f"{served[0]}/discovery#POST/refunds/{{id}}")
    warning = page.get_by_text("The procedure runs at once.")
    expect(page.get_by_role("radio", name="Tool")).to_be_checked()
    expect(warning).to_be_hidden()
    page.get_by_role("radio", name="Procedure").check()
    expect(warning).to_be_visible()


def test_a_procedures_result_is_never_shown_as_the_tools(page, served):
    page.goto(f"{served[0]}/discovery")
    result_of_run(page)
    page.get_by_role("radio", name="Tool").check()
    expect(page.locator("body")).not_to_contain_text("not for a model")
    page.get_by_role("radio", name="Procedure").check()
    expect(page.locator("#result")).to_contain_text("not for a model")
    page.get_by_label("Tools", exact=True).check()
    expect(page.locator("body")).not_to_contain_text("not for a model")
    open_route(page, "Rare")
    expect(page.get_by_role("radio", name="Tool")).to_be_checked()


def test_a_caller_who_may_not_use_procedures_is_told_why_there_are_only_tools(page, served):
    page.set_extra_http_headers({"x-forwarded-for": "127.0.0.2"})
    page.goto(f"{served[0]}/discovery")
    expect(page.locator("nav")).to_contain_text("Only tools are shown. Until include_toa is given procedures=")
    expect(page.get_by_role("radio")).to_have_count(1)
    assert result_of_run(page, "Tool") == {"size": 20, "name": "Ann"}


def test_a_route_whose_tool_is_disabled_and_that_is_no_procedure_cannot_be_run(page, app):
    app.get("/gone")(tool(name="gone")(lambda: 1))
    app.include_toa(procedures=[]).mcp.disable(names={"gone"})
    with live(app) as url:
        page.goto(f"{url}/discovery")
        expect(page.locator("main")).to_contain_text("This route is served by REST only.")
        expect(button(page, "Run")).to_have_count(0)


class Hook(BaseModel):
    name: str
    retries: int = 0
    signing_secret: str = ""


def test_edits_hidden_values_and_routes_left_out_are_marked_and_can_be_filtered(page, app):
    stored = [Hook(name="old", retries=3, signing_secret="s" * 20)]

    @app.get("/hooks/{id}")
    def get_hook(id: int) -> Hook:
        return stored[-1]

    @app.put("/hooks/{id}")
    def put_hook(id: int, hook: Hook):
        stored.append(hook)

    app.post("/api-keys", summary="Mint")(lambda: 1)
    app.include_toa(search=lambda operation: True)
    with live(app) as url:
        page.goto(f"{url}/discovery")
        for kind, title, words in [
            ("left out", "Mint", "left this route out, since its path has the word"),
            ("hides values", "Get Hook", "A model gets [hidden] for a credential in: signing_secret."),
            ("edit", "Put Hook", "It is an edit"),
        ]:
            button(page, f"{kind} (1)").click()
            expect(page.locator("nav li strong")).to_have_text([title])
            open_route(page, title)
            expect(page.locator("#tool-rules")).to_contain_text(words)
        expect(page.get_by_role("radio", name="Tool")).to_be_checked()
        expect(page.locator(".required:visible")).to_have_count(1)
        expect(field(page, "retries")).to_have_attribute("placeholder", "unchanged")
        field(page, "id").fill("1")
        field(page, "name").fill("new")
        run(page, "Tool").to_contain_text("ok")
        picture(page, "edit")
        page.get_by_role("radio", name="Procedure").check()
        expect(page.get_by_text("The procedure may reset them.")).to_be_visible()
        expect(page.locator(".required:visible")).to_have_count(2)
    assert stored[-1] == Hook(name="new", retries=3, signing_secret="s" * 20)
