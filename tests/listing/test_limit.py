"""A survey with a limit goes down a ranking only as far as it must."""

import anyio
import pytest
from fastapi import Depends, FastAPI, HTTPException

from fastapi_toa.assembly import assembly_of
from fastapi_toa.http.request import OuterRequest
from tests.listing.test_listing import add, current_user
from tests.support.wire import record_requests, serve

pytestmark = pytest.mark.anyio


def add_ranked(app, number, ran, *, refuses=False):
    def check(user=Depends(current_user)):
        ran.append(number)
        if refuses:
            raise HTTPException(403)

    add(app, f"/r{number}", check)


async def first_allowed(app, ranking, limit):
    assembly = assembly_of(app)
    by_path = {operation.path: operation for operation in assembly.registry.current().served}
    scope = {"type": "http", "path": "/mcp", "headers": [(b"authorization", b"Bearer user")]}
    outer = OuterRequest(scope, anyio.sleep_forever, None)
    operations = [by_path[path] for path in ranking]
    access = await assembly.lister.survey(outer, outer.credentials(), operations, limit=limit)
    return [operation.path for operation in access.allowed]


async def test_guards_run_in_the_order_of_the_ranking_until_enough_allow(app):
    ran = []
    for number in range(20):
        add_ranked(app, number, ran, refuses=number % 2)
    seen = record_requests(app)
    serve(app)
    assert await first_allowed(app, [f"/r{number}" for number in reversed(range(20))], 3) == ["/r18", "/r16", "/r14"]
    assert (ran, len(seen)) == ([19, 18, 17, 16, 15, 14], 1)


async def test_only_the_mounts_and_prefixes_that_are_needed_are_surveyed(app):
    ran, mounted = [], FastAPI()
    for number in range(4):
        add_ranked(app, number, ran, refuses=number == 0)
        add_ranked(mounted, 10 + number, ran)
    app.mount("/m", mounted)
    seen = record_requests(app)
    serve(app, survey_prefixes=["/r3"])
    ranking = ["/r0", "/m/r10", "/r1", "/m/r11", "/r2", "/m/r12", "/r3"]
    assert await first_allowed(app, ranking, 2) == ["/m/r10", "/r1"]
    assert (ran, [path for _, path, _ in seen]) == ([0, 1, 2, 10], ["/discovery", "/m/discovery"])
