"""Builds the result for a route's error response, or for a response that cannot be passed to the model."""

from typing import Any

from ...core import jsontext
from ...core.problems import Problem, excerpt
from ...invoke.invoker import mark_did_run
from ...invoke.response import RouteResult
from ...routes.pagination import is_page_argument
from ...routes.signature import Place
from ...values.numbers import encode_exact
from .outcome import CallResult, text_block
from .plan import ResultPlan
from .shaping import Shaping

_MAX_ADVISED_ARGUMENTS = 20
_PROBLEM_MEMBERS = ("type", "title", "status", "detail", "code")


def failed_result(problem: Problem, shaping: Shaping) -> CallResult:
    """Returns the problem as a result with `isError`, redacted and shortened to the size of a page."""
    plan, redactor = shaping.plan, shaping.redactor
    if plan.definition.fixed:
        problem = plan.definition.fixed.remove_from_problem(problem)
    # The route's body was redacted when it was read, but our own message may quote an argument or a header.
    own_members = {name: value for name, value in problem.document.items() if name in ("detail", "errors", "location")}
    if "location" in own_members:
        own_members["location"] = redactor.without_hidden_names(own_members["location"])
    document = problem.document | redactor.masker.error(own_members, redactor.carried)
    limit = plan.limit if "response" in document else plan.limits.page_bytes
    if shaping.links:
        # The links are sent twice: as a member, and as a block.
        limit -= 2 * len(jsontext.encode({"__links": shaping.links}))
    problem.document = shortened_problem(document, limit)
    text = encode_exact(shaping.with_links(problem.document)).decode()
    return CallResult([text_block(text), *shaping.extra_blocks()], problem=problem)


def with_advice(problem: Problem, plan: ResultPlan) -> Problem:
    """If the response was too long to read, adds the arguments that would make it shorter."""
    if problem.status == 413 and problem.code == "result_too_large":
        advised = mark_did_run(too_large(plan, plan.read_limit), plan.definition.operation)
        problem.document["detail"] = advised.document["detail"]
    return problem


def too_large(plan: ResultPlan, limit: int) -> Problem:
    definition, detail = plan.definition, f"The result is over the limit of {limit} bytes."
    if definition.operation.read_only:
        optional = (name for name, argument in definition.arguments.items() if argument.place is not Place.PATH)
        names = sorted(optional, key=lambda name: not is_page_argument(name))[:_MAX_ADVISED_ARGUMENTS]
        if definition.tool.fields and limit < plan.limits.rpc_reply_bytes:
            names.append("fields")
        detail += f" Ask for less with: {', '.join(names)}." if names else " This tool cannot ask for less."
    return Problem(413, detail, code="result_too_large")


def does_not_fit(response: RouteResult, members: dict[str, Any]) -> Problem:
    """The error for a response that does not fit the output schema.

    A client would discard such a result without telling the model that the call ran.
    """
    detail = f"The operation did run, but its response (status {response.status}) does not fit the output schema."
    return Problem(502, detail, code="result_does_not_fit", members=members)


def cannot_hide() -> Problem:
    detail = "The response is not JSON, so the fields that this tool hides cannot be removed from it."
    return Problem(502, detail, code="unreadable_result")


def shortened_problem(document: dict[str, Any], limit: int) -> dict[str, Any]:
    """Shortens a problem to `limit` bytes, and adds `"shortened": true` if anything was removed."""
    if len(encode_exact(document)) <= limit:
        return document
    brief = {name: document[name] for name in _PROBLEM_MEMBERS} | {"shortened": True}
    brief["detail"] = excerpt(str(brief["detail"]), min(2000, max(limit // 4, 200)))
    others = {name: member for name, member in document.items() if name not in brief}
    return brief | (_pruned(others, limit - len(encode_exact(brief))) or {})


def _pruned(value: Any, budget: int) -> Any:
    """Keeps the smallest members of an object, or the first items of a list, that fit. Returns None if none fit."""
    if len(encode_exact(value)) <= budget:
        return value
    if type(value) is list:
        keys = list(range(len(value)))
    elif type(value) is dict:
        keys = sorted(value, key=lambda key: len(encode_exact(value[key])))
    else:
        return None
    kept = {}
    for key in keys:
        budget -= len(encode_exact(key)) + 2
        member = _pruned(value[key], budget - 2)
        is_null_that_fits = value[key] is None and budget >= 6
        if member is None and not is_null_that_fits:
            break
        kept[key] = member
        budget -= len(encode_exact(member))
    if not kept:
        return None
    return list(kept.values()) if type(value) is list else kept
