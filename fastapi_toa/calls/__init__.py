"""Runs Operations as in-process requests, and surveys what a caller may run. Knows no wire protocol."""
