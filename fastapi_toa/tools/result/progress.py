"""The progress message for one item of a streaming response."""

from pydantic_core import from_json

from ...core.problems import excerpt
from ...redact.redactor import Redactor
from ...values.numbers import encode_exact, exact_value
from ...values.pathset import PathSet, only_paths
from .plan import ResultPlan

_MAX_MESSAGE_LENGTH = 200


def progress_message(item: bytes, plan: ResultPlan, redactor: Redactor) -> str:
    """The start of the item, redacted and narrowed as the whole result will be."""
    text = item.decode(errors="replace")
    if plan.fields or redactor.may_change(text):
        try:
            value = redactor.result(exact_value(item, from_json(item, allow_inf_nan=False)))
            text = encode_exact(only_paths(value, PathSet.of(plan.fields)) if plan.fields else value).decode()
        except ValueError:
            # Fields cannot be removed from an item that is not JSON.
            text = "" if redactor.hider or plan.fields else redactor.masker.text(text)
    return excerpt(text, _MAX_MESSAGE_LENGTH)
