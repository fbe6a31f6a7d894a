// Starts the page, and keeps the list, the open operation and the URL in sync with the current caller.

import { isConsentWindow, passOnConsent } from "./agent-token.js";
import { startCredentialForm } from "./credential-form.js";
import { changeUser, checkCookies, credentialChanges, inForce, likelyFault, noteCookies } from "./credentials.js";
import { button, byId, quiet, setChildren, warning } from "./dom.js";
import { openHostSettings } from "./hosts.js";
import { startKeyboard } from "./keyboard.js";
import { fetchRoutes, fetchTools, MODEL_VIEW, opensMore } from "./listing.js";
import { markCurrent, showOperations, showSummary } from "./route-list.js";
import { routePanel } from "./route-panel.js";
import { openSignIn, passwordLogin } from "./sign-in.js";
import { appUrl, config } from "./site.js";

// The lists from /discovery and from MCP's tools/list. Each is null while its latest request is on its way.
let routes = null;
let tools = null;
let routesRequest = null;
let toolsRequest = null;
// The list without a typed credential, used to tell whether a credential gives access to anything more.
let anonymous = null;
// By address. An operation keeps its form, its call and its result while another is open, until the user changes.
const panels = new Map();

const addressInBar = () => location.hash.slice(1).replace(/%7B|%7D/gi, decodeURIComponent);
const isModelView = () => addressInBar().startsWith(MODEL_VIEW);
const shownListing = () => (isModelView() ? tools : routes);
const openPanel = () => [...panels.values()].find(({ nodes }) => nodes[0].isConnected);

function showDetail() {
  const listing = shownListing();
  const operations = listing?.operations ?? [];
  const isNamed = !["", MODEL_VIEW].includes(addressInBar());
  const operation = isNamed ? operations.find(({ address }) => address === addressInBar()) : operations[0];
  document.title = operation ? `${operation.title} · API explorer` : "API explorer";
  markCurrent(operation);
  if (!operation) {
    const hint = isNamed
      ? `The ${isModelView() ? "tool" : "route"} at this address is not in your list. It may need another credential.`
      : "Enter a credential to see what it may call.";
    return setChildren(byId("detail"), listing && !listing.failure && quiet(hint));
  }
  if (!panels.has(operation.address)) {
    const events = { onWrite: () => listAfterWrite(operation), follow };
    panels.set(operation.address, routePanel(operation, events));
  }
  const panel = panels.get(operation.address);
  panel.form.refresh();
  if (!panel.nodes[0].isConnected) setChildren(byId("detail"), panel.nodes);
}

function showList() {
  if (isModelView()) toolsRequest ??= listTools();
  byId("routes-view").ariaPressed = String(!isModelView());
  byId("model-view").ariaPressed = String(isModelView());
  byId("tools-only").parentNode.hidden = isModelView();
  byId("sign-in").hidden = !passwordLogin(routes?.operations ?? []);
  showSummary(shownListing(), isModelView());
  showOperations(shownListing()?.operations ?? [], ({ address }) => openAddress(address));
  markCurrent(openPanel()?.operation);
}

function showPage() {
  showList();
  showDetail();
}

function openAddress(address) {
  if (addressInBar() !== address) history.pushState(null, "", `#${address}`);
  showPage();
  byId("detail").querySelector("h2")?.focus();
}

// Takes a model's next step: opens a tool of its list with these arguments, and runs it if `runs`.
async function follow({ tool, values, runs }) {
  const address = `${MODEL_VIEW}/${tool}`;
  byId("search").value = "";
  openAddress(address);
  await toolsRequest;
  if (addressInBar() === address) await panels.get(address)?.form.fill(values, runs);
}

function listTools() {
  const request = fetchTools().then((found) => {
    if (request !== toolsRequest) return;
    tools = found;
    if (isModelView()) showPage();
  });
  return request;
}

function takeRoutes(found) {
  routes = found;
  if (found && !found.failure && inForce.allowsCookies) noteCookies(found.hasCookies);
  showList();
}

// An interrupted write stays on screen until the user has dealt with it.
function warnOfWrites(sentences) {
  for (const text of sentences.filter(Boolean)) {
    const note = warning(text, " ", dismissButton());
    byId("cut-short").append(note);
  }
}

const dismissButton = () => button("Dismiss", ({ target }) => target.parentNode.remove(), { className: "link" });

