// A bar chart of grouped totals. It is a list with a label and a value for each bar, so a screen reader can read it.

import { element } from "../../../web/static/elements.js";
import { isMissing } from "./columns.js";
import { formatScalar } from "./format.js";
import { digitsOf } from "./numbers.js";
import { plainView } from "./values.js";

// The pixels that an upright bar needs for each character of its value, and beside those.
const CHARACTER_WIDTH = 6.2;
const BAR_GAP = 8;

const groupLabel = (row, keys) =>
  keys.map((field) => (isMissing(row[field.key]) ? "(none)" : formatScalar(row[field.key], field))).join(" · ");

// `scaleRows` are all the rows that are loaded, so that bars on different pages can be compared.
export function chartView(rows, scaleRows, keys, total) {
  const amountOf = (row) => Number(digitsOf(row[total.key]) ?? 0);
  const amounts = scaleRows.map(amountOf);
  const [lowest, highest] = [Math.min, Math.max].map((pick) => amounts.reduce((one, other) => pick(one, other), 0));
  const share = (amount) => `${(100 * amount) / (highest - lowest || 1)}%`;

  const bars = rows.map((row) => {
    const amount = amountOf(row);
    const fill = element("span", { className: amount < 0 ? "fill negative" : amount ? "fill" : "fill zero" });
    const item = element(
      "li",
      {},
      element("bdi", { className: "label" }, groupLabel(row, keys)),
      element("span", { className: "track" }, fill),
      element("span", { className: "amount" }, plainView(row[total.key], total)),
    );
    item.style.setProperty("--start", share(Math.min(amount, 0) - lowest));
    item.style.setProperty("--length", share(Math.abs(amount)));
    return item;
  });
  const chart = element("ul", { className: "chart", ariaLabel: total.label }, bars);

  // Time runs from left to right, if there is room for every value.
  if (keys.length === 1 && keys[0].period && lowest === 0 && rows.length > 2) {
    const words = [...chart.querySelectorAll(".label")].flatMap((label) => label.textContent.split(" "));
    const texts = [...words, ...[...chart.querySelectorAll(".amount")].map((amount) => amount.textContent)];
    const width = rows.length * (Math.max(...texts.map((text) => text.length)) * CHARACTER_WIDTH + BAR_GAP);
    const fits = matchMedia(`(min-width: ${Math.ceil(width) + 32}px)`);
    fits.onchange = () => chart.classList.toggle("upright", fits.matches);
    fits.onchange();
  }
  return chart;
}
