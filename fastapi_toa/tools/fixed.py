"""Stops the model from setting a tool's fixed arguments, and removes their names from errors."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..compat import fastapi as fastapi_compat
from ..core.problems import Problem, argument_error, excerpt, invalid_argument, invalid_arguments
from ..routes.aliases import field_names, model_fields_in
from ..routes.operation import Operation, Tool
from ..routes.signature import Argument, Place

logger = logging.getLogger("fastapi_toa")


class FixedArguments:
    """The keys under which a route may read a tool's fixed arguments.

    The model can choose some keys freely: a body's extra fields, and the members of an exploded object. None of those
    may match a fixed argument.
    """

    def __init__(self, operation: Operation, tool: Tool) -> None:
        self._tool = tool
        self._raw_body = operation.signature.raw_body
        self._arguments = [operation.signature.by_tool_name[name] for name in tool.fixed]
        self._keys: dict[Place, set[str]] = defaultdict(set)
        for argument in self._arguments:
            self._keys[argument.place].update(map(_normalize, _request_keys(argument, tool, operation)))
        # Extra fields are sent among the arguments, so they may not resemble any fixed argument, wherever it goes.
        self._names = set(map(_normalize, tool.fixed))

    def covers_field(self, name: str) -> bool:
        return _normalize(name) in self._names or self._covers(Place.FIELD, name)

    def check_members(self, argument: Argument, value: Any) -> None:
        """Raises a Problem if a member of this value would be read as a fixed argument."""
        if not isinstance(value, dict):
            return
        for key in value:
            in_raw_body = argument is self._raw_body and self.covers_field(key)
            if in_raw_body or (_is_exploded(argument) and self._covers(argument.place, key)):
                raise invalid_argument(argument.tool_name, f"may not set {excerpt(key)}")

    def remove_from_problem(self, problem: Problem) -> Problem:
        """Removes the errors about fixed arguments from a problem, since the model cannot act on them."""
        errors = problem.document.get("errors")
        if not isinstance(errors, list) or not all(map(_is_argument_error, errors)):
            return problem
        kept = [error for error in errors if error["argument"] not in self._tool.fixed]
        if errors and not kept:
            logger.warning(
                "A fixed argument of the tool %s was refused. Check its fixed= values: %s", self._tool.name, problem
            )
            kept = [
                argument_error(
                    None,
                    "a value that the server sets was refused. You cannot change it; the cause is in the server's log",
                    ["request"],
                )
            ]
        kept = [error | {"message": self._without_path_variables(error["message"])} for error in kept]
        if kept != errors:
            problem.document |= {"errors": kept, "detail": invalid_arguments(kept).document["detail"]}
        return problem

    def _covers(self, place: Place, key: str) -> bool:
        """Whether the key would set a fixed argument in this place. `filter[owner]` counts as `filter`."""
        return not self._keys[place].isdisjoint((_normalize(key), _normalize(key.partition("[")[0])))

    def _without_path_variables(self, message: str) -> str:
        for argument in self._arguments:
            if argument.place is Place.PATH:
                message = re.sub(rf"\{{{argument.wire_name}(:\w+)?\}}", "…", message)
        return message


def _request_keys(argument: Argument, tool: Tool, operation: Operation) -> Iterator[str]:
    """Each key under which the route may read the argument."""
    yield argument.wire_name
    if argument.style and _is_exploded(argument):
        value = tool.fixed[argument.tool_name]
        yield from argument.style.keys or (value if isinstance(value, dict) else ())
    if argument.place is Place.FIELD:
        body = fastapi_compat.body_annotation_of(operation.route)
        # If an extra field has a declared field's Python name, `model_dump` returns the extra field's value.
        for name, field in model_fields_in(body):
            names = field_names(name, field)
            if argument.wire_name in names:
                yield from names


def _is_exploded(argument: Argument) -> bool:
    """Whether each member of an object is sent under its own key."""
    style = argument.style
    return style is not None and style.explode and style.name != "deepObject" and "object" in argument.types


def _is_argument_error(error: Any) -> bool:
    """Whether an entry of `errors` has our shape. An app's own problem may have entries of any shape."""
    shape: dict[str, Any] = {"argument": str | None, "location": list, "message": str}
    return isinstance(error, dict) and all(isinstance(error.get(key, ...), kind) for key, kind in shape.items())


def _normalize(name: str) -> str:
    """Keeps only letters and digits, in lower case. An app that parses the body may read `ownerId` as `owner_id`."""
    return re.sub(r"[\W_]", "", name).lower()
