"""The view in Chromium, under a small host whose answers the tests control."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.wire import MODERN

from .apps import INVOICES, MARKUP
from .conftest import screenshot

MONTHLY = {
    "group_by": ["issuedAt"],
    "period": "month",
    "totals": [{"op": "sum", "field": "amountDue"}, {"op": "count"}],
}


def numbers(invoices):
    return [str(invoice.invoice_id) for invoice in invoices]


def status(host):
    return expect(host.view.get_by_role("status"))


def test_a_table_pages_beyond_the_routes_own_page(host):
    view = host.show("invoices")
    headers = ["Invoice number", "Customer / Full name", "Customer / Zip code", "Amount due", "Issued at", "Is paid"]
    expect(view.locator("th")).to_have_text(headers)
    expect(view.locator(".beside dt")).to_have_text(["Message"])
    status(host).to_have_text("1\u201310 of 450 rows")
    screenshot(view.locator("main"), "untidy-table")
    host.press("Next")
    view.get_by_role("button", name="Next").dblclick()
    host.answer()
    expect(host.column(0)).to_have_text(numbers(INVOICES[20:30]))
    host.press("Previous")
    status(host).to_have_text("11\u201320 of 450 rows")
    assert len(host.received("tools/call")) == 1


def test_sorting_and_filtering_cover_the_whole_collection_and_keep_the_models_conditions(host):
    view = host.show("invoices", pick={"where": {"field": "isPaid", "op": "eq", "value": True}, "limit": 3})
    status(host).to_have_text("1\u20133 of 150 rows")
    paid = sorted((invoice for invoice in INVOICES if invoice.is_paid), key=lambda invoice: invoice.amount_due)
    view.get_by_role("button", name="Amount due").press("Enter")
    host.answer()
    expect(host.column(0)).to_have_text(numbers(paid[:10]))
    expect(view.get_by_role("button", name="Amount due")).to_be_focused()
    host.filter("Customer / Full name", "contains", "émile")
    host.answer()
    expect(host.column(0)).to_have_text(numbers(each for each in paid if each.customer.full_name[0] == "É")[:10])
    host.filter("Customer / Full name", "contains", "nobody")
    host.answer()
    expect(view.get_by_text("No rows match the filter.")).to_be_visible()


def test_a_slow_reply_does_not_replace_a_newer_one(host):
    view = host.show("invoices")
    view.get_by_role("button", name="Invoice number").dblclick()
    ascending, descending = host.next_call(), host.next_call()
    host.answer(descending)
    expect(host.column(0).first).to_have_text("10450")
    # A host may also report the view's own call as a notification.
    host.send(method="ui/notifications/tool-result", params=host.answer(ascending))
    host.send(id="last", method="ping")
    host.page.wait_for_function("received.some((message) => message.id === 'last' && message.result)")
    expect(host.column(0).first).to_have_text("10450")
    expect(view.locator("th").first).to_have_attribute("aria-sort", "descending")


def test_dates_and_numbers_follow_the_readers_locale_and_zone(host):
    view = host.show("invoices", locale="de-DE", timeZone="Europe/Berlin")
    cells = ["10004", "Zoe Zorn", "10115", "1.110,50", "05.01.2026, 00:30", "Yes"]
    expect(view.locator("tbody tr").nth(3).locator("td")).to_have_text(cells)
    host.filter("Issued at", "on", "2026-07-01")
    host.answer()
    expect(host.column(4)).to_have_text(["01.07.2026, 01:30"])
    host.send(method="ui/notifications/host-context-changed", params={"timeZone": "UTC", "locale": "not a locale"})
    expect(host.column(4)).to_have_text(["30.06.2026, 23:30"])


def test_a_whole_list_needs_no_call_and_keeps_every_digit(host):
    view = host.show("parts")
    cells = ["9007199254740993", "nut", "9,007,199,254,740,993", "1,234.50", "2024"]
    expect(view.locator("tbody tr").first.locator("td")).to_have_text(cells)
    host.press("Stock")
    expect(host.column(1)).to_have_text([MARKUP, "Bolt", "nut"])
    host.press("Price")
    host.press("Price")
    expect(host.column(3)).to_have_text(["1,234.50", "0.1000000000000000055", "—"])
    host.filter("Part ID", "is", "9007199254740992")
    expect(host.column(1)).to_have_text(["Bolt"])
    expect(view.locator(".warning, img, b")).to_have_count(0)
    assert host.received("tools/call") == []


def test_pages_with_no_total_and_a_long_number_in_the_arguments(host):
    host.show("events", {"stream": 2**53 + 1})
    status(host).to_have_text("1\u201310 of 20 rows or more")
    host.press("Next")
    host.press("Next")
    host.answer()
    status(host).to_have_text("21\u201330 of 45 rows")
    expect(host.column(1).first).to_have_text("9,007,199,254,740,993")


def test_a_list_that_is_too_long_for_a_query_still_has_pages(host):
    view = host.show("log")
    host.press("Next")
    assert host.answer()["structuredContent"]["_page"]["returned"] == 200
    status(host).to_have_text("11\u201320 of 1,000,000 rows")
    expect(view.locator(".warning")).to_have_count(0)
    host.press("ID")
    host.answer()
    expect(view.locator(".notices")).to_contain_text(re.compile("may be partial.*first 100 of 1000000 rows"))


def test_a_later_page_of_the_route_offers_all_rows(host):
    host.show("invoices", {"page": 3, "size": 5})
    status(host).to_have_text("5 rows, out of 450")
    host.press("Show all")
    host.answer()
    status(host).to_have_text("1\u201310 of 450 rows")
    expect(host.column(0).first).to_have_text("10001")


def test_a_host_that_allows_no_calls(host):
    view = host.show("invoices", calls=False)
    expect(view.locator(".warning")).to_have_text(re.compile("25 of 450 rows. Sorting and filtering cover only"))
    view.get_by_role("button", name="Invoice number").dblclick()
    expect(host.column(0).first).to_have_text("10025")
    assert host.received("tools/call") == []


def test_a_host_that_refuses_a_call(host):
    view = host.show("invoices")
    host.press("Amount due")
    host.send(id=host.next_call()["id"], error={"code": -32000, "message": "The user said no"})
    expect(view.get_by_role("alert")).to_contain_text("The user said no.")
    expect(view.locator(".warning")).to_contain_text("25 of 450 rows")
    screenshot(view.locator("main"), "refused")
    host.press("Amount due")
    host.answer()
    expect(host.column(3).first).to_have_text("4,490.50")
    expect(view.locator(".warning, .failure")).to_have_count(0)


def test_a_tool_that_asks_first_is_not_called_again(host):
    params = {"name": "show_result", "arguments": {"name": "payroll"}}
    meta = {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}}}
    question = host.wire.mcp("tools/call", params, version=MODERN, meta=meta).json()["result"]
    yes = {"confirm": {"action": "accept", "content": {"confirm": True}}}
    params |= {"requestState": question["requestState"], "inputResponses": yes}
    view = host.mount(host.wire.mcp("tools/call", params, version=MODERN, meta=meta).json()["result"])
    expect(view.locator(".warning")).to_contain_text("20 of 90 rows")
    view.get_by_role("button", name="Pay").dblclick()
    expect(host.column(0).first).to_have_text("1,019")
    assert host.received("tools/call") == []


def test_a_wrapped_record_with_no_model_is_a_card(host):
    view = host.show("order", timeZone="Asia/Tokyo")
    expect(view.get_by_role("heading")).to_have_text("Spring order")
    values = [
        "12345",
        "Mar 1, 2026",
        "Feb 27, 2026, 9:05 AM",
        "Jan 2, 2026, 8:30 AM",
        "[hidden]",
        "gift, fragile",
        MARKUP,
    ]
    expect(view.locator("main > .record > div:not(.section) > dd")).to_have_text(values)
    expect(view.locator(".section > dt")).to_have_text(["Ship to", "Lines"])
    expect(view.locator("th")).to_have_text(["SKU", "Quantity", "Options / Size"])
    expect(view.locator("img, b")).to_have_count(0)
    screenshot(view.locator("main"), "untidy-card")


def test_a_chart_switches_between_its_totals_and_a_table(host):
    view = host.show("invoices", pick=MONTHLY)
    january = sum(invoice.amount_due for invoice in INVOICES[:31])
    expect(view.get_by_role("listitem").first).to_have_text(f"Jan 2026{january:,}")
    host.press("Count")
    expect(view.get_by_role("listitem").nth(1)).to_have_text("Feb 202628")
    heights = [view.locator(".fill").nth(index).bounding_box()["height"] for index in (0, 1)]
    assert heights[1] / heights[0] == pytest.approx(28 / 31, abs=0.01)
    host.press("Table")
    view.locator("th").get_by_role("button", name="Count", exact=True).click()
    expect(view.locator("th")).to_have_text(["Issued at", "Sum of amount due", "Count"])
    expect(host.column(0).first).to_have_text("Mar 2027")


def test_a_negative_total_goes_left_from_zero(host):
    view = host.show("other", {"kind": "profit"}, {"group_by": "shop", "totals": {"op": "sum", "field": "profit"}})
    gain, loss = (view.locator(".fill").nth(index).bounding_box() for index in (0, 1))
    assert (loss["x"] + loss["width"], 3 * loss["width"]) == pytest.approx((gain["x"], gain["width"]), abs=1)


def test_totals_of_one_page_say_that_they_are_partial(host):
    view = host.show("invoices", {"size": 40}, MONTHLY)
    expect(view.locator(".warning")).to_contain_text("The totals cover only the rows that were read")
    host.press("Show all")
    host.answer()
    status(host).to_have_text("15 groups")
    expect(view.locator(".warning")).to_have_count(0)
    view = host.show("invoices", {"size": 40}, {"totals": [{"op": "count"}]})
    expect(view.locator("main")).to_contain_text(re.compile("This may be partial.*Count40"))


def test_csv_is_a_table(host):
    view = host.show("report", {"rows": 2000})
    expect(view.locator("header")).to_have_text("ReportSales report")
    expect(view.locator("tbody tr").nth(1).locator("td")).to_have_text(['Ek; "É" No. 1', "01", "1500.25"])
    view.get_by_role("button", name="Amount").dblclick()
    host.next_call()
    host.answer()
    expect(host.column(2).first).to_have_text("2998500.25")
    status(host).to_have_text("1\u201310 of 2,000 rows")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("missing", f"The call failedNo such thing: {MARKUP}"),
        ("text", f"1234 {MARKUP}"),
        ("long", "of 50,000 characters"),
        ("file", "a file of type application/pdf"),
        ("nothing", "with no content"),
        ("null", "No results."),
        ("number", "12,345"),
        ("empty", "No results."),
        ("capped", "Total500This may be partial"),
        ("receipt", "ReceiptOtherTotal500LinesID1"),
        ("words", "Valuepearapple"),
        ("huge_row", "Some long values are cut short."),
    ],
)
def test_other_results(host, kind, text):
    view = host.show("other", {"kind": kind})
    expect(view.locator("main")).to_contain_text(text)
    expect(view.locator("img, b")).to_have_count(0)


def test_an_image_and_a_result_whose_meta_the_host_dropped(host):
    expect(host.show("other", {"kind": "image"}).get_by_role("img")).to_have_js_property("naturalWidth", 1)
    result = host.wire.tool_result("show_result", {"name": "other", "arguments": {"kind": "profit"}})
    del result["_meta"]
    expect(host.mount(result).locator("td")).to_have_text(["North", "300", "South", "-100"])


def test_the_hosts_messages(host):
    styles = {"variables": {"--color-text-primary": "light-dark(#010203, #f1f2f3)", "--font-sans": "Host"}}
    styles["css"] = {"fonts": "@font-face { font-family: Host; src: local(Arial) }"}
    view = host.mount(None, theme="light", styles=styles)
    expect(view.locator("body")).to_have_css("font-family", "Host")
    assert view.locator("body").evaluate("() => [...document.fonts].map((font) => font.family)") == ["Host"]
    host.send(method="ui/notifications/host-context-changed", params={"theme": "dark"})
    expect(view.locator("body")).to_have_css("color", "rgb(241, 242, 243)")

    # Only the parent frame is the host.
    forged = {"jsonrpc": "2.0", "method": "ui/notifications/tool-cancelled", "params": {}}
    view.locator("body").evaluate("(_, message) => postMessage(message, '*')", forged)
    host.send(id="a", method="ui/resource-teardown", params={})
    host.send(id="b", method="tools/list")
    answers = host.page.wait_for_function("(found = received.filter(({ method }) => !method)).length > 1 && found")
    assert [(each.get("result"), each.get("error", {}).get("code")) for each in answers.json_value()] == [
        ({}, None),
        (None, -32601),
    ]
    status(host).to_have_text("Loading…")
    host.send(method="ui/notifications/tool-cancelled", params={"reason": "Stopped by the user"})
    status(host).to_have_text("The call was cancelled. Stopped by the user.")
    assert host.wait_for("ui/notifications/size-changed")["params"]["height"] > 0


@pytest.mark.parametrize(("name", "pick"), [("invoices", None), ("invoices", MONTHLY), ("order", None)])
def test_a_phone_does_not_scroll_sideways(host, name, pick):
    host.page.set_viewport_size({"width": 360, "height": 700})
    view = host.show(name, pick=pick, theme="dark")
    expect(view.get_by_role("heading")).to_be_visible()
    assert view.locator("html").evaluate("(html) => html.scrollWidth") <= 360
    screenshot(view.locator("main"), f"phone-dark-{'chart' if pick else name}")


@pytest.mark.parametrize("ordered", [["95.00", "900.00", "1,250.50", "12,000.00"], ["9,00", "10,50", "100,00"]])
def test_numbers_in_text_sort_by_their_size(host, ordered):
    rows = [{"amount": text} for text in reversed(ordered)]
    host.mount({"content": [{"type": "text", "text": json.dumps(rows)}]})
    host.press("amount")
    expect(host.column(0)).to_have_text(ordered)
