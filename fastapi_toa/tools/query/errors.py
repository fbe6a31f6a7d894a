"""The errors for a `pick` that is invalid, or that cannot be answered from the result."""

from collections.abc import Iterable

from ...core.problems import Problem, argument_error, excerpt, invalid_arguments

# The most characters of field names that an error lists.
_MAX_FIELD_LIST_LENGTH = 1500


def invalid_pick(member: str | None, message: str) -> Problem:
    return invalid_arguments([argument_error("pick", message, ["pick", member] if member else None)])


def missing_field_message(path: str, found: str, names: Iterable[str], *, root: str = "at the top") -> str:
    """Says that the result lacks `path`, and lists the fields under `found`, the part of the path that exists."""
    where = f"of {excerpt(found)!r}" if found else root
    listed = excerpt(", ".join(names), _MAX_FIELD_LIST_LENGTH) or "none"
    return f"{excerpt(path)!r} is not in the result. The fields {where} are: {listed}"
