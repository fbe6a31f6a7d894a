"""`fastapi-toa inspect`: shows the app's routes and tools, who may call them, and what a search finds."""

import json
from collections.abc import Collection, Iterable
from typing import Any

import anyio
from starlette.types import Message

from ..assembly import Assembly
from ..core.problems import ConfigurationError, Header, Problem
from ..http.request import OuterRequest
from ..listing.runner import Access
from ..listing.survey import Lister
from ..routes.operation import Operation
from ..tools.catalog.definition import Definition
from ..tools.catalog.tool_list import ToolList, tool_options
from ..tools.context import CallContext
from ..tools.listing import ToolLister
from ..tools.result.outcome import CallResult
from ..tools.search.tools import Search
from .console import UsageError, format_table

Row = dict[str, Any]

_RULES = (
    *("disabled", "searchable", "confirm", "preview", "edit", "fields", "pick", "links"),
    *("hide", "reveal", "fixed", "withheld", "arguments"),
)


def build_request(assembly: Assembly, headers: list[Header], state: dict[str, Any]) -> OuterRequest:
    """Builds a request from localhost with these headers."""

    async def wait_forever(message: Message | None = None) -> Any:
        await anyio.sleep_forever()

    scope = {
        "type": "http",
        "http_version": "1.1",
        "scheme": "https",
        "path": "/",
        "root_path": assembly.app.root_path,
        "headers": headers if b"host" in dict(headers) else [*headers, (b"host", b"localhost")],
        "client": ("127.0.0.1", 0),
        "server": ("localhost", 443),
        "state": state,
    }
    return OuterRequest(scope, wait_forever, wait_forever)


async def read_access(assembly: Assembly, outer: OuterRequest) -> Access:
    try:
        return await assembly.lister.survey(outer, outer.credentials(), assembly.registry.current().served)
    except Problem as problem:
        raise UsageError(f"The listing for this caller failed with status {problem.status}: {problem}") from None


async def full_tool_list(assembly: Assembly) -> ToolList:
    """Returns the tool list of a caller who may use every tool."""
    catalog = assembly.registry.current()
    if assembly.mcp is None or assembly.read_tool_list is None:
        return ToolList()
    if assembly.mcp.engine.server.middleware:
        print("note: toa.mcp has middleware, which runs only for real requests. Its changes are not shown.")
    try:
        return await assembly.read_tool_list(catalog.served)
    except ConfigurationError:
        raise
    except Exception as error:
        raise UsageError(f"Listing the tools of toa.mcp failed: {error!r}") from None


async def search(
    assembly: Assembly, outer: OuterRequest, allowed: Collection[Operation], query: str, limit: int | None
) -> list[dict[str, Any]]:
    """Returns what `search_tools` finds for a caller whose guards allow these routes."""
    if assembly.mcp is None:
        raise UsageError("There is nothing to search: the app has mcp=None or mcp=False.")
    toolbox = assembly.mcp.toolboxes.current()
    if not toolbox.catalog.has_search:
        print("note: the app has no search=, so a model cannot search. This is what it would find among its tools.")
    context = CallContext(outer, toolbox, directory=assembly.mcp.engine.server)
    searcher = Search(_KnownAccess(assembly.lister, allowed), context, assembly.settings.limits)
    result = await searcher.run("search_tools", {"query": query, "limit": limit})
    if isinstance(result, Problem):
        raise UsageError(f"search_tools refused the search: {result}")
    assert isinstance(result, CallResult)
    assert result.structured
    return list(json.loads(result.structured)["tools"])


class _KnownAccess(ToolLister):
    """A lister with a fixed set of allowed routes. It runs no guards, so the app does not have to be started."""

    def __init__(self, lister: Lister, allowed: Collection[Operation]) -> None:
        super().__init__(lister)
        self._allowed = set(allowed)

    async def allowed(
        self, context: CallContext, definitions: Iterable[Definition], limit: int | None = None
    ) -> list[Definition]:
        return [definition for definition in definitions if definition.operation in self._allowed][:limit]


