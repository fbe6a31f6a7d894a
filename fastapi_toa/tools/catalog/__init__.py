"""Which tools there are, and what each one lists: its description, input schema and output schema."""
