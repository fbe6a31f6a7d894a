"""The page does what a model does: it lists, searches, describes, calls and turns pages, and tells each size."""

import json
import re

import httpx2
import pytest
from fastapi import FastAPI, Path
from playwright.sync_api import expect
from pydantic import create_model

from fastapi_toa import tool
from tests.support.programs import live
from tests.support.wire import Wire

from .actions import button, copied_curl, field, picture, result_of_curl, result_of_run, run

STAGES = [create_model(f"Stage{n}", **{f"setting_{m}": (int, m) for m in range(40)}) for n in range(12)]
Profile = create_model("Profile", **{f"stage_{n}": (stage, ...) for n, stage in enumerate(STAGES)})


@pytest.fixture(scope="module")
def served():
    app, burnt = FastAPI(), []

    @app.get("/beans/{id}", tags=["coffee"])
    def get_bean(id: int = Path(le=9)):
        """One kind of coffee bean."""
        return {"id": id, "name": "Café", "cost": 3}

    @app.delete("/beans/{id}")
    def burn_bean(id: int):
        burnt.append(id)
        return {"burnt": id}

    @app.get("/harvests")
    @tool(pick=True)
    def list_harvests():
        return {"rows": [{"n": n, "odd": n % 2, "note": "x" * 400} for n in range(200)]}

    @app.post("/roasts")
    def roast(profile: Profile): ...

    search = {
        "roasts.POST": tool(),
        "beans._id.GET": tool(hide=["cost"]),
        "beans._id.DELETE": tool(confirm="Burn {id}?"),
    }
    toa = app.include_toa(search=search, secret_key="k" * 32, views=True, instructions="Weights are in <b>grams</b>.")
    toa.mcp.tool(lambda word: word.upper(), name="shout")
    with live(app) as url:
        yield url, burnt


def shown_result(page):
    expect(page.locator("#result .mark")).to_have_text("ok")
    return json.loads(page.locator("#result pre").text_content())


def test_search_describe_and_call_as_one(page, served):
    url, _ = served
    page.goto(f"{url}/discovery")
    expect(page.locator("#tool-list")).to_contain_text("The model sees 7 tools")
    button(page, "As a model").click()
    expect(page.get_by_role("status")).to_have_text("7 tools with no credential")
    expect(page.locator("#instructions pre")).to_have_text("Weights are in <b>grams</b>.")
    page.get_by_placeholder("Search as the model does").fill("coffee")
    page.keyboard.press("Enter")
    expect(field(page, "query")).to_have_value("coffee")
    expect(page.locator("nav li")).to_have_count(7)
    picture(page, "model-search")
    button(page, "Describe get_bean").click()
    expect(page.get_by_role("heading", level=2)).to_have_text("Describe a tool")
    assert shown_result(page)["name"] == "get_bean"
    button(page, "Call it with call_read_tool").click()
    expect(field(page, "name")).to_have_value("get_bean")
    field(page, "arguments").fill('{"id": 10}')
    run(page, "Tool")
    expect(field(page, "arguments")).to_have_accessible_description("id: Input should be less than or equal to 9")
    field(page, "arguments").fill('{"id": 1}')
    assert result_of_run(page, "Tool") == {"id": 1, "name": "Café"}
    with httpx2.Client(base_url=url) as http:
        reply = Wire(http).tool_reply("call_read_tool", {"name": "get_bean", "arguments": {"id": 1}})
    size = len(reply.json()["result"]["content"][0]["text"].encode())
    expect(page.locator("#result .size")).to_have_text(f"{size} bytes")
    picture(page, "model-call")
    page.go_back()
    assert shown_result(page)["name"] == "get_bean"


def test_a_write_through_search_waits_for_run_and_still_asks_first(page, served):
    url, burnt = served
    page.goto(f"{url}/discovery#DELETE/beans/{{id}}")
    button(page, "Describe it as a model would").click()
    button(page, "Call it with call_write_tool").click()
    expect(field(page, "name")).to_have_value("burn_bean")
    expect(page.locator("#result")).to_be_hidden()
    field(page, "arguments").fill('{"id": 4}')
    run(page, "Tool").to_contain_text("Burn 4?")
    assert burnt == []
    button(page, "Confirm").click()
    assert shown_result(page) == {"burnt": 4}


