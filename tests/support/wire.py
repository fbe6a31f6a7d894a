"""The wire formats, written out by hand so that tests do not lean on the package's own client."""

import json
from dataclasses import dataclass
from typing import Any

import jsonschema_rs
from fastapi.testclient import TestClient

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
JSON = {"content-type": "application/json"}


def request(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method} | ({} if params is None else {"params": params})


def mcp_request(method, params=None, version=MODERN, meta=None):
    """The keywords of a POST."""
    params, headers = dict(params or {}), {"accept": "application/json, text/event-stream"}
    if version:
        headers["mcp-protocol-version"] = version
    if version == MODERN:
        meta = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {},
        } | (meta or {})
        headers["mcp-method"] = method
        if "name" in params:
            headers["mcp-name"] = params["name"]
    if meta:
        params["_meta"] = meta
    return {"json": request(method, params), "headers": headers}


def messages_in(reply):
    if not reply.headers.get("content-type", "").startswith("text/event-stream"):
        return [reply.json()] if reply.content else []
    return [json.loads(line[5:]) for line in reply.content.splitlines() if line.startswith(b"data:")]


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@dataclass
class Outcome:
    value: Any = None
    problem: dict | None = None

    @property
    def status(self):
        return self.problem["status"] if self.problem else 200


class Wire:
    """Calls in each form, over a TestClient or an HTTP client."""

    def __init__(self, http, prefix="", toa=None):
        self.http = http
        self.toa = toa
        self.prefix = prefix

    def rpc(self, method, params=None, **options):
        return self.http.post(f"{self.prefix}/rpc", json=request(method, params), **options)

    def batch(self, *calls, **options):
        members = [request(*call, id=index) for index, call in enumerate(calls)]
        return self.http.post(f"{self.prefix}/rpc", json=members, **options)

    def mcp(self, method, params=None, *, version=MODERN, meta=None, headers=None, query=None):
        post = mcp_request(method, params, version, meta)
        headers = post["headers"] | (headers or {})
        return self.http.post(f"{self.prefix}/mcp", json=post["json"], headers=headers, params=query)

    def tool_reply(self, name, arguments=None, **options):
        return self.mcp("tools/call", {"name": name, "arguments": arguments or {}}, **options)

    def tool_result(self, name, arguments=None, **options):
        return messages_in(self.tool_reply(name, arguments, **options))[-1]["result"]

    def procedure(self, method, params=None, **options):
        reply = self.rpc(method, params, **options).json()
        return Outcome(reply["result"]) if "result" in reply else Outcome(problem=reply["error"]["data"])

    def tool(self, name, arguments=None, **options):
        result = self.tool_result(name, arguments, **options)
        text = result["content"][0]["text"]
        if result["isError"]:
            assert "structuredContent" not in result
            return Outcome(problem=json.loads(text))
        return Outcome(json.loads(text) if "structuredContent" in result else text)

    def both(self, procedure, tool, arguments=None, **options):
        """The outcome, which must be the same in both forms."""
        outcome = self.procedure(procedure, arguments, **options)
        assert self.tool(tool, arguments, **options) == outcome
        return outcome

    def tools(self, **options):
        listed = self.mcp("tools/list", **options).json()["result"]["tools"]
        for tool in listed:
            assert_portable(tool["inputSchema"])
            assert_portable(tool.get("outputSchema", {"type": "object"}))
        return {tool["name"]: tool for tool in listed}

    def listed(self, headers=None, query=None):
        """The procedures that are listed for the caller, on which all views must agree."""
        routes = self.http.get(f"{self.prefix}/discovery", headers=headers, params=query).json()["routes"]
        entries = [entry for methods in routes.values() for entry in methods.values()]
        openrpc = self.http.post(f"{self.prefix}/rpc", json=request("rpc.discover"), headers=headers, params=query)
        names = {entry["procedure"] for entry in entries}
        assert {method["name"] for method in openrpc.json()["result"]["methods"]} == names
        assert self.tools(headers=headers, query=query).keys() == {entry["tool"] for entry in entries} - {None}
        return names


def serve(app, **settings):
    """Every route as a procedure and as a tool, with no lifespan running."""
    return Wire(TestClient(app), toa=app.include_toa(**{"tools": lambda operation: True} | settings))


def assert_portable(schema):
    jsonschema_rs.meta.validate(schema)
    assert schema["type"] == "object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    pending = [schema]
    while pending:
        node = pending.pop()
        assert isinstance(node, dict)
        assert not node.keys() & {"discriminator", "nullable", "example", "xml"}
        assert node.get("type") != "array" or "items" in node
        assert "$ref" not in node or node["$ref"].removeprefix("#/$defs/") in schema["$defs"]
        pending += [*node.get("properties", {}).values(), *node.get("$defs", {}).values()]
        pending += [child for keyword in ("anyOf", "oneOf", "allOf", "prefixItems") for child in node.get(keyword, ())]
        pending += [node["items"]] if "items" in node else []


def record_requests(app):
    """Adds a middleware that notes (method, path, form) of all that it sees."""
    seen = []

    def middleware(inner):
        async def recorder(scope, receive, send):
            if scope["type"] == "http":
                seen.append((scope["method"], scope["path"], scope.get("toa")))
            await inner(scope, receive, send)

        return recorder

    app.add_middleware(middleware)
    return seen
