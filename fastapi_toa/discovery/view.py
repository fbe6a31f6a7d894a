"""`GET /discovery` and `OPTIONS`: the routes that a caller may call, with their schemas and their tools' rules."""

import hashlib
import logging
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from ..core.headers import PRIVATE
from ..core.problems import Problem
from ..http.gateway import View
from ..http.request import OuterRequest
from ..listing.survey import Lister
from ..routes.credentials import MIN_TOKEN_LENGTH, is_credential_name
from ..routes.operation import Operation
from ..routes.registry import Registry
from ..schema.paths import declared_fields
from ..settings import Settings
from ..tools.catalog.definition import Definition
from ..tools.catalog.tool_list import ReadToolList, ToolList, tool_options
from .explorer import Explorer

logger = logging.getLogger("fastapi_toa")

_VARY = (b"vary", b"Accept")
_SIGN_IN_COOKIE = re.compile(rb"(__Host-)?toa_")
_ONLY_TOOLS_MESSAGE = (
    "Until include_toa is given procedures=, procedures and the other routes are served only to the app's own machine."
)

Entry = dict[str, Any]


class DiscoveryView:
    """Serves the explorer to browsers and JSON to other clients. A caller who may not use `/rpc` sees only tools."""

    def __init__(
        self,
        settings: Settings,
        registry: Registry,
        lister: Lister,
        explorer: Explorer,
        read_tool_list: ReadToolList | None,
    ) -> None:
        self._settings = settings
        self._registry = registry
        self._lister = lister
        self._explorer = explorer
        self._read_tool_list = read_tool_list

    async def __call__(self, outer: OuterRequest) -> None:
        if outer.scope["method"] not in ("GET", "HEAD"):
            return await outer.refuse(Problem(405, "This endpoint takes GET."), [(b"allow", b"GET, HEAD")])
        with_procedures = self._settings.serves_procedures_to(outer.scope)
        if "text/html" in outer.header(b"accept"):
            return await self._send_page(outer, with_login=with_procedures)
        operations = self._visible_operations(outer.scope, self._registry.current().served)
        try:
            access = await self._lister.survey(outer, outer.credentials(), operations)
        except Problem as problem:
            return await outer.refuse(problem, [PRIVATE, _VARY])
        tool_list = await self._tool_list(access.allowed)
        routes: dict[str, dict[str, Entry]] = {}
        for operation, entry in self._entries(outer.scope, access.allowed, tool_list).items():
            routes.setdefault(operation.path, {})[operation.method] = entry
        document: dict[str, Any] = {"routes": routes}
        if routes:
            # The app's name is only for a caller whom its middleware and guards let call something.
            document["title"] = self._explorer.app_title
        if tool_list:
            document["tool_list"] = {"tools": len(tool_list.entries), "bytes": tool_list.list_bytes}
        if self._settings.rpc and not with_procedures:
            document["procedures_not_chosen"] = _ONLY_TOOLS_MESSAGE
        if _app_cookies(outer.scope):
            # The explorer cannot see an HttpOnly cookie, but must show that a cookie is being sent.
            document["cookies"] = True
        return await outer.reply_json(document, [PRIVATE, _VARY])

    def options_view(self, scope: Scope) -> View | None:
        """Returns the view for an OPTIONS request that the app's router would reject with 405, or else None."""
        if {b"origin", b"access-control-request-method"} <= {name for name, _ in scope["headers"]}:
            return None
        catalog = self._registry.current()
        app_match = catalog.routes.resolve(scope)
        # Static files mounted at the root match every remaining request, but respond to OPTIONS with 405.
        if app_match and not isinstance(getattr(app_match.route, "app", None), StaticFiles):
            return None
        at_path = []
        for method in catalog.methods:
            node = catalog.routes.resolve({**scope, "method": method})
            if node and (node, method) in catalog.served_at:
                at_path.append(catalog.served_at[node, method])
        operations = self._visible_operations(scope, at_path)
        return partial(self._options, operations) if operations else None

    async def _options(self, operations: list[Operation], outer: OuterRequest) -> None:
        try:
            access = await self._lister.survey(outer, outer.credentials(), operations)
        except Problem as problem:
            return await outer.refuse(problem, [PRIVATE])
        tool_list = await self._tool_list(access.allowed) if access.allowed else None
        entries = self._entries(outer.scope, access.allowed, tool_list)
        if not entries:
            challenges = (refusal.problem for refusal in access.refused.values() if refusal.problem.status == 401)
            forbidden = Problem(403, "You may not call any method of this resource.")
            return await outer.refuse(next(challenges, forbidden), [PRIVATE])
        by_method = {operation.method: entry for operation, entry in entries.items()}
        allow = ", ".join([*by_method, "OPTIONS"]).encode()
        return await outer.reply_json(by_method, [(b"allow", allow), PRIVATE])

    async def _send_page(self, outer: OuterRequest, *, with_login: bool) -> None:
        # The page uses this digest to notice a change of user. It is far too short to be used in place of the cookies.
        digest = hashlib.sha256(b";".join(_app_cookies(outer.scope))).hexdigest()[:8]
        headers = [*self._explorer.headers, (b"toa-cookie-digest", digest.encode()), PRIVATE, _VARY]
        page = self._explorer.page_with_login if with_login else self._explorer.page
        await outer.reply(200, page, headers, b"text/html; charset=utf-8")

    def _visible_operations(self, scope: Scope, operations: Iterable[Operation]) -> list[Operation]:
        """Returns the operations that this request may see, before their guards are checked."""
        with_procedures = self._settings.serves_procedures_to(scope)
        return [operation for operation in operations if with_procedures or operation.tool]

    async def _tool_list(self, operations: list[Operation]) -> ToolList | None:
        if self._read_tool_list is None:
            return None
        try:
            return await self._read_tool_list(operations)
        except Exception:
            # Procedures must still be listed when a mounted MCP server is down.
            logger.exception("Listing the tools of toa.mcp failed, so discovery shows them as they are declared.")
            return None

    def _entries(self, scope: Scope, operations: list[Operation], tool_list: ToolList | None) -> dict[Operation, Entry]:
        catalog = self._registry.current()
        if tool_list:
            definitions = tool_list.routes
        else:
            definitions = {
                operation: Definition(operation, operation.tool, catalog.readers)
                for operation in operations
                if operation.tool
            }
        with_procedures = self._settings.serves_procedures_to(scope)
        entries = {}
        for operation in operations:
            definition = definitions.get(operation)
            if with_procedures:
                entry = _route_entry(operation, is_procedure=operation.procedure in catalog.procedures)
                if definition:
                    entry |= _tool_members(definition, tool_list)
                elif operation.left_out:
                    entry["left_out"] = operation.left_out
                entries[operation] = entry
            elif definition:
                entries[operation] = _tool_entry(definition, tool_list)
        return entries


