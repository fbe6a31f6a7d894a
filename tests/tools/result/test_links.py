"""links=True."""

import json
from typing import Annotated

import jsonschema
import pytest
from fastapi import FastAPI, Query, Response
from fastapi.responses import JSONResponse
from fastapi.testclient import TestClient
from fastmcp.server.middleware import Middleware
from fastmcp.server.transforms import Namespace
from pydantic import BaseModel, Field

from fastapi_toa import OAuth, tool
from tests.redact.test_secrets import JWT, TOKEN
from tests.support.wire import bearer, serve

TOLD = {"status": 202, "location": "/x"}


def build(app, links=True, **settings):
    @app.post("/jobs/")
    @tool(links=links)
    def start(location: str = "", status: int = 202, link: str = ""):
        headers = {"location": location, "retry-after": "3" * bool(location), "link": link}
        return Response("{}", status, {name: value for name, value in headers.items() if value}, "application/json")

    @app.get("/jobs/latest")
    def latest(): ...

    @app.get("/jobs/{id}")
    @tool(fixed={"view": "short"}, scopes=["jobs"])
    def get_job(id: str, view: str = "long", wait: int = 0, tag: Annotated[list[str] | None, Query()] = None):
        return id

    @app.get("/reports/{id:int}")
    def get_report(id: int): ...

    return serve(app, tools=None, search=["reports._id.GET"], **settings)


def links(wire, name="start", headers=None, **arguments):
    result = wire.tool_result(name, arguments, headers=headers)
    first, *more = (json.loads(block["text"]) for block in result["content"])
    told = result.get("structuredContent", {}).get("_links")
    assert (first.get("_links"), more) == (told, [told] if told else [])
    return told


@pytest.mark.parametrize(
    ("location", "call"),
    [
        ("/jobs/7", ("get_job", {"id": "7"})),
        ("7#top", ("get_job", {"id": "7"})),
        ("http://TestServer:80/jobs/a%20b", ("get_job", {"id": "a b"})),
        ("/jobs/7?wait=5&tag=a&tag=b&view=short", ("get_job", {"id": "7", "wait": "5", "tag": ["a", "b"]})),
        ("/reports/7", ("get_report", {"id": "7"})),
        ("/jobs/7?view=long", None),
        ("/jobs/7?signature=x", None),
        ("/jobs/7?wait=1&wait=2", None),
        ("/jobs/a%2Fb", None),
        ("/jobs/%2E%2E", None),
        ("/jobs/latest", None),
        ("/nowhere", None),
        ("//other.example/jobs/7", None),
        ("https://testserver/jobs/7", None),
        ("http://testserver:81/jobs/7", None),
        ("http://[/jobs/7", None),
    ],
)
def test_a_tool_is_named_only_if_it_would_get_that_very_location(app, location, call):
    named = dict(zip(("tool", "arguments"), call, strict=True)) if call else {}
    assert links(build(app), location=location) == {"status": 202, "location": location, "retry_after": 3} | named


def test_which_headers_of_which_status(app):
    wire = build(app)
    assert links(wire, status=201, location="/x") == {"status": 201, "location": "/x", "retry_after": 3}
    assert links(wire, status=200, location="/x", link='</p2>; rel="next"') == {
        "status": 200,
        "link": '</p2>; rel="next"',
    }
    assert [links(wire, status=200, location="/x"), links(wire), links(wire, status=409, link="</a>")] == [None] * 3
    assert links(build(FastAPI(), links=False), location="/jobs/7") is None


def test_only_a_tool_that_the_scopes_allow(app, issuer):
    wire = build(app, oauth=OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, step_up=True))
    told = [links(wire, headers=bearer(issuer.token(scopes=each)), location="/jobs/7") for each in (["jobs"], [])]
    assert [each.get("tool") for each in told] == ["get_job", None]


def test_behind_a_proxy():
    wire = build(FastAPI())
    wire.http = TestClient(wire.http.app, root_path="/api")
    proxied = {"x-forwarded-proto": "https"}
    assert links(wire, headers=proxied, location="https://testserver/api/jobs/7")["tool"] == "get_job"
    assert "tool" not in links(wire, location="/jobs/7")


def test_the_tool_is_named_as_the_server_shows_it(app):
    wire = build(app)
    wire.toa.mcp.disable(names={"get_report"})
    wire.toa.mcp.add_transform(Namespace("shop"))
    told = [links(wire, "shop_start", location=each) for each in ("/jobs/7", "/reports/7")]
    assert [each.get("tool") for each in told] == ["shop_get_job", None]


def test_a_jobs_address_comes_even_where_its_body_cannot(app):
    @app.post("/jobs")
    @tool(links=True, hide=["token"])
    def start():
        return Response("started", 202, {"location": "/jobs/7"}, "text/plain")

    error, told = (json.loads(each["text"]) for each in serve(app).tool_result("start")["content"])
    assert (error["code"], told) == ("unreadable_result", {"status": 202, "location": "/jobs/7"})


def test_middleware_that_refuses_a_list_does_not_lose_the_result(app):
    class NoLists(Middleware):
        async def on_list_tools(self, context, call_next):
            raise RuntimeError("Too many requests")

    wire = build(app)
    wire.toa.mcp.add_middleware(NoLists())
    assert links(wire, location="/jobs/7") == {"status": 202, "location": "/jobs/7", "retry_after": 3}


class Job(BaseModel):
    id: int


class Resource(BaseModel):
    links: dict[str, int] = Field(alias="_links")


@pytest.mark.parametrize(
    ("model", "body", "shown"),
    [
        (Job, {"id": 7}, {"id": 7, "_links": TOLD}),
        (list[int], [7], {"result": [7], "_links": TOLD}),
        (dict[str, int], {"a": 7}, {"a": 7, "_links": TOLD}),
        (Resource, {"_links": {"self": 7}}, {"_links": {"self": 7}, "__links": TOLD}),
    ],
)
def test_the_output_schema_allows_links(app, model, body, shown):
    route = tool(name="start", links=True)(lambda: JSONResponse(body, 202, {"location": "/x"}))
    app.post("/jobs", response_model=model)(route)
    wire = serve(app)
    result = wire.tool_result("start")
    assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == shown
    jsonschema.validate(shown, wire.tools()["start"]["outputSchema"])


@pytest.mark.parametrize(("text", "value"), [(None, None), ("started", "started")])
def test_links_are_structured_even_if_the_body_is_not(app, text, value):
    response = Response(text, 202, {"location": "/x"}, text and "text/plain")
    app.post("/jobs")(tool(name="start", links=True)(lambda: response))
    assert serve(app).tool_result("start")["structuredContent"] == {"result": value, "_links": TOLD}


def test_a_credential_in_a_link_is_masked_and_no_call_is_offered(app):
    told = links(build(app), location=f"/jobs/{JWT}", link=f"</p2?access_token={TOKEN}&page_token={TOKEN}>")
    assert told == {
        "status": 202,
        "location": "/jobs/[hidden]",
        "retry_after": 3,
        "link": f"</p2?access_token=[hidden]&page_token={TOKEN}>",
    }
