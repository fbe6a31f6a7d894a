// The form for entering a credential, and the line that shows which credential is in use.

import { getTokenButton } from "./agent-token.js";
import {
  allowCookies,
  bearerPart,
  credentialChanges,
  faultIn,
  inForce,
  sendsCookies,
  useParts,
  useToolToken,
} from "./credentials.js";
import { button, byId, copyButton, element, mark, openDialog, setChildren, warning } from "./dom.js";
import { config } from "./site.js";
import { callerWords, describePart, hasTwoUsers, isToolTokenRefused, needsToolToken } from "./users.js";

// Each row stores, as `applied`, the credential part that it last applied.
let rows = [];

function addRow(applied = null, kindAtFirst = "bearer") {
  const node = byId("credential-row").content.firstElementChild.cloneNode(true);
  const [kind, name, value] = node.children;
  if (rows.length) for (const control of node.children) control.ariaLabel += ` ${rows.length + 1}`;
  kind.value = applied?.kind ?? kindAtFirst;
  name.value = applied && applied.kind !== "bearer" ? applied.name : "";
  value.value = applied?.value ?? "";
  const row = { node, applied, kind, name, value };
  const fit = () => {
    name.hidden = kind.value === "bearer";
    name.required = !name.hidden && Boolean(value.value.trim());
  };
  node.oninput = () => {
    fit();
    if (row.applied && !value.value.trim()) dropPart(row.applied);
    showUnapplied();
  };
  fit();
  rows.push(row);
  byId("credential-rows").append(node);
  return row;
}

function typedPart({ kind, name, value }) {
  if (!value.value.trim()) return null;
  return kind.value === "bearer"
    ? bearerPart(value.value)
    : { kind: kind.value, name: name.value.trim(), value: value.value.trim() };
}

const isSamePart = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const isInForce = (part) => inForce.parts.some((each) => isSamePart(each, part));
const dropPart = (part) => useParts(inForce.parts.filter((each) => !isSamePart(each, part)));

function showUnapplied() {
  const isApplied = rows.every((row) => isSamePart(typedPart(row), row.applied));
  byId("credential-note").textContent = isApplied ? "" : "Not applied yet.";
}

// A part can also be dropped from the line below, or come from a sign-in or a result.
function matchRows() {
  for (const row of rows.filter(({ applied }) => applied && !isInForce(applied))) {
    row.applied = null;
    row.value.value = "";
    row.name.required = false;
  }
  if (!inForce.parts.every((part) => rows.some((row) => isSamePart(row.applied, part)))) {
    rows = [];
    setChildren(byId("credential-rows"));
    for (const part of inForce.parts) addRow(part);
  }
  showUnapplied();
}

function applyRows(listAgain) {
  const parts = rows.map(typedPart).filter(Boolean);
  const fault = faultIn(parts);
  if (fault) return (byId("credential-note").textContent = `Not applied. ${fault}`);
  for (const row of rows) row.applied = typedPart(row);
  showUnapplied();
  if (!useParts(parts)) listAgain();
}

function copyValueButton(part) {
  const showValue = () => {
    const value = element("pre", { tabIndex: 0 }, part.value);
    openDialog(describePart(part), value);
    getSelection().selectAllChildren(value);
  };
  const copy = copyButton("Copy", () => part.value, showValue);
  return Object.assign(copy, { className: "link", title: `Copy: ${describePart(part)}` });
}

const partChip = (part, drop) => chip(describePart(part), "Drop", drop, copyValueButton(part));

function chip(text, action, act, other) {
  const onclick = () => {
    act();
    rows[0].value.focus();
  };
  return element(
    "span",
    { className: "chip" },
    text,
    other,
    button(action, onclick, { className: "link", title: `${action}: ${text}` }),
  );
}

function showInForce() {
  const group = (label, ...chips) =>
    element("span", { className: "group" }, element("span", { className: "quiet" }, label), " ", chips);
  const { parts, toolToken, allowsCookies } = inForce;
  const forRoutes = [
    !parts.length && !sendsCookies() && "no credential",
    parts.map((part) => partChip(part, () => dropPart(part))),
    sendsCookies() && chip("This browser's cookies", "Drop", () => allowCookies(false)),
    !allowsCookies && chip("Cookies are left out", "Send them", () => allowCookies(true)),
  ];
  const forTools = [
    toolToken ? partChip(toolToken, () => useToolToken(null)) : "no access token",
    isToolTokenRefused() && mark("refused", "bad"),
    needsToolToken() && getTokenButton({ className: "link" }),
  ];
  const groups = config.oauth
    ? [group("Routes and procedures use", forRoutes), group("Tools use", forTools)]
    : group("Calls use", forRoutes);
  setChildren(byId("in-force"), groups);
  const twoUsers = `Tools run ${callerWords(true)}, but procedures run ${callerWords(false)}.`;
  const howToSwitch = " To switch, drop the token for tools, and choose the other account when you get a new token.";
  setChildren(byId("two-users"), hasTwoUsers() && warning(twoUsers, howToSwitch));
}

export function startCredentialForm(listAgain) {
  addRow();
  showInForce();
  byId("add-header").onclick = () => addRow(null, "header").name.focus();
  byId("credential").onsubmit = (event) => {
    event.preventDefault();
    applyRows(listAgain);
  };
  credentialChanges.addEventListener("credential", matchRows);
  for (const change of ["credential", "user", "tool-token", "tool-user", "cookies"])
    credentialChanges.addEventListener(change, showInForce);
}
