// The two lists of operations: the routes that /discovery returns for a credential, and the tools that the model sees.

import { credentialFor, fetchWith, likelyFault } from "./credentials.js";
import { byteLength } from "./dom.js";
import { readReply, refusalOf } from "./replies.js";
import { appUrl, config, listingUrl } from "./site.js";

// The address of the tool list, after the "#". Each tool's is below it.
export const MODEL_VIEW = "tools";
const SEARCH_TOOLS = ["search_tools", "describe_tool", "call_read_tool", "call_write_tool"];

// Also the route's address, after the "#".
const addressOf = (method, path) => method + encodeURI(path).replace(/%7B|%7D/g, decodeURIComponent);

// Unlike a result, a schema is read as JavaScript reads it, so that its numbers are numbers.
function parseListing(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function listingFailure(reply, parts) {
  if (reply.body?.error?.message) return reply.body.error.message;
  if (reply.ok) return "The server's answer is not a list.";
  const wait = reply.body?.retry_after;
  if (reply.status === 429)
    return `Too many requests. Try again ${Number.isInteger(wait) ? `in ${wait} seconds` : "later"}.`;
  if (![401, 403].includes(reply.status) || reply.body?.code === "origin_not_allowed") return refusalOf(reply);
  if (!parts.length) return `The app asks for a credential. ${refusalOf(reply)}`;
  return `The app refused this credential. ${likelyFault(parts)} ${refusalOf(reply)}`;
}

// If there is no list, returns an error message as `failure`.
export async function fetchRoutes(parts) {
  let reply;
  try {
    reply = await readReply(await fetchWith(parts, listingUrl), parseListing);
  } catch {
    return { operations: [], failure: "The server cannot be reached." };
  }
  if (!reply.ok || !reply.body?.routes) return { operations: [], failure: listingFailure(reply, parts) };
  const operations = Object.entries(reply.body.routes).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, entry]) => ({ ...entry, path, method, address: addressOf(method, path) })),
  );
  const { tool_list: toolList, cookies, procedures_not_chosen: whyOnlyTools } = reply.body;
  return { operations, toolList, hasCookies: Boolean(cookies), whyOnlyTools };
}

const toolOperation = (entry) => ({
  isListEntry: true,
  address: `${MODEL_VIEW}/${encodeURI(entry.name)}`,
  method: "TOOL",
  path: entry.name,
  tool: entry.name,
  title: entry.title ?? entry.name,
  description: entry.description ?? "",
  tags: [SEARCH_TOOLS.includes(entry.name) ? "Search" : "Listed"],
  scopes: [],
  read_only: entry.annotations?.readOnlyHint === true,
  confirm: entry._meta?.["anthropic/requiresUserInteraction"] === true,
  input: { properties: {}, ...entry.inputSchema },
  output: entry.outputSchema ?? {},
  entry,
});

// MCP's tools/list, with the credential that tools use. If there is no list, returns an error message as `failure`.
export async function fetchTools() {
  const { parts } = credentialFor(true);
  if (config.oauth && !parts.length) return { operations: [], failure: "A model needs an access token." };
  const entries = [];
  let cursor;
  do {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list", params: { cursor } });
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    const reply = await fetchWith(parts, appUrl + config.mcp, request)
      .then((response) => readReply(response, parseListing))
      .catch(() => null);
    if (!reply?.body?.result?.tools)
      return { operations: [], failure: reply ? listingFailure(reply, parts) : "The server cannot be reached." };
    entries.push(...reply.body.result.tools);
    cursor = reply.body.result.nextCursor;
  } while (cursor);
  const bytes = byteLength(entries.map((entry) => JSON.stringify(entry)).join(""));
  const operations = entries.map(toolOperation);
  const isSearch = ({ tool }) => SEARCH_TOOLS.includes(tool);
  return {
    operations: operations.sort((one, other) => isSearch(other) - isSearch(one)),
    toolList: { tools: entries.length, bytes },
  };
}

export function opensMore(listing, other) {
  const known = new Set(other.operations.map((operation) => operation.address));
  return listing.operations.some((operation) => !known.has(operation.address));
}
