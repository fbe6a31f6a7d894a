"""The `tools/list` entries of the tools that fastapi_toa adds: the four search tools and `show_result`."""

from collections.abc import Collection
from typing import Any

from ..routes.names import SHOW_TOOL
from ..tools.search.entries import SEARCH_ENTRIES, show_entry
from .result_view.resource import view_uri


def built_in_entries(names: Collection[str]) -> dict[str, dict[str, Any]]:
    """The entries of the built-in tools with these names, in the order in which they are listed."""
    entries = {name: entry for name, entry in SEARCH_ENTRIES.items() if name in names}
    if SHOW_TOOL in names:
        entries[SHOW_TOOL] = show_entry(view_uri(), has_search="call_read_tool" in names)
    return entries
