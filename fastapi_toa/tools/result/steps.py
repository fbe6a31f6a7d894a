"""The steps that turn a route's response into a tool's result.

Each step takes a document and returns the next, or raises a Problem. A step with nothing to do returns the document as
it is, so an ordinary result is sent as the route's own bytes.
"""

import json
from dataclasses import replace
from decimal import Decimal

from ...core.problems import Problem, invalid_argument
from ...invoke.invoker import RouteOutcome, mark_did_run
from ...invoke.request import FileTooLarge
from ...invoke.response import RouteResult
from ...redact.redactor import Redactor
from ...values.numbers import encode_exact, exact_value
from ...values.table import Table
from ..catalog.definition import Definition
from .binary import binary_result, file_too_large
from .document import ResultDocument, encode_document, make_result, read_document
from .errors import cannot_hide, does_not_fit, failed_result, with_advice
from .fields import pagination_note, select_fields, wrapped_parts
from .outcome import CallResult, as_object
from .paging import Pager
from .pick import EMPTY_PICK, missing_field_message
from .plan import ResultPlan
from .shaping import Links, Shaping, start_shaping


def shape_response(response: RouteOutcome, plan: ResultPlan, redactor: Redactor, links: Links | None) -> CallResult:
    """The result for any response, whether a success or an error."""
    shaping = start_shaping(response, plan, redactor, links)
    if isinstance(response, RouteResult):
        result = _shape_success(response, shaping)
    elif isinstance(response, FileTooLarge):
        result = file_too_large(response.content_type, response.disposition, shaping)
    else:
        result = failed_result(with_advice(response, plan), shaping)
    result.status, result.headers = response.status, response.headers
    return result


def _run_steps(response: RouteResult, shaping: Shaping) -> CallResult:
    if response.kind == "binary":
        return binary_result(response, shaping)
    document = read_document(response, shaping.plan)
    # Redaction is first, so that no later step can show, filter by or quote a hidden value.
    document = _redact(document, shaping.redactor)
    _check_schema(document, shaping)
    if shaping.plan.fields:
        document = _keep_fields(document, shaping.plan.definition, shaping.plan.fields)
    if shaping.plan.is_paged:
        document = _cut_page(document, shaping)
    return make_result(document, shaping)


def _shape_success(response: RouteResult, shaping: Shaping) -> CallResult:
    operation = shaping.plan.definition.operation
    try:
        return _run_steps(response, shaping)
    except RecursionError:
        problem = Problem(502, "The response is nested too deeply.", code="unreadable_result")
    except Problem as error:
        problem = error
    if problem.code == "invalid_arguments" and not operation.read_only and not shaping.note:
        # Only `fields` or `pick` was wrong. An error would make the model repeat the write.
        reason = shaping.redactor.masker.text(problem.document["detail"])
        note = f"The write succeeded, so do not repeat it. `fields` and `pick` were ignored. Error in {reason}"
        return _shape_success(response, replace(shaping, plan=replace(shaping.plan, fields=None, pick=None), note=note))
    if problem.code != "result_does_not_fit":
        problem.document["detail"] = problem.document["detail"].removesuffix(".") + "."
        mark_did_run(problem, operation)
    return failed_result(problem, shaping)


def _redact(document: ResultDocument, redactor: Redactor) -> ResultDocument:
    """Removes hidden fields, and masks credentials."""
    kind, value, response = document.kind, document.value, document.response
    if kind == "redirect":
        location = redactor.without_hidden_names(value["location"])
        return document.with_value(redactor.masker.value(value | {"location": location}))
    if redactor.hider and value and not response.all_json:
        raise cannot_hide()
    if kind == "json" and redactor.may_change(response.json.decode()):
        return document.with_value(redactor.result(document.exact_value))
    if kind == "csv":
        return document.with_value(redactor.masker.table(value))
    if kind == "text":
        return document.with_value(redactor.masker.text(value))
    return document


def _check_schema(document: ResultDocument, shaping: Shaping) -> None:
    """Raises a Problem if the response does not fit the tool's output schema."""
    plan, hider = shaping.plan, shaping.redactor.hider
    fits, response = plan.definition.output.fits, document.response
    if document.kind != "json":
        if plan.promises_schema:
            raise does_not_fit(response, {"response": document.value})
        return
    # Search promises no schema. But a tool that hides fields needs the declared shape, to be sure that they are gone.
    if fits is None or (plan.is_through_search and not hider) or fits(as_object(response.value)):
        return
    # What did not fit may have been a hidden field, or a number that is too large for a float.
    shown = document.exact_value
    if fits(json.loads(encode_exact(as_object(shown)), parse_float=Decimal)):
        return
    if not hider:
        raise does_not_fit(response, {"response": shown})
    unhidden, removed = hider.anywhere(exact_value(response.json, response.value))
    if plan.is_through_search:
        is_wrapped = any(fits(as_object(part)) for _, part in wrapped_parts(plan.definition, shown))
        if removed or is_wrapped:
            return
    # If no hidden name was found, the value may be there under another name, so the response is not quoted.
    raise does_not_fit(response, {"response": shaping.redactor.masker.value(unhidden)} if removed else {})


def _keep_fields(document: ResultDocument, definition: Definition, fields: list[str]) -> ResultDocument:
    """Keeps only the fields, or the columns, that the model asked for."""
    if document.kind == "json":
        whole = document.exact_value
        return document.with_value(select_fields(definition, whole, fields), before_fields=whole)
    if document.kind == "csv" and document.value:
        table = Table.parse(document.value)
        for name in fields:
            if name not in table.columns:
                raise invalid_argument("fields", missing_field_message(name, "", table.columns))
        kept = table.only(fields)
        return document.with_value(kept.text, before_fields=table, table=kept)
    return document


def _cut_page(document: ResultDocument, shaping: Shaping) -> ResultDocument:
    """Applies `pick`, and cuts a result that is too large for one page."""
    plan = shaping.plan
    if document.kind in ("redirect", "empty"):
        return document
    is_picked = plan.pick is not None and (type(document.value) in (list, dict, str) or bool(plan.pick.at))
    if not is_picked and len(encode_document(document, shaping)) <= shaping.room:
        return document

    table = None
    if document.kind == "csv":
        table = document.table or Table.parse(document.value)
        value = table.rows()
        whole = document.before_fields.rows() if document.table else value
    else:
        value = document.exact_value
        whole = value if document.before_fields is None else document.before_fields
    is_read = plan.definition.operation.read_only
    if is_read:
        note = pagination_note(plan.definition, whole, document.response.headers)
    else:
        note = "This is only part of the result. The operation did run, so do not repeat it to get the rest."
    links = {"_links": shaping.links} if shaping.links else {}
    pager = Pager(value, whole, max_bytes=shaping.room, table=table, note=note, repeatable=is_read, extra_members=links)
    return ResultDocument("page", pager.page(plan.pick or EMPTY_PICK), document.response)