function dropPanels(dropped) {
  warnOfWrites(dropped.map(({ runner }) => runner.forget()));
  for (const { operation } of dropped) panels.delete(operation.address);
}

function anonymousRoutes() {
  const { allowsCookies } = inForce;
  if (anonymous?.allowsCookies !== allowsCookies) anonymous = { allowsCookies, request: fetchRoutes([]) };
  return anonymous.request;
}

// Returns the list, or null if a later request has replaced this one.
async function requestRoutes() {
  if (!inForce.parts.length) anonymous = null;
  const request = (routesRequest = inForce.parts.length ? fetchRoutes(inForce.parts) : anonymousRoutes());
  const found = await request;
  return request === routesRequest ? found : null;
}

// Clear the previous user's data while the next user's list is loading.
async function listAfresh() {
  dropPanels([...panels.values()]);
  setChildren(byId("caller-warning"));
  routes = tools = toolsRequest = null;
  showPage();
  const [found] = await Promise.all([requestRoutes(), checkCookies({ isPageEmpty: true })]);
  if (!found || (await routesRequest) !== found) return;
  takeRoutes(found);
  showDetail();
  if (!inForce.parts.length || found.failure) return;
  const without = await anonymousRoutes();
  if (without.failure) anonymous = null;
  if (routes !== found || without.failure || opensMore(found, without)) return;
  const text = `This credential opened nothing more than you get without it. ${likelyFault(inForce.parts)}`;
  setChildren(byId("caller-warning"), warning(text));
}

// A write can change what a session may do with no new cookie.
async function listAfterWrite(written) {
  if (!routes) return;
  const found = await requestRoutes();
  if (found && routes && !found.failure && JSON.stringify(found.operations) !== JSON.stringify(routes.operations))
    changeUser(written);
}

// The open form stays, since some apps renew a cookie at every request. So does the call that noticed the change.
async function forgetUser({ detail: { calling, hadToken } }) {
  const kept = new Set([openPanel(), panels.get(calling?.address)].filter(Boolean));
  const hadResults = [...panels.values()].some(({ operation, runner }) => operation !== calling && runner.hasResult());
  dropPanels([...panels.values()].filter((panel) => !kept.has(panel)));
  for (const { operation, runner, form } of kept) {
    if (operation !== calling) warnOfWrites([runner.forget()]);
    form.refresh();
  }
  const text = `The user may have changed, so the page dropped earlier results${hadToken ? " and the token for tools" : ""}.`;
  setChildren(byId("caller-warning"), (hadResults || hadToken) && warning(text, " ", dismissButton()));
  anonymous = tools = toolsRequest = null;
  takeRoutes(null);
  const found = await requestRoutes();
  if (!found) return;
  takeRoutes(found);
  // A route that signs out leaves the list, and its result is still worth reading.
  if (openPanel()?.operation !== calling || !calling) showDetail();
}

function forgetToolCalls() {
  dropPanels([...panels.values()].filter(({ operation }) => operation.isListEntry));
  warnOfWrites([...panels.values()].map(({ runner }) => runner.forgetToolCalls()));
  tools = toolsRequest = null;
  if (isModelView()) showPage();
  else openPanel()?.form.refresh();
}

function start() {
  byId("host").textContent = appUrl.replace(/^\w+:\/\//, "");
  byId("connect").hidden = byId("views").hidden = !config.mcp;
  byId("connect").onclick = () => openHostSettings(routes?.operations ?? []);
  byId("sign-in").onclick = () => openSignIn(passwordLogin(routes?.operations ?? []), listAfresh);
  byId("list-again").onclick = listAfresh;
  byId("routes-view").onclick = () => openAddress("");
  byId("model-view").onclick = () => openAddress(MODEL_VIEW);
  byId("search").oninput = showList;
  byId("tools-only").onchange = ({ target }) => {
    if (target.checked) for (const { form } of panels.values()) form.chooseTool();
    showList();
  };
  window.onpopstate = showPage;
  // The user may have signed in or out in another tab.
  window.onfocus = document.onvisibilitychange = () => document.hidden || checkCookies();
  credentialChanges.addEventListener("credential", listAfresh);
  credentialChanges.addEventListener("user", forgetUser);
  credentialChanges.addEventListener("tool-token", forgetToolCalls);
  startKeyboard();
  startCredentialForm(listAfresh);
  listAfresh();
}

if (isConsentWindow()) passOnConsent();
else start();
