"""The call with which the view sorts, filters and pages the whole collection."""

from collections.abc import Mapping
from typing import Any

from ....core import jsontext
from ....redact.redactor import Redactor
from ....routes.pagination import PageArgument
from ...bind import BoundCall
from ...view_request import ViewRequest
from ..coverage import given_page_arguments
from ..plan import ResultPlan
from ..route_pages import can_follow


def repeat_call(
    request: ViewRequest, plan: ResultPlan, bound: BoundCall, redactor: Redactor, at: str
) -> dict[str, Any] | None:
    """Returns the tool's `name` and its `arguments`, or None if the view must use the rows that it has.

    The route's arguments and `pick` are JSON text, because a host would round their long numbers.
    """
    # A user who confirmed a call has allowed that request, and no other.
    if request.show_tool is None or bound.definition.tool.question is not None:
        return None
    page_arguments = replaced_page_arguments(bound)
    # The view's call would drop such an argument, and so might show rows that the model had filtered out.
    if any(argument.may_be_filter for argument in page_arguments):
        return None
    own_options, given_pick = plan.own_options or {}, plan.given_pick or {}
    # The view's own `fields` and `pick` include the tool's. Left among the arguments, a `sort` would contradict the
    # user's. They cannot be taken out if a transform or middleware has renamed or changed them.
    if any(request.arguments.get(name) != value for name, value in own_options.items() if value):
        return None
    arguments: Mapping[str, Any] = {name: value for name, value in request.arguments.items() if name not in own_options}
    for page_argument in page_arguments:
        arguments = _without(arguments, page_argument.keys)
        if page_argument.is_required:
            arguments = page_argument.set_in(arguments, 1 if page_argument.first is None else page_argument.first)
    pick = {name: value for name, value in given_pick.items() if name not in ("offset", "limit")} | {"at": at}

    parts = [arguments, pick, plan.fields]
    if any(redactor.masker.value(redactor.without_hidden_names(part)) != part for part in parts):
        # A call without the redacted argument would return other rows.
        return None
    show_arguments: dict[str, Any] = {"name": request.name, "arguments": _as_text(arguments), "pick": _as_text(pick)}
    if plan.fields:
        show_arguments["fields"] = plan.fields
    return {"name": request.show_tool, "arguments": show_arguments}


def replaced_page_arguments(bound: BoundCall) -> list[PageArgument]:
    """The position and size that the model chose, if a query can read all the route's pages without them."""
    return given_page_arguments(bound) if can_follow(bound.definition.output.pagination) else []


def _without(members: Mapping[str, Any], keys: tuple[str, ...]) -> Mapping[str, Any]:
    first, *rest = keys
    if not rest:
        return {key: member for key, member in members.items() if key != first}
    inner = members.get(first)
    return {**members, first: _without(inner, tuple(rest))} if isinstance(inner, Mapping) else members


def _as_text(value: Any) -> str:
    return jsontext.encode(value).decode()
