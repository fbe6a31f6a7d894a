"""The two steps that everything passes before a model sees it: redaction, and the check against the output schema."""

import asyncio
import json
from decimal import Decimal

from ...redact.redactor import Redactor
from ...values.numbers import encode_exact, exact_value
from .document import ResultDocument
from .errors import cannot_hide, does_not_fit
from .fields import wrapped_parts
from .outcome import as_object
from .shaping import Shaping

_MIN_SIZE_FOR_THREAD = 256 * 1024


def screen(document: ResultDocument, shaping: Shaping) -> ResultDocument:
    """Returns the redacted document. Raises a Problem if it may not be shown."""
    document = redact(document, shaping.redactor)
    check_schema(document, shaping)
    return document


async def screen_whole(document: ResultDocument, shaping: Shaping) -> ResultDocument:
    """`screen` for a document that may be long, and cannot be cut into slices, such as one long text."""
    # A hider fills its caches as it goes, so it must stay on the event loop's thread.
    if document.size < _MIN_SIZE_FOR_THREAD or shaping.redactor.hider:
        return screen(document, shaping)
    # The event loop then gets a turn every few milliseconds, between the masker's steps.
    return await asyncio.to_thread(screen, document, shaping)


def redact(document: ResultDocument, redactor: Redactor) -> ResultDocument:
    """Removes hidden fields, and masks credentials."""
    kind, response = document.kind, document.response
    if kind == "redirect":
        location = redactor.without_hidden_names(document.value["location"])
        return document.with_value(redactor.masker.value(document.value | {"location": location}))
    if redactor.hider and not response.all_json and document.value:
        raise cannot_hide()
    if kind == "json" and redactor.may_change(response.json.decode()):
        return document.with_value(redactor.result(document.exact_value))
    if kind == "csv":
        return document.with_value(redactor.masker.table(document.value))
    if kind == "text":
        return document.with_value(redactor.masker.text(document.value))
    return document


def check_schema(document: ResultDocument, shaping: Shaping) -> None:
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
