"""Builds the `_meta` of a successful result of `show_result`."""

from dataclasses import replace
from typing import Any

from ....core import jsontext
from ....redact.mask import Masker
from ....routes.operation import Operation
from ....values.paths import quoted_path
from ...bind import BoundCall
from ...labels import action_title
from ...view_request import ViewRequest
from ..coverage import Coverage, is_at_first
from ..document import ResultDocument
from ..ordinary import ordinary_coverage
from ..route_pages import can_follow
from ..shaping import Shaping
from .fields import decimal_names, walk_fields
from .layout import describe_layout
from .repeat import repeat_call, replaced_page_arguments

VIEW_KEY = "toa/view"


def view_meta(request: ViewRequest, document: ResultDocument, shaping: Shaping, bound: BoundCall) -> bytes:
    """Returns the encoded `_meta` for a document that has been redacted and cut to a page."""
    plan, page, masker = shaping.plan, shaping.cut_page, shaping.redactor.masker
    coverage = shaping.coverage or ordinary_coverage(document, bound)
    if not can_follow(plan.definition.output.pagination):
        # The view's pages cannot reach the other rows, and such a route's `total` may be an amount.
        coverage = replace(coverage, route_total=None)
    view = describe_layout(document, shaping, coverage.route_total or (page.info.total if page else None))
    _finish_fields(view, plan.definition.operation, masker)
    view["title"] = masker.text(action_title(plan.definition))
    view["extent"] = _extent(view["layout"], shaping, coverage, bound)
    if document.kind in ("text", "csv", "empty") and not shaping.links:
        view["is_text"] = True
    if plan.pick and plan.pick.period:
        view["period"] = plan.pick.period
    if plan.pick and plan.pick.sort:
        view["sort"] = masker.text(plan.pick.sort)
    if view["layout"] in ("table", "chart"):
        at = page.info.at if page else quoted_path(view["path"] if type(document.value) is dict else ())
        if call := repeat_call(request, plan, bound, shaping.redactor, at):
            view["call"] = call
    return jsontext.encode({VIEW_KEY: view})


def _finish_fields(view: dict[str, Any], operation: Operation, masker: Masker) -> None:
    """Marks the decimals, and masks the labels. A result's keys are masked, but a title or a path in `pick` is not."""
    may_need_mask, decimals = masker.may_change(jsontext.encode(view).decode()), decimal_names(operation)
    for field in walk_fields([*view["fields"], *view.get("beside", ())]):
        if field["key"] in decimals:
            field.setdefault("format", "number")
        if may_need_mask:
            field["key"], field["label"] = masker.text(field["key"]), masker.text(field["label"])


def _extent(layout: str, shaping: Shaping, coverage: Coverage, bound: BoundCall) -> dict[str, Any]:
    """How the rows in the result relate to the whole collection. A member that is false or unknown is left out.

    - `count`: the number of rows, groups, keys or characters that there are to page through.
    - `open`: the result is one of the route's pages, and a call with `pick` can read the others.
    - `partial`: there may be more rows, which this call could not read.
    - `detached`: the rows are not the first ones of the view's own query, so its pages cannot go on from them.
    """
    pick, page, paging = shaping.plan.pick, shaping.cut_page, bound.definition.output.pagination
    is_query = bool(pick and pick.needs_all_rows)
    # In a record from a route with no pages, a `total` beside a list is no sign of more rows.
    is_partial = coverage.is_complete is False and (layout != "card" or paging.has_pages)
    last_row = shaping.plan.last_view_row
    # The reading of the route's pages was stopped before the rows that the view asked for.
    is_stopped = is_query or bool(page and last_row is not None and page.info.matched <= last_row)
    may_have_more = is_partial or coverage.is_unproven
    is_open = may_have_more and layout == "table" and not is_stopped and can_follow(paging)
    replaced = replaced_page_arguments(bound)
    starts_later = any(each.role != "size" and not is_at_first(each, bound.given) for each in replaced)
    count = None
    if is_open:
        count = coverage.route_total
    elif page:
        count = page.info.matched if page.info.groups is None else page.info.groups
    extent = {
        "count": count,
        "open": is_open,
        "partial": is_partial and not is_open,
        "detached": starts_later or bool(pick and pick.offset) or bool(replaced and is_query and is_partial),
        "shortened": bool(page and page.is_shortened),
        # Other notes only tell a model how to get the next page.
        "note": page.info.note if page and is_stopped else None,
    }
    return {name: value for name, value in extent.items() if value is not None and value is not False}
