// Any value as DOM nodes: a text, a record's fields, or a table of rows.

import { element } from "../../../web/static/elements.js";
import { isContainer, isObject } from "../../../web/static/exact-json.js";
import { cellOf, columnsOf, fieldsOf, isMissing } from "./columns.js";
import { NO_VALUE, counted, formatScalar } from "./format.js";
import { digitsOf } from "./numbers.js";

const LONG_TEXT = 120;
const WRAPPED_TEXT = 28;
const MOST_OPEN_ROWS = 10;

const isEmpty = (value) => isMissing(value) || (isContainer(value) && !Object.keys(value).length);
export const isPlainValue = (value) => isEmpty(value) || ![value].flat().some(isContainer);
const plainText = (value, field) =>
  [value]
    .flat()
    .map((each) => formatScalar(each, field))
    .join(", ");

// `bdi` keeps a right-to-left value from reordering the text around it.
export function plainView(value, field) {
  if (isEmpty(value)) return element("span", { className: "quiet" }, NO_VALUE);
  const text = plainText(value, field);
  const written = digitsOf(value) ?? value;
  return element("bdi", typeof written === "string" && written !== text ? { title: written } : {}, text);
}

// The content is built when it is first opened, since a page may have many of these.
function folded(summary, content) {
  const details = element("details", {}, element("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(content()), { once: true });
  return details;
}

function foldedView(value, field) {
  const summary = counted(Object.keys(value).length, isObject(value) ? "field" : "item");
  return folded(summary, () => nestedView(value, field));
}

function nestedView(value, field) {
  if (isObject(value)) return recordView(value, field.fields);
  const columns = columnsOf(value, field.fields);
  const headers = columns.map((column) => headerCell(column, column.label));
  return tableFrame(
    field.label,
    element("thead", {}, element("tr", {}, headers)),
    element("tbody", {}, tableRows(value, columns)),
  );
}

const alignmentOf = (column) => (column.kind === "number" && column.field.format !== "code" ? "number" : "");

function tableCell(value, column) {
  if (!isPlainValue(value)) return element("td", {}, foldedView(value, column.field));
  const text = isEmpty(value) ? "" : plainText(value, column.field);
  const wraps = ["text", "list"].includes(column.kind) && text.length > WRAPPED_TEXT;
  const content = plainView(value, column.field);
  if (text.length <= LONG_TEXT) return element("td", { className: wraps ? "prose" : alignmentOf(column) }, content);
  // The summary is the whole text, which CSS cuts to a few lines until it is opened.
  return element(
    "td",
    { className: "prose" },
    element("details", { className: "long" }, element("summary", {}, content)),
  );
}

export const headerCell = (column, content) => element("th", { scope: "col", className: alignmentOf(column) }, content);

export const tableRows = (rows, columns) =>
  rows.map((row) =>
    element(
      "tr",
      {},
      columns.map((column) => tableCell(cellOf(row, column), column)),
    ),
  );

// A wide table scrolls in its frame, which takes focus so that the arrow keys work.
export const tableFrame = (label, head, body) =>
  element(
    "div",
    { className: "frame", tabIndex: 0, role: "group", ariaLabel: label ?? "Rows" },
    element("table", {}, head, body),
  );

export function fieldView(field, value) {
  const isPlain = isPlainValue(value);
  const isLong = Array.isArray(value) && value.length > MOST_OPEN_ROWS;
  const content = isPlain ? plainView(value, field) : (isLong ? foldedView : nestedView)(value, field);
  const className = !isPlain ? "wide section" : content.textContent.length > LONG_TEXT / 2 ? "wide" : "";
  return element("div", { className }, element("dt", {}, field.label), element("dd", {}, content));
}

export function recordView(record, described, omittedKey) {
  const fields = fieldsOf([record], described).filter((field) => field.key !== omittedKey);
  const [plain, nested] = [true, false].map((wanted) =>
    fields.filter(({ key }) => isPlainValue(record[key]) === wanted),
  );
  return element(
    "dl",
    { className: "record" },
    [...plain, ...nested].map((field) => fieldView(field, record[field.key])),
  );
}

// The fields around the part that is shown, such as a wrapper's `message`.
export function besideView(beside) {
  const present = beside.filter(({ value }) => !isEmpty(value));
  const fact = ({ field, value }) =>
    element(
      "div",
      {},
      element("dt", {}, field.label),
      element("dd", {}, (isPlainValue(value) ? plainView : foldedView)(value, field)),
    );
  return present.length > 0 && element("dl", { className: "beside" }, present.map(fact));
}
