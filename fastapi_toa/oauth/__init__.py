"""The MCP endpoint as an OAuth resource. `caller` and `settings` import no OAuth library."""
