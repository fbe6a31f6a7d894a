// Trades a name and password for a token at the app's own password route (RFC 6749, section 4.3).

import { fetchWith, partsBesideToken, useParts, useToolToken } from "./credentials.js";
import { bar, code, element, labelled, openDialog, quiet } from "./dom.js";
import { readReply, refusalOf } from "./replies.js";
import { appUrl, config } from "./site.js";
import { useLoginToken } from "./users.js";

export const takesPassword = ({ method, path, input }) =>
  method === "POST" && !path.includes("{") && ["username", "password"].every((name) => name in input.properties);

// The server names the route only if the app's OpenAPI document does. Any other must be in the caller's own list.
export function passwordLogin(operations) {
  const listed = operations.find((operation) => takesPassword(operation) && "grant_type" in operation.input.properties);
  return config.login ?? (listed && { path: listed.path, scopes: {} });
}

async function requestToken(path, fields, signal) {
  const options = { method: "POST", body: new URLSearchParams({ grant_type: "password", ...fields }), signal };
  const reply = await fetchWith(partsBesideToken(), appUrl + encodeURI(path), options)
    .then(readReply)
    .catch(() => null);
  if (!reply) throw new Error("The server cannot be reached.");
  if (!reply.ok) throw new Error(refusalOf(reply));
  // A route that signs in by cookie answers with no content.
  if (reply.status !== 204 && typeof reply.body?.access_token !== "string")
    throw new Error("The answer holds no access_token.");
  return reply.body?.access_token;
}

export function openSignIn(login, listAgain) {
  const username = element("input", {
    autocomplete: "username",
    autocapitalize: "off",
    required: true,
    autofocus: true,
  });
  const password = element("input", { type: "password", autocomplete: "current-password", required: true });
  const boxes = Object.keys(login.scopes).map((value) => element("input", { type: "checkbox", value }));
  const scopes = boxes.map((box) => element("label", {}, box, code(box.value), login.scopes[box.value]));
  const submit = element("button", { className: "primary" }, "Sign in");
  const fault = element("p", { className: "fault", role: "alert" });
  const closing = new AbortController();

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled === "true") return;
    submit.ariaDisabled = "true";
    fault.textContent = "";
    const scope = boxes
      .filter((box) => box.checked)
      .map((box) => box.value)
      .join(" ");
    try {
      const token = await requestToken(
        login.path,
        { username: username.value, password: password.value, ...(scope && { scope }) },
        closing.signal,
      );
      dialog.close();
      useToolToken(null);
      if (!(token ? useLoginToken(token, username.value) : useParts(partsBesideToken()))) listAgain();
    } catch (error) {
      fault.textContent = `Not signed in. ${error.message}`;
      submit.ariaDisabled = "false";
    }
  }

  const form = element(
    "form",
    { className: "fields", onsubmit },
    quiet("The name and password go to ", code(`POST ${login.path}`), ". The page keeps only the token."),
    labelled("Username", username),
    labelled("Password", password),
    scopes.length && element("fieldset", { className: "scopes" }, element("legend", {}, "Scopes to ask for"), scopes),
    fault,
    bar(submit),
  );
  const dialog = openDialog("Sign in", form);
  dialog.classList.add("small");
  dialog.addEventListener("close", () => closing.abort());
}
