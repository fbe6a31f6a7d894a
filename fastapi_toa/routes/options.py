"""Refuses, at start-up, the options of a tool that make no sense for its route."""

from collections.abc import Iterator
from itertools import chain
from string import Formatter
from typing import Any

from pydantic import Secret, SecretBytes, SecretStr
from pydantic_core import PydanticSerializationError, to_jsonable_python

from ..core import jsontext
from ..core.names import fold
from ..core.problems import ConfigurationError
from ..declarations import TOOL_NAME, ToolDeclaration
from ..schema.paths import can_hold, declared_dead_end
from ..values.paths import split_path
from .fixed import lost_values
from .operation import Operation

SECRET_TYPES = (Secret, SecretStr, SecretBytes)


def check_options(operation: Operation, options: ToolDeclaration, *, has_oauth: bool, has_secret_key: bool) -> None:
    """Raises a ConfigurationError for the first fault."""
    faults = chain(
        _basic_faults(operation, options, has_oauth),
        _path_faults(operation, options),
        _argument_faults(operation, options),
        _confirm_faults(options, has_secret_key),
        _question_faults(operation, options),
    )
    for fault in faults:
        raise ConfigurationError(f"@tool on {operation}: {fault}")


def question_fits(operation: Operation, options: ToolDeclaration) -> bool:
    return not any(_question_faults(operation, options))


def as_json(value: Any) -> Any:
    """A fixed value as it is sent. Pydantic would write a secret as asterisks."""
    if isinstance(value, SECRET_TYPES):
        value = value.get_secret_value()
    return to_jsonable_python(value, by_alias=True)


def _basic_faults(operation: Operation, options: ToolDeclaration, has_oauth: bool) -> Iterator[str]:
    if options.name is not None and not TOOL_NAME.fullmatch(options.name):
        yield f"the name {options.name!r} does not match {TOOL_NAME.pattern}. Choose one that does."
    if options.read_only and operation.method in ("PUT", "PATCH", "DELETE"):
        yield f"a {operation.method} is never read-only. Remove read_only=True."
    if options.destructive and operation.read_only:
        yield "it is both read-only and destructive. Add read_only=False, or remove destructive=True."
    if options.person_only and not has_oauth:
        yield "only a token can tell a person from a machine. Pass oauth= to include_toa, or drop person_only."


def _path_faults(operation: Operation, options: ToolDeclaration) -> Iterator[str]:
    revealed = options.reveal if isinstance(options.reveal, tuple) else ()
    for keyword, paths in (("hide", options.hide), ("reveal", revealed)):
        for path in paths:
            # A misspelt wildcard would match nothing.
            if not isinstance(path, str) or not all(map(_is_segment, split_path(path) or [""])):
                yield (
                    f"{keyword} has {path!r}, which is no path. Write field names with dots between, such as "
                    "'items.cost'. Lists need no mark, and '*' or '**' stands for a whole name."
                )
    for path in options.hide:
        if not path.startswith("**") and not can_hold(operation.output.schema, path, fold):
            held, names = declared_dead_end(operation.output.schema, path)
            where = f"of {held!r}" if held else "at the top"
            hint = f"The fields {where} are: {', '.join(names) or 'none'}."
            yield f"hide has {path!r}, which its declared response cannot hold. {hint}"


def _is_segment(part: str) -> bool:
    return part in ("*", "**") or (bool(part) and part == part.strip() and "*" not in part and "[]" not in part)


def _argument_faults(operation: Operation, options: ToolDeclaration) -> Iterator[str]:
    arguments = operation.signature.by_tool_name
    for name, value in options.fixed.items():
        if name not in arguments:
            yield f"fixed names {name!r}, which is no argument. The arguments are: {', '.join(arguments) or 'none'}."
        try:
            cause = jsontext.flaw([as_json(value)])
        except (PydanticSerializationError, ValueError):
            cause = "cannot be written as JSON"
        if cause:
            yield f"the fixed value of {name!r} {cause}."
        for reason in lost_values(operation, arguments[name], as_json(value)):
            yield f"the fixed value of {name!r} would not arrive: {reason}. Fix another value, or change the default."
    for option, name in (("pick", "pick"), ("pick", "fields"), ("fields", "fields")):
        if getattr(options, option) and name in arguments:
            yield f"{option}=True adds the argument {name!r}, and the route has one of its own. Remove {option}=True."


def _confirm_faults(options: ToolDeclaration, has_secret_key: bool) -> Iterator[str]:
    if options.confirm and not has_secret_key:
        yield "confirm needs include_toa(secret_key=...), so that any worker can take the answer."
    if options.preview and not options.confirm:
        yield "preview=True shows a record in the question, and this tool asks none. Add confirm=True."


def _question_faults(operation: Operation, options: ToolDeclaration) -> Iterator[str]:
    if not isinstance(options.confirm, str):
        return
    offered = [name for name in operation.signature.by_tool_name if name not in options.fixed]
    try:
        parts = list(Formatter().parse(options.confirm))
    except ValueError:
        yield "the question has a lone brace. Write {{ or }} for one."
        return
    for _, name, format_spec, conversion in parts:
        if name is not None and (name not in offered or format_spec or conversion):
            choice = ", ".join(f"{{{each}}}" for each in offered) or "none"
            yield f"the question has {{{name}}}, which is no argument that a model gives. It may hold: {choice}."
