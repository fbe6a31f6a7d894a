// Whose credential each kind of call uses.

import { claimsOf, credentialChanges, credentialFor, faultIn, inForce, useToken } from "./credentials.js";
import { askMcp } from "./requests.js";
import { config } from "./site.js";

// The token that a login on this page returned, and the username that was typed for it.
let login = {};
// What the server said of the token for tools: its `user`, or that it `isRefused`. Null while the first check runs.
let toolTokenStatus = null;

export function useLoginToken(token, username) {
  login = { token, username };
  return useToken(token);
}

// Sign-in's tokens are opaque, and the consent window may have had another user than this page. So ask the server.
export async function checkToolToken() {
  const token = inForce.toolToken;
  if (!token) return;
  const reply = await askMcp("toa/user");
  if (token !== inForce.toolToken) return;
  const isRefused = Boolean(faultIn([token])) || reply?.status === 401;
  const status = { user: reply?.body?.result?.subject ?? toolTokenStatus?.user, isRefused };
  const isSettled = isRefused || reply?.ok || !toolTokenStatus;
  if (!isSettled || JSON.stringify(status) === JSON.stringify(toolTokenStatus)) return;
  toolTokenStatus = status;
  credentialChanges.dispatchEvent(new Event("tool-user"));
}

export const isToolTokenRefused = () => Boolean(inForce.toolToken && toolTokenStatus?.isRefused);
export const needsToolToken = () => !inForce.toolToken || isToolTokenRefused();

function userOf(part) {
  if (part === inForce.toolToken && toolTokenStatus?.user) return toolTokenStatus.user;
  const { sub } = claimsOf(part);
  if (["string", "number"].includes(typeof sub)) return String(sub);
  return part.value === login.token ? login.username : undefined;
}

const userFor = (asTool) => credentialFor(asTool).parts.map(userOf).find(Boolean);

// Identifies a credential part without revealing its value.
export function describePart(part) {
  const kind = { bearer: "Bearer token", header: `Header ${part.name}`, query: `Query key ${part.name}` }[part.kind];
  if (userOf(part)) return `${kind} of ${userOf(part)}`;
  const length = Math.min(4, Math.floor(part.value.length / 4));
  return length ? `${kind} …${part.value.slice(-length)}` : kind;
}

// Ends a sentence such as "Runs …". A credential whose user the page cannot know is named itself.
export function callerWords(asTool) {
  const { parts, cookies } = credentialFor(asTool);
  if (userFor(asTool)) return `as ${userFor(asTool)}${cookies ? ", with this browser's cookies too" : ""}`;
  const sent = [...parts.map(describePart), cookies && "this browser's cookies"].filter(Boolean);
  return sent.length ? `as the owner of ${sent.join(" and ")}` : "with no credential";
}

// Whether tools and procedures are known to run as two different users.
export const hasTwoUsers = () =>
  config.oauth && Boolean(userFor(true) && userFor(false)) && userFor(true) !== userFor(false);

credentialChanges.addEventListener("credential", () => {
  if (!inForce.parts.some((part) => part.value === login.token)) login = {};
});
credentialChanges.addEventListener("tool-token", () => {
  toolTokenStatus = null;
  checkToolToken();
});
