"""The names of procedures, tools and their arguments."""

import hashlib
import re
from collections import Counter
from collections.abc import Container, Mapping
from typing import NamedTuple

from ..core.names import unique_name
from ..core.problems import ConfigurationError
from ..declarations import TOOL_NAME
from .operation import Operation

SEARCH_TOOLS = ("call_read_tool", "call_write_tool", "describe_tool", "search_tools")

_MAX_NAME_LENGTH = 64


def procedure_name(method: str, path: str, *, keep_trailing_slash: bool) -> str:
    segments = path.split("/")[1:]
    if segments and not segments[-1] and not keep_trailing_slash:
        segments.pop()
    return ".".join([*map(_segment_name, segments), method])


def _segment_name(segment: str) -> str:
    if variable := re.fullmatch(r"\{(\w+)\}", segment):
        return f"_{variable[1]}"
    return re.sub("^_", "%5F", segment.replace("%", "%25").replace(".", "%2E"))


def tool_name_from_address(method: str, path: str, taken: Container[str] = ()) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", f"{method.lower()} {path}"))
    if TOOL_NAME.fullmatch(name) and name not in taken:
        return name
    digest = hashlib.sha256(f"{method} {path}".encode()).hexdigest()[:8]
    return f"{name[: _MAX_NAME_LENGTH - len(digest) - 1]}_{digest}"


def tool_argument_names(names: list[str]) -> list[str]:
    """Converts argument names to names that every model API accepts. A valid name is never changed."""
    valid = {name for name in names if re.fullmatch(f"[A-Za-z0-9_]{{1,{_MAX_NAME_LENGTH}}}", name)}
    chosen: list[str] = []
    for name in names:
        if name not in valid:
            stem = re.sub("[^A-Za-z0-9_]+", "_", name).strip("_")[: _MAX_NAME_LENGTH - 4] or "argument"
            name = unique_name(stem, {*valid, *chosen})
        chosen.append(name)
    return chosen


class NameClaim(NamedTuple):
    """The facts that decide a tool's name."""

    # The name that the developer gave, if any.
    name: str | None
    # Whether `name` was given for the whole route, so that all its methods share the name.
    is_for_route: bool
    # Whether a conflict with another tool is an error. A tool that is not pinned is renamed instead.
    is_pinned: bool
    is_listed: bool


def tool_names(claims: Mapping[Operation, NameClaim], *, with_search: bool) -> dict[Operation, str]:
    """Gives each tool a unique name. Listed tools go first, so a searchable route never changes their names."""
    owners: dict[str, Operation] = {}
    reserved = SEARCH_TOOLS if with_search else ()
    for is_listed in (True, False):
        unpinned: dict[Operation, str] = {}
        for operation, claim in claims.items():
            if claim.is_listed != is_listed:
                continue
            name = _preferred_name(operation, claim)
            if name in reserved and (is_listed or claim.is_pinned):
                raise ConfigurationError(
                    f"The tool for {operation} is named {name!r}, but search= reserves that name. "
                    "Rename the tool with @tool(name=...)."
                )
            if not claim.is_pinned:
                unpinned[operation] = name
            elif owners.setdefault(name, operation) is not operation:
                raise ConfigurationError(
                    f"{owners[name]} and {operation} are both the tool {name!r}. Rename one with @tool(name=...). "
                    "If the routes share a function, remove @tool and choose one route with tools=."
                )
        counts = Counter([*reserved, *owners, *unpinned.values()])
        owners |= {name: operation for operation, name in unpinned.items() if counts[name] == 1}
        for operation, name in unpinned.items():
            if counts[name] > 1:
                owners[tool_name_from_address(operation.method, operation.path, owners)] = operation
    return {operation: name for name, operation in owners.items()}


def default_name(operation: Operation) -> str:
    """The name that a tool gets if it is given none, and no other tool has the same default."""
    return operation.route.operation_id or operation.function_name


def _preferred_name(operation: Operation, claim: NameClaim) -> str:
    route = operation.route
    name = claim.name or default_name(operation)
    if len(route.methods or ()) > 1 and (claim.is_for_route or not claim.name):
        name += f"_{operation.method.lower()}"
    return name if TOOL_NAME.fullmatch(name) else tool_name_from_address(operation.method, operation.path)
