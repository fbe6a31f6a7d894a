// Tells the user that a call failed, or that the data on the screen is not all there is.

import { element, quiet, sentence, warning } from "../../../web/static/elements.js";
import { counted, formatCount } from "./format.js";

export const failureView = (heading, message, lines = []) =>
  element(
    "div",
    { className: "failure", role: "alert" },
    element("strong", {}, heading),
    [message, ...lines].map((line) => line && element("p", {}, line)),
  );

const shortenedNotice = (extent) => extent.shortened && warning("Some long values are cut short.");

// For a card, a text or totals, which have no pages in the view.
export function extentNotices({ extent, layout, part }) {
  const shown = layout === "text" ? [...(typeof part === "string" ? part : "")].length : Object.keys(part).length;
  const whole =
    layout !== "totals" && extent.count > shown && counted(extent.count, layout === "text" ? "character" : "field");
  const missing =
    layout === "totals" ? "The totals cover only the rows that were read." : "The app may have more rows.";
  return [
    whole && warning(`This is partial: ${formatCount(shown)} of ${whole}.`),
    extent.partial && warning(`This may be partial. ${missing}`),
    shortenedNotice(extent),
    extent.note && quiet(extent.note),
  ];
}

export function collectionNotices({ first, loaded, failure, canCall, hasEveryRow }, noun) {
  const isLimited = !hasEveryRow && (!canCall || loaded.isLocal);
  const here = counted(first.rows.length, noun);
  const extent =
    first.count > first.rows.length
      ? `${formatCount(first.rows.length)} of ${counted(first.count, noun)}`
      : `${here}, and there may be more`;
  const covered = noun === "group" ? "The totals cover" : "Sorting, filtering and counts cover";
  return [
    failure && failureView(`More ${noun}s could not be loaded`, sentence(failure)),
    isLimited && warning(`This is partial: ${extent}. Sorting and filtering cover only the ${noun}s shown here.`),
    loaded.partial && warning(`This may be partial. ${covered} only the rows that were read.`),
    shortenedNotice(loaded),
    loaded.note && quiet(loaded.note),
  ];
}
