"""`fastapi-toa inspect`: asks the app what it serves, lists and finds, and prints that."""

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
from ..tools.catalog.tool_list import ToolList, rules_of
from ..tools.context import CallContext
from ..tools.listing import ToolLister
from ..tools.result.outcome import CallResult
from ..tools.search.tools import Search
from .console import UsageError, aligned

Row = dict[str, Any]

_RULES = (
    *("disabled", "searchable", "confirm", "preview", "edit", "fields", "pick", "links"),
    *("hide", "reveal", "fixed", "withheld", "arguments"),
)


def request_with(assembly: Assembly, headers: list[Header], state: dict[str, Any]) -> OuterRequest:
    """A request from this machine with these headers."""

    async def silence(message: Message | None = None) -> Any:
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
    return OuterRequest(scope, silence, silence)


async def access_of(assembly: Assembly, outer: OuterRequest) -> Access:
    try:
        return await assembly.lister.survey(outer, outer.credentials(), assembly.registry.current().served)
    except Problem as problem:
        raise UsageError(f"A listing for this caller is answered with {problem.status}: {problem}") from None


async def tool_list_of(assembly: Assembly) -> ToolList:
    """The tools of a caller who may use everything."""
    catalog = assembly.registry.current()
    if assembly.mcp is None or assembly.read_tool_list is None:
        return ToolList()
    if assembly.mcp.engine.server.middleware:
        print("note: toa.mcp has middleware, which runs only for a real message. What it changes is not shown.")
    try:
        return await assembly.read_tool_list(catalog.served)
    except ConfigurationError:
        raise
    except Exception as error:
        raise UsageError(f"Listing the tools of toa.mcp failed: {error!r}") from None


async def search(
    assembly: Assembly, outer: OuterRequest, allowed: Collection[Operation], query: str, limit: int | None
) -> list[dict[str, Any]]:
    """What `search_tools` answers to a caller whose guards allow these routes."""
    if assembly.mcp is None:
        raise UsageError("There is nothing to search: the app has mcp=None.")
    toolbox = assembly.mcp.catalog.toolbox()
    if not toolbox.catalog.has_search:
        print("note: the app has no search=, so a model cannot search. This is what it would find among its tools.")
    context = CallContext(outer, toolbox, directory=assembly.mcp.engine.server)
    searching = Search(_KnownAccess(assembly.lister, allowed), context)
    result = await searching.run("search_tools", {"query": query, "limit": limit})
    if isinstance(result, Problem):
        raise UsageError(f"search_tools refuses this: {result}")
    assert isinstance(result, CallResult)
    assert result.structured
    return list(json.loads(result.structured)["tools"])


class _KnownAccess(ToolLister):
    """A lister that is told which routes are allowed. It runs no guard, so that the app need not be started."""

    def __init__(self, lister: Lister, allowed: Collection[Operation]) -> None:
        super().__init__(lister)
        self._allowed = set(allowed)

    async def allowed(
        self, context: CallContext, definitions: Iterable[Definition], limit: int | None = None
    ) -> list[Definition]:
        return [each for each in definitions if each.operation in self._allowed][:limit]


def rows(assembly: Assembly, tool_list: ToolList, access: Access | None) -> list[Row]:
    catalog = assembly.registry.current()
    result = []
    for operation in sorted(catalog.operations, key=lambda each: (each.path, each.method)):
        is_procedure = catalog.procedures.get(operation.procedure) is operation
        definition = tool_list.routes.get(operation)
        is_served = bool(is_procedure or definition) if operation.tool else operation.selected
        row: Row = {
            "method": operation.method,
            "path": operation.path,
            "procedure": operation.procedure if is_procedure else None,
            "tool": definition and definition.name,
            "read_only": operation.read_only,
            "scopes": list(operation.tool.scopes if operation.tool else operation.scopes),
            "guards": list(dict.fromkeys(guard.name for guard in assembly.lister.planner.plan(operation).guards)),
            "not_served": None if is_served else _why_not_served(operation),
            **_rules(operation, tool_list),
        }
        if access:
            refusal = access.refused.get(operation)
            row["listed"] = is_served and refusal is None
            row["hidden_by"] = refusal and {"guard": refusal.guard, "status": refusal.problem.status}
        result.append(row)
    return result


def _why_not_served(operation: Operation) -> str:
    if operation.tool:
        return "its tool is turned off on toa.mcp"
    return operation.defect or ("not selected" if operation.in_schema else "hidden from OpenAPI")


def _rules(operation: Operation, tool_list: ToolList) -> Row:
    """Only those that apply, so that a committed listing changes only where a route does."""
    definition = tool_list.routes.get(operation)
    if operation.left_out:
        return {"left_out": operation.left_out}
    if definition is None:
        return {"disabled": True} if operation.tool else {}
    tool = definition.tool
    rules: Row = rules_of(tool, is_listed=definition.name in tool_list.entries)
    options = {
        "preview": tool.preview,
        "edit": definition.is_edit,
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
    body = aligned([_cells(row, has_rules=has_rules) for row in rows]) if rows else "The app has no routes."
    notes = [f"{row['method']} {row['path']} is not served: {row['not_served']}" for row in rows if row["not_served"]]
    notes += (
        f"{row['method']} {row['path']} is left out of the tools: {row['left_out']}"
        for row in rows
        if "left_out" in row
    )
    routes = {row["tool"] for row in rows}
    if others := [name for name in tool_list.entries if name not in routes]:
        notes.append(f"Listed tools that are no route: {', '.join(others)}")
    return "\n".join([body, "", *notes]).rstrip()


def found_table(found: list[Row]) -> str:
    cells = [
        {"TOOL": each["name"], "READ-ONLY": "yes" if each["read_only"] else "no", "SUMMARY": each["summary"]}
        for each in found
    ]
    return aligned(cells) if cells else "A model would find no tool with these words."


def _cells(row: Row, *, has_rules: bool) -> dict[str, str]:
    cells = {
        "METHOD": row["method"],
        "PATH": row["path"],
        "PROCEDURE": row["procedure"] or "-",
        "TOOL": row["tool"] or "-",
        "READ-ONLY": "yes" if row["read_only"] else "no",
        "SCOPES": " ".join(row["scopes"]) or "-",
        "GUARDS": ", ".join(row["guards"]) or "-",
    }
    if has_rules:
        rules = (name if row[name] is True else f"{name}={','.join(row[name])}" for name in _RULES if name in row)
        cells["TOOL RULES"] = " ".join(rules) or "-"
    if "listed" in row:
        hidden_by = row["hidden_by"] and "no: {guard} ({status})".format_map(row["hidden_by"])
        cells["LISTED"] = "yes" if row["listed"] else hidden_by or "-"
    return cells
