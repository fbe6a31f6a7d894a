// The columns of a table: the fields of its rows, with those of a nested object side by side.

import { isContainer, isObject } from "../../../web/static/exact-json.js";
import { showsAsNumber } from "./format.js";
import { valueAt } from "./result.js";
import { timeOf } from "./times.js";

const MOST_NESTED_COLUMNS = 8;
const MOST_COLUMN_DEPTH = 3;

export const isMissing = (value) => value === null || value === undefined || value === "";

// The fields that these objects have. One that the server did not describe is labelled by its key.
export function fieldsOf(objects, described = []) {
  const byKey = new Map(described.map((field) => [field.key, field]));
  const keys = new Set(objects.flatMap(Object.keys));
  const known = [...byKey.values()].filter((field) => keys.has(field.key));
  return [...known, ...[...keys].filter((key) => !byKey.has(key)).map((key) => ({ key, label: key }))];
}

// "boolean", "time", "number" or "text". "list" is a list of those, and "nested" cannot be sorted or filtered.
function kindOf(values, field) {
  if (values.some(isContainer)) return values.flat().some(isContainer) ? "nested" : "list";
  if (!values.length) return "text";
  if (values.every((value) => typeof value === "boolean")) return "boolean";
  if (values.every((value) => timeOf(value, field))) return "time";
  // As in a query, a text with no digit, such as "N/A", is a missing number.
  const withDigits = values.filter((value) => typeof value !== "string" || /\d/.test(value));
  return withDigits.length && withDigits.every((value) => showsAsNumber(value, field)) ? "number" : "text";
}

function columnsUnder(parent, objects, described) {
  return fieldsOf(objects, described).flatMap((field) => {
    const path = [...parent.path, field.key];
    const label = parent.label ? `${parent.label} / ${field.label}` : field.label;
    const values = objects.map((object) => valueAt(object, [field.key])).filter((value) => !isMissing(value));
    if (values.length && values.every(isObject) && path.length < MOST_COLUMN_DEPTH) {
      const nested = columnsUnder({ path, label }, values, field.fields);
      if (nested.length && nested.length <= MOST_NESTED_COLUMNS) return nested;
    }
    return { ...newColumn(path, label, field, values), id: field.role ? field.key : pickPath(path) };
  });
}

// The path as `pick` takes it. Each key is quoted, since it may have a dot.
const pickPath = (path) => path.map((key) => JSON.stringify(key)).join(".");

function newColumn(path, label, field, values) {
  const kind = kindOf(values, field);
  return { id: "", path, label, field, kind, hasZone: kind === "time" && timeOf(values[0], field).hasZone };
}

export function columnsOf(rows, fields) {
  const present = rows.filter((row) => row !== null);
  const columns = present.every(isObject) ? columnsUnder({ path: [] }, present, fields) : [];
  return columns.length ? columns : [newColumn([], "Value", { fields }, present)];
}

export const cellOf = (row, column) => valueAt(row, column.path);
