"""`fields`, `pick` and `hide` read a dotted path in the same way."""

import pytest

from fastapi_toa import tool
from tests.support.wire import serve

ROWS = [{"id": 1, "a.b": 5, "a": {"b": 6}}, {"id": 2, "a.b": 6, "a": {"b": 5}}]


def call(app, arguments, **options):
    app.get("/x")(tool(name="x", pick=True, **options)(lambda: {"rows": ROWS}))
    return serve(app).tool("x", arguments).value


@pytest.mark.parametrize(("field", "found"), [("a.b", 1), ('"a.b"', 1), ('"a"."b"', 2), ('a."b"', 2)])
def test_the_longest_key_wins_unless_a_name_is_quoted(app, field, found):
    page = call(app, {"pick": {"where": [{"field": field, "op": "eq", "value": 5}]}})
    assert [row["id"] for row in page["rows"]] == [found]


def test_fields_take_a_quoted_name(app):
    assert call(app, {"fields": ['rows."a.b"']}) == {"rows": [{"a.b": 5}, {"a.b": 6}]}


def test_hide_takes_a_quoted_name(app):
    assert list(call(app, {}, hide=['rows."a.b"'])["rows"][0]) == ["id", "a"]


@pytest.mark.parametrize("at", ['"rows', 'rows"', '"rows"x', '"\\q"', '"\\ud800"', "rows..", "."])
def test_a_malformed_path_is_refused(app, at):
    app.get("/x")(tool(name="x", pick=True)(lambda: {"rows": ROWS}))
    wire = serve(app)
    for arguments in ({"pick": {"at": at}}, {"pick": {"sort": at}}, {"fields": [at]}):
        assert wire.tool("x", arguments).problem["code"] == "invalid_arguments"
