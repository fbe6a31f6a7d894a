"""Decides whether a result is a table, a chart, a card or text, and where in the result that part is."""

from typing import Any

from ....core.names import fold
from ....routes import vocabulary
from ....routes.matching import id_key
from ....routes.pagination import is_page_argument, is_total, points_to_next_page
from ....schema.shape import Shape
from ....values.table import CSV_MEDIA_TYPES, Table
from ....values.walk import Location, lists_in, value_at
from ...labels import naming_keys, record_path_in, shape_at
from ..document import ResultDocument
from ..locate import largest_list
from ..shaping import Shaping
from .fields import Field, describe_columns, describe_fields, describe_groups

# The number of rows in a list, and the route's own count of its rows.
Counts = set[int | None]


def describe_layout(document: ResultDocument, shaping: Shaping, row_count: int | None) -> dict[str, Any]:
    """Returns `layout`, the `path` of the part to show in the result's JSON, and `fields`.

    `row_count` is the route's own count of its rows, which the view shows in its own words.
    """
    page, pick, shape = shaping.cut_page, shaping.plan.pick, shaping.plan.definition.output.result_shape
    value, is_wrapped = _own_value(document, shaping)
    prefix = ["result"] if is_wrapped else []
    if page and pick and pick.totals:
        fields = describe_groups(pick, shape_at(shape, page.source).items)
        return {"layout": "chart" if pick.group_by else "totals", "path": prefix, "fields": fields}
    if type(value) is str and document.response.kind == "text" and document.response.media_type in CSV_MEDIA_TYPES:
        table = Table.parse_header(value)
        csv = {"delimiter": table.delimiter, "title_length": len(table.titles)}
        return {"layout": "table", "path": prefix, "fields": describe_columns(table), "csv": csv}

    # In a page, a list on the way to the part has only the member that leads there.
    location = tuple(0 if type(step) is int else step for step in page.location) if page else _rows_location(value)
    location = location or record_path_in(value)
    part = value_at(value, location)
    layout = "table" if type(part) is list else "card" if type(part) is dict else "text"
    has_pages = shaping.plan.definition.output.pagination.has_pages
    counts = {len(part), row_count} if layout == "table" and has_pages else None
    described = {
        "layout": layout,
        "path": [*prefix, *location],
        "fields": describe_fields([part], shape_at(shape, location)),
        "beside": _fields_beside(value, shape, location, prefix, counts),
    }
    if layout == "card" and (names := naming_keys(part)) and fold(names[0]) not in ("firstname", "lastname"):
        described["heading"] = names[0]
    return described


def _own_value(document: ResultDocument, shaping: Shaping) -> tuple[Any, bool]:
    """The route's part of the result, and whether the result has that part under `result`."""
    page = shaping.cut_page
    if page is None:
        return document.value, bool(shaping.links) and type(document.value) is not dict
    if page.own_keys is None:
        return document.value["result"], True
    return {key: member for key, member in document.value.items() if key in page.own_keys}, False


def _rows_location(value: Any) -> Location:
    """The location of the list that an object wraps. It is empty for a record, and for any other value."""
    lists = lists_in(value) if type(value) is dict else {}
    if not lists:
        return ()
    if pages := [place for place in lists if _is_counted_page(value, place)]:
        return pages[0]
    location = largest_list(value)
    parents = [value_at(value, location[:depth]) for depth in range(len(location))]
    if any(id_key(parent) or naming_keys(parent) for parent in parents):
        return ()
    tables = [place for place, members in lists.items() if members and type(members[0]) is dict]
    if tables:
        return location if tables == [location] else ()
    # An empty list, or one of plain values, may be a record's tags.
    others = [key for key in parents[-1] if key != location[-1]]
    is_page = fold(str(location[-1])) in vocabulary.PAGE_ROWS_KEYS or all(map(_is_about_pages, others))
    return location if is_page else ()


def _is_counted_page(value: Any, location: Location) -> bool:
    """Whether a list is like `items` beside a `total`. An order with an id has such members too."""
    parent = value_at(value, location[:-1])
    has_total = any(is_total(key) and type(member) is int for key, member in parent.items())
    return has_total and fold(str(location[-1])) in vocabulary.PAGE_ROWS_KEYS and not id_key(parent)


def _is_about_pages(key: str) -> bool:
    return is_total(key) or is_page_argument(key) or points_to_next_page(key)


def _fields_beside(
    value: Any, shape: Shape, location: Location, prefix: list[str], counts: Counts | None
) -> list[Field]:
    """The members of the objects around the part that is shown, each with the `path` of its object.

    Beside a route's page, which has `counts`, those about paging are left out. The view has its own pages.
    """
    fields = []
    for depth, step in enumerate(location):
        parent = value_at(value, location[:depth])
        if type(parent) is dict:
            others = {key: member for key, member in parent.items() if key != step}
            kept = _without_paging(others, counts) if counts else others
            for field in describe_fields([kept], shape_at(shape, location[:depth])):
                fields.append(field | {"path": [*prefix, *location[:depth]]})
    return fields


def _without_paging(members: dict[str, Any], counts: Counts) -> dict[str, Any]:
    kept = {}
    for key, member in members.items():
        # A `total` that is not the number of rows may be an amount.
        is_amount = is_total(key) and not (type(member) is int and member in counts)
        is_page_info = type(member) is dict and not _without_paging(member, counts)
        if is_amount or not (is_page_info or _is_about_pages(key)):
            kept[key] = member
    return kept
