"""How cost grows with the size of a batch, the number of routes and the number of calls."""

import gc
import itertools
import resource
import sys
import time
from functools import partial
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from pydantic import create_model

from fastapi_toa import include_toa
from fastapi_toa.cli.loading import run_lifespan
from fastapi_toa.testing import LocalIssuer

from . import apps
from .apps import LEGACY, MODERN, Request, mcp_request, message, procedure_call, tool_call
from .in_process import function_calls, interleaved, send


async def batch(rounds: int) -> dict[str, float]:
    app, read = apps.ours(), message("slow.GET", {})
    jobs = {"one": partial(send, app, Request("/rpc", read)), "eight": partial(send, app, Request("/rpc", [read] * 8))}
    return await interleaved(jobs, rounds, clock=time.perf_counter)


def large_app(routes: int) -> FastAPI:
    """The hard case for a listing: every route has a guard and a model that no other shares."""
    app = FastAPI()
    for number in range(routes):

        async def own_guard(user: Annotated[str, Depends(apps.current_user)]) -> None:
            if user != "alice":
                raise HTTPException(403)

        model = create_model(f"Order{number}", __base__=apps.Order)
        options = {"operation_id": f"t{number}", "response_model": model, "dependencies": [Depends(own_guard)]}
        app.get(f"/r{number}/{{id}}", **options)(get_order_as_dict)
    return app


async def get_order_as_dict(id: int):
    return {"id": id, "customer": "alice", "total_cents": 4500}


async def routes(counts: tuple[int, ...], rounds: int, turn: float) -> tuple[dict[str, float], dict[str, int]]:
    """The seconds and the function calls that each job takes."""
    start_ups, calls = {}, []
    listings = {"trivial": partial(send, apps.plain(), Request("/orders/7"))}
    for count in counts:
        app, last = large_app(count), count - 1
        toa = include_toa(app, procedures=True, tools=lambda operation: True)

        async def read_routes(toa=toa) -> None:
            toa.refresh()

        start_ups[f"start-up {count}"] = read_routes
        for name, request in [
            ("/discovery", Request("/discovery")),
            ("tools/list", mcp_request("tools/list", {}, MODERN)),
        ]:
            request.expect = b'"t%d"' % last
            listings[f"{name} {count}"] = partial(send, app, request)
        requests = {
            "REST": Request(f"/r{last}/7"),
            "procedure": procedure_call(f"r{last}._id.GET"),
            "tool": tool_call(MODERN, f"t{last}"),
        }
        calls.append({f"{name} {count}": partial(send, app, request) for name, request in requests.items()})
    # Long turns, so that small and large apps meet the garbage collector alike.
    plan = [(start_ups, rounds // 4 + 1, turn * 2), (listings, rounds // 4 + 1, turn)]
    # Single calls by turns, since our share is a small difference between two large times.
    plan += [(jobs, rounds * 100, 0) for jobs in calls]
    seconds, work = {}, {}
    for jobs, turns, length in plan:
        seconds |= await interleaved(jobs, turns, length)
        work |= {name: await function_calls(job) for name, job in jobs.items()}
    return seconds, work


async def memory(issuer: LocalIssuer, calls: int) -> list[tuple[int, float, int]]:
    """(calls so far, peak resident MiB, blocks that Python holds), after each fifth of the calls."""
    app, samples = apps.ours_with_oauth(), []

    def mixed():
        for number in itertools.count():
            token = issuer.token(f"user-{number}")
            yield tool_call(MODERN, token=token)
            yield tool_call(LEGACY, token=token)
            yield procedure_call(token=f"wrong-{number}", expect=b"unauthorized")
            yield Request("/rpc", [message("orders._id.GET", {"id": number}), message(f"unknown-{number}", {})])
            if number % 20 == 0:
                yield mcp_request("tools/list", {}, MODERN if number % 40 else LEGACY, token=token, expect=b"get_order")
                yield tool_call(LEGACY, f"unknown-{number}", token=token, expect=b"unknown_tool")
                yield tool_call(MODERN, token=f"junk-{number}", expect=b"invalid_token")

    async with run_lifespan(app):
        for done, request in enumerate(itertools.islice(mixed(), calls), 1):
            await send(app, request)
            if done % (calls // 5) == 0:
                gc.collect()
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
                    2**20 if sys.platform == "darwin" else 1024
                )
                samples.append((done, peak, sys.getallocatedblocks()))
    return samples


async def lists(count: int, rounds: int, turn: float) -> tuple[dict[str, float], int]:
    """What each job costs in trivial REST calls, and the bytes of a list with only searchable routes."""
    listed, searchable = large_app(count), large_app(count)
    include_toa(listed, procedures=True, tools=lambda operation: True)
    include_toa(searchable, procedures=True, search=lambda operation: True)
    last = b'"t%d"' % (count - 1)
    # The query's first word is in every tool, which is the most work for the ranking.
    search = {"name": "search_tools", "arguments": {"query": f"get the order of r{count - 1}"}}
    jobs = {
        "trivial": partial(send, apps.plain(), Request("/orders/7")),
        "/discovery": partial(send, listed, Request("/discovery", expect=last)),
        "tools/list": partial(send, listed, mcp_request("tools/list", {}, MODERN, expect=last)),
        "search_tools": partial(send, searchable, mcp_request("tools/call", search, MODERN, expect=last)),
    }
    seconds = await interleaved(jobs, rounds, turn)
    short_list = await send(searchable, mcp_request("tools/list", {}, MODERN, expect=b"search_tools"))
    return {name: each / seconds["trivial"] for name, each in seconds.items()}, len(short_list)
