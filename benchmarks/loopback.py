"""Throughput and latency under one uvicorn worker, loaded from this process over loopback."""

import asyncio
import random
import re
import statistics
import sys
import time
from contextlib import ExitStack

from example_app.demo import processes

from .apps import Request

CONNECTIONS = 16


async def connection(port: int, request: Request, seconds: float) -> list[float]:
    """Sends one request after another. Bare sockets, since an HTTP client would cost more than the server."""
    head = b"".join(b"%b: %b\r\n" % header for header in request.headers)
    raw = f"{request.method} {request.path} HTTP/1.1\r\n".encode() + head + b"\r\n" + request.body
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    latencies, deadline = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < deadline:
        writer.write(raw)
        length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
        reply = await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"\r\n0\r\n\r\n"))
        latencies.append(time.perf_counter() - began)
        if request.expect not in reply:
            raise RuntimeError(f"Unexpected reply from {request.path}: {reply[:300]!r}")
    writer.close()
    return latencies


async def measure(cases: dict[str, tuple], rounds: int) -> dict[str, tuple[float, float, float]]:
    """Calls a second on many connections; then the median and 99th percentile on one. Turns are in random order."""
    ports = {}
    rates, latencies = {name: [] for name in cases}, {name: [] for name in cases}
    with ExitStack() as stack:
        for build in {build for build, _ in cases.values()}:
            port = ports[build] = processes.free_port()
            options = ["--factory", "--port", str(port), "--log-level", "warning"]
            command = [sys.executable, "-m", "uvicorn", f"benchmarks.apps:{build.__name__}", *options]
            stack.enter_context(processes.server(command, port))
        for is_warm in [False] + [True] * rounds:
            for name, (build, request) in random.sample(list(cases.items()), len(cases)):
                began = time.perf_counter()
                loaded = await asyncio.gather(*(connection(ports[build], request, 0.5) for _ in range(CONNECTIONS)))
                rate = sum(map(len, loaded)) / (time.perf_counter() - began)
                alone = await connection(ports[build], request, 0.5)
                if is_warm:
                    rates[name].append(rate)
                    latencies[name] += alone
    return {
        name: (statistics.median(rates[name]), statistics.median(times), statistics.quantiles(times, n=100)[98])
        for name, times in latencies.items()
    }
