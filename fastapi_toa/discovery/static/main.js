// Starts the page, and keeps the list, the open operation and the URL in sync with the current caller.

import { isConsentWindow, passOnConsent } from "./agent-token.js";
import { startCredentialForm } from "./credential-form.js";
import { changeUser, checkCookies, credentialChanges, inForce, likelyFault, noteCookies } from "./credentials.js";
import { button, byId, quiet, setChildren, warning } from "./dom.js";
import { openHostSettings } from "./hosts.js";
import { startKeyboard } from "./keyboard.js";
import { fetchRoutes, fetchTools, hasTool, MODEL_VIEW, opensMore } from "./listing.js";
import { modelOverview } from "./overview.js";
import { credentialButton } from "./recovery.js";
import { isModelSearch, markCurrent, showOperations, showSearchBox, showSummary } from "./route-list.js";
import { routePanel } from "./route-panel.js";
import { LOGIN_PATH } from "./runner.js";
import { openSignIn, passwordLogin, takesPassword } from "./sign-in.js";
import { appUrl, config } from "./site.js";
import { checkToolToken } from "./users.js";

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

// The route to open when the address names none. A read is safe to try, and a login form says nothing of the app.
function firstRoute(operations) {
  const others = operations.filter((operation) => !LOGIN_PATH.test(operation.path) && !takesPassword(operation));
  return others.find((operation) => operation.read_only) ?? others[0];
}

// The server tells the app's name only with a list.
function showTitle() {
  const appName = routes?.title ?? tools?.title;
  if (appName) byId("app-name").textContent = appName;
  document.title = [openPanel()?.operation.title, byId("app-name").textContent].filter(Boolean).join(" · ");
}

function showWithoutOperation(listing, isNamed) {
  if (!listing || listing.failure) return setChildren(byId("detail"));
  if (isModelView() && !isNamed) return setChildren(byId("detail"), modelOverview(listing));
  const hint = isNamed
    ? `The ${isModelView() ? "tool" : "route"} at this address is not in your list. It may need another credential.`
    : "Enter a credential to see what it may call.";
  setChildren(byId("detail"), quiet(hint));
}

function showOperation(operation) {
  if (!panels.has(operation.address)) {
    const isListed = (name) => hasTool(tools, name);
    const actions = { onWrite: () => listAfterWrite(operation), follow, isListed, listAgain: listAfresh };
    panels.set(operation.address, routePanel(operation, actions));
  }
  const panel = panels.get(operation.address);
  panel.form.refresh();
  if (!panel.nodes[0].isConnected) setChildren(byId("detail"), panel.nodes);
}

function showDetail() {
  const listing = shownListing();
  const operations = listing?.operations ?? [];
  const isNamed = !["", MODEL_VIEW].includes(addressInBar());
  const named = operations.find(({ address }) => address === addressInBar());
  const operation = addressInBar() ? named : firstRoute(operations);
  markCurrent(operation);
  if (operation) showOperation(operation);
  else showWithoutOperation(listing, isNamed);
  showTitle();
}

function showList() {
  if (isModelView() || (config.mcp && inForce.toolToken)) toolsRequest ??= listTools();
  byId("routes-view").ariaPressed = String(!isModelView());
  byId("model-view").ariaPressed = String(isModelView());
  byId("sign-in").hidden = !passwordLogin(routes?.operations ?? []);
  showSearchBox(shownListing(), isModelView());
  showSummary(routes, tools, isModelView());
  showOperations(shownListing(), ({ address }) => openAddress(address));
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
  byId("search").value = tool === "search_tools" ? values.query : "";
  openAddress(address);
  await toolsRequest;
  if (addressInBar() === address) await panels.get(address)?.form.fill(values, runs);
}

function searchAsModel(event) {
  event.preventDefault();
  if (isModelSearch(shownListing()))
    follow({ tool: "search_tools", values: { query: byId("search").value }, runs: true });
}

// A filter of one view is not a search of the other.
function openView(address) {
  byId("search").value = "";
  document.querySelector("nav").scrollTop = 0;
  openAddress(address);
}

// Rebuilds neither the list nor the form, since the user may be in either.
function showCaller() {
  showSummary(routes, tools, isModelView());
  openPanel()?.form.refresh();
}

function listTools() {
  const request = fetchTools().then((found) => {
    if (request !== toolsRequest) return;
    tools = found;
    if (isModelView()) showPage();
    else showCaller();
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
  checkToolToken();
  const [found] = await Promise.all([requestRoutes(), checkCookies({ isPageEmpty: true })]);
  if (!found || (await routesRequest) !== found) return;
  takeRoutes(found);
  showDetail();
  if (!inForce.parts.length || found.failure) return;
  const without = await anonymousRoutes();
  if (without.failure) anonymous = null;
  if (routes !== found || without.failure || opensMore(found, without)) return;
  const text = `This credential opened nothing more than you get without it. ${likelyFault(inForce.parts)}`;
  setChildren(byId("caller-warning"), warning(text, " ", credentialButton()));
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
  if (isModelView()) return showPage();
  if (inForce.toolToken) toolsRequest = listTools();
  showCaller();
}

function start() {
  byId("host").textContent = appUrl.replace(/^\w+:\/\//, "");
  byId("connect").hidden = byId("views").hidden = !config.mcp;
  byId("connect").onclick = () => openHostSettings(routes?.operations ?? []);
  byId("sign-in").onclick = () => openSignIn(passwordLogin(routes?.operations ?? []), listAfresh);
  byId("list-again").onclick = listAfresh;
  byId("routes-view").onclick = () => openView("");
  byId("model-view").onclick = () => openView(MODEL_VIEW);
  byId("search").oninput = showList;
  byId("filters").onsubmit = searchAsModel;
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
  for (const change of ["tool-user", "cookies"]) credentialChanges.addEventListener(change, showCaller);
  startKeyboard();
  startCredentialForm(listAfresh);
  listAfresh();
}

if (isConsentWindow()) passOnConsent();
else start();
