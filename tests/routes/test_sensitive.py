"""What a function in `tools=` or `search=` leaves out, and how naming a route offers it."""

import json
from typing import Annotated

import pytest
from fastapi import Body, Depends, Form, Query
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from fastapi_toa import tool
from tests.support.wire import serve

LEFT_OUT = """
GET /auth/refresh, GET /oauth2/clients, GET /OAuth/x, POST /log-in, GET /logout, POST /reset_password,
GET /users/api-tokens, GET /apikey, GET /api-keys, GET /apiKeys/{id}, GET /APIKeys, DELETE /api_key/{id}, GET /secrets,
GET /cloud.credentials, GET /MFA, GET /totp, GET /invites, GET /invitations/{id}, POST /register, GET /admin/backups,
GET /{id}:backup, POST /recipes/{id}/share, PUT /shared/{id}, POST /web-hooks, PATCH /eventNotifications/{id},
PUT /permissions, POST /users, PUT /users/{id}/, PATCH /users/me, PUT /me, POST /service-accounts,
PUT /teams/{id}/members/{name}
"""
OFFERED = """
GET /authors, GET /tokenizer, GET /secretary, GET /registered, GET /keys, GET /items/{token}, GET /shared/{id},
DELETE /webhooks/{id}, GET /users, DELETE /users/{id}, POST /users/{id}/ratings, POST /user-groups, POST /shareholders,
POST /accounting, POST /catalog/in, POST /
"""


def everything(operation):
    return True


def routes_in(text):
    return {each.strip() for each in text.split(",")}


@pytest.mark.parametrize("keyword", ["tools", "search"])
def test_by_the_words_of_a_path(app, keyword, caplog):
    for route in sorted(routes_in(LEFT_OUT) | routes_in(OFFERED)):
        method, path = route.split()
        app.add_api_route(path, lambda: 1, methods=[method])
    wire = serve(app, **{"tools": None, keyword: everything})
    assert {str(each) for each in wire.toa.registry if each.tool} == routes_in(OFFERED)
    assert {str(each) for each in wire.toa.registry if each.left_out} == routes_in(LEFT_OUT)
    assert f"{len(routes_in(LEFT_OUT))} of the routes" in caplog.text
    assert wire.tool_reply("get_auth_refresh").json()["error"]["code"] == -32602
    assert wire.procedure("auth.refresh.GET").value == 1


class Login(BaseModel):
    secret: SecretStr = Field(alias="newPassword")


class Connections(BaseModel):
    logins: list[Login] | None


class Policy(BaseModel):
    password_min_length: int


def test_by_a_password_in_the_body(app):
    @app.post("/a")
    def form(password: Annotated[str, Form()]): ...

    @app.put("/b")
    def nested(body: Connections): ...

    @app.put("/c")
    def policy(body: Policy): ...

    assert list(serve(app).tools()) == ["policy"]


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": ["tokens.GET"]},
        {"tools": {"tokens.GET": True}},
        {"tools": lambda operation: tool(name="tokens")},
        {"tools": None, "search": ["tokens.GET"]},
        {"mark": True},
    ],
)
def test_naming_a_route_offers_it_whole_and_the_rule_for_all_still_holds(app, settings, caplog):
    def tokens(include_secrets: bool = False):
        return {"asked": include_secrets, "cost": 1}

    settings = dict(settings)
    app.get("/tokens")(tool(tokens) if settings.pop("mark", False) else tokens)
    keyword = "tools" if "search" in settings else "search"
    wire = serve(app, **settings | {keyword: lambda operation: tool(hide=["cost"])})
    assert wire.tool("tokens", {"include_secrets": True}).value == {"asked": True}
    assert "left out" not in caplog.text


class Options(BaseModel):
    show_passwords: bool = False
    size: int = 1


class Export(BaseModel):
    model_config = ConfigDict(extra="allow", populate_by_name=True)
    include_secrets: bool = Field(False, alias="includeSecrets")
    options: Options = Options()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("blocks", {"include_secrets": True}),
        ("blocks", {"withApiKeys": True}),
        ("whole_query", {"id": 1, "query": {"reveal_token": True}}),
        ("export", {"includeSecrets": True}),
        ("export", {"include_secrets": True}),
        ("export", {"options": {"show_passwords": True}}),
        ("export", {"options": '{"show_passwords": true}'}),
        ("whole_body", {"body": {"include_secrets": True}}),
    ],
)
def test_a_flag_that_names_secrets_is_neither_offered_nor_taken(app, name, arguments):
    @app.get("/blocks")
    def blocks(include_secrets: bool = False, withApiKeys: bool | None = None, token_counts: bool = False): ...

    @app.get("/blocks/{id}", dependencies=[Depends(lambda other=Query(None, alias="id"): None)])
    def whole_query(id: int, reveal_token: bool = False): ...

    @app.post("/export")
    def export(body: Export): ...

    @app.post("/export/{options}")
    def whole_body(options: str, body: Export): ...

    wire = serve(app, search=everything)
    arguments = arguments | {"options": "all"} if name == "whole_body" else arguments
    assert wire.tool(name, arguments).problem["code"] == "invalid_arguments"
    assert wire.tool("call_write_tool", {"name": name, "arguments": arguments}).problem["code"] == "invalid_arguments"
    shown = json.dumps([wire.tools(), wire.tool("describe_tool", {"name": name}).value]).lower()
    assert ("token_counts" in shown, "secrets" in shown, "passwords" in shown) == (True, False, False)
    assert ("apikeys" in shown, "reveal_token" in shown) == (False, False)