def _route_entry(operation: Operation, *, is_procedure: bool) -> Entry:
    entry: Entry = {
        "procedure": operation.procedure if is_procedure else None,
        "tool": None,
        "title": operation.title,
        "description": operation.description,
        "tags": operation.tags,
        "read_only": operation.read_only,
        "scopes": operation.scopes,
        "input": operation.signature.schema(as_tool=False),
        "output": operation.output.schema,
    }
    if operation.deprecated:
        entry["deprecated"] = True
    return entry


def _tool_members(definition: Definition, tool_list: ToolList | None) -> Entry:
    """Returns the members of a route's entry that describe its tool."""
    operation, tool = definition.operation, definition.tool
    is_listed = definition.name in tool_list.entries if tool_list else tool.listed
    members: Entry = {"tool": definition.name, **tool_options(tool, is_listed=is_listed)}
    if definition.merges_whole_record:
        members["edit"] = True
    if credentials := _credential_fields(definition):
        members["credentials"] = credentials
    arguments = operation.signature.arguments
    renames = {argument.name: argument.tool_name for argument in arguments if argument.name != argument.tool_name}
    if renames:
        members["tool_arguments"] = renames
    # Include the tool's schema only if it differs from `input`. Including it always would double the document.
    has_own_input = definition.input_schema.get("properties", {}).keys() != operation.signature.by_tool_name.keys()
    if has_own_input or definition.merges_whole_record or (tool_list and operation in tool_list.transformed):
        members["tool_input"] = definition.input_schema
    return members


def _credential_fields(definition: Definition) -> list[str]:
    """Returns the result's declared fields that are masked as `[hidden]` because they are named like credentials."""
    output = definition.output

    def is_masked(path: tuple[str, ...]) -> bool:
        # Ask the tool's masker, since only the masker knows what `reveal` lets through.
        sample: Any = "x1" * MIN_TOKEN_LENGTH
        for name in reversed(path):
            sample = {name: sample}
        return bool(definition.redaction.redactor().masker.value(sample) != sample)

    schema = output.result_schema
    paths = (field.path for field in declared_fields(schema, schema.get("$defs", {})) if field.path)
    return [".".join(path) for path in paths if is_credential_name(path[-1]) and is_masked(path)]


def _tool_entry(definition: Definition, tool_list: ToolList | None) -> Entry:
    """Returns the entry for a caller who sees only tools. It omits hidden fields and fixed arguments."""
    members = _tool_members(definition, tool_list)
    visible = members.keys() & {"tool", "searchable", "confirm", "edit", "credentials"}
    return _route_entry(definition.operation, is_procedure=False) | {
        "title": definition.title,
        "description": definition.description,
        "input": definition.input_schema,
        "output": definition.output.result_schema,
        **{name: members[name] for name in sorted(visible)},
    }


def _app_cookies(scope: Scope) -> list[bytes]:
    """Returns the request's cookies as sorted `name=value` pairs, without the cookies of the sign-in pages."""
    pairs = (pair.strip() for name, line in scope["headers"] if name == b"cookie" for pair in line.split(b";"))
    return sorted(pair for pair in pairs if pair and not _SIGN_IN_COOKIE.match(pair))
