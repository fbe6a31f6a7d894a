"""Each kind of finding, beside the near cases that are none."""

import logging
import re
from enum import IntEnum
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from fastapi import Body, Depends, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse
from fastmcp.server.middleware import Middleware
from fastmcp.server.providers import Provider
from fastmcp.server.transforms import Namespace, ToolTransform
from fastmcp.tools.tool_transform import ArgTransformConfig, ToolTransformConfig
from pydantic import BaseModel, Field, SecretStr, create_model

import fastapi_toa
from fastapi_toa import tool
from fastapi_toa.cli.report import REMEDIES

KEY = "k" * 32


def add(app, address, name, declaration=None, returns=None, **route):
    def endpoint(): ...

    endpoint.__name__ = name
    if returns:
        endpoint.__annotations__["return"] = returns
    method, path = address.split()
    app.add_api_route(path, declaration(endpoint) if declaration else endpoint, methods=[method], **route)


def everything(operation):
    return True


class Grant(BaseModel):
    token: str
    token_type: str


class User(BaseModel):
    hashed_password: str
    APIKey: str | None
    clientSecret: str
    tokens: list[Grant]
    by_site: dict[str, Grant]
    friend: "User | None"
    masked_password: SecretStr
    has_password: bool
    max_tokens: int
    next_page_token: str
    secretary: str


def test_secrets_in_a_result(app, found):
    add(app, "GET /a", "bare", tool(reveal=True), User)
    add(app, "GET /b", "partly", tool(reveal=True, hide=["**.token", "**.APIKey", "**.hashed_password"]), User)
    add(app, "GET /f", "masked", tool, User)
    add(app, "GET /c", "hidden", tool(hide=["token"]), list[Grant])
    add(app, "GET /d", "searchable", None, list[Grant])
    add(app, "GET /e", "no_tool", None, Grant)
    app.include_toa(search={"d.GET": tool(reveal=True)})
    own = ["hashed_password", "APIKey", "clientSecret"]
    secrets = found("secret-in-result")
    assert secrets.keys() == {"bare", "partly", "searchable"}
    assert [path for path in secrets["bare"] if "friend" not in path] == [*own, "tokens.token", "by_site.*.token"]
    assert (secrets["partly"], secrets["searchable"]) == (["clientSecret", "friend.clientSecret"], ["token"])


def test_names_of_secrets(app, found):
    secrets = ["otp_code", "private_key_pem", "auth_string", "password_salt", "cvv"]
    secrets += ["accesstoken", "password", "password_hash"]
    others = [
        "database_url",
        "public_key",
        "session_id",
        "salt",
        "tokenizer",
        "secret_name",
        "password_changed_at",
        "country_code",
    ]
    # Only the mark says so: the value is sent as it is.
    write_only = Field(json_schema_extra={"writeOnly": True})
    model = create_model("Account", **dict.fromkeys(secrets + others, str), pwd=(str, write_only))
    add(app, "GET /a", "account", tool(output_schema=False, reveal=True), model)
    add(app, "GET /b", "masked", tool, model)
    app.include_toa()
    assert found("secret-in-result") == {"account": [*secrets, "pwd"]}


@pytest.mark.parametrize(
    ("path", "name", "is_read"),
    [
        ("/orders:search", "orders", True),
        ("/search/{index}", "look", True),
        ("/orders/bulk-get", "orders", True),
        ("/orders/advanced-search", "orders", True),
        ("/a", "order_search", True),
        ("/runs/history", "runs", True),
        ("/runs/lateness", "average_lateness", True),
        ("/messages/{id}/read", "message", False),
        ("/list/{id}", "append", False),
        ("/saved_searches/filter", "read_saved_searches", True),
        ("/a", "increment_count", False),
        ("/", "root", False),
    ],
)
def test_other_ways_to_name_a_read(app, found, path, name, is_read):
    add(app, f"POST {path}", name, tool)
    app.include_toa()
    assert bool(found("read-marked-destructive")) == is_read


def test_posts_that_look_like_reads(app, found):
    add(app, "POST /runs/filter", "runs")
    add(app, "POST /a", "countRuns")
    add(app, "POST /search/", "look")
    add(app, "POST /marked/search", "marked", tool(read_only=True))
    add(app, "POST /filter", "create_filter")
    add(app, "POST /b", "get_or_create")
    add(app, "POST /c/{query}", "shopping_list")
    add(app, "POST /list", "made", status_code=201)
    add(app, "PUT /search", "put")
    app.include_toa(tools=everything)
    assert found("read-marked-destructive").keys() == {"runs", "countRuns", "look"}


