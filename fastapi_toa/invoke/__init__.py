"""Calls an Operation with one in-process request, and reads the response. Independent of JSON-RPC and MCP."""
