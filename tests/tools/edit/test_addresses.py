"""Which GET reads the record, on the update routes that real apps have."""

import re
from typing import Annotated
from uuid import UUID

import pytest
from fastapi import APIRouter, Body, Header, HTTPException
from pydantic import BaseModel, create_model

from fastapi_toa import tool
from tests.support.paths import FORMS, params_for, send
from tests.support.wire import serve
from tests.tools.edit.apps import PAGE, Page, pair

PAGES = [{"id": 1, "title": "Other", "status": "gone"}, PAGE | {"id": 2}]
PageWithId = create_model("PageWithId", __base__=Page, id=int)
RENAMED = {"title": "Start", "status": "live"}


def read_page(id: int):
    return PAGES[id - 1]


@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("POST /pages/{id}", "/pages/{id}"),
        ("POST /pages/{id}/update", "/pages/{id}"),
        ("PUT /pages/{id}/", "/pages/{id}"),
        ("PUT /pages/edit/{id}", "/pages/{id}"),
        ("POST /pages/update/{id}", "/pages/get/{id}"),
        ("PUT /pages", "/pages/{id}"),
        ("POST /pages:update", "/pages/{id}/"),
        ("POST /pages/page/update", "/pages/page"),
        ("POST /pages/update", "/pages/detail"),
    ],
)
def test_the_reader_is_at_the_same_address(app, write, read):
    router, (method, path) = APIRouter(), write.split()
    router.get("/pages")(list)
    router.get(read)(read_page)

    def update_by_path(id: int, page: Page):
        return page

    def update_by_body(page: PageWithId):
        return page.model_dump(exclude={"id"})

    router.api_route(path, methods=[method])(tool(name="save")(update_by_path if "{" in path else update_by_body))
    app.include_router(router, prefix="/v1")
    wire = serve(app)
    assert wire.tools()["save"]["inputSchema"]["required"] == ["id"]
    assert wire.tool("save", {"id": 2, "title": "Start"}).value == RENAMED
    assert re.search(r"\bid(: Field required| is needed)", wire.tool("save", {"title": "Start"}).problem["detail"])


def test_a_post_that_does_not_update_is_not_an_edit(app):
    app.get("/pages/{id}")(read_page)

    @app.post("/pages/{id}")
    def copy_page(id: int, page: Page):
        return page

    assert serve(app).tool("copy_page", {"id": 2, "title": "Start"}).value["status"] == "draft"


Listing = create_model("Listing", total=int, items=list[PageWithId])


@pytest.mark.parametrize("path", ["/pages/{page_id}", "/pages"])
@pytest.mark.parametrize(
    ("response", "model"),
    [
        (PAGES, None),
        (PAGES, list[PageWithId]),
        ({"total": 2, "items": PAGES}, Listing),
        ({"code": 0, "data": {"pages": PAGES, "related": [{"id": 2, "status": "wrong"}]}}, None),
    ],
    ids=range(4),
)
def test_failing_that_the_record_is_a_member_of_the_parent_list(app, path, response, model):
    app.get("/pages", response_model=model)(lambda: response)

    def by_path(page_id: int, page: Page):
        return page

    def by_body(page: PageWithId):
        return page.model_dump(exclude={"id"})

    app.put(path)(tool(name="save")(by_path if "{" in path else by_body))
    wire, key = serve(app), "page_id" if "{" in path else "id"
    assert wire.tool("save", {key: 2, "title": "Start"}).value == RENAMED
    assert wire.tool("save", {key: 3, "title": "Start"}).problem["fields"] == ["status"]


@pytest.mark.parametrize("declared", [False, True])
def test_what_a_list_hides_stays_hidden_in_the_write(app, declared):
    @app.get("/pages", response_model=Listing if declared else None)
    @tool(hide=["items.status"])
    def pages():
        return {"total": 2, "items": PAGES}

    @app.put("/pages/{id}")
    def save(id: int, page: Page):
        assert page.status == "live"
        return page

    assert serve(app).tool("save", {"id": 2, "title": "Start"}).value == {"title": "Start"}


