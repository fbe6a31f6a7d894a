"""The `_page` of a result that is sent whole, but is only one of the route's own pages."""

from typing import Any

from ...invoke.response import RouteResult
from ...values.table import Table
from ...values.walk import value_at
from ..bind import BoundCall
from .coverage import Coverage, judge_response
from .document import ResultDocument
from .locate import largest_list
from .plan import ResultPlan
from .signs import has_paging_header, read_signs


def may_be_route_page(response: RouteResult, plan: ResultPlan) -> bool:
    """A quick test, which most results fail."""
    if response.kind == "json" and b"[" not in response.json:
        return False
    definition = plan.definition
    return definition.output.pagination.has_pages or (definition.operation.read_only and has_paging_header(response))


def ordinary_page_info(document: ResultDocument, bound: BoundCall) -> dict[str, Any] | None:
    """Returns None unless the redacted document may be partial, and does not show that itself."""
    return ordinary_coverage(document, bound).ordinary_page_info


def ordinary_coverage(document: ResultDocument, bound: BoundCall) -> Coverage:
    """Whether the largest list in the redacted document has all the route's rows."""
    value = document.value
    if document.kind == "csv":
        table = Table.parse(value)
        value = table.without_empty_rows(table.lines)
    location = largest_list(value)
    rows = value_at(value, location)
    if type(rows) is not list:
        return Coverage()
    signs = read_signs(document.response, value, value, location, len(rows), bound.definition.output.pagination)
    return judge_response(signs, len(rows), bound, None)
