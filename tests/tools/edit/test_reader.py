"""The read before the write: its route, its request, and the record in its response."""

import json
from typing import Annotated

import pytest
from fastapi import Body, Depends, Query, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel, Field, create_model

from fastapi_toa import ConfigurationError, tool
from tests.support.wire import serve
from tests.tools.edit.apps import PAGE, SOUP, Page, Recipe, pair


def test_a_record_that_is_not_found_is_written_only_whole(recipes, db):
    problem = recipes.tool("save", {"key": 2, "name": "Stew", "servings": 3}).problem
    assert problem["fields"] == ["note", "settings", "steps", "labels", "margin", "share_token"]
    assert ("it was not found" in problem["detail"], list(db)) == (True, [1])
    whole = Recipe(name="Stew").model_dump()
    assert recipes.tool("save", {"key": 2} | whole).status == 200
    assert db[2] == whole


@pytest.mark.parametrize("status", [403, 429, 500])
def test_a_failed_read_lets_only_a_whole_record_through(recipes, db, status):
    db[1] = status
    given = SOUP | {"settings": {"public": True}, "steps": [{"text": "x", "api_token": None}]}
    problem = recipes.tool("save", {"key": 1} | {k: v for k, v in given.items() if k != "note"}).problem
    assert (problem["code"], problem["retry_after"], db[1]) == ("cannot_keep_fields", 7, status)
    assert problem["fields"] == ["note", "settings.locked", "settings.theme", "steps.cost"]
    assert str(status) in problem["detail"]
    assert "43219" not in json.dumps(problem)
    assert recipes.tool("save", {"key": 1} | SOUP).status == 200
    assert db[1] == SOUP


@pytest.mark.parametrize(
    "answer",
    [
        PAGE,
        {"data": PAGE},
        {"code": 0, "status": "ok", "data": PAGE},
        {"status": "ok", "page": PAGE, "meta": {"status": "fresh"}},
        {"data": {"id": "1", "type": "pages", "attributes": PAGE}},
        PAGE | {"id": 1, "data": {"title": "Other", "status": "gone"}, "parent": {"title": "Up", "status": "gone"}},
    ],
    ids=range(6),
)
def test_a_reader_with_no_model_may_answer_in_a_wrapper(app, answer):
    wire, sent = pair(app, Page, answer)
    wire.tool("save", {"title": "Start"})
    assert sent == [{"title": "Start", "status": "live"}]


@pytest.mark.parametrize("answer", [[PAGE], "text", {"code": 500, "data": None}, {"a": PAGE, "b": PAGE}], ids=str)
def test_an_answer_that_holds_no_record_is_a_failed_read(app, answer):
    wire, sent = pair(app, Page, answer)
    assert (wire.tool("save", {"title": "Start"}).problem["fields"], sent) == (["status"], [])


def test_middleware_may_wrap_a_declared_record(app):
    @app.middleware("http")
    async def wrap(request, call_next):
        response = await call_next(request)
        if request.method != "GET":
            return response
        body = b"".join([chunk async for chunk in response.body_iterator])
        return JSONResponse({"status": "ok", "data": json.loads(body)})

    wire, sent = pair(app, Page, PAGE, Page)
    wire.tool("save", {"title": "Start"})
    assert sent == [{"title": "Start", "status": "live"}]


def test_an_embedded_body_takes_a_bare_record(app):
    wire, sent = pair(app, Annotated[Page, Body(embed=True)], PAGE, Page)
    wire.tool("save", {"it": {"title": "Start"}})
    assert sent == [{"it": {"title": "Start", "status": "live"}}]


@pytest.mark.parametrize("option", ["response_model_exclude_none", "response_model_exclude_defaults"])
def test_what_the_reader_leaves_out_as_null_or_default_is_kept(app, option):
    answer = create_model("Out", name=str, note=(str | None, None), owner=(int | None, None), size=(int, 5))
    app.get("/it", response_model=answer, **{option: True})(lambda: {"name": "a"})

    @app.put("/it")
    def save(it: create_model("In", name=str, note=(str | None, "new"), owner=int | None, size=(int, 1))):
        return it

    assert serve(app).tool("save", {"name": "b"}).value == {"name": "b", "note": None, "owner": None, "size": 5}


