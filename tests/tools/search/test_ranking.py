"""The order in which `search_tools` returns its matches."""

import pytest
from pydantic import BaseModel

from tests.support.wire import serve


def add(app, name, route=None, **options):
    method, path = (route or f"GET /r{len(app.routes)}").split()
    app.add_api_route(path, lambda: None, methods=[method], operation_id=name, **{"summary": "Untitled"} | options)


def searcher(app):
    wire = serve(app, tools=(), search=lambda operation: True)
    return lambda query: [each["name"] for each in wire.tool("search_tools", {"query": query}).value["tools"]]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Cancels shipments", "cancelling a shipment"),
        ("listUnpaidInvoices", "unpaid"),
        ("unpaid_invoices", "unpaidInvoice"),
        ("HTTPProxy", "proxy"),
        ("userIDs", "id"),
        ("GitHub", "github"),
        ("EC2Instance", "ec2"),
        ("Créer une réservation", "RESERVATION"),
        ("Cafe\u0301", "café"),
        ("Straße", "strasse"),
        ("Список заказов", "заказы"),
        ("Λίστα παραγγελιών", "παραγγελία"),
        ("قائمة الطلبات", "طلب"),
        ("किताबें", "किताब"),
        ("获取订单列表", "查询我的订单"),
        ("图书", "书"),
        ("ユーザーを削除する", "ﾕｰｻﾞｰ"),
        ("주문을 취소합니다", "주문"),
        ("รายการคำสั่งซื้อ", "สั่งซื้อ"),
        ("获取SKU列表", "sku"),
    ],
)
def test_a_word_is_found_however_it_is_written(app, text, query):
    add(app, "other", description="Weather. Погода. 天气. मौसम. 날씨.")
    add(app, "wanted", description=text)
    assert searcher(app)(query) == ["wanted"]


def test_name_path_and_title_count_twice(app):
    add(app, "described", description="parcel")
    add(app, "tagged", tags=["parcel"])
    add(app, "parcel", description="filler")
    add(app, "placed", "GET /parcel", description="filler")
    add(app, "titled", summary="Parcel", description="filler")
    add(app, "twice", description="parcel parcel")
    found = searcher(app)("parcel")
    assert (set(found[:4]), found[4:]) == ({"parcel", "placed", "titled", "twice"}, ["described", "tagged"])


def test_a_rare_word_and_a_short_text_count_for_more(app):
    add(app, "long", description="order alpha beta gamma delta")
    add(app, "short", description="order")
    add(app, "rare", description="refund")
    assert searcher(app)("order refund") == ["rare", "short", "long"]


def test_a_repeated_word_counts_once_and_ties_go_by_name(app):
    add(app, "zulu", description="pear")
    add(app, "alpha", description="apple")
    search = searcher(app)
    assert search("pear pears Pear apple") == search("apple pear") == ["alpha", "zulu"]


def test_words_such_as_the_only_break_ties(app):
    add(app, "prose", description="This is the state of the art")
    add(app, "sign_out")
    add(app, "sign_in")
    assert searcher(app)("this is the way to sign in") == ["sign_in", "sign_out"]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("add a pet", "POST"),
        ("create pets", "POST"),
        ("remove my pet", "DELETE"),
        ("update a pet", "PUT"),
        ("show pets", "GET"),
    ],
)
def test_the_http_method_adds_search_words(app, query, best):
    names = {"GET": "one", "POST": "two", "PUT": "three", "DELETE": "four"}
    for method, name in names.items():
        add(app, name, f"{method} /{{id}}/pets")
    assert searcher(app)(query)[0] == names[best]


def test_a_post_is_found_by_its_effect(app):
    for verb in ("new", "save", "destroy", "ship"):
        add(app, verb, f"POST /pets/{{id}}/{verb}")
    search = searcher(app)
    assert [search(word) for word in ("create", "change", "remove")] == [["new"], ["save"], ["destroy"]]


def test_only_the_first_thousand_characters_are_read(app):
    add(app, "parcel")
    search = searcher(app)
    assert search("parcel".rjust(1000) + "zzz") == ["parcel"]
    assert search(" " * 1000 + "parcel") == []


@pytest.mark.parametrize("query", ["zebra", "?! _ 📦", "\u0301", "x" * 1000])
def test_what_shares_no_word_is_not_returned(app, query):
    add(app, "parcel")
    assert searcher(app)(query) == []


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/timesheets", "time sheet"),
        ("/timesheets", "my time sheets"),
        ("/timesheets", "sheet"),
        ("/timesheets", "time"),
        ("/time_sheets", "timesheet"),
        ("/timeSheets", "timesheets"),
        ("/signups", "sign up"),
    ],
)
def test_a_compound_is_found_whole_or_by_its_parts(app, path, query):
    add(app, "other", description="A long text about paper, of which one sheet is a little part")
    add(app, "wanted", f"GET {path}")
    add(app, "unrelated")
    assert set(searcher(app)(query)) - {"other"} == {"wanted"}


def test_the_names_of_arguments_and_models_count_a_little(app):
    class ParcelSummary(BaseModel):
        secret: int

    class Page(BaseModel):
        items: list[ParcelSummary]

    @app.get("/a")
    def by_argument(parcel_id: int): ...

    add(app, "by_model", response_model=Page)
    add(app, "described", description="parcel")
    add(app, "unrelated")
    search = searcher(app)
    assert (search("parcel")[0], set(search("parcel")[1:])) == ("described", {"by_argument", "by_model"})
    assert search("secret") == []