OTHER_POST = {"id": 7, "slug": "12", "title": "Twelve", "status": "gone"}


@pytest.mark.parametrize("kind", [int, str, UUID])
def test_a_post_never_gets_another_posts_fields(app, kind):
    @app.get("/posts/{slug}")
    def read(slug: str):
        return OTHER_POST

    @app.put("/posts/{post_id}")
    def save(post_id: kind, page: Page):
        pytest.fail("written")

    wire = serve(app)
    assert wire.tool("save", {"post_id": "12", "title": "Start"}).problem["fields"] == ["status"]
    assert ("status" in wire.tools()["save"]["inputSchema"]["required"]) == (kind is not str)


def question(app, **arguments):
    return send(serve(app, secret_key="k" * 32), params_for("remove", arguments), meta=FORMS).text


def test_a_preview_never_shows_another_post(app):
    app.get("/posts/{slug}")(lambda slug: OTHER_POST)

    @app.delete("/posts/{post_id}")
    @tool(confirm=True, preview=True)
    def remove(post_id: str): ...

    asked = question(app, post_id="12")
    assert ("The record cannot be shown" in asked, "Twelve" in asked) == (True, False)


def test_a_delete_previews_a_member_of_the_parent_list_without_what_it_hides(app):
    app.get("/pages")(lambda: {"rows": PAGES})

    @app.delete("/pages/{id}")
    @tool(confirm=True, preview=True, hide=["status"])
    def remove(id: int): ...

    asked = question(app, id=2)
    assert ("Home" in asked, "Other" in asked, "live" in asked) == (True, False, False)


class Pipeline(BaseModel):
    name: str | None = None
    description: str = ""
    labels: dict[str, str] = {}
    user_id: int = 0


Named = create_model("Named", id=int, name=str, description=str)
PipelineResponse = create_model(
    "PipelineResponse",
    id=int,
    name=str,
    body=create_model("Part", description=str),
    metadata=create_model("Metadata", labels=dict[str, str]),
    resources=create_model("Resources", user=Named),
    project=Named,
)
OTHER = {"id": 5, "name": "Other", "description": "wrong"}
PARTS = {"body": {"description": "Daily"}, "metadata": {"labels": {"a": "1"}}, "resources": {"user": OTHER}}


@pytest.mark.parametrize("model", [None, PipelineResponse])
@pytest.mark.parametrize("body", [Pipeline, create_model("NoName", description=(str, ""), labels=(dict, {}))])
def test_a_field_may_lie_one_level_down(app, body, model):
    wire, sent = pair(app, body, {"id": 1, "name": "Train", "project": OTHER} | PARTS, model)
    assert "required" not in wire.tools()["save"]["inputSchema"]
    wire.tool("save", {"labels": {"b": "2"}})
    whole = {"name": "Train", "description": "Daily", "labels": {"a": "1", "b": "2"}, "user_id": 5}
    assert sent == [{name: whole[name] for name in body.model_fields}]


@pytest.mark.parametrize(
    "nested",
    [{"a": {"status": "live"}, "b": {"status": "gone"}}, {"parent": {"id": 2, "status": "gone"}}],
    ids=["twice", "another record"],
)
def test_a_field_one_level_down_must_be_the_records_only_one(app, nested):
    wire, _ = pair(app, Page, {"id": 1, "title": "Home"} | nested)
    assert wire.tool("save", {"title": "Start"}).problem["fields"] == ["status"]


def test_a_related_record_is_not_taken_for_the_record(app):
    wire, _ = pair(app, Page, {"id": 1, "parent": PAGES[0]})
    assert wire.tool("save", {"title": "Start"}).problem["fields"] == ["status"]


def test_a_field_that_is_hidden_one_level_down_stays_hidden_in_the_write(app):
    app.get("/it")(tool(name="read", hide=["meta.status"])(lambda: {"title": "Home", "meta": {"status": "live"}}))

    @app.put("/it")
    def save(page: Page):
        assert page.status == "live"
        return page

    assert serve(app).tool("save", {"title": "Start"}).value == {"title": "Start"}


