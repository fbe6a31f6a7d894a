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
from ..tools.catalog.tool_list import ReadToolList, ToolList, rules_of
from .explorer import Explorer

logger = logging.getLogger("fastapi_toa")

_VARY = (b"vary", b"Accept")
_SIGN_IN_COOKIE = re.compile(rb"(__Host-)?toa_")
_WHY_ONLY_TOOLS = (
    "Until include_toa is given procedures=, procedures and the other routes are served only to the app's own machine."
)

Entry = dict[str, Any]


class DiscoveryView:
    """Gives a browser the explorer, and any other client JSON. One who may not use `/rpc` is shown only the tools."""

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
            return await self._send_page(outer, names_login=with_procedures)
        operations = self._known_to(outer.scope, self._registry.current().served)
        try:
            access = await self._lister.survey(outer, outer.credentials(), operations)
        except Problem as problem:
            return await outer.refuse(problem, [PRIVATE, _VARY])
        tool_list = await self._tool_list(access.allowed)
        routes: dict[str, dict[str, Entry]] = {}
        for operation, entry in self._entries(outer.scope, access.allowed, tool_list).items():
            routes.setdefault(operation.path, {})[operation.method] = entry
        document: dict[str, Any] = {"routes": routes}
        if tool_list:
            document["tool_list"] = {"tools": len(tool_list.entries), "bytes": tool_list.list_bytes}
        if self._settings.rpc and not with_procedures:
            document["procedures_not_chosen"] = _WHY_ONLY_TOOLS
        if _app_cookies(outer.scope):
            # The explorer cannot see an HttpOnly cookie, and must show that one is in force.
            document["cookies"] = True
        return await outer.reply_json(document, [PRIVATE, _VARY])

    def options_view(self, scope: Scope) -> View | None:
        """The view for an OPTIONS request that the app's router would answer with 405."""
        if {b"origin", b"access-control-request-method"} <= {name for name, _ in scope["headers"]}:
            return None
        catalog = self._registry.current()
        own = catalog.routes.resolve(scope)
        # Static files mounted at the root take every request that is left, only to answer 405.
        if own and not isinstance(getattr(own.route, "app", None), StaticFiles):
            return None
        found = (catalog.routes.resolve({**scope, "method": method}) for method in catalog.methods)
        at_path = (
            catalog.served_at[node, method]
            for node, method in zip(found, catalog.methods, strict=True)
            if node and (node, method) in catalog.served_at
        )
        operations = self._known_to(scope, at_path)
        return partial(self._options, operations) if operations else None

    async def _options(self, operations: list[Operation], outer: OuterRequest) -> None:
        try:
            access = await self._lister.survey(outer, outer.credentials(), operations)
        except Problem as problem:
            return await outer.refuse(problem, [PRIVATE])
        tool_list = await self._tool_list(access.allowed) if access.allowed else None
        entries = self._entries(outer.scope, access.allowed, tool_list)
        if not entries:
            challenges = (each.problem for each in access.refused.values() if each.problem.status == 401)
            forbidden = Problem(403, "No method of this resource is open to you.")
            return await outer.refuse(next(challenges, forbidden), [PRIVATE])
        by_method = {operation.method: entry for operation, entry in entries.items()}
        allow = ", ".join([*by_method, "OPTIONS"]).encode()
        return await outer.reply_json(by_method, [(b"allow", allow), PRIVATE])

    async def _send_page(self, outer: OuterRequest, *, names_login: bool) -> None:
        # By this the page notices a change of user. It is far too short to stand in for the cookies.
        digest = hashlib.sha256(b";".join(_app_cookies(outer.scope))).hexdigest()[:8]
        headers = [*self._explorer.headers, (b"toa-cookie-digest", digest.encode()), PRIVATE, _VARY]
        page = self._explorer.page_with_login if names_login else self._explorer.page
        await outer.reply(200, page, headers, b"text/html; charset=utf-8")

    def _known_to(self, scope: Scope, operations: Iterable[Operation]) -> list[Operation]:
        """Those of which this request may learn, if their guards agree."""
        with_procedures = self._settings.serves_procedures_to(scope)
        return [operation for operation in operations if with_procedures or operation.tool]

    async def _tool_list(self, operations: list[Operation]) -> ToolList | None:
        if self._read_tool_list is None:
            return None
        try:
            return await self._read_tool_list(operations)
        except Exception:
            # A mounted server that is down must not take the procedures with it.
            logger.exception("Listing the tools of toa.mcp failed, so discovery shows them as they are declared.")
            return None

    def _entries(self, scope: Scope, operations: list[Operation], tool_list: ToolList | None) -> dict[Operation, Entry]:
        catalog = self._registry.current()
        declared = ((each, Definition(each, each.tool, catalog.readers)) for each in operations if each.tool)
        definitions = tool_list.routes if tool_list else dict(declared)
        if not self._settings.serves_procedures_to(scope):
            return {each: _tool_entry(definitions[each], tool_list) for each in operations if each in definitions}
        entries = {each: _route_entry(each, is_procedure=each.procedure in catalog.procedures) for each in operations}
        for operation, entry in entries.items():
            if operation in definitions:
                entry |= _tool_members(definitions[operation], tool_list)
            elif operation.left_out:
                entry["left_out"] = operation.left_out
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
    """What a route's entry says of its tool."""
    operation, tool = definition.operation, definition.tool
    is_listed = definition.name in tool_list.entries if tool_list else tool.listed
    members: Entry = {"tool": definition.name, **rules_of(tool, is_listed=is_listed)}
    if definition.is_edit:
        members["edit"] = True
    if credentials := _credential_fields(definition):
        members["credentials"] = credentials
    if renames := {each.name: each.tool_name for each in operation.signature.arguments if each.name != each.tool_name}:
        members["tool_arguments"] = renames
    # Only where it cannot be read off `input`. For every tool, it would double the document.
    has_own_input = definition.input_schema.get("properties", {}).keys() != operation.signature.by_tool_name.keys()
    if has_own_input or definition.is_edit or (tool_list and operation in tool_list.transformed):
        members["tool_input"] = definition.input_schema
    return members


