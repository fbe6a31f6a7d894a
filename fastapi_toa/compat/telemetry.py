"""Every use of the non-public names of OpenTelemetry, and of FastAPI's support for it."""

import os
from typing import Any

from fastapi.applications import FastAPI
from opentelemetry import trace

from .fastapi import layers_of

_PROVIDER_IN_ENVIRONMENT = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ


def own_tracer(app: FastAPI) -> Any:
    """Returns the tracer that `instrument_app` or `FastAPI(telemetry=...)` gave to this app, if any."""
    if app.middleware_stack is None:
        app.middleware_stack = app.build_middleware_stack()
    for layer in layers_of(app.middleware_stack):
        if type(layer).__name__ == "OpenTelemetryMiddleware":
            return layer.tracer
    provider = getattr(app, "_telemetry", {}).get("tracer_provider")
    return provider and provider.get_tracer("fastapi_toa")


def may_have_global_tracer() -> bool:
    """Whether a global tracer may be set. `get_tracer_provider` is slow: with none set, it reads the environment."""
    return _PROVIDER_IN_ENVIRONMENT or getattr(trace, "_TRACER_PROVIDER", True) is not None
