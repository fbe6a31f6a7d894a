"""The names of procedures, tools and their arguments."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Container, Mapping
from typing import NamedTuple

from ..core.names import name_words, unique_name
from ..core.problems import ConfigurationError
from ..declarations import TOOL_NAME
from .effects import path_segments
from .marks import MAX_ALIASES, function_key
from .operation import Operation
from .vocabulary import FILLER_WORDS, VAGUE_WORDS

SEARCH_TOOLS = ("search_tools", "describe_tool", "call_read_tool", "call_write_tool")
SHOW_TOOL = "show_result"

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


def reserving_keyword(name: str) -> str:
    """The keyword of `include_toa` that adds the built-in tool with this name."""
    return "views=" if name == SHOW_TOOL else "search="


def tool_names(claims: Mapping[Operation, NameClaim], reserved: Container[str]) -> dict[Operation, str]:
    """Gives each tool a unique name. Listed tools go first, so a searchable route never changes their names.

    Hosts store the names of listed tools. So those that collide are named by address, which no other route can change.
    """
    owners: dict[str, Operation] = {}
    for is_listed in (True, False):
        unpinned: dict[str, list[Operation]] = defaultdict(list)
        for operation, claim in claims.items():
            if claim.is_listed != is_listed:
                continue
            name = _preferred_name(operation, claim)
            if name in reserved and (is_listed or claim.is_pinned):
                raise ConfigurationError(
                    f"The tool for {operation} is named {name!r}, but {reserving_keyword(name)} reserves that name. "
                    "Rename the tool with @tool(name=...)."
                )
            if not claim.is_pinned:
                unpinned[name].append(operation)
            elif owners.setdefault(name, operation) is not operation:
                raise ConfigurationError(
                    f"{owners[name]} and {operation} are both the tool {name!r}. Rename one with @tool(name=...). "
                    "If the routes share a function, remove @tool and choose one route with tools=."
                )
        for name, rivals in unpinned.items():
            is_free = name not in owners and name not in reserved
            if is_free and len(rivals) == 1:
                owners[name] = rivals[0]
            elif is_free and not is_listed and (winner := _best_claim(name, rivals)):
                owners[name] = winner
        for name, rivals in unpinned.items():
            for operation in rivals:
                if owners.get(name) is not operation:
                    other = None if is_listed else _name_with_suffix(operation, name, rivals, owners)
                    owners[other or tool_name_from_address(operation.method, operation.path, owners)] = operation
    return {operation: name for name, operation in owners.items()}


def _best_claim(name: str, rivals: list[Operation]) -> Operation | None:
    """The route that gets a name which all these routes want, or None if that name would be ambiguous."""
    # `list_orders` describes /orders and /v2/orders, but not /archived_orders or /users/{id}/orders.
    expected_words = _common_words(rivals) | set(name_words(name)) | FILLER_WORDS
    described = [rival for rival in rivals if expected_words.issuperset(_path_words(rival))]
    if _is_one_function(rivals):
        return min(described, key=_complexity, default=None)
    return described[0] if len(described) == 1 and not is_vague(name) else None


def _is_one_function(operations: list[Operation]) -> bool:
    return len({function_key(each.route) for each in operations}) == 1 and 1 < len(operations) <= MAX_ALIASES


def _common_words(operations: list[Operation]) -> set[str]:
    return set.intersection(*(set(_path_words(operation)) for operation in operations))


def _complexity(operation: Operation) -> tuple[int, ...]:
    return operation.deprecated, len(operation.path_variables), operation.path.count("/"), operation.method != "GET"


def _name_with_suffix(
    operation: Operation, wanted: str, rivals: list[Operation], owners: Mapping[str, Operation]
) -> str | None:
    """For one of a function's addresses: its name with the words that set this address apart, as in `get_order_v2`."""
    owner = owners.get(wanted)
    rivals = [owner, *rivals] if owner and owner not in rivals else rivals
    if _is_one_function(rivals):
        words = [word for word in _path_words(operation) if word not in _common_words(rivals)]
        if operation.method != (owner or rivals[0]).method:
            words.append(operation.method.lower())
        name = "_".join([wanted, *dict.fromkeys(words)])
        if words and TOOL_NAME.fullmatch(name) and name not in owners:
            return name
    return None


def _path_words(operation: Operation) -> list[str]:
    return re.findall("[a-z0-9]+", operation.path.lower())


def is_vague(text: str) -> bool:
    """Whether a name or a title, such as "Update One", says what is done and not to what."""
    return VAGUE_WORDS.issuperset(name_words(text))


def default_name(operation: Operation) -> str:
    """The name that a tool gets if it is given none, and no other tool has the same default."""
    return operation.route.operation_id or operation.function_name


def _preferred_name(operation: Operation, claim: NameClaim) -> str:
    route = operation.route
    name = claim.name or default_name(operation)
    if len(route.methods or ()) > 1 and (claim.is_for_route or not claim.name):
        name += f"_{operation.method.lower()}"
    return name if TOOL_NAME.fullmatch(name) else tool_name_from_address(operation.method, operation.path)


def telling_title(title: str, operation: Operation) -> str:
    """Adds the subject to a title that has none, so that "Delete One" becomes "Delete One (cookbooks)"."""
    subjects = [words for words in path_segments(operation.path) if not (VAGUE_WORDS | FILLER_WORDS).issuperset(words)]
    return f"{title} ({' '.join(subjects[-1])})" if subjects and is_vague(title) else title
