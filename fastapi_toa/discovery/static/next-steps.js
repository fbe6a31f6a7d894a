// What a model would do after a tool's result: describe a tool that it found, call it, or turn the page.

import { bar, button, code, element, quiet, stack } from "./dom.js";
import { isContainer, isObject } from "./json.js";

const stepButton = (label, act) => button(label, act, { className: "offer" });
const numberIn = (value) => Number(value?.rawJSON ?? value);

const describeButton = (label, values, follow) =>
  stepButton(label, () => follow({ tool: "describe_tool", values, runs: true }));
const callToolFor = (isRead) => (isRead ? "call_read_tool" : "call_write_tool");

// The call is only filled in, since it may write.
function callButton(label, { name, read_only: isRead }, required, follow, key = "arguments") {
  const blanks = Object.fromEntries(required.map((argument) => [argument, null]));
  return stepButton(label, () =>
    follow({ tool: callToolFor(isRead), values: { name, [key]: key === "each" ? [blanks] : blanks } }),
  );
}

function foundTool(hit, follow) {
  const required = Object.keys(hit.arguments).filter((name) => /, required(\.|$)/.test(hit.arguments[name]));
  return bar(
    callButton(`Call ${hit.name}`, hit, required, follow),
    !hit.read_only && callButton(`Call ${hit.name} for several records`, hit, required, follow, "each"),
    describeButton(`Describe ${hit.name}`, { name: hit.name }, follow),
  );
}

function foundTools({ tools, tags }, { follow }) {
  const search = (query) => () => follow({ tool: "search_tools", values: { query }, runs: true });
  if (tags) return bar(Object.keys(tags).map((tag) => stepButton(`Search for ${tag}`, search(tag))));
  if (!tools.length) return quiet("Nothing was found. A model would try other words.");
  return stack(tools.map((hit) => foundTool(hit, follow)));
}

// A description that is too large names each part that it folded by an `at`.
function foldedParts(value) {
  const within = Object.values(value).filter(isContainer);
  return within.flatMap((part) => (typeof part.at === "string" ? [part.at] : foldedParts(part)));
}

function describedTool(description, follow, { isAlone }) {
  const { name, read_only: isRead, input } = description;
  const label = `Call ${isAlone ? "it" : name} with ${callToolFor(isRead)}`;
  return bar(
    "at" in description
      ? describeButton("The whole tool", { name }, follow)
      : callButton(label, description, input?.required ?? [], follow),
    foldedParts(description).map((at) => describeButton(`Open ${at}`, { name, at }, follow)),
  );
}

function describedTools(result, { follow }) {
  if ("name" in result) return describedTool(result, follow, { isAlone: true });
  return stack(result.tools?.map((description) => describedTool(description, follow, { isAlone: false })));
}

function pager(page, { operation, values, callAgain }) {
  const [offset, returned, matched, total] = [page.offset, page.returned, page.matched, page.total].map(numberIn);
  const pick = isObject(values.pick) ? values.pick : {};
  const turnTo = (next) => () => callAgain({ ...values, pick: { ...pick, at: page.at, offset: next } });
  const range = returned ? `${offset + 1} to ${offset + returned}` : "None";
  const words = [
    "groups" in page ? `${range} of ${numberIn(page.groups)} groups, from ${matched} rows` : `${range} of ${matched}`,
    matched < total && ` that match among ${total}`,
    page.at && [" in ", code(page.at)],
  ];
  return stack(
    bar(
      element("p", { className: "page" }, words),
      operation.read_only && offset > 0 && stepButton("First page", turnTo(0)),
      operation.read_only && page.next_offset != null && stepButton("Next page", turnTo(page.next_offset)),
    ),
    page.note && quiet(page.note),
  );
}

// Where a route has a `_page` of its own, the server adds underscores to the name.
function pageIn(result) {
  const names = Object.keys(result).filter((name) => /^_+page$/.test(name));
  const page = result[names.sort((one, other) => other.length - one.length)[0]];
  return isObject(page) && "returned" in page && page;
}

export function nextSteps(result, call) {
  if (pageIn(result)) return pager(pageIn(result), call);
  if (!call.operation.isListEntry) return null;
  if (call.operation.tool === "search_tools" && Array.isArray(result.tools)) return foundTools(result, call);
  return call.operation.tool === "describe_tool" && describedTools(result, call);
}
