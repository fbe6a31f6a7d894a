"""The tool list as a model gets it, for `/discovery` and the command line to report."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...routes.operation import Operation, Tool
from .definition import Definition


@dataclass(frozen=True)
class ToolList:
    """What a model gets of some routes, for `/discovery` and the command to report.

    `routes` are the tools that a call reaches, as the transforms on `toa.mcp` leave them.
    `entries` is `tools/list`, as JSON by name. A transform has changed the arguments of the `transformed`.
    """

    routes: Mapping[Operation, Definition] = field(default_factory=dict)
    entries: Mapping[str, bytes] = field(default_factory=dict)
    transformed: Collection[Operation] = ()

    @property
    def list_bytes(self) -> int:
        return sum(map(len, self.entries.values()))


# The list of a caller whose guards allow just these routes.
ReadToolList = Callable[[Sequence[Operation]], Awaitable[ToolList]]


def as_declared(definitions: Sequence[Definition], others: Mapping[str, bytes]) -> ToolList:
    """The list of a server that changes no route's tool."""
    listed = {each.name: each.encoded for each in definitions if each.tool.listed}
    return ToolList({each.operation: each for each in definitions}, listed | dict(others))


def rules_of(tool: Tool, *, is_listed: bool) -> dict[str, object]:
    """Only those that apply. A fixed value may be a secret, so only its name is told."""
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