def _credential_fields(definition: Definition) -> list[str]:
    """The declared fields of the result in which a model gets `[hidden]` for a credential, because of their names."""
    output = definition.output

    def is_masked(path: tuple[str, ...]) -> bool:
        # The tool's own masker is asked, since it alone knows what `reveal` lets through.
        sample: Any = "x" * MIN_TOKEN_LENGTH
        for name in reversed(path):
            sample = {name: sample}
        return bool(definition.redaction.redactor().masker.value(sample) != sample)

    schema = output.result_schema
    paths = (field.path for field in declared_fields(schema, schema.get("$defs", {})) if field.path)
    return [".".join(path) for path in paths if is_credential_name(path[-1]) and is_masked(path)]


def _tool_entry(definition: Definition, tool_list: ToolList | None) -> Entry:
    """An entry for a caller who gets only tools. Like a model, it learns of no hidden field or fixed argument."""
    members = _tool_members(definition, tool_list)
    told = members.keys() & {"tool", "searchable", "confirm", "edit", "credentials"}
    return _route_entry(definition.operation, is_procedure=False) | {
        "title": definition.title,
        "description": definition.description,
        "input": definition.input_schema,
        "output": definition.output.result_schema,
        **{name: members[name] for name in sorted(told)},
    }


def _app_cookies(scope: Scope) -> list[bytes]:
    """The request's cookies as sorted `name=value` pairs, but for those of our sign-in pages."""
    pairs = (pair.strip() for name, line in scope["headers"] if name == b"cookie" for pair in line.split(b";"))
    return sorted(pair for pair in pairs if pair and not _SIGN_IN_COOKIE.match(pair))
