"""A call of `show_result`, as the client sent it."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class ViewRequest(NamedTuple):
    """What the view needs to make the call again. The names are those that the client used, before any transform."""

    # The name of `show_result`. None if another tool made the call, since the view must not call that tool.
    show_tool: str | None
    # The tool to show, and its arguments.
    name: str
    arguments: Mapping[str, Any]
