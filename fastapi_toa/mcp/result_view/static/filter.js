// The controls with which the user filters a table: a column, a test and a value.

import { element, setChildren } from "../../../web/static/elements.js";
import { FILTER_TESTS } from "./query.js";

const TYPING_PAUSE_MS = 350;
const INPUT_TYPES = { number: "number", time: "date" };
// A date input has a value as soon as the first digit of the year is typed.
const FULL_DATE = /^[1-9]\d{3}-/;

const optionsFor = (labels) => Object.entries(labels).map(([value, label]) => element("option", { value }, label));

function valueControl({ kind }) {
  const ariaLabel = "Filter value";
  if (kind === "boolean") return element("select", { ariaLabel }, optionsFor({ "": "Any", true: "Yes", false: "No" }));
  return element("input", { ariaLabel, type: INPUT_TYPES[kind] ?? "search", step: "any", placeholder: "Filter…" });
}

// `onFilter` gets { column, test, text }, or undefined once the value is cleared.
export function filterControls(columns, onFilter) {
  const columnChoice = element("select", { ariaLabel: "Filter column" }, optionsFor(columns.map(({ label }) => label)));
  const testChoice = element("select", { ariaLabel: "Filter test" });
  let valueInput = element("input");
  let timer;
  let applied = "";

  function apply() {
    clearTimeout(timer);
    const column = columns[columnChoice.value];
    const text = column.kind !== "time" || FULL_DATE.test(valueInput.value) ? valueInput.value.trim() : "";
    const state = text && JSON.stringify([columnChoice.value, testChoice.value, text]);
    if (state !== applied) onFilter(text ? { column, test: testChoice.value, text } : undefined);
    applied = state;
  }

  function chooseColumn() {
    const column = columns[columnChoice.value];
    setChildren(testChoice, optionsFor(FILTER_TESTS[column.kind]));
    const control = valueControl(column);
    if (control.type === valueInput.type) control.value = valueInput.value;
    control.oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(apply, TYPING_PAUSE_MS);
    };
    control.onkeydown = ({ key }) => key === "Enter" && apply();
    valueInput.replaceWith(control);
    valueInput = control;
    apply();
  }

  const controls = element("div", { className: "filter", role: "search" }, columnChoice, testChoice, valueInput);
  columnChoice.value = Math.max(
    columns.findIndex(({ kind }) => kind === "text"),
    0,
  );
  columnChoice.onchange = chooseColumn;
  testChoice.onchange = apply;
  chooseColumn();
  return controls;
}
