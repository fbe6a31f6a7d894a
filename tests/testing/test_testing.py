"""`fastapi_toa.testing`, as a user would use it."""

import pytest
from fastapi import FastAPI, Response

from fastapi_toa import ConfigurationError, Limits, TokenExchange, tool
from fastapi_toa.testing import Client, RefusedError
from tests.support.oauth import API, protected


def test_calls_in_one_line(app):
    app.get("/names", operation_id="names")(lambda name: [name])
    app.get("/text", operation_id="text")(lambda: Response("[1]"))
    app.get("/image", operation_id="image")(lambda: Response(b"\xff", media_type="image/png"))
    app.include_toa(rpc="/call", mcp="/agents", tools=lambda operation: True)
    client = Client(app)
    assert client.call("names.GET", name="a") == client.call_tool("names", name="a") == ["a"]
    assert (client.call_tool("text"), client.call_tool("image")["data"]) == ("[1]", "/w==")
    assert client.list_tools()["names"]["inputSchema"]["required"] == ["name"]
    for call, name, code in [
        (client.call, "names.GET", "invalid_arguments"),
        (client.call_tool, "names", "invalid_arguments"),
        (client.call, "nothing", "unknown_procedure"),
        (client.call_tool, "nothing", "unknown_tool"),
    ]:
        with pytest.raises(RefusedError, match=code) as refused:
            call(name)
        assert refused.value.code == refused.value.problem["code"] == code


def test_the_local_issuer_mints_and_exchanges(app, issuer):
    protected(app, issuer.url, exchange=TokenExchange("id", "secret", resource=API))
    with Client(app, token=issuer.token("alice", scopes=["orders:read"], actors=["b", "a"])) as client:
        assert list(client.list_tools()) == ["read_orders", "whoami"]
        assert client.call_tool("whoami")["caller"]["actors"] == ["b", "a"]
        assert client.call_tool("read_orders")["act"] == {"sub": "agent"}
    with pytest.raises(RefusedError, match="401 token_required"):
        Client(app).list_tools()


def test_it_follows_pages(app):
    rows = [{"id": number, "name": f"row {number}"} for number in range(300)]
    app.get("/rows")(tool(name="rows", pick=True)(lambda start="0": rows[int(start) :]))
    app.get("/hidden_rows", operation_id="found_rows")(lambda: {"items": rows})
    app.include_toa(search=["hidden_rows.GET"], limits=Limits(tool_page_bytes=2000))
    client = Client(app)
    pages = list(client.pages("rows", {"start": "10"}))
    assert (len(pages) > 3, [row for page in pages for row in page["result"]]) == (True, rows[10:])
    assert list(client.pages("rows", {"start": "299"})) == [rows[299:]]
    found = next(each for each in client.search("found rows") if each["name"] == "found_rows")
    pages = client.pages(found, fields=["items.id"], pick={"sort": "-id", "limit": 100})
    assert [row["id"] for page in pages for row in page["items"]] == list(range(299, -1, -1))
    assert [page["_page"]["matched"] for page in client.pages(found, pick={"limit": 0})] == [300]


def test_an_app_that_was_not_opened():
    with pytest.raises(ConfigurationError, match="include_toa"):
        Client(FastAPI())


@pytest.mark.parametrize("own", [3, {"returned": 1, "next_offset": 1}])
@pytest.mark.parametrize("count", [2, 20_000])
def test_pages_of_a_route_that_has_its_own_page_member(app, own, count):
    app.get("/rows")(tool(name="rows", pick=True)(lambda: {"_page": own, "rows": list(range(count))}))
    app.include_toa()
    assert [row for page in Client(app).pages("rows") for row in page["rows"]] == list(range(count))
