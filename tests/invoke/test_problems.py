"""A route's own application/problem+json."""

import pytest
from fastapi.responses import JSONResponse

from tests.support.wire import serve

PLAIN = {
    "type": "about:blank",
    "title": "Too Many Requests",
    "status": 429,
    "detail": "Too Many Requests",
    "code": "too_many_requests",
}


def problem_for(app, document, **headers):
    app.get("/x", name="x")(lambda: JSONResponse(document, 429, headers, media_type="application/problem+json"))
    return serve(app, tools={"x.GET": True}).both("x.GET", "get_x").problem


def test_it_gains_retry_after(app):
    document = {"title": "Slow down", "instance": "/x/1", "quota": 5}
    assert problem_for(app, document, **{"retry-after": "30"}) == PLAIN | document | {"retry_after": 30}


@pytest.mark.parametrize("member", ["type", "title", "status", "detail", "instance", "code"])
@pytest.mark.parametrize("value", [None, True, 1.5])
def test_a_member_of_the_wrong_type_is_ignored(app, member, value):
    assert problem_for(app, {member: value}) == PLAIN


def test_a_structured_detail_moves_to_body(app):
    document = {"status": "429", "detail": [{"field": "name"}]}
    assert problem_for(app, document) == PLAIN | {"body": {"detail": [{"field": "name"}]}}
