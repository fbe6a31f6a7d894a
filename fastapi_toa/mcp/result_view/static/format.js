// Writes values as text, in the reader's locale and time zone.

import { decimalPlaces, digitsOf, isJsonNumber, isPlainNumeral } from "./numbers.js";
import { timeOf } from "./times.js";

// Older browsers format no more decimal places than this.
const MOST_PLACES = 20;
const MONTH_FORMAT = { year: "numeric", month: "short", timeZone: "UTC" };

export const NO_VALUE = "—";
// A member that is undefined takes the browser's own setting.
export const reader = { locale: undefined, timeZone: undefined };
const formatters = new Map();

// Takes what the host says about the reader, unless the browser does not know that locale or zone.
// Returns whether anything has changed.
export function setReader(context) {
  const before = JSON.stringify(reader);
  for (const name of Object.keys(reader).filter((name) => context[name])) {
    const changed = { ...reader, [name]: context[name] };
    try {
      new Intl.DateTimeFormat(changed.locale, { timeZone: changed.timeZone });
      Object.assign(reader, changed);
    } catch {}
  }
  formatters.clear();
  return JSON.stringify(reader) !== before;
}

function formatter(Kind, options) {
  const key = JSON.stringify(options);
  if (!formatters.has(key)) formatters.set(key, new Kind(reader.locale, options));
  return formatters.get(key);
}

// Intl keeps every digit of a number that it gets as a string.
const withPlaces = (digits, places) =>
  formatter(Intl.NumberFormat, { minimumFractionDigits: places, maximumFractionDigits: places }).format(digits);

export const formatCount = (count) => withPlaces(count, 0);
export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatNumber(digits, field) {
  const places = decimalPlaces(digits);
  if (field.format === "code" || !isPlainNumeral(digits)) return digits;
  if (field.format === "mean" && places > 4) {
    const options = Math.abs(digits) < 10 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 2 };
    return `≈ ${formatter(Intl.NumberFormat, options).format(digits)}`;
  }
  return places > MOST_PLACES ? digits : withPlaces(digits, places);
}

function formatTime({ date, hasClock, hasZone }) {
  const timeStyle = hasClock ? (date.getUTCSeconds() ? "medium" : "short") : undefined;
  // A time with no zone is shown as it was written, because the app's zone is unknown.
  const timeZone = hasZone ? reader.timeZone : "UTC";
  return formatter(Intl.DateTimeFormat, { dateStyle: "medium", timeStyle, timeZone }).format(date);
}

export const showsAsNumber = (value, field) =>
  isJsonNumber(value) || (["number", "mean"].includes(field.format) && digitsOf(value) !== undefined);

// Any value that is not a list or an object. A field has a `period` if it is the key of a chart's groups.
export function formatScalar(value, field) {
  if (value === null || value === undefined) return NO_VALUE;
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (field.period === "month" && typeof value === "string" && /^\d{4}-(0[1-9]|1[0-2])$/.test(value)) {
    return formatter(Intl.DateTimeFormat, MONTH_FORMAT).format(new Date(value));
  }
  const time = timeOf(value, field);
  if (time) return formatTime(time);
  if (!showsAsNumber(value, field)) return value;
  // A browser without `JSON.rawJSON` has already rounded such a number.
  const isRounded = typeof value === "number" && String(value).replace(/\D/g, "").length > 15;
  return (isRounded ? "≈ " : "") + formatNumber(digitsOf(value), field);
}
