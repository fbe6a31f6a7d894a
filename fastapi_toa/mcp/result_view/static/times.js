// Reads a value as a time.

import { digitsOf } from "./numbers.js";

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d:\d\d)?)?$/;
// Unix time from 2001 to 2100. A number outside that range is more likely something else.
const UNIX_SECONDS = { least: 1e9, most: 4.1e9 };
const DAY = 86_400_000;

function isoTime(text) {
  const [, day, clock, fraction = "", zone] = ISO_TIME.exec(text) ?? [];
  // `Date` would turn February 30 into March 2.
  if (!day || new Date(day).toJSON()?.slice(0, 10) !== day) return undefined;
  const date = new Date(`${day}T${clock ?? "00:00"}${fraction.slice(0, 4)}${zone ?? "Z"}`);
  return Number.isNaN(+date) ? undefined : { date, hasClock: Boolean(clock), hasZone: Boolean(zone) };
}

function unixTime(number) {
  const seconds = [number, number / 1000].find((each) => each >= UNIX_SECONDS.least && each <= UNIX_SECONDS.most);
  return seconds && { date: new Date(seconds * 1000), hasClock: true, hasZone: true };
}

// Returns { date, hasClock, hasZone }, or undefined. With no zone, `date` in UTC is the time as it was written.
export function timeOf(value, field) {
  if (field.format === "time" && digitsOf(value)) return unixTime(Number(digitsOf(value)));
  return typeof value === "string" ? isoTime(value) : undefined;
}

// The first moment of a day such as "2026-01-31" in a time zone, or that of a day `later` days after it.
export function startOfDay(day, timeZone, later = 0) {
  const midnight = +new Date(day) + later * DAY;
  const format = new Intl.DateTimeFormat("en-US", { timeZone, day: "numeric" });
  const dayBefore = String(new Date(midnight - DAY).getUTCDate());
  // Every zone is a whole number of quarter hours from UTC, and at most 14 hours ahead.
  let moment = midnight - DAY * 0.625;
  while (format.format(moment) === dayBefore) moment += DAY / 96;
  return new Date(moment);
}
