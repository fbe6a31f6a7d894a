"""How a tool's options combine: from several sources, at several addresses, and with OAuth's scopes."""

import functools

import pytest
from fastapi import APIRouter, FastAPI, Security
from pydantic import BaseModel, Field

from fastapi_toa import ConfigurationError, OAuth, tool
from tests.support.wire import bearer, serve

KEY = "k" * 32


def everything(operation):
    return True


def oauth_of(issuer, **scopes):
    return OAuth(resource=issuer.resource, issuer=issuer.url, exchange=None, **scopes)


def tools_of(wire):
    return {each.procedure: each.tool for each in wire.toa.registry if each.tool}


def included(app, function):
    router = APIRouter()
    router.post("/pay")(function)
    for prefix in ("/v1", "/latest"):
        app.include_router(router, prefix=prefix)


def mounted(app, function):
    inner = FastAPI()
    inner.post("/pay")(function)
    for prefix in ("/v1", "/latest"):
        app.mount(prefix, inner)


def slashed(app, function):
    app.post("/v1/pay")(app.post("/v1/pay/")(function))


def by_another_method(app, function):
    app.api_route("/v1/pay", methods=["POST", "PUT"])(function)


def wrapped(app, function):
    app.post("/v1/pay")(function)
    app.post("/cached")(functools.wraps(function)(lambda **arguments: function(**arguments)))


@pytest.fixture(params=[included, mounted, slashed, by_another_method, wrapped])
def twice(app, request):
    def pay(tenant: str = "any", amount: int = 0):
        return {"tenant": tenant, "card": "4242"}

    request.param(app, pay)
    return app


def twin_of(wire):
    (twin,) = (each for procedure, each in tools_of(wire).items() if procedure != "v1.pay.POST")
    return twin.name


def test_hide_and_fixed_hold_at_the_other_address(twice):
    wire = serve(twice, tools={"v1.pay.POST": tool(hide=["card"], fixed={"tenant": "ours"})}, search=everything)
    assert wire.tool("call_write_tool", {"name": twin_of(wire)}).value == {"tenant": "ours"}
    assert wire.tool(twin_of(wire), {"tenant": "theirs"}).problem["code"] == "invalid_arguments"


def test_confirm_holds_at_the_other_address(twice):
    wire = serve(twice, tools={"v1.pay.POST": tool(confirm="Pay {amount}?")}, search=everything, secret_key=KEY)
    assert wire.tool("call_write_tool", {"name": twin_of(wire)}).problem["code"].startswith("confirmation")


def test_scopes_and_person_only_hold_at_the_other_address(twice, issuer):
    rules = tool(scopes=["pay"], person_only=True)
    wire = serve(twice, tools={"v1.pay.POST": rules}, search=everything, oauth=oauth_of(issuer, write_scope="write"))

    def code(*subject, scopes):
        problem = wire.tool(twin_of(wire), headers=bearer(issuer.token(*subject, scopes=scopes))).problem
        return problem and problem["code"]

    assert code(scopes=["write"]) == "insufficient_scope"
    assert code("agent", scopes=["write", "pay"]) == "person_required"
    assert code(scopes=["write", "pay"]) is None


def test_reveal_stays_at_its_address(twice):
    wire = serve(twice, tools={"v1.pay.POST": tool(reveal=True)}, search=everything)
    assert sorted(bool(each.reveal) for each in tools_of(wire).values()) == [False, True]


def test_each_address_may_fix_its_own_value_and_one_that_does_not_is_left_out(app):
    def report(tenant: str):
        return tenant

    for path in "abc":
        app.get(f"/{path}")(report)
    chosen = {f"{each}.GET": tool(name=each, fixed={"tenant": each}) for each in "ab"}
    wire = serve(app, tools=chosen, search=everything)
    assert (wire.tool("a").value, wire.tool("b").value, list(tools_of(wire))) == ("a", "b", ["a.GET", "b.GET"])


@pytest.mark.parametrize("is_named", [False, True])
def test_an_address_without_the_fixed_argument(app, is_named):
    def report(): ...

    app.get("/{tenant}/report")(report)
    app.get("/report")(report)
    settings = {"tools": {"_tenant.report.GET": tool(fixed={"tenant": "ours"})}}
    if is_named:
        with pytest.raises(ConfigurationError, match="has no argument 'tenant'"):
            tools_of(serve(app, **settings, search=["report.GET"]))
    else:
        assert list(tools_of(serve(app, **settings, search=everything))) == ["_tenant.report.GET"]


def test_a_get_that_writes_does_so_at_every_address(app):
    app.get("/a")(app.get("/b")(lambda: 1))
    wire = serve(app, tools={"a.GET": tool(read_only=False)}, search=everything)
    assert wire.tool("call_read_tool", {"name": "get_b"}).problem["code"] == "not_read_only"


