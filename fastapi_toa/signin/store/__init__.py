"""The sign-in store: a database of clients, grants, tokens, approvals, file links and activity."""