def test_a_destructive_tool_that_does_not_ask(app, found):
    add(app, "DELETE /a", "silent", tool)
    add(app, "DELETE /b", "asks", tool(confirm=True))
    add(app, "POST /c", "harmless", tool(destructive=False))
    add(app, "POST /d", "create_note", tool)
    add(app, "POST /e", "refund", tool)
    app.include_toa(secret_key=KEY)
    assert found("unconfirmed-destructive").keys() == {"silent", "refund"}


def test_that_is_a_note_where_the_app_cannot_ask(app, found):
    add(app, "DELETE /a", "silent", tool)
    app.include_toa()
    assert (found("unconfirmed-destructive"), found("unconfirmed-destructive", "note")) == ({}, {"silent": []})


def test_202_without_links(app, found):
    add(app, "POST /a", "always", tool, status_code=202)
    add(app, "POST /b", "sometimes", tool, responses={202: {}})
    add(app, "POST /c", "linked", tool(links=True), status_code=202)
    add(app, "POST /d", "created", tool, status_code=201)
    add(app, "POST /e", "extra", tool, openapi_extra={"responses": {"202": {"description": "Queued"}}})
    add(app, "POST /f", "by_name", tool, status_code=HTTPStatus.ACCEPTED)
    app.include_toa()
    assert found("accepted-without-links").keys() == {"always", "sometimes", "extra", "by_name"}


def test_hide_on_a_result_that_is_not_json(app, found):
    def hiding(endpoint):
        return tool(hide=["**.cost"])(endpoint)

    add(app, "GET /a", "page", hiding, response_class=HTMLResponse)
    add(app, "GET /b", "file", hiding, FileResponse)
    add(app, "GET /c", "csv", hiding, responses={200: {"content": {"text/csv": {}}}})
    add(app, "GET /d", "undeclared", hiding, responses={404: {"content": {"text/html": {}}}})
    add(app, "GET /e", "lines", hiding, responses={200: {"content": {"application/jsonl": {}}}})
    add(app, "DELETE /f", "empty", hiding, status_code=204, response_class=PlainTextResponse)
    add(app, "GET /g", "unhidden", tool, response_class=HTMLResponse)
    add(app, "GET /h", "as_text", hiding, "FileResponse")
    add(app, "GET /i", "either", hiding, dict | HTMLResponse, response_model=None)
    add(app, "GET /j", "extra", hiding, openapi_extra={"responses": {"200": {"content": {"text/csv": {}}}}})
    app.include_toa()
    assert found("hide-needs-json").keys() == {"page", "file", "csv", "as_text", "either", "extra"}


class Note(BaseModel):
    title: str
    lines: list[str] = []


def test_harm_comes_first(app, command, found):
    @app.put("/notes/{id}")
    def overwrite(id: int, note: Note): ...

    @app.put("/drafts/{id}")
    def edit_draft(id: int, note: Note): ...

    add(app, "GET /drafts/{id}", "draft", None, Note)
    add(app, "GET /auth/refresh", "refresh", tool)
    add(app, "POST /auth/keys", "asks", tool(confirm=True))
    add(app, "GET /tokens", "tokens")
    app.include_toa(search=everything, secret_key=KEY)
    assert (found("put-resets-fields"), found("sensitive-route")) == ({"overwrite": []}, {"refresh": []})
    codes = re.findall(r"^(?:warning|note): (\S+)", command("check").out, re.MULTILINE)
    assert codes[:4] == ["put-resets-fields", "unconfirmed-destructive", "procedures-not-chosen", "sensitive-route"]
    assert codes[-4:] == ["left-out", "search-not-in-directory", "no-description", "undescribed-argument"]
    assert "GET /tokens is left out of the tools: its path has the word 'token'" in command("inspect").out
    rows = {(row["method"], row["path"]): row for row in command("inspect", "--json").json}
    assert (rows["PUT", "/drafts/{id}"]["edit"], "left_out" in rows["GET", "/tokens"]) == (True, True)


class Draft(Note):
    state: str = "open"


