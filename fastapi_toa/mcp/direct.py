"""The direct lane: answers a plain, well-formed `tools/call` of a route without FastMCP's engine.

It never judges a message. Whatever it is not sure of goes to the engine, which has the last word.
"""

from collections.abc import Mapping
from typing import Any

from mcp_types.methods import validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from .. import jsontext
from ..problems import Header
from .definitions import Definition
from .visit import Visit

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"

_MESSAGE_KEYS = {"jsonrpc", "id", "method", "params"}
_PARAM_KEYS = {"name", "arguments", "_meta"}
_EVENT_STREAM: list[Header] = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def plain_call(visit: Visit) -> Definition | None:
    """The tool that this message calls, if the engine would only call it too."""
    name = visit.tool_name
    if name is None:
        return None
    message, params, envelope = visit.message, visit.params, visit.envelope
    if message.keys() != _MESSAGE_KEYS or message["jsonrpc"] != "2.0" or type(message["id"]) not in (int, str):
        return None
    if not params.keys() <= _PARAM_KEYS or type(params.get("arguments", {})) is not dict or "fastmcp" in visit.meta:
        return None
    # A header that comes twice.
    if len(envelope.headers) != len(envelope.scope["headers"]):
        return None
    version = envelope.header(b"mcp-protocol-version")
    if version in MODERN_PROTOCOL_VERSIONS:
        claimed = visit.meta.get(VERSION_KEY), envelope.header(b"mcp-method"), envelope.header(b"mcp-name")
        if claimed != (version, "tools/call", name):
            return None
    elif version not in HANDSHAKE_PROTOCOL_VERSIONS and b"mcp-protocol-version" in envelope.headers:
        return None
    if "_meta" in params and not _has_valid_meta(params, version):
        return None
    return visit.toolbox.get(name)


def _has_valid_meta(params: Mapping[str, Any], version: str) -> bool:
    meta = params["_meta"]
    if type(meta) is not dict or type(meta.get("progressToken", 0)) not in (int, str):
        return False
    try:
        validate_client_request("tools/call", version or HANDSHAKE_PROTOCOL_VERSIONS[-1], params)
    except ValueError:
        return False
    return True


def accepts_events(visit: Visit) -> bool:
    return not visit.in_batch and "text/event-stream" in visit.envelope.header(b"accept").lower()


class DirectCall:
    """Answers with one JSON object, unless there is progress to report first."""

    def __init__(self, visit: Visit, server_info: Mapping[str, str]) -> None:
        self._visit = visit
        self._server_info = server_info
        self._streaming = False

    async def run(self, definition: Definition) -> None:
        arguments = self._visit.params.get("arguments", {})
        await self._visit.call_tool(definition, arguments, self._deliver, self._progress)

    async def _deliver(self, result: dict[str, Any], headers: list[Header]) -> None:
        if VERSION_KEY in self._visit.meta:
            result["resultType"] = "complete"
            result["_meta"] = {"io.modelcontextprotocol/serverInfo": self._server_info}
        response = {"jsonrpc": "2.0", "id": self._visit.message["id"], "result": result}
        if self._streaming:
            await self._send_event(response, more=False)
        else:
            await self._visit.envelope.reply_json(response, headers)

    async def _progress(self, count: int, text: str) -> None:
        if not accepts_events(self._visit):
            return
        if not self._streaming:
            self._streaming = True
            await self._visit.envelope.send({"type": "http.response.start", "status": 200, "headers": [*_EVENT_STREAM]})
        params = {"progressToken": self._visit.meta["progressToken"], "progress": count, "message": text}
        await self._send_event({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}, more=True)

    async def _send_event(self, message: dict[str, Any], *, more: bool) -> None:
        event = b"event: message\r\ndata: %b\r\n\r\n" % jsontext.encode(message)
        await self._visit.envelope.send({"type": "http.response.body", "body": event, "more_body": more})
