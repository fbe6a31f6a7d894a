"""The shape step: turns a route's response into the result of `tools/call`. Start at `steps.py`."""