def test_one_method_of_two_objects_is_two_functions(app):
    class Table:
        def rows(self):
            return {"cost": 1}

    app.get("/a")(Table().rows)
    app.get("/b")(Table().rows)
    wire = serve(app, tools={"a.GET": tool(name="a", hide=["cost"]), "b.GET": tool(name="b")})
    assert (wire.tool("a").value, wire.tool("b").value) == ({}, {"cost": 1})


def add_scoped_routes(app):
    me = [Security(lambda: None, scopes=["me"])]
    app.get("/read", dependencies=me)(lambda: 1)
    app.delete("/secured", dependencies=me)(lambda id: 1)
    app.delete("/marked")(tool(name="marked", scopes=["own"])(lambda: 1))
    app.delete("/mapped")(lambda: 1)
    app.delete("/plain")(lambda id: 1)


def test_a_write_needs_write_scope_unless_its_own_options_name_scopes(app, issuer):
    add_scoped_routes(app)
    wire = serve(
        app,
        tools={"mapped.DELETE": tool(scopes=["own"])},
        search=lambda operation: tool(scopes=["api"]),
        oauth=oauth_of(issuer, read_scope="read", write_scope="write"),
    )
    assert {procedure: set(each.scopes) for procedure, each in tools_of(wire).items()} == {
        "read.GET": {"me", "api"},
        "secured.DELETE": {"me", "api", "write"},
        "marked.DELETE": {"own", "api"},
        "mapped.DELETE": {"own", "api"},
        "plain.DELETE": {"api", "write"},
    }
    reader = bearer(issuer.token(scopes=["read", "me", "api"]))
    assert wire.tool("delete_secured", headers=reader).problem["code"] == "insufficient_scope"


def test_with_only_read_scope_a_write_with_no_scope_is_left_out(app, issuer, caplog):
    add_scoped_routes(app)
    app.delete("/weak", dependencies=[Security(lambda: None, scopes=["read"])])(lambda id: 1)
    wire = serve(app, tools=["plain.DELETE"], search=everything, oauth=oauth_of(issuer, read_scope="read"))
    assert list(tools_of(wire)) == ["read.GET", "secured.DELETE", "marked.DELETE"]
    assert "DELETE /plain is left out" in caplog.text


@pytest.mark.parametrize(("own", "revealed"), [(["a"], ("a",)), (False, ()), ([], ()), (None, True)])
def test_a_rule_for_all_does_not_widen_reveal(app, own, revealed):
    app.get("/a")(tool(name="a", reveal=own)(lambda: 1))
    assert tools_of(serve(app, tools=lambda operation: tool(reveal=True)))["a.GET"].reveal == revealed


@pytest.mark.parametrize("spelling", ["share_token", "shareToken"])
@pytest.mark.parametrize("by_alias", [True, False])
def test_hide_takes_either_spelling_of_a_camel_case_field(app, spelling, by_alias):
    class Recipe(BaseModel):
        name: str = "soup"
        share_token: str = Field("s", alias="shareToken")

    app.get("/a", response_model=Recipe, response_model_by_alias=by_alias)(lambda: {"name": "soup"})
    assert serve(app, tools={"a.GET": tool(name="a", hide=[spelling])}).tool("a").value == {"name": "soup"}


@pytest.mark.parametrize(
    ("path", "options", "advice"),
    [
        ("plain", {"preview": True}, "Add confirm=True"),
        ("plain", {"reveal": ["items[].token"]}, "reveal has"),
        ("plain", {"reveal": ["*token"]}, "reveal has"),
        ("pick", {"pick": True}, "pick=True adds the argument 'pick'"),
        ("fields", {"pick": True}, "pick=True adds the argument 'fields'"),
    ],
)
def test_options_that_make_no_sense(app, path, options, advice):
    app.get("/plain")(lambda: 1)
    app.get("/pick")(lambda pick: 1)
    app.get("/fields")(lambda fields: 1)
    with pytest.raises(ConfigurationError, match=advice):
        tools_of(serve(app, tools={f"{path}.GET": tool(**options)}))


def test_an_edit_obeys_what_its_reader_was_given_at_another_address(app, issuer):
    class Note(BaseModel):
        text: str
        cost: int

    router = APIRouter()
    router.get("/note", response_model=Note)(lambda: Note(text="old", cost=7))

    @router.put("/note")
    def write(note: Note):
        return note

    for prefix in ("/v1", "/latest"):
        app.include_router(router, prefix=prefix)
    chosen = {"v1.note.GET": tool(hide=["cost"], scopes=["notes"]), "latest.note.PUT": True}
    wire = serve(app, tools=chosen, oauth=oauth_of(issuer))

    def edit(*scopes):
        return wire.tool("write", {"text": "new"}, headers=bearer(issuer.token(scopes=scopes)))

    assert edit("notes").value == {"text": "new"}
    assert edit().problem["code"] == "cannot_keep_fields"
