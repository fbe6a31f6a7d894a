"""What a call asks of its result, and the limits on that result. Both are known before the route runs."""

from dataclasses import dataclass
from typing import Any

from ...core.limits import Limits
from ..catalog.definition import Definition
from ..query.errors import invalid_pick
from ..query.pick import Pick, combine_picks
from ..tool_call import ToolCall
from ..view_request import ViewRequest
from .fields import parse_fields


@dataclass(slots=True, repr=False)
class ResultPlan:
    """How one call's result will be shaped."""

    definition: Definition
    limits: Limits
    # A call through search has no output schema, so middleware may change the shape of its result.
    is_through_search: bool
    # The most bytes to send to the model, and the most to read from the route.
    limit: int
    read_limit: int
    # The most bytes to read of a binary response, if that differs from `read_limit`.
    file_limit: int | None = None
    is_paged: bool = False
    fields: list[str] | None = None
    pick: Pick | None = None
    # `pick` before it is parsed. If the model gave two, this is their combination.
    given_pick: dict[str, Any] | None = None
    # The `fields` and `pick` that are among the tool's arguments.
    own_options: dict[str, Any] | None = None
    # Only for a call through `show_result`.
    view: ViewRequest | None = None

    @property
    def last_view_row(self) -> int | None:
        """The index up to which to read the route's own pages, when the view turns a page with no query."""
        pick = self.pick
        if self.view is None or pick is None or not pick.offset or pick.needs_all_rows:
            return None
        return pick.offset + (pick.limit or 0)

    @property
    def promises_schema(self) -> bool:
        """Whether the client will check the result against an output schema."""
        return not self.is_through_search and self.definition.output.fits is not None


def plan_result(call: ToolCall, limits: Limits) -> ResultPlan:
    """Plans how the call's result will be shaped. Raises a Problem for an invalid `fields` or `pick`."""
    definition, tool, is_through_search = call.definition, call.definition.tool, call.is_through_search
    plan = ResultPlan(definition, limits, is_through_search, limits.tool_result_bytes, limits.tool_result_bytes)
    # A tool that offers `pick` also offers `fields`.
    if not (tool.fields or is_through_search):
        return plan

    # Through search, the model may give `fields` and `pick` both among the tool's arguments and beside them.
    # An argument with one of these names belongs to the route unless the tool has that option.
    inner = plan.own_options = {
        name: call.arguments[name] for name in definition.result_arguments if name in call.arguments
    }
    outer = call.search_options or {}
    plan.given_pick = combine_picks(inner.get("pick"), outer.get("pick"))
    plan.pick = Pick.parse(plan.given_pick)
    plan.view = call.view
    # A group has only its keys and totals, so `fields` has nothing to narrow.
    if not (plan.pick and plan.pick.totals):
        at = plan.pick.at if plan.pick else None
        given_fields = [inner.get("fields"), outer.get("fields")]
        plan.fields = parse_fields(definition, given_fields, promises_schema=not is_through_search, at=at)
    if plan.pick and plan.pick.offset and not definition.operation.read_only:
        raise invalid_pick(
            "offset", "cannot be used with a write, because each page would repeat the write. Nothing ran"
        )

    plan.is_paged = tool.pick or is_through_search
    if plan.is_paged:
        plan.limit = plan.limits.page_bytes
        # Base64 encodes three bytes as four characters.
        plan.file_limit = plan.limit // 4 * 3
    if plan.is_paged or plan.fields:
        plan.read_limit = max(limits.rpc_reply_bytes, plan.read_limit)
    return plan
