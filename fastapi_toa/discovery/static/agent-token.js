// Gets a token for tools from the app's own sign-in, as an agent does: registration, PKCE, consent and a code.

import { bearerPart, checkCookies, credentialChanges, inForce, useToolToken } from "./credentials.js";
import { button, byId, element, setChildren, warning } from "./dom.js";
import { readReply, refusalOf } from "./replies.js";
import { appUrl, config, listingUrl } from "./site.js";

// The consent page redirects to this page in a separate window. The app's headers can cut that window off from its
// opener.
const consentChannel = new BroadcastChannel("fastapi_toa consent");
const STATE_START = "explorer.";

// The authorization request that is waiting for the user, and the grant whose token is in use.
let awaited = null;
let grant = null;

const base64Url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
const randomText = () => base64Url(crypto.getRandomValues(new Uint8Array(32)));
const postForm = (fields) => ({ method: "POST", body: new URLSearchParams(fields) });
const showNoToken = ({ message }) => setChildren(byId("caller-warning"), warning(`No token. ${message}`));

async function askIssuer(url, options) {
  const reply = await fetch(url, { credentials: "omit", cache: "no-store", ...options })
    .then(readReply)
    .catch(() => null);
  if (!reply?.ok) throw new Error(reply ? refusalOf(reply) : "The server cannot be reached. Check that it is running.");
  return reply.body;
}

async function register(metadata) {
  if (!metadata.registration_endpoint)
    throw new Error("The app lets no client register itself. Paste a token that one of its clients got.");
  const client = { client_name: "API explorer", redirect_uris: [listingUrl], token_endpoint_auth_method: "none" };
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(client) };
  return (await askIssuer(metadata.registration_endpoint, request)).client_id;
}

async function consentAddress(scope) {
  if (!isSecureContext) throw new Error("Sign-in returns only to a page on https or on this machine.");
  const metadata = await askIssuer(`${appUrl}/.well-known/oauth-authorization-server`);
  if (new URL(metadata.issuer).origin !== location.origin)
    throw new Error(`Agents sign in at another address. Open this page at ${metadata.issuer}${config.discovery}.`);
  // Register each time, since a restarted server may have forgotten the earlier registration.
  const clientId = await register(metadata);
  const [state, verifier] = [STATE_START + randomText(), randomText()];
  const query = new URLSearchParams({
    response_type: "code",
    client_id: clientId,
    redirect_uri: listingUrl,
    resource: metadata.issuer + config.mcp,
    state,
    code_challenge: base64Url(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier))),
    code_challenge_method: "S256",
    ...(scope && { scope }),
  });
  awaited = { metadata, clientId, state, verifier };
  return `${metadata.authorization_endpoint}?${query}`;
}

async function askForConsent(scope) {
  setChildren(byId("caller-warning"));
  // Open the window before any await, while the browser still attributes it to the user's click.
  const consent = window.open("", "_blank", "popup,width=560,height=760");
  try {
    if (!consent) throw new Error("The browser blocked the window for consent. Allow pop-ups for this page.");
    consent.location = await consentAddress(scope);
  } catch (error) {
    consent?.close();
    showNoToken(error);
  }
}

async function redeemCode(answer) {
  const request = awaited;
  if (!request || request.state !== answer.state || request.isAnswered) return;
  request.isAnswered = true;
  const { metadata, clientId, verifier } = request;
  if (answer.iss !== metadata.issuer) throw new Error("The answer came from another issuer.");
  if (!answer.code) throw new Error(answer.error_description ?? "Access was denied.");
  const fields = { grant_type: "authorization_code", code: answer.code, code_verifier: verifier };
  const client = { client_id: clientId, redirect_uri: listingUrl };
  const tokens = await askIssuer(metadata.token_endpoint, postForm({ ...fields, ...client }));
  // The user may have logged in to the app meanwhile. That must not drop the token that they just allowed.
  await checkCookies();
  const granted = { token: tokens.access_token, revokeAt: metadata.revocation_endpoint };
  if (awaited !== request) return revokeGrant(granted);
  setChildren(byId("caller-warning"));
  useToolToken(bearerPart(granted.token));
  grant = granted;
}

// If this fails, the page has still forgotten the token, which expires by itself.
const revokeGrant = ({ token, revokeAt }) => askIssuer(revokeAt, postForm({ token })).catch(() => {});

function revokeDroppedGrant() {
  if (!grant || grant.token === inForce.toolToken?.value) return;
  revokeGrant(grant);
  grant = null;
}

// Without a `scope`, the server offers its default scopes.
export const getTokenButton = (properties, scope) =>
  config.signIn && button("Get a token", () => askForConsent(scope), properties);

export const isConsentWindow = () =>
  Boolean(new URLSearchParams(location.search).get("state")?.startsWith(STATE_START));

export function passOnConsent() {
  consentChannel.postMessage(Object.fromEntries(new URLSearchParams(location.search)));
  history.replaceState(null, "", location.pathname);
  setChildren(document.body, element("main", {}, "Close this window, and go back to the explorer."));
  window.close();
}

consentChannel.onmessage = ({ data }) => redeemCode(data).catch(showNoToken);
credentialChanges.addEventListener("credential", () => (awaited = null));
for (const change of ["credential", "user", "tool-token"])
  credentialChanges.addEventListener(change, revokeDroppedGrant);
