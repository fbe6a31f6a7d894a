"""The confirm step: asks the user before a tool runs, with a question and a preview of the record."""
