// Keyboard and click handlers for the whole page.

import { byId } from "./dom.js";

function moveFocus(event) {
  if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    byId("search").focus();
  }
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = step ? [byId("search"), ...byId("operations").querySelectorAll("button")] : [];
  if (stops.includes(event.target)) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  }
}

// A quick call is over before the second click of a double click, or the repeat of a held key.
function ignoreRepeat(event) {
  const isSecondClick = event.type === "click" && event.detail > 1 && event.target.closest("button");
  const isHeldEnter = event.repeat && event.key === "Enter" && !event.target.matches("textarea");
  if (!isSecondClick && !isHeldEnter) return;
  event.preventDefault();
  event.stopPropagation();
}

export function startKeyboard() {
  document.addEventListener("keydown", moveFocus);
  for (const type of ["click", "keydown"]) document.addEventListener(type, ignoreRepeat, { capture: true });
}
