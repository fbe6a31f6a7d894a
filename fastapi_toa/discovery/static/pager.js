// Says which page of a tool's result is shown, and turns to another page.

import { bar, button, code, element, quiet, stack } from "./dom.js";
import { isObject, isSameJson, parseOrUndefined } from "./json.js";

// By operation, each { values, previousOffset } that "Next page" has led to. Pages are cut by size, so the start of
// the previous page cannot be computed.
const turnedPages = new WeakMap();

const numberIn = (value) => Number(value?.rawJSON ?? value);

// Where a route has a `_page` of its own, the server adds underscores to the name.
export function pageIn(result) {
  const names = Object.keys(result).filter((name) => /^_+page$/.test(name));
  const page = result[names.sort((one, other) => other.length - one.length)[0]];
  return isObject(page) && "returned" in page && page;
}

function pageButtons(page, { operation, values, turnPage }) {
  if (!turnedPages.has(operation)) turnedPages.set(operation, []);
  const [turned, offset] = [turnedPages.get(operation), numberIn(page.offset)];
  // A `pick` inside `arguments` stays there, and the server combines the two.
  const pick = typeof values.pick === "string" ? parseOrUndefined(values.pick) : values.pick;
  const valuesAt = (start) => ({ ...values, pick: { ...pick, at: page.at, offset: start } });
  const pageButton = (label, turn) => button(label, turn, { className: "offer same-call" });
  const { previousOffset } = turned.findLast((each) => isSameJson(each.values, values)) ?? {};

  function turnToNext() {
    turned.push({ values: valuesAt(page.next_offset), previousOffset: offset });
    turnPage(valuesAt(page.next_offset));
  }

  return [
    offset > 0 && pageButton("First page", () => turnPage(valuesAt(0))),
    previousOffset !== undefined && pageButton("Previous page", () => turnPage(valuesAt(previousOffset))),
    page.next_offset != null && pageButton("Next page", turnToNext),
  ];
}

export function pager(page, call) {
  const [offset, returned, matched, total] = [page.offset, page.returned, page.matched, page.total].map(numberIn);
  const range = returned ? `${offset + 1} to ${offset + returned}` : "None";
  const words = [
    "groups" in page ? `${range} of ${numberIn(page.groups)} groups, from ${matched} rows` : `${range} of ${matched}`,
    matched < total && ` that match among ${total}`,
    page.at && [" in ", code(page.at)],
  ];
  return stack(
    element("p", { className: "page" }, words),
    call.operation.read_only && bar(pageButtons(page, call)),
    page.note && quiet(page.note),
  );
}
