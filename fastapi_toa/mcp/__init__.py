"""The MCP view. Simple tool calls and lists are handled directly, and all other messages go to FastMCP."""
