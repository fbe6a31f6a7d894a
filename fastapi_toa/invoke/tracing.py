"""Creates an OpenTelemetry span for each call, if the app has a tracer."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from fastapi.applications import FastAPI
from opentelemetry import baggage, context, propagate, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from ..compat import telemetry as telemetry_compat
from ..core.problems import Header, Problem, excerpt
from ..http.request import OuterRequest
from ..routes.operation import Operation
from .request import CallKind
from .response import RouteResult


class Tracing:
    """Finds the app's own tracer, or else the global tracer, which may be set at any time."""

    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._global_tracer: Tracer | None = None

    @cached_property
    def _app_tracer(self) -> Tracer | None:
        tracer: Tracer | None = telemetry_compat.own_tracer(self._app)
        return tracer

    def tracer(self) -> Tracer | None:
        if tracer := self._app_tracer or self._global_tracer:
            return tracer
        if not telemetry_compat.may_have_global_tracer():
            return None
        provider = trace.get_tracer_provider()
        if not isinstance(provider, trace.ProxyTracerProvider):
            self._global_tracer = provider.get_tracer("fastapi_toa")
        return self._global_tracer


def describe_call(
    call_kind: CallKind, operation: Operation, request_id: str | float | None, protocol_version: str | None
) -> tuple[str, dict[str, str]]:
    """Returns a span's name and attributes, following OpenTelemetry's conventions for MCP and JSON-RPC."""
    name = operation.tool.name if call_kind == "mcp" and operation.tool else operation.procedure
    attributes = {"toa.form": call_kind, "http.request.method": operation.method, "http.route": operation.path}
    if call_kind == "mcp":
        attributes |= {
            "mcp.method.name": "tools/call",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
        }
        if protocol_version:
            attributes["mcp.protocol.version"] = excerpt(protocol_version)
    elif call_kind == "rpc":
        attributes |= {"rpc.system.name": "jsonrpc", "rpc.method": name, "jsonrpc.protocol.version": "2.0"}
    if request_id is not None:
        attributes["jsonrpc.request.id"] = excerpt(str(request_id))
    return name, attributes


@contextmanager
def call_span(
    tracer: Tracer, name: str, attributes: Mapping[str, str], outer: OuterRequest, meta: Mapping[str, object]
) -> Iterator[Span]:
    """Starts a call's span, and makes the span and the caller's baggage current."""
    caller_context = propagate.extract(_carrier(outer, meta))
    caller_span = trace.get_current_span(caller_context).get_span_context()
    current_span = trace.get_current_span().get_span_context()
    already_joined = current_span.is_valid and (
        not caller_span.is_valid or caller_span.trace_id == current_span.trace_id
    )
    parent = context.get_current()
    if not already_joined:
        parent = trace.set_span_in_context(trace.get_current_span(caller_context), parent)
    for key, value in baggage.get_all(caller_context).items():
        parent = baggage.set_baggage(key, value, parent)
    kind = SpanKind.INTERNAL if already_joined else SpanKind.SERVER
    token = context.attach(parent)
    try:
        with tracer.start_as_current_span(
            name, kind=kind, attributes={**attributes, **_connection_attributes(outer)}
        ) as span:
            yield span
    finally:
        context.detach(token)


def _carrier(outer: OuterRequest, meta: Mapping[str, object]) -> dict[str, str]:
    """The caller's trace context, from the headers and from `_meta`, where MCP clients put it."""
    carrier = {name.decode("latin-1"): value.decode("latin-1") for name, value in outer.headers.items()}
    in_meta = {
        key: value for key in ("traceparent", "tracestate", "baggage") if isinstance(value := meta.get(key), str)
    }
    if "baggage" in carrier and "baggage" in in_meta:
        in_meta["baggage"] = f"{carrier['baggage']},{in_meta['baggage']}"
    return carrier | in_meta


def _connection_attributes(outer: OuterRequest) -> dict[str, str | int]:
    version = outer.scope.get("http_version", "1.1")
    attributes: dict[str, str | int] = {
        "network.protocol.name": "http",
        "network.protocol.version": version,
        "network.transport": "quic" if version == "3" else "tcp",
    }
    if client := outer.scope.get("client"):
        attributes |= {"client.address": client[0], "client.port": client[1]}
    return attributes


def with_current_trace(headers: list[Header]) -> list[Header]:
    """Sets the current span as the parent in the headers, where FastAPI's own telemetry reads it."""
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    trace_headers = {name.lower().encode(): value.encode() for name, value in carrier.items()}
    return [*(header for header in headers if header[0] not in trace_headers), *trace_headers.items()]


def record_outcome(
    span: Span, call_kind: CallKind, outcome: RouteResult | Problem, error_code: Callable[[Problem], int] | None
) -> None:
    span.set_attribute("http.response.status_code", outcome.status)
    if not isinstance(outcome, Problem):
        return
    span.set_attribute("toa.problem", outcome.code)
    if error_code:
        # The conventions renamed `rpc.response.status_code`, which the MCP SDK still writes.
        names = ("error.type", "rpc.status_code", "rpc.response.status_code")
        span.set_attributes(dict.fromkeys(names, str(error_code(outcome))))
    else:
        span.set_attribute("error.type", "tool_error" if call_kind == "mcp" else str(outcome.status))
    # As in an HTTP server's span, a 4xx is not an error.
    if outcome.status >= 500:
        span.set_status(StatusCode.ERROR)
