"""Anonymous requests leave the store and memory bounded. `TOA_FLOOD=100000` runs it against the real bound."""

import asyncio
import gc
import os
import sys

import pytest

from fastapi_toa.signin.store import clients
from tests.support.signin import CALLBACK, rows_in

COUNT = int(os.environ.get("TOA_FLOOD", "240"))
AT_ONCE = 8


@pytest.mark.timeout(180 + COUNT // 10)
def test_a_flood_is_bounded_and_pushes_out_no_client_with_a_grant(make, store, monkeypatch, clock):
    """The clock stands still, so nothing leaves by expiring, and a form outlasts a long run."""
    bound = min(clients.MAX_UNUSED_CLIENTS, COUNT // 4)
    monkeypatch.setattr(clients, "MAX_UNUSED_CLIENTS", bound)
    site = make(store)
    connected, former, deciding, idle = site.connected(), site.connected("bob"), site.agent(), site.agent()
    asyncio.run(site.sign_in.revoke("bob"))
    page = deciding.consent()

    async def stranger(count):
        async with site.async_http() as http:
            for _ in range(count):
                registered = await http.post("/oauth/register", json={"redirect_uris": [CALLBACK]})
                http.cookies.clear()
                assert (await http.get(idle.address(client_id=registered.json()["client_id"]))).status_code == 200

    async def flood(count):
        await asyncio.gather(*(stranger(count // AT_ONCE) for _ in range(AT_ONCE)))

    def objects_after(count):
        asyncio.run(flood(count))
        gc.collect()
        return len(gc.get_objects()), sys.getallocatedblocks()

    before = rows_in(store)
    half, whole = objects_after(COUNT // 2), objects_after(COUNT // 2)
    after = rows_in(store)
    print(f"clients: {len(after['toa_clients'])}; objects and blocks: {half}, then {whole}")
    # Whatever a request left behind would be at least one object.
    assert whole[0] - half[0] < COUNT // 2
    # The standard library keeps a few thousand parsed URLs.
    assert whole[1] - half[1] < 5000
    assert bound <= len(after.pop("toa_clients")) == len(after.pop("toa_client_resources")) <= bound + 2 + AT_ONCE
    assert after.items() <= before.items()

    assert idle.page().status == 400
    assert connected.refresh().status_code == former.connect("bob").status() == 200
    deciding.redeem(page.allow().answer["code"])
    assert deciding.status() == deciding.page().status == 200


def test_an_unused_registration_expires_and_a_used_one_does_not(make, store, clock):
    site = make(store)
    unused, used = site.agent(), site.connected()
    clock.shift(7 * 24 * 3600 - 1)
    assert unused.page().status == 200
    clock.shift(1)
    assert unused.page().status == 400
    clock.shift(1000 * 24 * 3600)
    assert used.connect().status() == 200
