"""Runs the query in `pick` over rows that are already redacted. Knows no route or response. Start at `run.py`."""
