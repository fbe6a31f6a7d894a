"""`each`, by which one `call_write_tool` makes a call for each of several records."""
