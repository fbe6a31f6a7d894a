// node client.js URL modern|legacy AUTHORIZATION: lists and calls the shop's tools, and prints what came back.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, era, authorization] = process.argv.slice(2);
const mode = era === "modern" ? { pin: "2026-07-28" } : "legacy";
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization } } }));
console.log(
  JSON.stringify({
    version: client.getNegotiatedProtocolVersion(),
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    order: await client.callTool({ name: "get_order", arguments: { id: 1 } }),
    refused: await client.callTool({ name: "get_order", arguments: { id: 3 } }),
    products: await client.callTool({ name: "search_products", arguments: {} }),
  }),
);
await client.close();