@pytest.mark.parametrize("how", ["exclude_if", "response_model_exclude_unset"])
def test_an_empty_list_or_map_that_the_reader_leaves_out_is_kept(app, how):
    condition = {"exclude_if": lambda value: not value} if how == "exclude_if" else {}

    class Params(BaseModel, extra="allow"):
        tags: list[str] = Field(default_factory=list, **condition)
        limits: dict[str, int] = Field(default_factory=dict, **condition)

    app.get("/it", response_model=Params, response_model_exclude_unset=not condition)(lambda: {"size": 1})

    @app.put("/it")
    def save(it: Params):
        return dict(it)

    assert serve(app).tool("save", {"limits": {"cpu": 2}}).value == {"tags": [], "limits": {"cpu": 2}, "size": 1}


def test_a_value_is_not_guessed_if_the_reader_leaves_out_both_null_and_defaults(app):
    body = create_model("It", name=str, note=(str | None, "new"))
    options = {"response_model_exclude_none": True, "response_model_exclude_defaults": True}
    app.get("/it", response_model=body, **options)(lambda: {"name": "a", "note": None})

    @app.put("/it")
    def save(it: body): ...

    assert serve(app).tool("save", {"name": "b"}).problem["fields"] == ["note"]


def test_a_function_that_serves_both_methods_is_not_its_own_reader(app):
    calls = []

    @app.api_route("/it", methods=["GET", "PUT"])
    def save(page: Page | None = None):
        calls.append(page)

    serve(app).tool("save_put", PAGE)
    assert calls == [Page(**PAGE)]


def test_the_read_is_the_callers_with_the_query_that_both_take(app):
    seen = []

    @app.get("/pages/{slug}/")
    def read(request: Request, slug: str, lang: str = "en", site: int = 1, full: bool = False):
        seen.append((slug, request.url.query, request.headers["cache-control"], request.headers["authorization"]))
        return PAGE

    @app.put("/pages/{name}")
    def save(name: str, page: Page, lang: str = "en", site: int = 2, notify: bool = False): ...

    wire = serve(app, tools=["pages._name.PUT"])
    headers = {"authorization": "Bearer al", "cache-control": "max-age=60"}
    assert wire.tool("save", {"name": "home", "lang": "fr", "notify": True}, headers=headers).status == 200
    assert seen == [("home", "lang=fr&site=2", "no-cache", "Bearer al")]


def test_the_readers_fixed_values_hold(app):
    @app.get("/pages/{site}")
    @tool(fixed={"site": "ours", "view": "full"})
    def read(site: str, view: str):
        return {"title": f"{site} {view}", "status": "live"}

    @app.put("/pages/{site}")
    def save(site: str, page: Page):
        return page

    wire = serve(app)
    assert wire.tool("save", {"site": "ours"}).value["title"] == "ours full"
    assert wire.tool("save", {"site": "theirs"}).problem["code"] == "cannot_keep_fields"


def test_a_reader_that_asks_first_is_not_read_unasked(app):
    app.get("/it")(tool(confirm=True, name="read")(lambda: pytest.fail("read")))

    @app.put("/it")
    def put(page: Page): ...

    assert serve(app, secret_key="k" * 32).tool("put", {"title": "x"}).problem["code"] == "cannot_keep_fields"


def test_a_named_reader_serves_a_post_and_only_its_own_record(app):
    @app.get("/pages/self")
    def own():
        return PAGE | {"id": 1}

    @app.post("/pages/{page_id}/update")
    @tool(edit="pages.self.GET")
    def save(page_id: int, page: Page):
        return page

    wire = serve(app)
    assert wire.tool("save", {"page_id": 1, "title": "Start"}).value == {"title": "Start", "status": "live"}
    assert wire.tool("save", {"page_id": 2, "title": "Start"}).problem["code"] == "cannot_keep_fields"


@pytest.mark.parametrize(
    ("edit", "body", "cause"),
    [
        ("page.GET", Page, "nearest are: pages.GET"),
        ("it.PUT", Page, "no GET has that procedure name"),
        ("pages.GET", Page, "no object that shares a field"),
        ("pages._id.GET", Page, "needs the argument 'id'"),
        ("pages.GET", list[Page], "JSON object"),
        (True, Page, "no GET at this address"),
    ],
    ids=range(6),
)
def test_an_edit_that_cannot_work_fails_start_up(app, edit, body, cause):
    app.get("/pages", response_model=list[Page])(list)
    app.get("/pages/{id}")(lambda id: PAGE)

    @app.put("/it")
    @tool(edit=edit)
    def save(it: body): ...

    with pytest.raises(ConfigurationError, match=f"PUT /it.*{cause}"):
        serve(app).toa.refresh()