def test_the_report_leads_with_data_loss_and_folds_the_rest(app, command):
    def write(id: int, draft: Draft): ...

    def write_without_body(id: int): ...

    add(app, "GET /drafts/{id}", "draft", None, Note)
    app.put("/drafts/{id}", operation_id="lossy")(write)
    app.post("/pages/{id}/update", operation_id="by_post")(partial(write))
    app.put("/partial/{id}", operation_id="opted_out")(write)
    app.patch("/notes/{id}", operation_id="patch")(write)
    app.put("/notes/{id}/star", operation_id="star")(write_without_body)
    for number in range(12):
        add(app, f"POST /{number}/{{id}}:delete", f"by_post_{number}")
    app.include_toa(rpc=None, tools=lambda op: tool(edit=False) if "partial" in op.path else True, secret_key=KEY)

    deletes, updates, fields, rest, _ = (block.splitlines() for block in command("check").out.split("\n\n"))
    assert deletes[0] == "warning: unconfirmed-destructive (12): deletes that do not ask"
    assert (len(deletes), deletes[-2]) == (13, "  and 2 more, which --all shows")
    assert "confirm=True" in deletes[-1]
    assert [line.split()[0] for line in updates] == ["warning:", "by_post", "remedy:"]
    assert fields[1:-1] == ["  lossy (PUT /drafts/{id}) cannot read back: state"]
    assert ("edit=" in updates[-1], "edit=" in fields[-1]) == (True, True)
    assert rest[0].startswith("warning: unconfirmed-destructive (5): by_post (POST /pages/{id}/update) may overwrite")
    assert all(line.startswith(("warning: ", "note: ")) for line in rest)
    first = command("check", "--json").json["groups"][0]
    assert (first["code"], len(first["findings"])) == ("unconfirmed-destructive", 17)


def test_search_true_adds_no_finding_about_its_own_questions(app, found):
    add(app, "DELETE /a/{id}", "no_reader")
    add(app, "POST /a/sync", "sync")
    app.include_toa(search=True, secret_key=KEY)
    assert found("preview-without-reader") == found("unconfirmed-destructive") == {}


def test_a_listed_tool_that_returns_a_list(app, found):
    add(app, "GET /a", "bare", tool, list[Note])
    add(app, "GET /b", "enveloped", tool, create_model("Envelope", code=int, data=list[Note] | None))
    add(app, "GET /c", "paged", tool, create_model("Page", notes=list[Note], nextCursor=str))
    add(app, "GET /d", "record", tool, Note)
    add(app, "GET /e", "picks", tool(pick=True), list[Note])
    add(app, "GET /f", "searchable", None, list[Note])
    app.include_toa(search=everything)
    assert found("list-without-pick").keys() == {"bare", "enveloped", "paged"}


def test_a_preview_with_nothing_to_read(app, found):
    add(app, "GET /a", "read", None, Note)
    for name in "ab":
        add(app, f"DELETE /{name}", name, tool(confirm=True, preview=True))
    app.include_toa(secret_key=KEY)
    assert found("preview-without-reader").keys() == {"b"}


def test_sizes_and_names_that_hosts_drop(app, found):
    for name, length in (("over", 1025), ("within", 1024), ("searchable", 1025)):

        @app.get(f"/{name}", operation_id=name, description="d" * length)
        def endpoint(word: str = Query(description="w" * (16_384 if length > 1024 else 16_000))): ...

    app.get("/config", operation_id="configured")(lambda config: None)
    app.include_toa(tools=lambda operation: operation.path != "/searchable", search=everything)
    assert found("long-description").keys() == found("large-input-schema").keys() == {"over"}
    assert found("argument-named-config") == {"configured": ["config"]}


def test_titles(app, found):
    add(app, "GET /a", "get_all", tool)
    add(app, "GET /b", "b", tool(title="Read queue"))
    add(app, "GET /c", "c", tool, summary="Read Queue")
    add(app, "GET /d", "get_all_orders", tool)
    add(app, "GET /e", "e", tool(title="全部订单"))
    app.include_toa()
    assert found("vague-title").keys() == {"get_all", "b", "c"}


def test_names_that_another_route_would_change(app, found):
    for path, name in (("a", "get_one"), ("rival", "get_one"), ("b", "alone"), ("c", "named"), ("d", "searched")):
        add(app, f"GET /{path}", name)
    add(app, "GET /e", "e", operation_id="own_id")
    add(app, "GET /f", "marked", tool)
    app.include_toa(tools={"a.GET": True, "b.GET": True, "c.GET": tool(name="c"), "e.GET": True}, search=["d.GET"])
    assert (found("unstable-name").keys(), found("unstable-name", "note").keys()) == ({"get_one"}, {"alone"})


class Size(IntEnum):
    SMALL = 1
    LARGE = 2


class Line(BaseModel):
    size: Size | None
    colour: Literal["red", "blue"]
    extra: Any
    marks: list[Any]


class Tree(BaseModel):
    children: list["Tree"]


def test_arguments_are_named_to_the_field_and_as_a_model_gets_them(app, found):
    for path in "abc":

        @app.post(f"/{path}")
        def order(lines: list[Line], tree: Tree, rank: Size, sort: Annotated[Literal["", "up"], Body()]): ...

    fixed = tool(name="fixed", fixed={"rank": 1, "lines": [], "tree": {"children": []}})
    app.include_toa(tools={"a.POST": tool(name="listed"), "b.POST": fixed}, search=["c.POST"])
    assert found("enum-not-text") == {"listed": ["rank", "sort", "lines.size"], "fixed": ["sort"]}
    assert found("untyped-argument") == {"listed": ["lines.extra", "lines.marks"]}
    assert found("recursive-argument") == {"listed": ["tree"]}
    assert found("undescribed-argument")["fixed"] == ["sort"]


