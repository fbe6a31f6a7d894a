// The user's sort and filter: as a `pick` for the server, or applied to the rows that the view has.
// A query is { sort: { column, descends }, filter: { column, test, text } }, and either member may be missing.

import { parseExactly } from "../../../web/static/exact-json.js";
import { cellOf, isMissing } from "./columns.js";
import { reader } from "./format.js";
import { compareNumerals, digitsOf } from "./numbers.js";
import { startOfDay, timeOf } from "./times.js";

const ROWS_PER_CALL = 200;
const GROUPED_NUMERAL = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/;
const OUTCOMES = { eq: [0], ge: [0, 1], le: [-1, 0], lt: [-1] };

// The tests that a filter offers for each kind of column, with their labels.
export const FILTER_TESTS = {
  text: { contains: "contains", eq: "is", ne: "is not" },
  list: { contains: "contains" },
  number: { eq: "is", ge: "at least", le: "at most" },
  time: { eq: "on", ge: "from", le: "until" },
  boolean: { eq: "is" },
};

// The filter as conditions of `pick.where`, without their `field`.
function conditionsOf({ column, test, text }) {
  if (column.kind === "boolean") return [{ op: "eq", value: text === "true" }];
  if (column.kind !== "time") return [{ op: test, value: text }];
  const dayStart = (later) => startOfDay(text, column.hasZone ? reader.timeZone : "UTC", later).toISOString();
  return [test !== "le" && { op: "ge", value: dayStart(0) }, test !== "ge" && { op: "lt", value: dayStart(1) }].filter(
    Boolean,
  );
}

// The parameters of `tools/call`. The model's own conditions still hold, and its sort does until the user sorts.
export function callFor(call, { sort, filter }, offset) {
  const pick = { ...parseExactly(call.arguments.pick), offset, limit: ROWS_PER_CALL };
  if (sort) pick.sort = (sort.descends ? "-" : "") + sort.column.id;
  if (filter) {
    const given = typeof pick.where === "string" && pick.where ? parseExactly(pick.where) : pick.where || [];
    pick.where = [given, conditionsOf(filter).map((each) => ({ field: filter.column.id, ...each }))].flat();
  }
  return { ...call, arguments: { ...call.arguments, pick: JSON.stringify(pick) } };
}

const cellText = (cell) => digitsOf(cell) ?? String(cell);

// What a cell is compared by, or undefined if the cell is missing.
function keyOf(cell, column) {
  if (isMissing(cell)) return undefined;
  if (column.kind === "time") return String(+timeOf(cell, column.field).date);
  return column.kind === "number" ? digitsOf(cell) : cellText(cell);
}

// As in a query on the server, 1,250.50 sorts as a number.
const withoutGrouping = (key) => (GROUPED_NUMERAL.test(key) ? key.replaceAll(",", "") : key);

function meets(cell, column, { op, value }) {
  if (op === "ne") return !meets(cell, column, { op: "eq", value });
  if (op === "contains") {
    return [cell].flat().some((each) => !isMissing(each) && cellText(each).toLowerCase().includes(value.toLowerCase()));
  }
  const key = keyOf(cell, column);
  if (key === undefined || !["number", "time"].includes(column.kind)) return key === String(value);
  return OUTCOMES[op].includes(compareNumerals(key, column.kind === "time" ? String(+new Date(value)) : value));
}

// Missing cells come last in both directions.
function sortedRows(rows, { column, descends }) {
  const firstCell = (row) => [cellOf(row, column)].flat()[0];
  const keyed = rows.map((row) => ({ row, key: withoutGrouping(keyOf(firstCell(row), column)) }));
  const present = keyed.filter(({ key }) => key !== undefined);
  const areNumbers = present.every(({ key }) => column.kind === "number" || digitsOf(key));
  const collator = new Intl.Collator(reader.locale, { sensitivity: "base", numeric: true });
  const compare = areNumbers ? compareNumerals : collator.compare;
  present.sort((one, other) => compare(one.key, other.key) * (descends ? -1 : 1));
  return [...present, ...keyed.filter(({ key }) => key === undefined)].map(({ row }) => row);
}

export function applyQuery(rows, { sort, filter }) {
  const conditions = filter ? conditionsOf(filter) : [];
  const kept = rows.filter((row) => conditions.every((each) => meets(cellOf(row, filter.column), filter.column, each)));
  return sort ? sortedRows(kept, sort) : kept;
}