def rows(assembly: Assembly, tool_list: ToolList, access: Access | None) -> list[Row]:
    catalog = assembly.registry.current()
    route_rows = []
    for operation in sorted(catalog.operations, key=lambda operation: (operation.path, operation.method)):
        is_procedure = catalog.procedures.get(operation.procedure) is operation
        definition = tool_list.routes.get(operation)
        is_served = bool(is_procedure or definition) if operation.tool else operation.selected
        row: Row = {
            "method": operation.method,
            "path": operation.path,
            "procedure": operation.procedure if is_procedure else None,
            "tool": definition and definition.name,
            "read_only": operation.read_only,
            "effect": operation.effect,
            "scopes": list(operation.tool.scopes if operation.tool else operation.scopes),
            "guards": list(dict.fromkeys(guard.name for guard in assembly.lister.planner.plan(operation).guards)),
            "not_served": None if is_served else _why_not_served(operation),
            **_rules(operation, tool_list),
        }
        if access:
            refusal = access.refused.get(operation)
            row["listed"] = is_served and refusal is None
            row["hidden_by"] = refusal and {"guard": refusal.guard, "status": refusal.problem.status}
        route_rows.append(row)
    return route_rows


def _why_not_served(operation: Operation) -> str:
    if operation.tool:
        return "its tool is disabled on toa.mcp"
    if operation.defect:
        return operation.defect
    return "not selected" if operation.in_schema else "hidden from OpenAPI"


def _rules(operation: Operation, tool_list: ToolList) -> Row:
    """Returns only the rules that apply, so that saved output changes only when a route changes."""
    definition = tool_list.routes.get(operation)
    if operation.left_out:
        return {"left_out": operation.left_out}
    if definition is None:
        return {"disabled": True} if operation.tool else {}
    tool = definition.tool
    rules: Row = tool_options(tool, is_listed=definition.name in tool_list.entries)
    options = {
        "preview": tool.preview,
        "edit": definition.merges_whole_record,
        "fields": tool.fields,
        "pick": tool.pick,
        "links": tool.links,
        "reveal": tool.reveal if isinstance(tool.reveal, bool) else list(tool.reveal),
        "withheld": sorted(tool.withheld),
    }
    rules |= {name: value for name, value in options.items() if value}
    if operation in tool_list.transformed:
        rules["arguments"] = list(definition.input_schema.get("properties", ()))
    return rules


def table(rows: list[Row], tool_list: ToolList) -> str:
    has_rules = any(row.keys() & _RULES for row in rows)
    body = format_table([_cells(row, has_rules=has_rules) for row in rows]) if rows else "The app has no routes."
    notes = [f"{row['method']} {row['path']} is not served: {row['not_served']}" for row in rows if row["not_served"]]
    notes += (
        f"{row['method']} {row['path']} is left out of the tools: {row['left_out']}"
        for row in rows
        if "left_out" in row
    )
    route_tools = {row["tool"] for row in rows}
    if others := [name for name in tool_list.entries if name not in route_tools]:
        notes.append(f"Listed tools that have no route: {', '.join(others)}")
    return "\n".join([body, "", *notes]).rstrip()


def search_table(found: list[Row]) -> str:
    cells = [
        {"TOOL": tool["name"], "READ-ONLY": "yes" if tool["read_only"] else "no", "SUMMARY": tool.get("summary", "")}
        for tool in found
    ]
    return format_table(cells) if cells else "A model would find no tool with these words."


def _cells(row: Row, *, has_rules: bool) -> dict[str, str]:
    cells = {
        "METHOD": row["method"],
        "PATH": row["path"],
        "PROCEDURE": row["procedure"] or "-",
        "TOOL": row["tool"] or "-",
        "EFFECT": row["effect"],
        "SCOPES": " ".join(row["scopes"]) or "-",
        "GUARDS": ", ".join(row["guards"]) or "-",
    }
    if has_rules:
        rules = (name if row[name] is True else f"{name}={','.join(row[name])}" for name in _RULES if name in row)
        cells["TOOL RULES"] = " ".join(rules) or "-"
    if "listed" in row:
        cells["LISTED"] = _listed_cell(row)
    return cells


def _listed_cell(row: Row) -> str:
    if row["listed"]:
        return "yes"
    if row["hidden_by"]:
        return "no: {guard} ({status})".format_map(row["hidden_by"])
    return "-"
