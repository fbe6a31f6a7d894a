"""Asks the app who a user is, and which scopes the user may grant."""
