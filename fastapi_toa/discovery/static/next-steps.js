// What a model would do after a tool's result: describe a tool that it found, call it, or turn the page.

import { bar, button, quiet, stack } from "./dom.js";
import { isContainer } from "./json.js";
import { SHOW_TOOL } from "./listing.js";
import { pageIn, pager } from "./pager.js";

const stepButton = (label, act) => button(label, act, { className: "offer" });

const describeButton = (label, values, follow) =>
  stepButton(label, () => follow({ tool: "describe_tool", values, runs: true }));
const callToolFor = (isRead) => (isRead ? "call_read_tool" : "call_write_tool");

const blankArguments = (required) => Object.fromEntries(required.map((argument) => [argument, null]));

// The call is only filled in, since it may write.
function callButton(label, { name, read_only: isRead }, required, follow, key = "arguments") {
  const blanks = blankArguments(required);
  return stepButton(label, () =>
    follow({ tool: callToolFor(isRead), values: { name, [key]: key === "each" ? [blanks] : blanks } }),
  );
}

function showButton({ name, read_only: isRead }, required, { follow, isListed }) {
  const show = () => follow({ tool: SHOW_TOOL, values: { name, arguments: blankArguments(required) } });
  return isRead && isListed(SHOW_TOOL) && stepButton(`Show ${name} to the user`, show);
}

function foundTool(hit, call) {
  const { follow } = call;
  const required = Object.keys(hit.arguments).filter((name) => /, required(\.|$)/.test(hit.arguments[name]));
  return bar(
    callButton(`Call ${hit.name}`, hit, required, follow),
    !hit.read_only && callButton(`Call ${hit.name} for several records`, hit, required, follow, "each"),
    showButton(hit, required, call),
    describeButton(`Describe ${hit.name}`, { name: hit.name }, follow),
  );
}

function foundTools({ tools, tags }, call) {
  const search = (query) => () => call.follow({ tool: "search_tools", values: { query }, runs: true });
  if (tags) return bar(Object.keys(tags).map((tag) => stepButton(`Search for ${tag}`, search(tag))));
  if (!tools.length) return quiet("Nothing was found. A model would try other words.");
  return stack(tools.map((hit) => foundTool(hit, call)));
}

// A description that is too large names each part that it folded by an `at`.
function foldedParts(value) {
  const within = Object.values(value).filter(isContainer);
  return within.flatMap((part) => (typeof part.at === "string" ? [part.at] : foldedParts(part)));
}

function describedTool(description, call, { isAlone }) {
  const { follow } = call;
  const { name, read_only: isRead, input } = description;
  const required = input?.required ?? [];
  const label = `Call ${isAlone ? "it" : name} with ${callToolFor(isRead)}`;
  return bar(
    "at" in description
      ? describeButton("The whole tool", { name }, follow)
      : [callButton(label, description, required, follow), showButton(description, required, call)],
    foldedParts(description).map((at) => describeButton(`Open ${at}`, { name, at }, follow)),
  );
}

function describedTools(result, call) {
  if ("name" in result) return describedTool(result, call, { isAlone: true });
  return stack(result.tools?.map((description) => describedTool(description, call, { isAlone: false })));
}

export function nextSteps(result, call) {
  if (pageIn(result)) return pager(pageIn(result), call);
  if (!call.operation.isListEntry) return null;
  if (call.operation.tool === "search_tools" && Array.isArray(result.tools)) return foundTools(result, call);
  return call.operation.tool === "describe_tool" && describedTools(result, call);
}
