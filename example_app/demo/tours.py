"""What the demo does and prints, with the shop's own tokens or an issuer's."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import httpx2
from mcp import Client
from mcp_types import CallToolResult, ElicitResult

from .agents import agent, as_person, as_robot, log_in

BUILT_IN_TOOLS = {"search_tools", "describe_tool", "call_read_tool", "call_write_tool", "show_result"}

Connect = Callable[..., AbstractAsyncContextManager[Client]]


def shown(result: CallToolResult) -> str:
    return ("isError " if result.is_error else "") + "\n        ".join(block.text for block in result.content)


async def tool_names(client: Client) -> str:
    return ", ".join(tool.name for tool in (await client.list_tools()).tools if tool.name not in BUILT_IN_TOOLS)


async def show_order(url: str, client: Client, order: int) -> None:
    async with httpx2.AsyncClient(base_url=url, headers=log_in(url, "alice")) as http:
        rest = await http.get(f"/orders/{order}")
        call = {"jsonrpc": "2.0", "id": 1, "method": "orders._id.GET", "params": {"id": order}}
        rpc = (await http.post("/rpc", json=call)).json()
    print(f"  REST  {rest.status_code} {rest.text}")
    print(f"  /rpc  {json.dumps(rpc.get('result') or rpc['error'], separators=(',', ':'))}")
    print(f"  /mcp  {shown(await client.call_tool('get_order', {'id': order}))}")


async def find_and_call(client: Client, query: str, /, **arguments: Any) -> CallToolResult:
    (best,) = (await client.call_tool("search_tools", {"query": query, "limit": 1})).structured_content["tools"]
    through = "call_read_tool" if best["read_only"] else "call_write_tool"
    print(f'  A search for "{query}" finds {best["name"]}.')
    result = await client.call_tool(through, {"name": best["name"], "arguments": arguments})
    print(f"  /mcp  {shown(result)}")
    return result


async def show_hidden_field(url: str, alice: Client) -> None:
    print("\nThe token that charges a card is hidden from Alice's agent:")
    await find_and_call(alice, "my payment cards")
    async with httpx2.AsyncClient(headers=log_in(url, "alice")) as http:
        print(f"  REST  {(await http.get(f'{url}/cards')).text}")


async def show_job(alice: Client) -> None:
    print("\nHer agent starts a job, and is told which tool fetches the result:")
    link = json.loads((await find_and_call(alice, "start a spreadsheet of my orders")).content[-1].text)
    await asyncio.sleep(int(link["retry_after"]))
    fetched = await alice.call_tool("call_read_tool", {"name": link["tool"], "arguments": link["arguments"]})
    print(f"  /mcp  {shown(fetched)}")


def answering(*answers: bool) -> Callable[..., Awaitable[ElicitResult]]:
    """A user who gives these answers to the shop's questions, in turn."""
    remaining = iter(answers)

    async def answer(context: Any, form: Any) -> ElicitResult:
        is_yes = next(remaining)
        print(f'  The shop asks "{form.message.splitlines()[0]}" The user says {"yes" if is_yes else "no"}.')
        return ElicitResult(action="accept", content={"confirm": is_yes})

    return answer


async def show_edit(staff: Client) -> None:
    print("\nA staff member's agent gives a PUT only a new price. The product's name and stock stay:")
    await find_and_call(staff, "change a product's price", id=3, price_cents=4900)


async def show_map_edit(url: str, staff: Client) -> None:
    print("\nIt then changes one key of a map. The API key beside it is hidden from the agent, and stays stored:")
    await find_and_call(staff, "change the shipping settings", name="shipping", config={"warehouse": "Bergen"})
    async with httpx2.AsyncClient(headers=log_in(url, "staff")) as http:
        print(f"  REST  {(await http.get(f'{url}/integrations/shipping')).text}")


async def show_pages(url: str, staff: Client) -> None:
    async with httpx2.AsyncClient(headers=log_in(url, "staff")) as http:
        page = (await http.get(f"{url}/sales")).json()
    print(f"\nREST returns {len(page['items'])} of {page['total']:,} sales at a time.")
    print("The agent gets the revenue for each month in one call, which reads every page:")
    pick: dict[str, Any] = {"totals": [{"op": "sum", "field": "revenue_cents"}], "group_by": ["day"], "period": "month"}
    answer = (await staff.call_tool("list_sales", {"pick": pick})).structured_content
    for month in answer["result"]:
        print(f"  /mcp  {json.dumps(month, separators=(',', ':'))}")
    print(f"  /mcp  _page {json.dumps(answer['_page'], separators=(',', ':'))}")
    print("\nOr it asks only for the kettle's two best days:")
    pick = {"where": [{"field": "product", "op": "contains", "value": "kettle"}], "sort": "-units", "limit": 2}
    arguments = {"pick": pick, "fields": ["items.day", "items.units"]}
    print(f"  /mcp  {shown(await staff.call_tool('list_sales', arguments))}")


async def show_refund(connect: Connect) -> None:
    async with connect("staff", on_form=answering(False, True)) as staff:
        print("\nA staff member's agent ships Bob's order:")
        await find_and_call(staff, "ship", id=3)
        print("\nIt then tries to refund the order, twice:")
        for _ in range(2):
            print(f"  /mcp  {shown(await staff.call_tool('refund_order', {'id': 3}))}")


async def show_challenge(mcp: str) -> None:
    refusal = await asyncio.to_thread(httpx2.post, mcp, json={})
    print(f"With no token, /mcp answers {refusal.status_code}: {refusal.headers['www-authenticate']}")


async def shop_tour(url: str, issuer: str | None) -> None:
    mcp = f"{url}/mcp"

    def connect(name: str, **options: Any) -> AbstractAsyncContextManager[Client]:
        credentials = {"auth": as_person(mcp, name)} if issuer else {"headers": log_in(url, name)}
        return agent(mcp, **credentials, **options)

    if issuer:
        await show_challenge(mcp)
        print("From that alone the MCP client finds the issuer, registers and has Alice sign in.\n")
    async with connect("alice") as alice, connect("staff", on_form=answering(True)) as staff:
        print("Alice fetches her order 1:")
        await show_order(url, alice, 1)
        print("\nAlice asks for Bob's order 3:")
        await show_order(url, alice, 3)
        await show_hidden_field(url, alice)
        await show_job(alice)
        await show_edit(staff)
        await show_map_edit(url, staff)
        await show_pages(url, staff)
        print("\nThe tools that each caller sees, besides the four for search:")
        print(f"  staff     {await tool_names(staff)}")
        print(f"  customer  {await tool_names(alice)}")
    async with agent(mcp, auth=issuer and as_robot(mcp, issuer)) as stranger:
        print(f"  {'machine' if issuer else 'visitor'}   {await tool_names(stranger)}")
        if issuer:
            refused = await stranger.call_tool("refund_order", {"id": 1})
            print(f"\nThe machine tries a refund:\n  /mcp  {shown(refused)}")
    await show_refund(connect)
