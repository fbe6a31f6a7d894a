// The HTTP request for a call. The page sends it, and curl.js writes it as a command.

import { credentialFor, fetchWith } from "./credentials.js";
import { readReply } from "./replies.js";
import { appUrl, config } from "./site.js";

// A tool can ask for confirmation only if the client uses this MCP revision and declares support for forms.
const ASKING_REVISION = "2026-07-28";
const ASKING_CLIENT = {
  "io.modelcontextprotocol/protocolVersion": ASKING_REVISION,
  "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
};

export const toolNameOf = (operation, name) =>
  Object.hasOwn(operation.tool_arguments ?? {}, name) ? operation.tool_arguments[name] : name;

// One form serves both kinds of call. So it has the route's arguments, and those that only the tool takes.
export function formInput(operation) {
  const { input, tool_input: toolInput } = operation;
  if (!toolInput) return input;
  const shared = Object.keys(input.properties).map((name) => toolNameOf(operation, name));
  const added = Object.entries(toolInput.properties ?? {}).filter(([name]) => !shared.includes(name));
  return {
    properties: { ...input.properties, ...Object.fromEntries(added) },
    $defs: { ...toolInput.$defs, ...input.$defs },
  };
}

// How this kind of call takes an argument of the form. An edit keeps a value that is left out, whatever its default.
export function useOf(operation, asTool, name) {
  const { input, tool_input: toolInput } = operation;
  const [schema, key] = asTool && toolInput ? [toolInput, toolNameOf(operation, name)] : [input, name];
  const isTaken = Object.hasOwn(schema.properties ?? {}, key);
  const isKept = asTool && operation.edit && isTaken && !("default" in schema.properties[key]);
  return { isTaken, isRequired: Boolean(schema.required?.includes(key)), isKept };
}

function toolCall(operation, values, answer) {
  const renamed = Object.entries(values).map(([name, value]) => [toolNameOf(operation, name), value]);
  const params = { name: operation.tool, arguments: Object.fromEntries(renamed) };
  // The form leaves out an empty field, but an empty query is how a model asks for the tags.
  if (params.name === "search_tools") params.arguments.query ??= "";
  // A listed tool may forward the call to a tool that asks for confirmation.
  const mayAsk =
    operation.confirm || (operation.isListEntry && !["search_tools", "describe_tool"].includes(params.name));
  if (!mayAsk) return { method: "tools/call", params };
  const headers = { "MCP-Protocol-Version": ASKING_REVISION, "Mcp-Method": "tools/call", "Mcp-Name": operation.tool };
  return { method: "tools/call", params: { ...params, ...answer, _meta: ASKING_CLIENT }, headers };
}

// `answer` is the user's reply to the tool's question.
export function requestFor(operation, asTool, values, answer) {
  const { method, params, headers } = asTool
    ? toolCall(operation, values, answer)
    : { method: operation.procedure, params: values };
  return {
    url: appUrl + (asTool ? config.mcp : config.rpc),
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
    ...credentialFor(asTool),
  };
}

// Sends an MCP request that is not a call, with the credential that tools use. Returns null if there is no answer.
export function askMcp(method, params, parse) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  return fetchWith(credentialFor(true).parts, appUrl + config.mcp, request)
    .then((response) => readReply(response, parse))
    .catch(() => null);
}