def test_a_flag_whose_default_shows_secrets_is_sent_the_other_way(app):
    @app.post("/a")
    def flags(
        with_token: bool,
        include_secrets: bool = True,
        mask_passwords: bool = False,
        hide_secrets: bool = True,
        has_password: bool | None = None,
        show_credentials: Annotated[bool, Body()] = True,
        require_password: Annotated[bool, Body()] = True,
    ):
        return [
            with_token,
            include_secrets,
            mask_passwords,
            hide_secrets,
            has_password,
            show_credentials,
            require_password,
        ]

    wire = serve(app)
    assert wire.tool("flags").value == [False, False, True, True, None, False, True]
    assert wire.tool("flags", {"include_secrets": True}).problem["code"] == "invalid_arguments"


def test_a_route_whose_flag_cannot_be_made_safe_is_left_out(app):
    class Deep(BaseModel):
        include_secrets: bool = True

    class Request(BaseModel):
        options: Deep = Deep()

    @app.post("/a")
    def export(body: Request): ...

    (operation,) = serve(app).toa.registry
    assert (operation.tool, "'include_secrets'" in operation.left_out) == (None, True)


@pytest.mark.parametrize(("named", "offered"), [([], set()), (["auth.refresh.GET"], {"/auth/refresh", "/v2/renew"})])
def test_a_function_is_left_out_at_its_harmless_address_too(app, named, offered):
    app.get("/v2/renew")(app.get("/auth/refresh")(lambda: "a new session"))
    wire = serve(app, tools=named, search=everything)
    assert {each.path for each in wire.toa.registry if each.tool} == offered


def test_one_address_of_a_proxy_says_nothing_of_its_others(app):
    def forward(): ...

    for path in ("/auth", "/a", "/b", "/c", "/d"):
        app.get(path)(forward)
    assert [each.path for each in serve(app).toa.registry if each.left_out] == ["/auth"]


@pytest.mark.parametrize("reader", [None, "without the flag", "whole"])
def test_a_put_is_offered_only_where_it_keeps_a_flag_that_is_withheld(app, reader):
    class Brief(BaseModel):
        value: str

    class Variable(Brief):
        is_secret: bool = False

    stored = {"value": "a", "is_secret": True}
    if reader:
        app.get("/variable", response_model=Variable if reader == "whole" else Brief)(lambda: stored)

    @app.put("/variable")
    def save(variable: Variable):
        stored.update(variable.model_dump())

    serve(app).tool_reply("save", {"value": "b"})
    assert stored == {"value": "b" if reader == "whole" else "a", "is_secret": True}


class Look(BaseModel):
    colour: str = "grey"


class Item(BaseModel):
    id: int
    note: str = ""


class Styled(Item):
    look: Look | None = None


class Position(BaseModel):
    id: int
    position: int


class Items(BaseModel):
    items: list[Item]


def items_app(app, route, body, *, has_reader=True):
    def read(item_id: int) -> Styled: ...
    def write(item_id: int, item: Styled): ...
    def write_many(body: body): ...

    method, path = route.split()
    app.add_api_route(path, write_many, methods=[method])
    app.put("/items/{item_id}")(write)
    if has_reader:
        app.get("/items/{item_id}")(read)
    return app


@pytest.mark.parametrize(
    ("route", "body", "is_left_out"),
    [
        ("PUT /items", list[Item], True),
        ("PUT /items/", Items, True),
        ("PUT /items/bulk-update", list[Item], True),
        ("PUT /items:batch", list[Item], True),
        ("PATCH /items", list[Styled], True),
        ("PATCH /items", list[Item], False),
        ("PUT /items", list[Position], False),
        ("PUT /items", list[Look], False),
        ("PUT /items", list[int], False),
        ("POST /items", list[Item], False),
        ("PUT /items/featured", list[Item], False),
    ],
)
def test_a_write_of_many_records_that_would_reset_what_an_edit_of_one_keeps(app, route, body, is_left_out):
    registry = serve(items_app(app, route, body), search=everything).toa.registry
    reasons = {str(each): each.left_out for each in registry if not each.tool}
    reason = "it may reset each record's omitted fields, while PUT /items/{item_id} keeps them"
    assert reasons == ({route: reason} if is_left_out else {})


@pytest.mark.parametrize(("has_reader", "tools"), [(False, []), (True, ["items.PUT"])])
def test_a_write_of_many_stays_if_it_is_named_or_there_is_no_edit(app, has_reader, tools):
    wire = serve(items_app(app, "PUT /items", list[Item], has_reader=has_reader), tools=tools, search=everything)
    assert "may be reset" in wire.tool("describe_tool", {"name": "write_many"}).value["description"]
