// What a model would do after a tool's result: describe a tool that it found, call it, or turn the page.

import { bar, button, code, element, quiet, stack } from "./dom.js";
import { isContainer, isObject } from "./json.js";

const stepButton = (label, act) => button(label, act, { className: "offer" });
const numberIn = (value) => Number(value?.rawJSON ?? value);

function foundTools({ tools }, { follow }) {
  const describe = (name) => () => follow({ tool: "describe_tool", values: { name }, runs: true });
  if (!tools.length) return quiet("Nothing was found. A model would try other words.");
  return bar(tools.map(({ name }) => stepButton(`Describe ${name}`, describe(name))));
}

// A description that is too large names each part that it folded by an `at`.
function foldedParts(value) {
  const within = Object.values(value).filter(isContainer);
  return within.flatMap((part) => (typeof part.at === "string" ? [part.at] : foldedParts(part)));
}

// The call is only filled in, since it may write.
function describedTool(description, { follow }) {
  const { name, read_only: isRead, input } = description;
  const tool = isRead ? "call_read_tool" : "call_write_tool";
  const required = Object.fromEntries((input?.required ?? []).map((argument) => [argument, null]));
  const describe = (values) => () => follow({ tool: "describe_tool", values: { name, ...values }, runs: true });
  return bar(
    "at" in description
      ? stepButton("The whole tool", describe({}))
      : stepButton(`Call it with ${tool}`, () => follow({ tool, values: { name, arguments: required } })),
    foldedParts(description).map((at) => stepButton(`Open ${at}`, describe({ at }))),
  );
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
  return call.operation.tool === "describe_tool" && "name" in result && describedTool(result, call);
}
