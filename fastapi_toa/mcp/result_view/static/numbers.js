// Numbers as their digits, so that a long one is never rounded.

const NUMERAL = /^-?(0|[1-9]\d*)(\.\d+)?$/;

export const isJsonNumber = (value) => typeof value === "number" || Boolean(JSON.isRawJSON?.(value));

// The digits of a JSON number, or of a text that spells a plain number. A code such as 01234 is not a number.
export function digitsOf(value) {
  if (isJsonNumber(value)) return value.rawJSON ?? String(value);
  return typeof value === "string" && NUMERAL.test(value) ? value : undefined;
}

export const isPlainNumeral = (digits) => NUMERAL.test(digits);
export const decimalPlaces = (digits) => digits.split(".")[1]?.length ?? 0;

export function compareNumerals(one, other) {
  const roughly = Math.sign(Number(one) - Number(other));
  if (roughly || !isPlainNumeral(one) || !isPlainNumeral(other)) return roughly || 0;
  const places = Math.max(decimalPlaces(one), decimalPlaces(other));
  const scaled = (digits) => BigInt(digits.replace(".", "") + "0".repeat(places - decimalPlaces(digits)));
  return Math.sign(Number(scaled(one) - scaled(other)));
}
