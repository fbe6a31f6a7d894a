// A binary result: its preview, and a button that saves it.

import { bar, button, count, element, imageOf, quiet, stack } from "./dom.js";
import { isObject } from "./json.js";

const PREVIEWED_TYPE = /^image\/(png|jpeg|gif|webp)$/;
const KEEP_URL_MILLISECONDS = 60_000;

// Each of these returns { base64, mediaType }, or a false value for anything that is not a file.

export function fileInResult(value) {
  const isFile = isObject(value) && typeof value.content_type === "string" && typeof value.base64 === "string";
  return isFile && Object.keys(value).length === 2 && { base64: value.base64, mediaType: value.content_type };
}

export function fileInBlock(block) {
  const { data, blob, mimeType = "application/octet-stream" } = block.resource ?? block;
  return typeof (data ?? blob) === "string" && { base64: data ?? blob, mediaType: mimeType };
}

function saveBytes(bytes, filename) {
  // With its own type, an HTML file that is opened in a tab would run as this origin.
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  element("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_URL_MILLISECONDS);
}

function decodeBase64(base64) {
  try {
    return Uint8Array.from(atob(base64), (character) => character.charCodeAt());
  } catch {
    return null;
  }
}

// Returns null if the content is not base64.
export function fileView({ base64, mediaType }, filename) {
  const bytes = decodeBase64(base64);
  if (!bytes) return null;
  const mimeType = mediaType.split(";")[0].trim();
  const name = filename ?? `result.${mimeType.match(/\/(?:x-)?([a-z\d]+)(\+\w+)?$/)?.[1] ?? "bin"}`;
  return stack(
    PREVIEWED_TYPE.test(mimeType) && imageOf({ mimeType, data: base64 }),
    bar(
      button(`Save ${name}`, () => saveBytes(bytes, name), { className: "offer" }),
      quiet(`${mimeType}, ${count(bytes.length, "byte")}`),
    ),
  );
}
