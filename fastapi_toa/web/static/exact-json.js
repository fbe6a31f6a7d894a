// Reads JSON, and keeps each number's digits, which JavaScript would round past 2^53.

export const parseExactly = (text) =>
  JSON.parse(text, (key, value, found) => (typeof value === "number" && found ? JSON.rawJSON(found.source) : value));

export function parseOrUndefined(text) {
  try {
    return parseExactly(text);
  } catch {
    return undefined;
  }
}

export const isContainer = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);
export const isObject = (value) => isContainer(value) && !Array.isArray(value);
