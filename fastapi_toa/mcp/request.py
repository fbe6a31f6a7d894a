"""An MCP message, and the tests for whether it is plain.

A plain message is one that FastMCP would pass to a tool unchanged, so the direct lane may handle it. Nothing is
rejected here: any doubtful message goes to FastMCP, which validates it.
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
# The revision of a request with no version header. It is also the only revision with batches.
DEFAULT_VERSION = "2025-03-26"

_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_EMPTY_ANSWER = Answer()
_MESSAGE_KEYS = {"jsonrpc", "id", "method", "params"}
_CALL_KEYS = {"name", "arguments", "_meta"}
_MAX_META_BYTES = 4096


class McpRequest:
    """One MCP message, which may be any JSON value. A missing or mistyped part is read as empty.

    The message's id, `_meta` and revision are copied into `context`, so each message needs a context of its own.
    """

    def __init__(self, context: CallContext, message: Any) -> None:
        self.context = context
        self.outer = outer = context.outer
        self.message = message
        self._answer = _EMPTY_ANSWER
        self.version = outer.header(b"mcp-protocol-version")
        members = message if type(message) is dict else {}
        self.method, params = members.get("method"), members.get("params")
        self.params: dict[str, Any] = params if type(params) is dict else {}
        meta, name = self.params.get("_meta"), self.params.get("name")
        self.meta: dict[str, Any] = meta if type(meta) is dict else {}
        self.tool_name = name if self.method == "tools/call" and type(name) is str else None
        self.is_modern = VERSION_KEY in self.meta
        id_ = members.get("id")
        self.id: str | int | None = id_ if is_id(id_) else None
        context.request_id, context.meta = self.id, self.meta
        context.protocol_version = self.version or DEFAULT_VERSION

    @property
    def accepts_events(self) -> bool:
        return not self.context.in_batch and b"text/event-stream" in self.outer.headers.get(b"accept", b"").lower()

    @property
    def _accepts_output_schemas(self) -> bool:
        """False for Gemini CLI, which checks an error against the output schema and shows only the mismatch.

        Gemini CLI sends neither its name nor a revision. Any other client like that uses 2025-03-26, which has no
        output schemas.
        """
        return bool(self.version) or self.outer.header(b"user-agent") != "node"

    def for_client(self, definitions: list[Definition]) -> list[Definition]:
        """Returns the definitions as this client should see them in a list."""
        return (
            definitions
            if self._accepts_output_schemas
            else [definition.without_output_schema for definition in definitions]
        )

    def extract_answer(self) -> None:
        """Removes the answer to a confirmation from the message, because the SDK would reject an expired answer."""
        self._answer = Answer(self.params.pop("requestState", None), self.params.pop("inputResponses", None))

    @property
    def answer(self) -> Answer | None:
        """The message's answer to a confirmation, which may be empty. None if the client cannot show a form."""
        return self._answer if self._supports_forms() else None

    def _supports_forms(self) -> bool:
        capabilities = self.meta.get(_CAPABILITIES_KEY)
        modes = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
        if self.version not in MODERN_PROTOCOL_VERSIONS or not isinstance(modes, dict):
            return False
        # A client that lists no mode supports forms.
        return modes.get("form") is not None or modes.get("url") is None


def is_id(value: Any) -> bool:
    return type(value) is int or (type(value) is str and not jsontext.why_invalid(value))


def is_plain_call(request: McpRequest) -> bool:
    arguments = request.params.get("arguments", {})
    if request.message.keys() != _MESSAGE_KEYS or not request.params.keys() <= _CALL_KEYS:
        return False
    return type(arguments) is dict and not jsontext.why_invalid(arguments) and _is_well_formed(request, b"tools/call")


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
    if len(headers) != len(outer.scope["headers"]):  # A header is repeated.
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
    # A client sends the same `_meta` on every call, apart from the progress token, so cache its validation.
    constant_meta = meta | {"progressToken": 0} if "progressToken" in meta else meta
    try:
        text = to_json(constant_meta)
    except ValueError:
        return False
    return len(text) <= _MAX_META_BYTES and _is_valid_meta(text, version)


@functools.lru_cache(maxsize=256)
def _is_valid_meta(text: bytes, version: str) -> bool:
    params = {"name": "", "_meta": jsontext.parse(text)}
    try:
        validate_client_request("tools/call", version or HANDSHAKE_PROTOCOL_VERSIONS[-1], params)
    except ValueError:
        return False
    return not jsontext.why_invalid(params)