def test_transforms_and_tools_added_by_hand_are_checked_as_listed(app, found, command):
    @app.get("/a")
    @tool
    def described(word: str): ...

    add(app, "GET /b", "b" * 59, tool)
    add(app, "GET /c", "c" * 58, tool)
    add(app, "DELETE /d", "off", tool)
    mcp = app.include_toa().mcp

    @mcp.tool
    def by_hand(size: Size): ...

    config = ToolTransformConfig(description="Says.", arguments={"word": ArgTransformConfig(description="A word")})
    mcp.disable(names={"off"})
    mcp.add_transform(ToolTransform({"described": config}))
    mcp.add_transform(Namespace("n"))
    assert (found("long-name").keys(), found("long-name", "note").keys()) == ({"n_" + "b" * 59}, {"n_" + "c" * 58})
    assert found("enum-not-text") == {"n_by_hand": ["size"]}
    assert found("unguarded-write") == found("undescribed-argument") == {}
    assert "n_described" not in found("no-description")
    result = command("check")
    assert ("Cursor allows 60" in result.out, "Gemini refuses" in result.out, result.err) == (True, True, "")
    mcp.add_middleware(Middleware())
    assert "toa.mcp has middleware" in command("check").err


def test_a_provider_that_is_down(app, command):
    class Down(Provider):
        async def _list_tools(self):
            raise ConnectionError

    app.include_toa().mcp.add_provider(Down())
    result = command("check")
    assert (result.code, "Listing the tools of toa.mcp failed" in result.err) == (2, True)


@pytest.fixture
def large(app):
    for number in range(101):
        add(app, f"GET /{number}", f"thing_{number}")
    return app


def test_a_long_list_is_grouped_and_cut(large, command):
    large.include_toa(procedures=True, tools=everything)
    text = command("check", "--max-list-bytes", "1000").out
    assert "101 tools, over the limit of older Cursor (40), Windsurf (100). List only the most used" in text
    (folded,) = (line for line in text.splitlines() if "description" in line)
    assert folded.startswith("warning: no-description (101): thing_0 (GET /0) has no description (and 100 more")
    assert text.count("and 96 more") == 1
    assert text.endswith("notes: 101, warnings: 103\n")
    assert command("check", "--all").out.count("has no description") == 101


def test_search_answers_a_long_list(large, command):
    large.include_toa(procedures=True, search=everything)
    report = command("check", "--json").json
    assert (report["tool_list"]["tools"], report["searchable"], report["warnings"]) == (4, 101, 101)
    assert [(group["code"], group["count"]) for group in report["groups"]] == [
        ("search-not-in-directory", 1),
        ("no-description", 101),
    ]


def test_ignore(app, command):
    def doubtful(request: Request): ...

    add(app, "GET /a", "orders", tool, dependencies=[Depends(doubtful)])
    app.include_toa(procedures=True)
    assert command("check", "--strict", "--ignore", "no-description").code == 1
    for options in (["no-description,unmarked-dependency"], ["no-description", "--ignore", "unmarked-dependency"]):
        result = command("check", "--strict", "--ignore", *options)
        assert (result.code, result.out.endswith("bytes), ignored: 2, warnings: 0\n")) == (0, True)
    for code, hint in (("no_description", "Did you mean no-description?"), ("x", "The codes are")):
        result = command("check", "--ignore", code)
        assert (result.code, hint in result.err) == (2, True)


def test_logging_is_left_as_it_was(app, command):
    logger = logging.getLogger("fastapi_toa")
    level = logger.level
    command("check")
    assert logger.level == level != logging.ERROR


def test_without_mcp(app, command):
    add(app, "DELETE /a", "clear", tool)
    app.include_toa(procedures=True, mcp=None)
    assert command("check").out == "procedures: 1, tools: 0 (0 bytes), warnings: 0\n"


def test_every_code_has_a_remedy():
    source = "".join(each.read_text() for each in Path(fastapi_toa.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'(?:Notice\(|Finding\(|tool_finding\(\s*\w+,)\s*"([a-z-]+)"', source)) == REMEDIES.keys()


def test_every_code_has_a_row_in_the_manual():
    manual = "".join(each.read_text() for each in (Path(__file__).parents[2] / "docs").glob("*.md"))
    assert set(re.findall(r"^\| `([a-z][a-z-]+)` \| (?:error|warning|note)", manual, re.MULTILINE)) == REMEDIES.keys()
