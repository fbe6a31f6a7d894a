"""Reads the entries of `each`, and checks all of them before any runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...core.limits import Limits
from ...core.problems import Problem, argument_error, invalid_argument, invalid_arguments
from ...invoke.bind import unknown_arguments
from ..arguments import decode_json_text
from ..bind import BoundCall, bind_call
from ..result.plan import plan_result
from ..tool_call import ToolCall

MAX_ENTRIES = 50


def read_entries(each: Any, shared: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the arguments of each entry, laid over the `shared` ones. Raises a Problem if `each` is malformed."""
    given = decode_json_text("each", each)
    if type(given) is not list or not 1 <= len(given) <= MAX_ENTRIES:
        raise invalid_argument("each", f"must be a list of 1 to {MAX_ENTRIES} objects. Nothing ran")
    entries = []
    for index, member in enumerate(given):
        with naming_entry(index):
            entry = decode_json_text("each", member)
            if type(entry) is not dict:
                raise invalid_argument("each", 'must hold objects of arguments, such as {"id": 5}')
        entries.append({**shared, **entry})
    return entries


def bind_entry(call: ToolCall, limits: Limits) -> BoundCall:
    """Raises a Problem for an unknown, fixed or missing argument, or a bad path. The route validates the values."""
    plan_result(call, limits)
    bound = bind_call(call.definition, call.arguments)
    schema, body = call.definition.input_schema, call.definition.operation.signature.body
    # An edit also accepts fields of its record that are sent back, but can only recognize those after reading it.
    takes_extra_fields = body is not None and body.extras is not False
    unknown = [name for name in bound.given if name not in schema["properties"]]
    if unknown and not takes_extra_fields:
        raise unknown_arguments(unknown, schema["properties"])
    named = {*bound.given, *(bound.change.top_level_names if bound.change else ())}
    if missing := [name for name in schema.get("required", ()) if name not in named]:
        raise invalid_arguments([argument_error(name, "Field required") for name in missing])
    bound.check_arguments()
    return bound


@contextmanager
def naming_entry(index: int) -> Iterator[None]:
    """Adds the entry's index to a Problem that is raised before any entry has run."""
    try:
        yield
    except Problem as problem:
        detail = problem.document["detail"].removesuffix(".")
        problem.document |= {"detail": f"No entry ran. In each[{index}]: {detail}.", "entry": index}
        raise
