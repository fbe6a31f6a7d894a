"""What the demo does and prints under `--signin`."""

import html
import json
import random
import re

import httpx2
from mcp import Client

from .agents import agent, allowing, as_customer, log_in, open_link
from .tours import find_and_call, show_challenge, shown


async def show_preview(staff: Client, browser: httpx2.AsyncClient) -> None:
    print("\nA staff member's agent asks to refund order 1. It can show no form, so it is given a link:")
    asked = await staff.call_tool("refund_order", {"id": 1})
    print(f"  /mcp  {shown(asked)}")
    page = await open_link(browser, json.loads(asked.content[0].text)["url"], "staff")
    record = page.text.partition("What it is about")[2].partition("</dl>")[0]
    cells = [html.unescape(cell) for cell in re.findall("<bdi>(.*?)</bdi>", record)]
    print(f"  The page shows the order: {', '.join(map(' '.join, zip(cells[::2], cells[1::2], strict=True)))}")
    await browser.post(page.url, data=allowing(page, "staff"))
    print(f"  The user allows it.\n  /mcp  {shown(await staff.call_tool('refund_order', {'id': 1}))}")


async def show_upload(staff: Client, browser: httpx2.AsyncClient) -> None:
    print("\nThe agent adds a photo, and leaves the file out:")
    asked = json.loads((await find_and_call(staff, "add a product's photo", id=2)).content[0].text)
    page, photo = await open_link(browser, asked["url"], "staff"), random.randbytes(174_000)
    form = {"csrf_token": allowing(page, "staff")["csrf_token"]}
    await browser.post(page.url, data=form, files={"file1": ("grinder.jpg", photo, "image/jpeg")})
    fetch = {"name": "add_photo", "arguments": {"id": 2, "photo": {"upload": asked["upload"]}}}
    print(f"  The user uploads {len(photo):,} bytes there. The agent fetches the result:")
    print(f"  /mcp  {shown(await staff.call_tool('call_write_tool', fetch))}")


async def show_download(staff: Client, browser: httpx2.AsyncClient) -> None:
    print("\nIt asks for an export that is too large for a model:")
    link = (await find_and_call(staff, "download the sales export")).structured_content
    page = await open_link(browser, link["url"], "staff")
    file = (await browser.post(page.url, data=allowing(page, "staff"))).raise_for_status()
    print(f"  The user downloads {len(file.content):,} bytes there: {file.headers['content-disposition']}")


async def show_links(url: str) -> None:
    async with agent(f"{url}/mcp", auth=as_customer("staff")) as staff, httpx2.AsyncClient(timeout=30) as browser:
        for show in (show_preview, show_upload, show_download):
            await show(staff, browser)
        print("\nWhat that agent changed, from sign_in.activity. The user sees it at /oauth/grants too:")
        for entry in (await browser.get(f"{url}/me/agents/activity", headers=log_in(url, "staff"))).json():
            print("  {agent}: {did}, {at}, {outcome}".format_map(entry))


async def sign_in_tour(url: str) -> None:
    mcp, sent = f"{url}/mcp", {}

    async def keep_token(request: httpx2.Request) -> None:
        sent["Authorization"] = request.headers.get("authorization")

    async def show_step(reply: httpx2.Response) -> None:
        print(f"  {reply.status_code} {reply.request.method} {reply.url.path}")

    await show_challenge(mcp)
    print("\nFrom that alone the MCP client finds the sign-in pages and registers. Alice gives her shop password:")
    auth = as_customer("alice", http_client_factory=lambda: httpx2.AsyncClient(event_hooks={"response": [show_step]}))
    async with agent(mcp, auth=auth, event_hooks={"request": [keep_token]}) as alice:
        print("\nHer agent fetches her order 1, and then Bob's order 3:")
        for order in (1, 3):
            print(f"  /mcp  {shown(await alice.call_tool('get_order', {'id': order}))}")
    await show_links(url)
    async with httpx2.AsyncClient(base_url=url) as http:
        rest = await http.get("/orders/1", headers=sent)
        print(f"\nAlice's agent's token is of no use at the REST API:\n  REST  {rest.status_code} {rest.text}")
        ended = await http.delete("/me/agents", headers=log_in(url, "alice"))
        print(f"\nAlice disconnects her agents, for which the shop calls sign_in.revoke:\n  REST  {ended.text}")
        refusal = await http.post("/mcp", json={}, headers=sent)
        print(f"\nNow /mcp refuses the token too:\n  /mcp  {refusal.status_code} {refusal.headers['www-authenticate']}")
