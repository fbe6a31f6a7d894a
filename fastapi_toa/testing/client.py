"""A test client that speaks JSON-RPC and MCP to an app in process."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json
from starlette.testclient import TestClient
from starlette.types import ASGIApp

from ..assembly import assembly_of
from ..core.problems import ConfigurationError
from ..routes.table import fastapi_inside

# The first MCP revision in which a server without sessions can ask for confirmation.
_CONFIRMATION_REVISION = "2026-07-28"
_PAGE_MEMBERS = {"at", "matched", "offset", "returned"}


class RefusedError(Exception):
    """A call or a listing was refused. `problem` is the RFC 9457 document."""

    def __init__(self, problem: Mapping[str, Any]) -> None:
        self.problem = problem
        self.status: int | None = problem.get("status")
        self.code: str | None = problem.get("code")
        super().__init__(f"{self.status} {self.code}: {problem.get('detail')}")


class Client(TestClient):
    """A Starlette `TestClient` that also calls procedures and tools. REST calls work, and `with` runs the lifespan.

    `token` is sent as the bearer credential. `confirm` answers a tool that asks for confirmation: True, False, or a
    function that takes the question. With None, the client does not support confirmation. Other keywords are passed to
    `TestClient`.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        token: str | None = None,
        confirm: bool | Callable[[str], bool] | None = None,
        **options: Any,
    ) -> None:
        fastapi_app = fastapi_inside(app)
        assembly = fastapi_app and assembly_of(fastapi_app)
        if not assembly:
            raise ConfigurationError("Client needs a FastAPI app on which include_toa was called.")
        super().__init__(app, **options)
        self._settings = assembly.settings
        self.confirm = confirm
        if token:
            self.headers["authorization"] = f"Bearer {token}"

    def call(self, procedure: str, /, **arguments: Any) -> Any:
        """Calls a procedure and returns its result."""
        return self._send_message("rpc", procedure, arguments)

    def call_tool(self, name: str, /, **arguments: Any) -> Any:
        """Calls a tool. Returns the route's JSON value or text, or the content block of a binary response."""
        result = self._tool_result({"name": name, "arguments": arguments})
        block = result["content"][0] if result["content"] else {"text": ""}
        if result.get("isError"):
            raise RefusedError(_parse_object(block["text"]))
        if "structuredContent" in result:
            with suppress(ValueError):
                return from_json(block["text"])
        return block.get("text", block)

    def list_tools(self) -> dict[str, dict[str, Any]]:
        """Returns the definitions of the tools that are listed for this client, by name."""
        return {tool["name"]: tool for tool in self._send_message("mcp", "tools/list", {})["tools"]}

    def search(self, query: str, limit: int | None = None) -> list[dict[str, Any]]:
        """Returns what `search_tools` finds for this client, best first."""
        found: list[dict[str, Any]] = self.call_tool("search_tools", query=query, limit=limit)["tools"]
        return found

    def call_found(
        self,
        found: Mapping[str, Any],
        arguments: Mapping[str, Any] | None = None,
        *,
        fields: Sequence[str] = (),
        pick: Mapping[str, Any] | None = None,
        each: Sequence[Mapping[str, Any]] | None = None,
    ) -> Any:
        """Calls an entry of `search` as a model would: through `call_read_tool` or `call_write_tool`.

        With `each`, a write is made once for each entry, and the result is `{"results": [...]}`.
        """
        call_through = "call_read_tool" if found["read_only"] else "call_write_tool"
        options: dict[str, Any] = {"fields": list(fields)}
        if pick:
            options["pick"] = dict(pick)
        if each is not None:
            options["each"] = [dict(entry) for entry in each]
        return self.call_tool(call_through, name=found["name"], arguments=dict(arguments or {}), **options)

    def pages(
        self,
        tool: str | Mapping[str, Any],
        arguments: Mapping[str, Any] | None = None,
        *,
        fields: Sequence[str] = (),
        pick: Mapping[str, Any] | None = None,
    ) -> Iterator[Any]:
        """Yields each page of a result as a model gets it, following `_page.next_offset`. A small result is one page.

        `tool` is the name of a tool with `pick=True`, or an entry of `search`.
        """
        while True:
            if isinstance(tool, str):
                tool_arguments = dict(arguments or {})
                if fields:
                    tool_arguments["fields"] = list(fields)
                if pick:
                    tool_arguments["pick"] = dict(pick)
                result = self.call_tool(tool, **tool_arguments)
            else:
                result = self.call_found(tool, arguments, fields=fields, pick=pick)
            yield result
            page = _page_info(result)
            if not page or not page["returned"] or page.get("next_offset") is None:
                return
            pick = {**(pick or {}), "at": page["at"], "offset": page["next_offset"]}

    def _tool_result(self, params: dict[str, Any]) -> Any:
        if self.confirm is None:
            return self._send_message("mcp", "tools/call", params)
        headers = {
            "mcp-protocol-version": _CONFIRMATION_REVISION,
            "mcp-method": "tools/call",
            "mcp-name": params["name"],
        }
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": _CONFIRMATION_REVISION,
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        }
        result = self._send_message("mcp", "tools/call", params, headers)
        if question := result.get("inputRequests", {}).get("confirm"):
            is_confirmed = self.confirm(question["params"]["message"]) if callable(self.confirm) else self.confirm
            answer = {"action": "accept", "content": {"confirm": True}} if is_confirmed else {"action": "decline"}
            params |= {"requestState": result.get("requestState"), "inputResponses": {"confirm": answer}}
            result = self._send_message("mcp", "tools/call", params, headers)
        if "content" not in result:
            raise RefusedError({"code": "input_required", "detail": "The tool asks for input that Client cannot send."})
        return result

    def _send_message(
        self, view: str, method: str, params: dict[str, Any], headers: dict[str, str] | None = None
    ) -> Any:
        path = getattr(self._settings, view)
        if path is None:
            raise ConfigurationError(f"include_toa was given {view}=None, so there is nothing to call.")
        response = self.post(
            path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers=headers
        )
        body = _parse_object(response.text)
        if "jsonrpc" not in body:
            raise RefusedError({"status": response.status_code, **body})
        if error := body.get("error"):
            raise RefusedError(error.get("data") or {"detail": error["message"]})
        return body["result"]


def _page_info(result: Any) -> dict[str, Any] | None:
    """Returns the server's `_page`. If the route has its own `_page`, the server's name has more underscores."""
    if not isinstance(result, dict):
        return None
    names = [name for name in result if re.fullmatch("_+page", name)]
    page = result[max(names, key=len)] if names else None
    return page if isinstance(page, dict) and page.keys() >= _PAGE_MEMBERS else None


def _parse_object(text: str) -> dict[str, Any]:
    """Parses a JSON object. Any other text becomes the `detail` of a problem."""
    with suppress(ValueError):
        if isinstance(document := from_json(text), dict):
            return document
    return {"detail": text}
