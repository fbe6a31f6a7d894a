// Reads an HTTP response in full, and describes a refusal.

import { sentence } from "./dom.js";
import { parseOrUndefined } from "./json.js";

export async function readReply(response, parse = parseOrUndefined) {
  const { ok, status } = response;
  const isProblem = Boolean(response.headers.get("Content-Type")?.startsWith("application/problem+json"));
  const text = await response.text();
  const [isRedirect, challenge] = [response.type === "opaqueredirect", response.headers.get("WWW-Authenticate")];
  return { ok, status, isProblem, isRedirect, challenge, text, body: parse(text) };
}

// The response's status, and the app's message if there is one. A proxy's error page has no such message.
export function refusalOf({ status, isRedirect, body }) {
  if (isRedirect) return "The server answered with a redirect, perhaps to a sign-in page.";
  const words = [body?.detail, body?.error_description, body?.message, body?.error].find(
    (each) => typeof each === "string",
  );
  return words && !/^\s*[<{[]/.test(words)
    ? `The server answered ${status}: ${sentence(words)}`
    : `The server answered ${status}.`;
}
