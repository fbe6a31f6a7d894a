// The next step after a call or a list was refused.

import { getTokenButton } from "./agent-token.js";
import { likelyFault } from "./credentials.js";
import { bar, button, byId, warning } from "./dom.js";
import { config } from "./site.js";

const OFFER = { className: "offer" };

export const credentialButton = () =>
  byId("sign-in").hidden
    ? button("Enter a credential", () => byId("credential").querySelector("[type=password]").select(), OFFER)
    : button("Sign in to the app", () => byId("sign-in").click(), OFFER);

const toolTokenStep = (text, scope) =>
  warning(text, config.signIn ? [" ", getTokenButton(OFFER, scope)] : " Get one from the app's issuer, and paste it.");

export function recoveryFor(problem, { asTool, request, reply, listAgain }) {
  const usesToolToken = asTool && config.oauth;
  const isUnauthorized = JSON.stringify(problem.status) === "401";
  if (usesToolToken && isUnauthorized)
    return toolTokenStep(request.parts.length ? "Tools need a new access token." : "Tools need an access token.");
  if (usesToolToken && problem.code === "insufficient_scope") {
    const scope = reply.challenge?.match(/\bscope="([^"]*)"/)?.[1];
    return toolTokenStep("This tool needs a token with more scopes.", scope);
  }
  if (isUnauthorized) {
    const cause = request.parts.length ? `The app refused the credential. ${likelyFault(request.parts)}` : null;
    return warning(cause ?? "The app asks for a credential.", " ", credentialButton());
  }
  // The app may have been changed and restarted. A reload of the page would forget the credentials.
  const isGone = ["unknown_tool", "unknown_procedure"].includes(problem.code);
  return isGone && bar(button("Load the list again", listAgain, OFFER));
}
