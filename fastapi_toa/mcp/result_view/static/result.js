// Reads a result of `show_result`. The data comes from its text, because a host rounds the numbers in its JSON.

import { isContainer, isObject, parseOrUndefined } from "../../../web/static/exact-json.js";
import { readCsv } from "./csv.js";

export const valueAt = (value, path) =>
  path.reduce((parent, key) => (isContainer(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined), value);

const firstText = (result) => (result.content?.[0]?.type === "text" ? result.content[0].text : "");

// The message of a result with `isError`, and a line for each argument that was wrong.
export function readFailure(result) {
  const problem = parseOrUndefined(firstText(result));
  if (typeof problem?.detail !== "string") return { message: firstText(result) || "The call failed.", lines: [] };
  const lines = [problem.errors]
    .flat()
    .filter((error) => typeof error?.message === "string" && !problem.detail.includes(error.message))
    .map((error) => [error.argument, error.message].filter(Boolean).join(": "));
  return { message: problem.detail, lines };
}

// For a result that has no `_meta`, or that MCP middleware has changed.
function undescribed(value) {
  const layout = Array.isArray(value) ? "table" : isObject(value) ? "card" : "text";
  return { layout, part: value, fields: [], beside: [], extent: {}, titles: [] };
}

// Returns the server's description of the result, with the `part` to show and the values of the fields `beside` it.
export function readResult(result) {
  const text = firstText(result);
  const description = result._meta?.["toa/view"];
  const parsed = description?.is_text ? text : parseOrUndefined(text);
  const value = parsed === undefined ? text : parsed;
  if (!description) return undescribed(value);

  const part = valueAt(value, description.path);
  const beside = (description.beside ?? []).map((field) => ({
    field,
    value: valueAt(value, [...field.path, field.key]),
  }));
  const view = { ...description, part, beside, titles: [] };
  if (description.csv && typeof part === "string") {
    const { titles, rows } = readCsv(part, description.csv, description.fields);
    return { ...view, titles, part: rows };
  }
  const fits =
    { card: isObject(part), text: part !== undefined && !isContainer(part) }[view.layout] ?? Array.isArray(part);
  return fits ? view : { ...undescribed(value), title: view.title, extent: view.extent };
}
