"""Finds out which routes a caller may call, by running their guards and no endpoint. Independent of any protocol.

- `survey.py` sends a request through the app's middleware, and stops that request before the router.
- `plan.py` finds each route's guards, and flattens them into steps.
- `runner.py` runs a route's steps, and `refusals.py` decides whether an exception is a refusal.
- `steps.py` runs one step, or reuses its result from an earlier route.
- `request.py` is the `Request` that guards get. It tracks what they read.
- `state.py` copies the request's state for each route, and `snapshot.py` detects changes to shared objects.
- `sessions.py` rolls back a guard's database writes.
"""
