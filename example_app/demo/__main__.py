"""`scripts/demo`."""

import argparse
import asyncio
import json
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
from mcp import Client

from . import processes
from .agents import agent, as_person, as_robot


def log_in(url: str, name: str) -> dict[str, str]:
    reply = httpx2.post(f"{url}/login", data={"username": name, "password": f"{name}-password"})
    return {"Authorization": f"Bearer {reply.json()['access_token']}"}


async def tool_names(client: Client) -> str:
    return ", ".join(tool.name for tool in (await client.list_tools()).tools)


async def tool_call(client: Client, name: str, order: int) -> str:
    result = await client.call_tool(name, {"id": order})
    return ("isError " if result.is_error else "") + result.content[0].text


async def show_order(url: str, client: Client, order: int) -> None:
    async with httpx2.AsyncClient(base_url=url, headers=log_in(url, "alice")) as http:
        rest = await http.get(f"/orders/{order}")
        call = {"jsonrpc": "2.0", "id": 1, "method": "orders._id.GET", "params": {"id": order}}
        rpc = (await http.post("/rpc", json=call)).json()
    print(f"  REST  {rest.status_code} {rest.text}")
    print(f"  /rpc  {json.dumps(rpc.get('result') or rpc['error'], separators=(',', ':'))}")
    print(f"  /mcp  {await tool_call(client, 'get_order', order)}")


async def tour(url: str, issuer: str | None) -> None:
    mcp = f"{url}/mcp"

    def connect(name: str):
        return agent(mcp, auth=as_person(mcp, name)) if issuer else agent(mcp, headers=log_in(url, name))

    if issuer:
        refusal = await asyncio.to_thread(httpx2.post, mcp, json={})
        print(f"With no token, /mcp answers {refusal.status_code}: {refusal.headers['www-authenticate']}")
        print("From that alone the MCP client finds the issuer, registers and has Alice sign in.\n")
    async with connect("alice") as alice, connect("staff") as staff:
        print("Alice fetches her order 1:")
        await show_order(url, alice, 1)
        print("\nAlice asks for Bob's order 3:")
        await show_order(url, alice, 3)
        print("\nThe tools that each is listed:")
        print(f"  staff     {await tool_names(staff)}")
        print(f"  customer  {await tool_names(alice)}")
    async with agent(mcp, auth=issuer and as_robot(mcp, issuer)) as stranger:
        print(f"  {'machine' if issuer else 'visitor'}   {await tool_names(stranger)}")
        if issuer:
            print(f"\nThe machine tries a refund:\n  /mcp  {await tool_call(stranger, 'refund_order', 1)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description="Start the example shop and call it.")
    parser.add_argument("--serve", action="store_true", help="keep serving afterwards, until Ctrl-C")
    parser.add_argument("--oauth", action="store_true", help="start an issuer too, and put /mcp behind OAuth")
    parser.add_argument("--port", type=int, help="the shop's port (default: 8000 with --serve, else a free one)")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        issuer = stack.enter_context(processes.issuer(processes.free_port())) if options.oauth else None
        port = options.port or (8000 if options.serve else processes.free_port())
        url = stack.enter_context(processes.shop(port, folder, SHOP_ISSUER=issuer or ""))
        asyncio.run(tour(url, issuer))
        if options.serve:
            print(f"\nServing until Ctrl-C.\n  MCP       {url}/mcp\n  Explorer  {url}/discovery")
            print("  Users     alice, bob and staff, with the passwords alice-password and so on")
            print(f"  Alice     Authorization: {log_in(url, 'alice')['Authorization']}", flush=True)
            while True:
                time.sleep(3600)


if __name__ == "__main__":
    main()