@pytest.mark.parametrize(
    ("answer", "written"),
    [
        ({"status": "success", "message": "ok", "data": {"id": 1, "size": 2}}, [{"name": "b", "size": 2}]),
        ({"status": "error", "message": "The database is down", "data": None}, []),
        ({"status": "error", "msg": "The database is down", "trace": "a1"}, []),
    ],
)
def test_a_wrapper_is_not_taken_for_the_record_whose_fields_it_shares(app, answer, written):
    body = create_model("It", name=(str, ""), size=(int, 0), status=(str, None), message=(str, None))
    wire, sent = pair(app, body, answer)
    assert (wire.tool("save", {"name": "b"}).status, sent) == (200 if written else 409, written)


def test_the_read_takes_a_query_parameter_that_is_named_like_a_path_variable(app):
    def language(slug: Annotated[str, Query(alias="name")] = "en"):
        return slug

    @app.get("/pages/{name}")
    def read(name: str, lang: Annotated[str, Depends(language)]):
        return {"title": f"{name} {lang}", "status": "live"}

    @app.put("/pages/{name}", dependencies=[Depends(language)])
    def save(name: str, page: Page):
        return page

    assert serve(app).tool("save", {"name": "home", "query": {"name": "fr"}}).value["title"] == "home fr"


@pytest.mark.parametrize("header", ["idempotency-key", "x-idempotency-key"])
def test_a_header_that_is_meant_for_the_write_is_not_sent_with_the_read(app, header):
    seen = []

    def note(request: Request):
        seen.append((request.method, header in request.headers))

    app.router.dependencies.append(Depends(note))
    wire, _ = pair(app, Page, PAGE)
    wire.tool("save", {"title": "Start"}, headers={header: "a"})
    assert seen == [("GET", False), ("PUT", True)]


UUID = "0a1b2c3d-0000-4000-8000-00000000abcd"


@pytest.mark.parametrize(
    ("variable", "stored", "status"),
    [
        ("page_id", {}, 200),
        ("page_id", {"id": UUID.upper().replace("-", "")}, 200),
        ("page_id", {"id": "other", "page_id": UUID}, 200),
        ("page_id", {"id": UUID, "page_id": "other"}, 409),
        ("slug", {"id": "other"}, 200),
        ("slug", {"slug": "other"}, 409),
    ],
    ids=str,
)
def test_a_named_readers_record_is_refused_only_if_its_id_differs(app, variable, stored, status):
    app.get("/own")(lambda: PAGE | stored)

    @app.put(f"/pages/{{{variable}}}")
    @tool(edit="own.GET")
    def save(page: Page): ...

    assert serve(app).tool("save", {variable: UUID, "title": "Start"}).status == status


@pytest.mark.parametrize(("given", "status"), [({}, 200), ({"id": 1}, 200), ({"id": 2}, 409)])
def test_with_no_path_variable_the_id_in_the_body_must_match_the_record(app, given, status):
    wire, _ = pair(app, create_model("It", __base__=Page, id=int), PAGE | {"id": 1})
    assert wire.tool("save", {"title": "Start"} | given).status == status


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (PlainTextResponse("Home"), "(the response is not JSON)"),
        (JSONResponse({"code": "invalid_arguments"}, 422, media_type="application/problem+json"), "(status 422)"),
        (JSONResponse({"errors": [{"argument": "id"}]}, 500, media_type="application/problem+json"), "(status 500)"),
    ],
    ids=range(3),
)
def test_a_failed_read_gives_its_cause(app, response, cause):
    app.get("/pages/{id}")(lambda id: response)

    @app.put("/pages/{id}")
    def save(id: int, page: Page): ...

    assert cause in serve(app).tool("save", {"id": 1, "title": "Start"}).problem["detail"]


def test_the_read_is_not_sent_a_flag_that_its_own_tool_withholds(app):
    @app.get("/it")
    def read(show_secrets: bool = False):
        return PAGE | {"title": f"secrets: {show_secrets}"}

    @app.put("/it")
    @tool
    def save(page: Page, show_secrets: bool = False):
        return page

    assert serve(app).tool("save", {"show_secrets": True}).value["title"] == "secrets: False"
