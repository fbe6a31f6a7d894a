// Which credential is in use, and how a request carries it. It lives in memory only.
//
// A credential is a list of parts, such as a bearer token and a tenant's header. A part is { kind, name, value }.

import { config, listingUrl } from "./site.js";

export const inForce = {
  parts: [],
  // With `oauth=`, tools use only this part.
  toolToken: null,
  // The browser adds cookies by itself, unless the user has turned them off.
  allowsCookies: true,
  hasCookies: false,
};

// Announces "credential", "tool-token", "cookies" (whether there are any), "user" (someone else may call now) and
// "tool-user" (the server has named the user of the token for tools, or has refused that token).
export const credentialChanges = new EventTarget();

function changeInForce(event, members) {
  const before = JSON.stringify(inForce);
  Object.assign(inForce, members);
  const hasChanged = JSON.stringify(inForce) !== before;
  if (hasChanged) credentialChanges.dispatchEvent(new Event(event));
  return hasChanged;
}

// A new credential usually means a new user, who should not inherit the last user's token for tools.
function changeCredential(members) {
  const isSame = JSON.stringify({ ...inForce, ...members }) === JSON.stringify(inForce);
  return !isSame && changeInForce("credential", { ...members, toolToken: null });
}

export const useParts = (parts) => changeCredential({ parts });
export const allowCookies = (allowsCookies) => changeCredential({ allowsCookies });
export const useToolToken = (toolToken) => changeInForce("tool-token", { toolToken });
export const noteCookies = (hasCookies) => changeInForce("cookies", { hasCookies });

// `calling` is the operation whose call revealed the change, if any.
export function changeUser(calling) {
  const detail = { calling, hadToken: Boolean(inForce.toolToken) };
  inForce.toolToken = null;
  credentialChanges.dispatchEvent(new CustomEvent("user", { detail }));
}

let cookieDigest = null;
let cookieCheck = Promise.resolve();

// Announces a change of user if the browser's cookies differ from the last check's, and returns whether they do.
// With `isPageEmpty` there are no results to drop, so a change matters only to a token for tools.
// A script cannot read an HttpOnly cookie, so the server tells a digest. Asking for it runs none of the app's code.
export function checkCookies({ calling, isLogin = false, isPageEmpty = false } = {}) {
  async function check() {
    const request = { method: "HEAD", headers: { Accept: "text/html" }, cache: "no-store" };
    const response = await fetch(listingUrl, { ...request, signal: AbortSignal.timeout(10_000) }).catch(() => null);
    const before = cookieDigest;
    cookieDigest = response?.headers.get("Toa-Cookie-Digest") ?? before;
    const differs = isLogin || (before !== null && before !== cookieDigest);
    const hasChanged = differs && inForce.allowsCookies && !(isPageEmpty && !inForce.toolToken);
    if (hasChanged) changeUser(calling);
    return hasChanged;
  }
  // Run the checks one at a time, so that a slow response cannot overwrite a newer one.
  return (cookieCheck = cookieCheck.then(check));
}

const isAuthorization = (part) => part.kind !== "query" && part.name.toLowerCase() === "authorization";
export const partsBesideToken = () => inForce.parts.filter((part) => !isAuthorization(part));
export const useToken = (token) => useParts([bearerPart(token), ...partsBesideToken()]);
export const sendsCookies = () => inForce.allowsCookies && inForce.hasCookies;

// A token is often pasted with its scheme, or with the quotes that it had in JSON.
export function bearerPart(text) {
  const value = text
    .trim()
    .replace(/^(authorization:\s*)?bearer\s+/i, "")
    .replace(/^"(.*)",?$/, "$1");
  return { kind: "bearer", name: "Authorization", value };
}

export function credentialFor(asTool) {
  if (asTool && config.oauth) return { parts: inForce.toolToken ? [inForce.toolToken] : [], cookies: false };
  return { parts: inForce.parts, cookies: sendsCookies() };
}

export const headerPrefix = (part) => (part.kind === "bearer" ? "Bearer " : "");
export const headerParts = (parts) => parts.filter((part) => part.kind !== "query");
export const queryParts = (parts) => parts.filter((part) => part.kind === "query");

// Why the browser would not send these parts as they are.
export function faultIn(parts) {
  const seen = new Set(["accept", "content-type"]);
  for (const { name, value } of headerParts(parts)) {
    if (!/^[\w.-]+$/.test(name))
      return `"${name}" is not the name of a header. Give the name alone, such as X-API-Key.`;
    if (!/^[ -~]*$/.test(value))
      return `The value for ${name} has a character that a header cannot carry. Copy it again.`;
    if (name.toLowerCase() === "cookie")
      return "A page may not set the Cookie header. Sign in to the app in this browser, and its cookies are sent.";
    if (!new Request(location.origin, { headers: { [name]: value } }).headers.has(name))
      return `A page may not set the ${name} header.`;
    if (seen.has(name.toLowerCase())) return `The ${name} header would be sent twice.`;
    seen.add(name.toLowerCase());
  }
  return null;
}

export async function fetchWith(parts, url, { headers, ...options } = {}) {
  const query = new URLSearchParams(queryParts(parts).map(({ name, value }) => [name, value])).toString();
  const carried = Object.fromEntries(headerParts(parts).map((part) => [part.name, headerPrefix(part) + part.value]));
  return fetch(query ? `${url}?${query}` : url, {
    headers: { ...carried, Accept: "application/json", ...headers },
    credentials: inForce.allowsCookies ? "same-origin" : "omit",
    cache: "no-store",
    redirect: "manual",
    ...options,
  });
}

// A JWT's claims. They are not verified, so they are used only as a label.
export function claimsOf(part) {
  try {
    const bytes = atob(part.value.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt()))) ?? {};
  } catch {
    return {};
  }
}

export function likelyFault(parts) {
  const expiry = parts.map((part) => new Date(claimsOf(part).exp * 1000)).find((date) => date < Date.now());
  return expiry ? `The token expired on ${expiry.toLocaleString()}.` : "It may be wrong or expired.";
}
