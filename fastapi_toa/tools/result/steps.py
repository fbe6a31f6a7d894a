"""The steps that turn a route's response into a tool's result.

A result that needs no change is sent as the route's own bytes. Redaction comes first, so that no later step can show,
filter by or quote a hidden value.
"""

from dataclasses import replace

from ...core.problems import Problem
from ...invoke.invoker import RouteOutcome, mark_did_run
from ...invoke.request import FileTooLarge
from ...invoke.response import RouteResult
from ...redact.redactor import Redactor
from ..bind import BoundCall
from .binary import binary_result, file_too_large
from .display.meta import view_meta
from .document import make_result, read_document
from .errors import failed_result, with_advice
from .narrowing import narrowed_document
from .ordinary import may_be_route_page, ordinary_page_info
from .outcome import CallResult
from .plan import ResultPlan
from .route_pages import RoutePages
from .screening import screen
from .shaping import Links, Shaping, start_shaping


async def shape_response(
    response: RouteOutcome,
    plan: ResultPlan,
    redactor: Redactor,
    links: Links | None,
    bound: BoundCall,
    pages: RoutePages | None,
) -> CallResult:
    """The result for any response, whether a success or an error. `pages` can request the pages after this one."""
    shaping = start_shaping(response, plan, redactor, links)
    if isinstance(response, RouteResult):
        shaping.edit_note = bound.note
        result = await _shape_success(response, shaping, bound, pages)
    elif isinstance(response, FileTooLarge):
        result = file_too_large(response.content_type, response.disposition, shaping)
    else:
        result = failed_result(with_advice(response, plan), shaping)
    result.status, result.headers = response.status, pages.headers if pages else response.headers
    return result


async def _shape_success(
    response: RouteResult, shaping: Shaping, bound: BoundCall, pages: RoutePages | None
) -> CallResult:
    plan = shaping.plan
    try:
        if response.kind == "binary":
            return binary_result(response, shaping)
        document = read_document(response, plan)
        if (plan.is_paged or plan.fields) and document.kind not in ("redirect", "empty"):
            document = await narrowed_document(document, shaping, bound, pages)
        else:
            document = screen(document, shaping)
            if may_be_route_page(response, plan):
                shaping.page = ordinary_page_info(document, bound)
        result = make_result(document, shaping)
        if plan.view:
            result.meta = view_meta(plan.view, document, shaping, bound)
        return result
    except RecursionError:
        problem = Problem(502, "The response is nested too deeply.", code="unreadable_result")
    except Problem as error:
        problem = error
    operation = plan.definition.operation
    if problem.code == "invalid_arguments" and not operation.read_only and not shaping.note:
        # Only `fields` or `pick` was wrong. An error would make the model repeat the write.
        reason = shaping.redactor.masker.text(problem.document["detail"])
        note = f"The write succeeded, so do not repeat it. `fields` and `pick` were ignored. Error in {reason}"
        whole = replace(shaping, plan=replace(plan, fields=None, pick=None), note=note)
        return await _shape_success(response, whole, bound, None)
    if problem.code != "result_does_not_fit":
        problem.document["detail"] = problem.document["detail"].removesuffix(".") + "."
        mark_did_run(problem, operation)
    return failed_result(problem, shaping)
