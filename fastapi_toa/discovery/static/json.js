// Reading and showing JSON.

import { isContainer } from "../../web/static/exact-json.js";
import { element, withLinks } from "./dom.js";

export { isContainer, isObject, parseExactly, parseOrUndefined } from "../../web/static/exact-json.js";

const LONGEST_COLOURED = 100_000;
// What a model gets in place of a credential.
export const HIDDEN = "[hidden]";

// Whatever the order of members, and whether a number is raw or not.
export function isSameJson(one, other) {
  if (!isContainer(one) || !isContainer(other)) return JSON.stringify(one) === JSON.stringify(other);
  const keys = new Set([...Object.keys(one), ...Object.keys(other)]);
  return Array.isArray(one) === Array.isArray(other) && [...keys].every((key) => isSameJson(one[key], other[key]));
}

export function jsonBlock(value) {
  const text = JSON.stringify(value, null, 2);
  const tokens = text.length > LONGEST_COLOURED ? [text] : text.split(/("(?:[^"\\]|\\.)*":?|[\w.+-]+)/);
  const coloured = tokens.map((token, index) => {
    const kind = token.endsWith(":") ? "key" : token.includes(HIDDEN) ? "hidden" : token[0] === '"' ? "text" : "other";
    const content = kind === "text" ? withLinks(token) : token;
    return index % 2 ? element("span", { className: `json-${kind}` }, content) : token;
  });
  return element("pre", { tabIndex: 0 }, coloured);
}
