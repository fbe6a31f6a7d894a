"""CPU time for each call, with the app called as a server would call it and no network."""

import asyncio
import cProfile
import random
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from operator import truediv

from fastapi_toa.cli.loading import run_lifespan

from .apps import Request


async def send(app, request: Request) -> bytes:
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "scheme": "http",
        "method": request.method,
        "path": request.path,
        "raw_path": request.path.encode(),
        "root_path": "",
        "query_string": request.query,
        "headers": list(request.headers),
        "client": ("127.0.0.1", 1),
        "server": ("127.0.0.1", 80),
        "state": {},
    }
    unsent, reply = [{"type": "http.request", "body": request.body}], []

    async def receive():
        return unsent.pop() if unsent else await asyncio.Future()

    async def collect(message):
        reply.append(message.get("body", b""))

    await app(scope, receive, collect)
    body = b"".join(reply)
    if request.expect not in body:
        raise RuntimeError(f"Unexpected reply from {request.path}: {body[:300]!r}")
    return body


async def interleaved(
    jobs: dict[str, Callable[[], Awaitable]], rounds: int, seconds: float = 0.02, clock=time.process_time
) -> dict[str, float]:
    """Seconds for one run of each job. Jobs take turns in random order, so noise costs them all alike.

    A shared core changes speed from second to second. So each time counts as a multiple of the first job's time in
    the same round, and the median of those multiples is turned back into seconds.
    """
    samples = {name: [] for name in jobs}
    repeats = dict.fromkeys(jobs, 1)
    for _ in range(rounds + 3):
        for name, job in random.sample(list(jobs.items()), len(jobs)):
            began = clock()
            for _ in range(repeats[name]):
                await job()
            await asyncio.sleep(0)  # Work that a job left to the loop counts as its own.
            samples[name].append((clock() - began) / repeats[name])
            repeats[name] = max(1, round(seconds / samples[name][-1]))
    units = next(iter(samples.values()))[3:]
    unit = statistics.median(units)
    return {name: unit * statistics.median(map(truediv, times[3:], units)) for name, times in samples.items()}


async def function_calls(job: Callable[[], Awaitable]) -> int:
    """A measure of work that neither the garbage collector nor the processor's caches sway."""
    with cProfile.Profile() as profile:
        await job()
    return sum(entry.callcount for entry in profile.getstats())


async def measure(cases: dict[str, tuple], rounds: int) -> dict[str, float]:
    async with AsyncExitStack() as stack:
        apps = {build: build() for build, _ in cases.values()}
        for app in apps.values():
            await stack.enter_async_context(run_lifespan(app))
        jobs = {name: partial(send, apps[build], request) for name, (build, request) in cases.items()}
        return await interleaved(jobs, rounds)
