"""`Operation.effect`: what a route does."""

import pytest
from fastapi import FastAPI

from fastapi_toa import include_toa, tool


def add_route(app, address, name, **options):
    def endpoint(id: int):
        return {"ran": name}

    endpoint.__name__ = name
    method, path = address.split()
    app.add_api_route(path, endpoint, methods=[method], **options)
    return endpoint


@pytest.mark.parametrize(
    ("address", "name", "effect"),
    [
        ("GET /items/{id}/delete", "delete_item", "read"),
        ("PUT /items/{id}", "create_item", "update"),
        ("PATCH /items/{id}", "remove_tag", "update"),
        ("DELETE /items/{id}", "cancel_item", "delete"),
        ("POST /items", "create_item", "create"),
        ("POST /items/{id}", "updateItem", "update"),
        ("POST /items/{id}", "item_delete", "delete"),
        ("POST /items/{id}", "bulkRemoveItems", "delete"),
        ("POST /items/{id}", "run_delete", "delete"),
        ("POST /items/{id}", "find_and_delete_item", "delete"),
        ("POST /items/{id}/delete", "cancel_delete", "action"),
        ("POST /items/{id}/update", "add_tag", "create"),
        ("POST /items/{id}", "create_delete_request", "create"),
        ("POST /items/{id}", "set_auto_delete", "update"),
        ("POST /items/{id}", "send_update", "action"),
        ("POST /items/{id}:delete", "handler", "delete"),
        ("POST /items/remove-all", "handler", "delete"),
        ("POST /items/deleteRun", "handler", "delete"),
        ("POST /delete/items/{id}", "handler", "delete"),
        ("POST /add/{id}/edit", "handler", "update"),
        ("POST /items/{delete}/address", "deleted_updates", "action"),
        ("POST /items/search", "search_items", "action"),
        ("POST /items/{id}/comments/", "post_comment", "create"),
        ("POST /items/{id}/ship", "ship_item", "action"),
    ],
)
def test_the_method_decides_and_then_the_verbs(address, name, effect):
    app = FastAPI()
    add_route(app, address, name)
    assert [operation.effect for operation in include_toa(app).registry] == [effect]


def test_a_post_with_no_verb_that_answers_201_creates():
    app = FastAPI()
    add_route(app, "POST /feedback", "feedback", status_code=201)
    assert [operation.effect for operation in include_toa(app).registry] == ["create"]


def test_the_effect_follows_read_only_wherever_it_is_given():
    app = FastAPI()
    tool(read_only=True)(add_route(app, "POST /preview", "delete_preview"))
    tool(read_only=False)(add_route(app, "GET /items", "get_items"))
    add_route(app, "POST /totals", "add_numbers")
    add_route(app, "GET /items/{id}/delete", "delete_item")
    tools = {"totals.POST": tool(read_only=True), "items._id.delete.GET": tool(read_only=False)}
    effects = [operation.effect for operation in include_toa(app, tools=tools).registry]
    assert effects == ["read", "action", "read", "delete"]
