"""Checks at start-up that a tool's options make sense for its route."""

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
from ..values.pathset import WILDCARDS
from .fixed import lost_values
from .operation import Operation

SECRET_TYPES = (Secret, SecretStr, SecretBytes)


def check_options(operation: Operation, options: ToolDeclaration, *, has_oauth: bool, has_secret_key: bool) -> None:
    """Raises a ConfigurationError for the first mistake in the options."""
    errors = chain(
        _basic_errors(operation, options, has_oauth),
        _path_errors(operation, options),
        _argument_errors(operation, options),
        _confirm_errors(options, has_secret_key),
        _question_errors(operation, options),
    )
    for error in errors:
        raise ConfigurationError(f"@tool on {operation}: {error}")


def question_fits(operation: Operation, options: ToolDeclaration) -> bool:
    """Whether each placeholder in the `confirm` question is an argument that a model sends to this route."""
    return not any(_question_errors(operation, options))


def as_json(value: Any) -> Any:
    """Converts a fixed value to JSON. A secret is unwrapped first, since Pydantic would write asterisks."""
    if isinstance(value, SECRET_TYPES):
        value = value.get_secret_value()
    return to_jsonable_python(value, by_alias=True)


def _basic_errors(operation: Operation, options: ToolDeclaration, has_oauth: bool) -> Iterator[str]:
    if options.name is not None and not TOOL_NAME.fullmatch(options.name):
        yield f"the name {options.name!r} does not match {TOOL_NAME.pattern}. Choose a name that does."
    if options.read_only and operation.method in ("PUT", "PATCH", "DELETE"):
        yield f"a {operation.method} is never read-only. Remove read_only=True."
    if options.destructive and operation.read_only:
        yield "the tool is both read-only and destructive. Add read_only=False, or remove destructive=True."
    if options.person_only and not has_oauth:
        yield "person_only needs a token to tell a user from a machine. Pass oauth= to include_toa, or remove it."


def _path_errors(operation: Operation, options: ToolDeclaration) -> Iterator[str]:
    revealed = options.reveal if isinstance(options.reveal, tuple) else ()
    for keyword, paths in (("hide", options.hide), ("reveal", revealed)):
        for path in paths:
            # A misspelt wildcard would match nothing.
            if not isinstance(path, str) or not all(map(_is_valid_segment, split_path(path) or [""])):
                yield (
                    f"{keyword} has {path!r}, which is not a valid path. Join field names with dots, such as "
                    "'items.cost'. Write nothing for a list, and use '*' or '**' only in place of a whole name."
                )
    for path in options.hide:
        if not path.startswith("**") and not can_hold(operation.output.schema, path, fold):
            parent, names = declared_dead_end(operation.output.schema, path)
            where = f"of {parent!r}" if parent else "at the top"
            hint = f"The fields {where} are: {', '.join(names) or 'none'}."
            yield f"hide has {path!r}, which its declared response cannot hold. {hint}"


def _is_valid_segment(part: str) -> bool:
    return part in WILDCARDS or (bool(part) and part == part.strip() and "*" not in part and "[]" not in part)


def _argument_errors(operation: Operation, options: ToolDeclaration) -> Iterator[str]:
    arguments = operation.signature.by_tool_name
    for name, value in options.fixed.items():
        if name not in arguments:
            known = ", ".join(arguments) or "none"
            yield f"fixed has {name!r}, which is not an argument of the route. The arguments are: {known}."
        try:
            cause = jsontext.why_invalid([as_json(value)])
        except (PydanticSerializationError, ValueError):
            cause = "cannot be written as JSON"
        if cause:
            yield f"the fixed value of {name!r} {cause}."
        for reason in lost_values(operation, arguments[name], as_json(value)):
            yield f"the fixed value of {name!r} would not arrive: {reason}. Use another value, or change the default."
    for option, name in (("pick", "pick"), ("pick", "fields"), ("fields", "fields")):
        if getattr(options, option) and name in arguments:
            yield f"{option}=True adds the argument {name!r}, and the route has one of its own. Remove {option}=True."


def _confirm_errors(options: ToolDeclaration, has_secret_key: bool) -> Iterator[str]:
    if options.confirm and not has_secret_key:
        yield "confirm needs include_toa(secret_key=...), so that any worker can verify the user's answer."
    if options.preview and not options.confirm:
        yield "preview=True shows a record in the confirmation question, but this tool has none. Add confirm=True."


def _question_errors(operation: Operation, options: ToolDeclaration) -> Iterator[str]:
    if not isinstance(options.confirm, str):
        return
    offered = [name for name in operation.signature.by_tool_name if name not in options.fixed]
    try:
        parts = list(Formatter().parse(options.confirm))
    except ValueError:
        yield "the question has a lone brace. Write {{ or }} for a literal brace."
        return
    for _, name, format_spec, conversion in parts:
        if name is not None and (name not in offered or format_spec or conversion):
            written = name + (f"!{conversion}" if conversion else "") + (f":{format_spec}" if format_spec else "")
            placeholders = ", ".join(f"{{{argument}}}" for argument in offered) or "none"
            yield f"the question has {{{written}}}, but can use only these placeholders: {placeholders}."
