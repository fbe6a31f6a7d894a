"""An edit sends the record's ETag as If-Match, so that another worker's change is not lost."""

from typing import Annotated

import pytest
from fastapi import Header, HTTPException, Request, Response

from tests.support.wire import serve
from tests.tools.edit.apps import PAGE, Page


class Versioned:
    """A record that another worker changes right after each of the first `races` reads."""

    def __init__(self, app, path="/pages/{id}", form='"{}"', races=0):
        self.record, self.version, self.form, self.conditions = PAGE | {"id": 1}, 1, form, []

        @app.get(path)
        def read(response: Response):
            nonlocal races
            response.headers["etag"], found = self.etag, dict(self.record)
            if races:
                races -= 1
                self.write({"status": f"changed {self.version}"}, None)
            return found if "{" in path else [found]

    @property
    def etag(self):
        return self.form.format(self.version)

    def write(self, fields, condition):
        if condition not in (None, self.etag):
            raise HTTPException(412)
        self.record |= fields
        self.version += 1

    def save(self, page, condition):
        self.conditions.append(condition)
        self.write(page.model_dump(exclude_unset=True), condition)


@pytest.mark.parametrize(
    ("races", "status", "conditions", "record"),
    [
        (0, 200, ['"1"'], {"title": "Start", "status": "live"}),
        (1, 200, ['"1"', '"2"'], {"title": "Start", "status": "changed 1"}),
        (2, 412, ['"1"', '"2"'], {"title": "Home", "status": "changed 2"}),
    ],
)
def test_a_stale_write_is_read_and_tried_once_more(app, races, status, conditions, record):
    page = Versioned(app, races=races)

    @app.put("/pages/{id}")
    def save(id: int, given: Page, request: Request):
        page.save(given, request.headers.get("if-match"))

    assert serve(app).tool("save", {"id": 1, "title": "Start"}).status == status
    assert (page.conditions, page.record) == (conditions, record | {"id": 1})


@pytest.mark.parametrize(("path", "form"), [("/pages/{id}", 'W/"{}"'), ("/pages", '"{}"')], ids=["weak", "of a list"])
def test_a_weak_etag_or_a_lists_is_not_sent(app, path, form):
    page = Versioned(app, path, form)

    @app.put("/pages/{id}")
    def save(id: int, given: Page, request: Request):
        page.save(given, request.headers.get("if-match"))

    serve(app).tool("save", {"id": 1, "title": "Start"})
    assert page.conditions == [None]


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
@pytest.mark.parametrize("header_arguments", [[], ["if-match"]])
def test_a_route_that_requires_if_match_gets_even_a_weak_etag(app, method, header_arguments):
    page = Versioned(app, form='W/"{}"')

    @app.api_route("/pages/{id}", methods=[method])
    def save(id: int, given: Page, if_match: Annotated[str, Header()]):
        page.save(given, if_match)

    wire = serve(app, header_arguments=header_arguments)
    assert not any("match" in name for name in wire.tools()["save"]["inputSchema"]["required"])
    assert wire.tool("save", {"id": 1, "title": "Start"}).status == 200
    assert page.conditions == ['W/"1"']


def test_the_models_own_condition_stands(app):
    page = Versioned(app)

    @app.put("/pages/{id}")
    def save(id: int, given: Page, if_match: Annotated[str, Header()]):
        page.save(given, if_match)

    outcome = serve(app, header_arguments=["if-match"]).tool("save", {"id": 1, "if_match": '"0"'})
    assert (outcome.status, page.conditions) == (412, ['"0"'])


def test_a_patch_that_is_told_to_send_if_match_reads_the_etag(app):
    page = Versioned(app)

    @app.patch("/pages/{id}")
    def save(id: int, given: Page, request: Request):
        if "if-match" not in request.headers:
            raise HTTPException(428)
        page.save(given, request.headers["if-match"])

    assert serve(app).tool("save", {"id": 1, "title": "Start"}).status == 200
    assert page.conditions == ['"1"']


def test_a_412_that_is_not_about_our_etag_is_not_tried_again(app):
    writes = []
    app.get("/it")(lambda: PAGE)

    @app.put("/it")
    def save(given: Page):
        writes.append(given)
        raise HTTPException(412)

    assert (serve(app).tool("save", {"title": "Start"}).status, len(writes)) == (412, 1)