def test_a_collections_own_routes_come_before_those_beneath_it(app):
    for part in ("notes", "labels", "files", "history"):
        add(app, f"get_order_{part}", f"GET /orders/{{id}}/{part}", summary=f"Get order {part}")
    add(app, "get_one", "GET /orders/{id}", summary="Get One")
    assert searcher(app)("get order")[0] == "get_one"


@pytest.mark.parametrize("segment", ["me", "self", "whoami"])
@pytest.mark.parametrize("query", ["current user", "my profile"])
def test_the_callers_own_record(app, segment, query):
    add(app, "list_users", "GET /users")
    add(app, "logged_in", f"GET /users/{segment}")
    assert searcher(app)(query)[0] == "logged_in"


def test_a_vague_summary_includes_the_route(app):
    add(app, "patchOne", "PATCH /orders/{id}", summary="Patch One")
    add(app, "get_order", "GET /orders/{id}", summary="Get One")
    found = serve(app, tools=(), search=lambda operation: True).tool("search_tools", {"query": "order"}).value
    assert {each["summary"] for each in found["tools"]} == {"Patch One (PATCH /orders/{id})", "Get One"}


@pytest.fixture
def search(app):
    """An app whose names, verbs and methods are as mixed as those of real apps."""
    routes = {
        "delete_all_user_letters": "DELETE /letters/all/{user}",
        "get_pinned_letters": "GET /letters/pinned",
        "get_letter_by_id": "GET /letters/{id}",
        "get_letters": "GET /letters",
        "new_letter": "POST /letters/new",
        "update_letter_by_id": "POST /letters/{id}",
        "update_letter_layout": "POST /letters/{id}/layout/update",
        "update_letter_folder_id": "POST /letters/{id}/folder",
        "delete_letter_by_id": "DELETE /letters/{id}",
        "pin_letter": "POST /letters/{id}/pin",
        "create_folder_letter": "POST /folders/{id}/letters",
        "rename_file": "POST /files/{id}/rename",
        "revoke_stamp": "DELETE /stamps/{id}",
        "get_stamp": "GET /stamps/{id}",
        "cancel_parcel": "POST /parcels/{id}/cancel",
        "expunge": "DELETE /drafts/{id}",
        "get_shopping_list": "GET /shopping/lists/{id}",
        "update_shopping_list": "PUT /shopping/lists/{id}",
    }
    for name, route in routes.items():
        method, path = route.split()
        function = lambda: None  # noqa: E731
        function.__name__ = name
        app.add_api_route(path, function, methods=[method])
    # A rule would leave out the delete that says "all".
    wire = serve(app, tools=["letters.all._user.DELETE"], search=lambda operation: True)
    return lambda query, **more: [
        hit["name"] for hit in wire.tool("search_tools", {"query": query} | more).value["tools"]
    ]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        *((f"{verb} letter", "update_letter_by_id") for verb in ("rename", "edit", "change", "correct a")),
        ("move letter to folder", "update_letter_folder_id"),
        ("rename file", "rename_file"),
        *((query, "get_letters") for query in ("letters", "list letters", "how many letters", "show all my letters")),
        ("show letter", "get_letter_by_id"),
        ("make a letter", "new_letter"),
        ("pin letter", "pin_letter"),
        ("pinned letters", "get_pinned_letters"),
        ("erase letter", "delete_letter_by_id"),
        ("change shopping list", "update_shopping_list"),
        ("view shopping list", "get_shopping_list"),
        ("revoke stamp", "revoke_stamp"),
        ("drafts", "expunge"),
        *((f"{verb} letter", "update_letter_by_id") for verb in ("close", "archive", "cancel", "mark as done a")),
        ("cancel parcel", "cancel_parcel"),
    ],
)
def test_everyday_words(search, query, best):
    assert search(query, limit=1) == [best] == search(query)[:1]


@pytest.mark.parametrize("query", ["cancel stamp", "stamp", "all letters of a stamp", "rename stamps"])
def test_a_delete_that_was_not_asked_for_is_never_first(search, query):
    assert search(query, limit=1)[0].startswith(("get_", "cancel_"))


def test_a_verb_alone_finds_no_other_kind_of_record(search):
    assert search("delete stamp") == ["revoke_stamp", "get_stamp"]
    assert search("delete zebra") == search("edit draft") == []


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("sales export", "export_sales"),
        ("export sales", "export_sales"),
        ("sales summary", "get_sales_summary"),
        ("sales", "list_sales"),
        ("pending sales", "list_sales"),
    ],
)
def test_a_plural_does_not_put_a_list_before_the_tool_that_the_search_names(app, query, best):
    add(app, "list_sales", "GET /sales")
    add(app, "export_sales", "GET /sales/export")
    add(app, "get_sales_summary", "GET /sales/summary")
    for name in ("orders", "products", "users"):
        add(app, f"get_{name}_summary", f"GET /{name}/summary")
        add(app, f"export_{name}", f"GET /{name}/export")
    assert searcher(app)(query)[0] == best