@pytest.mark.parametrize("address", ["GET/harvests", "tools/call_read_tool"])
def test_turning_the_pages_of_a_result_keeps_its_conditions(page, served, address):
    page.goto(f"{served[0]}/discovery#{address}")
    page.get_by_role("radio", name="Tool").check()
    if address.startswith("tools"):
        field(page, "name").fill("list_harvests")
    field(page, "pick").fill('{"where": [{"field": "odd", "op": "eq", "value": 1}]}')
    first = result_of_run(page, "Tool")["rows"]
    expect(page.locator("#result .page")).to_have_text(f"1 to {len(first)} of 100 that match among 200 in rows")
    expect(page.locator("#result .size")).to_have_text(re.compile(r"31,\d{3} bytes"))
    picture(page, "page")
    button(page, "Next page").click()
    expect(page.locator("#result .page")).to_contain_text(f"{len(first) + 1} to 100 of 100")
    assert [row["n"] for row in first + shown_result(page)["rows"]] == list(range(1, 200, 2))
    expect(button(page, "Next page")).to_have_count(0)
    button(page, "First page").click()
    expect(page.locator("#result .page")).to_contain_text(f"1 to {len(first)} of")


@pytest.mark.parametrize("through", ["call_read_tool", "show_result"])
def test_the_form_and_curl_follow_the_page_and_a_pick_inside_arguments_holds(page, served, through):
    def expect_rows(numbers):
        expect(page.locator("#result .page")).to_contain_text(f"{numbers[0] // 2 + 1} to")
        assert [row["n"] for row in shown_result(page)["rows"]] == numbers

    page.goto(f"{served[0]}/discovery#tools/{through}")
    field(page, "name").fill("list_harvests")
    field(page, "arguments").fill('{"pick": {"where": [{"field": "odd", "value": 1}], "limit": 2}}')
    run(page, "Tool")
    button(page, "Next page").dblclick()
    expect_rows([5, 7])
    button(page, "Next page").click()
    expect_rows([9, 11])
    expect(field(page, "pick")).to_have_value('{"at":"rows","offset":4}')
    assert result_of_curl(copied_curl(page)) == result_of_run(page, "Tool")
    for numbers in ([5, 7], [1, 3]):
        button(page, "Previous page").click()
        expect_rows(numbers)
    expect(button(page, "Previous page")).to_have_count(0)
    field(page, "fields").fill('["n"]')
    expect(button(page, "Next page")).to_be_disabled()


def test_a_read_that_was_found_can_be_shown_to_the_user(page, served):
    page.goto(f"{served[0]}/discovery#tools/search_tools")
    field(page, "query").fill("get bean; burn bean")
    run(page, "Tool").to_contain_text("Call burn_bean")
    expect(button(page, "Show burn_bean to the user")).to_have_count(0)
    button(page, "Show get_bean to the user").click()
    field(page, "arguments").fill('{"id": 1}')
    run(page, "Tool").to_contain_text('shows this to the user as a card, titled "Get bean"', ignore_case=True)


def test_a_folded_part_of_a_description_opens(page, served):
    page.goto(f"{served[0]}/discovery#POST/roasts")
    button(page, "Describe it as a model would").click()
    page.locator("#result").get_by_role("button", name="Open input.").first.click()
    expect(button(page, "The whole tool")).to_be_visible()
    assert shown_result(page)["input"]["properties"]["setting_39"]["default"] == 39


def test_a_tool_that_was_added_by_hand(page, served):
    page.goto(f"{served[0]}/discovery#tools/shout")
    field(page, "word").fill('"hey"')
    run(page, "Tool").to_contain_text("HEY")


def test_from_the_tags_to_a_write_for_several_records(page, served):
    url, burnt = served
    burnt.clear()
    page.goto(f"{url}/discovery#tools/search_tools")
    run(page, "Tool")
    button(page, "Search for coffee").click()
    expect(button(page, "Call get_bean")).to_be_visible()
    field(page, "query").fill("burn bean; harvests")
    assert [hit["name"] for hit in result_of_run(page, "Tool")["tools"]][:2] == ["burn_bean", "list_harvests"]
    picture(page, "model-searches")
    button(page, "Call burn_bean for several records").click()
    expect(field(page, "each")).to_have_value(re.compile(r'"id": ?null'))
    field(page, "each").fill('[{"id": 5}, {"id": 6}]')
    run(page, "Tool").to_contain_text("Burn 6?")
    button(page, "Confirm").click()
    assert [entry["result"] for entry in shown_result(page)["results"]] == [{"burnt": 5}, {"burnt": 6}]
    burnt.clear()


def test_several_descriptions(page, served):
    page.goto(f"{served[0]}/discovery#tools/describe_tool")
    field(page, "name").fill("get_bean; burn_bean")
    run(page, "Tool")
    button(page, "Call burn_bean with call_write_tool").click()
    expect(field(page, "name")).to_have_value("burn_bean")
