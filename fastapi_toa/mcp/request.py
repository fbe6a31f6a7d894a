"""One MCP message, and whether it is plain: one that FastMCP would only pass on, so that we may answer it ourselves.

No message is judged here. Whatever is not surely plain goes to FastMCP, which has the last word.
"""

from __future__ import annotations

import functools
from typing import Any

from mcp_types.methods import validate_client_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from pydantic_core import to_json

from ..core import jsontext
from ..tools.catalog.definition import Definition
from ..tools.context import CallContext
from ..tools.tool_call import Answer

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
# The one revision with no version header, and the one with batches.
UNSTATED_VERSION = "2025-03-26"

_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_NO_ANSWER = Answer()
_MESSAGE_KEYS = {"jsonrpc", "id", "method", "params"}
_CALL_KEYS = {"name", "arguments", "_meta"}
_LONGEST_META = 4096


class McpRequest:
    """`message` is any JSON value. Its parts are empty where they are missing or of the wrong type."""

    def __init__(self, context: CallContext, message: Any) -> None:
        self.context = context
        self.outer = outer = context.outer
        self.message = message
        self._answer = _NO_ANSWER
        self.version = outer.header(b"mcp-protocol-version")
        self.method, params = (message.get("method"), message.get("params")) if type(message) is dict else (None, None)
        self.params: dict[str, Any] = params if type(params) is dict else {}
        meta, name = self.params.get("_meta"), self.params.get("name")
        self.meta: dict[str, Any] = meta if type(meta) is dict else {}
        self.tool_name = name if self.method == "tools/call" and type(name) is str else None
        self.is_modern = VERSION_KEY in self.meta
        id_ = message.get("id") if type(message) is dict else None
        self.id: str | int | None = id_ if is_id(id_) else None
        context.request_id, context.meta = self.id, self.meta
        context.protocol_version = self.version or UNSTATED_VERSION

    @property
    def accepts_events(self) -> bool:
        return not self.context.in_batch and b"text/event-stream" in self.outer.headers.get(b"accept", b"").lower()

    @property
    def _takes_output_schemas(self) -> bool:
        """Gemini CLI checks a refusal's JSON against the output schema, and then shows its model only the mismatch.

        It names neither itself nor a revision. Any other such client has 2025-03-26, which has no output schemas.
        """
        return bool(self.version) or self.outer.header(b"user-agent") != "node"

    def as_listed(self, definitions: list[Definition]) -> list[Definition]:
        return definitions if self._takes_output_schemas else [each.without_output_schema for each in definitions]

    def take_answer(self) -> None:
        """Takes the answer to our question out of the message, where the SDK would refuse a stale one."""
        self._answer = Answer(self.params.pop("requestState", None), self.params.pop("inputResponses", None))

    @property
    def answer(self) -> Answer | None:
        """What the message says to our question. None if its client can show no form."""
        return self._answer if self._shows_forms() else None

    def _shows_forms(self) -> bool:
        capabilities = self.meta.get(_CAPABILITIES_KEY)
        modes = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
        if self.version not in MODERN_PROTOCOL_VERSIONS or not isinstance(modes, dict):
            return False
        # A client that names no mode has forms.
        return modes.get("form") is not None or modes.get("url") is None


def is_id(value: Any) -> bool:
    return type(value) is int or (type(value) is str and not jsontext.flaw(value))


def is_plain_call(request: McpRequest) -> bool:
    arguments = request.params.get("arguments", {})
    if request.message.keys() != _MESSAGE_KEYS or not request.params.keys() <= _CALL_KEYS:
        return False
    return type(arguments) is dict and not jsontext.flaw(arguments) and _is_well_formed(request, b"tools/call")


def is_plain_list(request: McpRequest) -> bool:
    message = request.message
    if not message.keys() <= _MESSAGE_KEYS or type(message.get("params", {})) is not dict:
        return False
    return request.params.keys() <= {"_meta"} and _is_well_formed(request, b"tools/list")


def _is_well_formed(request: McpRequest, method: bytes) -> bool:
    message, outer, version = request.message, request.outer, request.version
    if message.get("jsonrpc") != "2.0" or request.id is None:
        return False
    headers = outer.headers
    if len(headers) != len(outer.scope["headers"]):  # One of them comes twice.
        return False
    if version in MODERN_PROTOCOL_VERSIONS:
        claimed = request.meta.get(VERSION_KEY), headers.get(b"mcp-method"), outer.header(b"mcp-name")
        if claimed != (version, method, request.tool_name or ""):
            return False
    elif VERSION_KEY in request.meta or (
        b"mcp-protocol-version" in headers and version not in HANDSHAKE_PROTOCOL_VERSIONS
    ):
        return False
    return "_meta" not in request.params or _is_plain_meta(request.params["_meta"], version)


def _is_plain_meta(meta: Any, version: str) -> bool:
    if type(meta) is not dict or "fastmcp" in meta or not is_id(meta.get("progressToken", 0)):
        return False
    # A client says the same of itself on every call, so the SDK's verdict on it is remembered.
    lasting = meta | {"progressToken": 0} if "progressToken" in meta else meta
    try:
        text = to_json(lasting)
    except ValueError:
        return False
    return len(text) <= _LONGEST_META and _is_valid_meta(text, version)


@functools.lru_cache(maxsize=256)
def _is_valid_meta(text: bytes, version: str) -> bool:
    params = {"name": "", "_meta": jsontext.parse(text)}
    try:
        validate_client_request("tools/call", version or HANDSHAKE_PROTOCOL_VERSIONS[-1], params)
    except ValueError:
        return False
    return not jsontext.flaw(params)
