"""Makes the MCP endpoint an OAuth protected resource. `settings` and `gate` import no OAuth library."""
