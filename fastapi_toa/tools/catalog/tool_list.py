"""The tool list as a model gets it, for `/discovery` and the command line to report."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...routes.operation import Operation, Tool
from .definition import Definition


@dataclass(frozen=True)
class ToolList:
    """The tools that a model gets for a set of routes."""

    # The tools that can be called, after the transforms on `toa.mcp`.
    routes: Mapping[Operation, Definition] = field(default_factory=dict)
    # The JSON of each entry in `tools/list`, by name.
    entries: Mapping[str, bytes] = field(default_factory=dict)
    # The routes whose arguments a transform has changed.
    transformed: Collection[Operation] = ()

    @property
    def list_bytes(self) -> int:
        return sum(map(len, self.entries.values()))


# Returns the tool list of a caller whose guards allow exactly these routes.
ReadToolList = Callable[[Sequence[Operation]], Awaitable[ToolList]]


def untransformed_tool_list(definitions: Sequence[Definition], others: Mapping[str, bytes]) -> ToolList:
    """Returns the tool list of a server that has no transforms on the routes' tools."""
    listed = {definition.name: definition.encoded for definition in definitions if definition.tool.listed}
    return ToolList({definition.operation: definition for definition in definitions}, listed | dict(others))


def tool_options(tool: Tool, *, is_listed: bool) -> dict[str, object]:
    """Returns the options that are set on a tool. A fixed value may be a secret, so only its name is included."""
    rules: dict[str, object] = {}
    if not is_listed:
        rules["searchable"] = True
    if tool.hide:
        rules["hide"] = list(tool.hide)
    if tool.fixed:
        rules["fixed"] = list(tool.fixed)
    if tool.question is not None:
        rules["confirm"] = True
    return rules
