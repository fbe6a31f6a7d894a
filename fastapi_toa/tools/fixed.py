"""Keeps a tool's fixed arguments out of a model's reach, and their names out of its errors."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..compat import fastapi as fastapi_compat
from ..core.problems import Problem, argument_error, excerpt, invalid_argument, invalid_arguments
from ..routes.aliases import model_fields_in, names_of
from ..routes.operation import Operation, Tool
from ..routes.signature import Argument, Place

logger = logging.getLogger("fastapi_toa")


class Fixed:
    """The keys under which a route may read a tool's fixed arguments.

    A model names some keys freely: a body's extra fields, and the members of an object that is exploded.
    """

    def __init__(self, operation: Operation, tool: Tool) -> None:
        self._tool = tool
        self._raw_body = operation.signature.raw_body
        self._arguments = [operation.signature.by_tool_name[name] for name in tool.fixed]
        self._keys: dict[Place, set[str]] = defaultdict(set)
        for argument in self._arguments:
            self._keys[argument.place].update(map(_letters, _keys_of(argument, tool, operation)))
        # An extra field stands beside the arguments, so it may not look like one of any place.
        self._names = set(map(_letters, tool.fixed))

    def covers_field(self, name: str) -> bool:
        return _letters(name) in self._names or self._covers(Place.FIELD, name)

    def check_members(self, argument: Argument, value: Any) -> None:
        """Raises a Problem if a member of this value would be read as a fixed argument."""
        for key in value if isinstance(value, dict) else ():
            in_raw_body = argument is self._raw_body and self.covers_field(key)
            if in_raw_body or (_is_exploded(argument) and self._covers(argument.place, key)):
                raise invalid_argument(argument.tool_name, f"may not set {excerpt(key)}")

    def unnamed_in(self, problem: Problem) -> Problem:
        """The problem without its errors about fixed arguments, on which a model cannot act."""
        errors = problem.document.get("errors")
        if not isinstance(errors, list) or not all(map(_is_argument_error, errors)):
            return problem
        kept = [each for each in errors if each["argument"] not in self._tool.fixed]
        if errors and not kept:
            logger.warning("A fixed argument of the tool %s was refused: %s", self._tool.name, problem)
            kept = [argument_error(None, "a value that the server sets was refused; see its log", ["request"])]
        kept = [each | {"message": self._without_variables(each["message"])} for each in kept]
        if kept != errors:
            problem.document |= {"errors": kept, "detail": invalid_arguments(kept).document["detail"]}
        return problem

    def _covers(self, place: Place, key: str) -> bool:
        """`filter[owner]` is a member of `filter`."""
        return not self._keys[place].isdisjoint((_letters(key), _letters(key.partition("[")[0])))

    def _without_variables(self, message: str) -> str:
        for argument in self._arguments:
            if argument.place is Place.PATH:
                message = re.sub(rf"\{{{argument.wire_name}(:\w+)?\}}", "…", message)
        return message


def _keys_of(argument: Argument, tool: Tool, operation: Operation) -> Iterator[str]:
    """Each key under which the route may read the argument."""
    yield argument.wire_name
    if argument.style and _is_exploded(argument):
        value = tool.fixed[argument.tool_name]
        yield from argument.style.keys or (value if isinstance(value, dict) else ())
    if argument.place is Place.FIELD:
        body = fastapi_compat.body_annotation_of(operation.route)
        # Where an extra field has the Python name of a declared one, `model_dump` gives the extra one.
        for name, field in model_fields_in(body):
            if argument.wire_name in (names := names_of(name, field)):
                yield from names


def _is_exploded(argument: Argument) -> bool:
    """Whether each member of an object is sent under its own key."""
    style = argument.style
    return style is not None and style.explode and style.name != "deepObject" and "object" in argument.types


def _is_argument_error(error: Any) -> bool:
    """An app's own problem may have `errors` of any shape."""
    shape: dict[str, Any] = {"argument": str | None, "location": list, "message": str}
    return isinstance(error, dict) and all(isinstance(error.get(key, ...), kind) for key, kind in shape.items())


def _letters(name: str) -> str:
    """Only the letters and digits of a name, since an app that reads its body by hand may take `ownerId` for it."""
    return re.sub(r"[\W_]", "", name).lower()
