// The two lists of operations: the routes that /discovery returns for a credential, and the tools that the model sees.

import { credentialFor, fetchWith, likelyFault } from "./credentials.js";
import { byteLength } from "./dom.js";
import { readReply, refusalOf } from "./replies.js";
import { askMcp } from "./requests.js";
import { config, listingUrl } from "./site.js";

// The address of the tool list, after the "#". Each tool's is below it.
export const MODEL_VIEW = "tools";
const SEARCH_TOOLS = ["search_tools", "describe_tool", "call_read_tool", "call_write_tool"];
export const SHOW_TOOL = "show_result";
const UNREACHABLE = "The server cannot be reached. Check that it is running.";

export const hasTool = (listing, name) => Boolean(listing?.operations.some(({ tool }) => tool === name));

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
    return { operations: [], failure: UNREACHABLE };
  }
  if (!reply.ok || !reply.body?.routes) return { operations: [], failure: listingFailure(reply, parts) };
  const operations = Object.entries(reply.body.routes).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, entry]) => ({ ...entry, path, method, address: addressOf(method, path) })),
  );
  const { title, tool_list: toolList, cookies, procedures_not_chosen: whyOnlyTools } = reply.body;
  return { title, operations, toolList, hasCookies: Boolean(cookies), whyOnlyTools };
}

const TOOL_GROUPS = ["Search", "View in the chat", "Listed"];
const groupOf = (name) => TOOL_GROUPS[SEARCH_TOOLS.includes(name) ? 0 : name === SHOW_TOOL ? 1 : 2];

const toolOperation = (entry) => ({
  isListEntry: true,
  address: `${MODEL_VIEW}/${encodeURI(entry.name)}`,
  method: "TOOL",
  path: entry.name,
  tool: entry.name,
  title: entry.title ?? entry.name,
  description: entry.description ?? "",
  tags: [groupOf(entry.name)],
  scopes: [],
  read_only: entry.annotations?.readOnlyHint === true,
  confirm: entry._meta?.["anthropic/requiresUserInteraction"] === true,
  input: { properties: {}, ...entry.inputSchema },
  output: entry.outputSchema ?? {},
  entry,
});

// The app's name and instructions, as a host gets them when it connects. `instructions` is null if that fails.
async function fetchServerInfo() {
  const clientInfo = { name: "API explorer", version: "1" };
  const reply = await askMcp("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
  const result = reply?.body?.result;
  return { title: result?.serverInfo?.name, instructions: result ? (result.instructions ?? "") : null };
}

// MCP's tools/list, with the credential that tools use. If there is no list, returns an error message as `failure`.
export async function fetchTools() {
  const { parts } = credentialFor(true);
  if (config.oauth && !parts.length) return { operations: [], failure: "A model needs an access token." };
  const entries = [];
  let cursor;
  do {
    const reply = await askMcp("tools/list", { cursor }, parseListing);
    if (!reply?.body?.result?.tools)
      return { operations: [], failure: reply ? listingFailure(reply, parts) : UNREACHABLE };
    entries.push(...reply.body.result.tools);
    cursor = reply.body.result.nextCursor;
  } while (cursor);
  const bytes = byteLength(entries.map((entry) => JSON.stringify(entry)).join(""));
  const operations = entries.map(toolOperation);
  const rank = ({ tags }) => TOOL_GROUPS.indexOf(tags[0]);
  return {
    ...(await fetchServerInfo()),
    operations: operations.sort((one, other) => rank(one) - rank(other)),
    toolList: { tools: entries.length, bytes },
  };
}

export function opensMore(listing, other) {
  const known = new Set(other.operations.map((operation) => operation.address));
  return listing.operations.some((operation) => !known.has(operation.address));
}