def test_null_is_an_empty_record_only_for_a_reader_with_no_arguments(app):
    app.get("/pages/{id}")(lambda id: None)

    @app.put("/pages/{id}")
    def change(id: str, page: Page): ...

    wire, sent = pair(app, Page, None)
    wire.tool("save", {"title": "Start"})
    assert sent == [{"title": "Start"}]
    assert wire.tool("change", {"id": "a", "title": "Start"}).problem["fields"] == ["status"]


def test_a_draft_that_is_not_found_keeps_its_text(app):
    @app.get("/posts/{id}")
    def read(id: int):
        raise HTTPException(404)

    @app.put("/posts/{id}")
    def publish(id: int, post: create_model("Post", text=(str | None, None), live=(bool, False))):
        pytest.fail("written")

    assert serve(app).tool("publish", {"id": 1, "live": True}).problem["fields"] == ["text"]


@pytest.mark.parametrize("as_argument", [False, True])
def test_the_read_is_not_translated(app, as_argument):
    @app.get("/it")
    def read(accept_language: Annotated[str, Header()] = "en"):
        return PAGE | {"title": {"en": "Home", "fr": "Accueil"}[accept_language]}

    @app.put("/it")
    def save(page: Page, accept_language: Annotated[str, Header()] = "en"):
        return [page.title, accept_language]

    wire = serve(app, header_arguments=["accept-language"])
    given, headers = ({"accept_language": "fr"}, {}) if as_argument else ({}, {"accept-language": "fr"})
    assert wire.tool("save", given, headers=headers).value == ["Home", "fr"]


@pytest.mark.parametrize("declared", [False, True])
def test_a_wrappers_own_version_is_not_the_records(app, declared):
    body = create_model("It", __base__=Page, version=(int, 1))
    response = {"status": "success", "version": 2, "data": PAGE | {"version": 7}}
    wire, sent = pair(
        app, body, response, create_model("Out", status=str, version=int, data=body) if declared else None
    )
    wire.tool("save", {"title": "Start"})
    assert sent == [RENAMED | {"version": 7}]


@pytest.mark.parametrize(
    "related",
    [
        {"createdBy": {"status": "away"}},
        {"team": {"uuid": "a", "status": "away"}},
        {"team": {"team_id": 1, "status": "away"}},
    ],
    ids=range(3),
)
def test_a_field_is_not_taken_from_a_related_record_with_no_plain_id(app, related):
    wire, _ = pair(app, Page, {"id": 1, "title": "Home"} | related)
    assert wire.tool("save", {"title": "Start"}).problem["fields"] == ["status"]


def test_the_language_in_the_body_picks_the_record_to_read(app):
    app.get("/it")(lambda lang="en": {"lang": lang, "title": "x", "status": f"in {lang}"})

    @app.put("/it")
    def save(page: create_model("Translation", __base__=Page, lang=(str, "en"))):
        return page.status

    wire = serve(app)
    assert [wire.tool("save", given).value for given in ({"lang": "de"}, {})] == ["in de", "in en"]


@pytest.mark.parametrize("declared", [False, True])
def test_a_flat_record_fills_a_model_beside_other_body_parameters(app, declared):
    response = create_model("Out", __base__=Page, rank=int) if declared else None
    app.get("/it", response_model=response)(lambda: PAGE | {"rank": 3})

    @app.put("/it")
    def save(page: Page, rank: Annotated[int, Body()] = 0):
        return dict(page) | {"rank": rank}

    wire = serve(app)
    assert "required" not in wire.tools()["save"]["inputSchema"]
    assert wire.tool("save", {"page": {"title": "Start"}}).value == RENAMED | {"rank": 3}


def test_the_parent_list_may_be_at_a_path_of_its_own(app):
    app.get("/pages/list")(lambda: PAGES)

    @app.post("/pages/update")
    def update(page: PageWithId):
        return page

    assert serve(app).tool("update", {"id": 2, "title": "Start"}).value == RENAMED | {"id": 2}
