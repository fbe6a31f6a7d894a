"""The view in the chat (MCP Apps): the HTML document in which a host shows the results of `show_result`."""
