// The list of routes or tools, with its filter and its summary.

import { toolTokenField } from "./call-form.js";
import { credentialFor, inForce } from "./credentials.js";
import { button, byId, code, count, element, mark, methodLabel, setChildren, warning } from "./dom.js";
import { hasTool } from "./listing.js";
import { config } from "./site.js";
import { callerWords, needsToolToken } from "./users.js";

// Each is a mark's text, its colour, and whether an operation has it. The filter finds an operation by its marks.
const KINDS = [
  ["searchable", "tool", ({ tool, searchable }) => tool && searchable],
  ["asks first", "writes", ({ confirm }) => confirm],
  ["edit", "writes", ({ edit }) => edit],
  ["hides values", "", ({ hide, credentials }) => hide || credentials],
  ["left out", "bad", ({ left_out: reason }) => reason],
  ["deprecated", "bad", ({ deprecated }) => deprecated],
];

const kindsOf = (operation) => KINDS.filter(([, , applies]) => applies(operation));

export const featureMarks = (operation) => [
  operation.tool && !operation.searchable && !operation.isListEntry && mark("tool", "tool"),
  kindsOf(operation).map(([text, colour]) => mark(text, colour)),
];

function listItem(operation, open) {
  const marks = element(
    "span",
    { className: "marks" },
    featureMarks(operation),
    operation.read_only && mark("read", "good"),
  );
  const content = [
    methodLabel(operation.method),
    element(operation.deprecated ? "del" : "strong", {}, operation.title),
    marks,
    code(operation.path),
  ];
  return element(
    "li",
    {},
    button(content, () => open(operation), { value: operation.address }),
  );
}

const kindFilter = (text) => `is:${text.replace(" ", "-")}`;

// Where the model has search, the box is the model's search, and does not filter the list.
export const isModelSearch = (listing) => hasTool(listing, "search_tools") && listing.operations[0].isListEntry;

export function showSearchBox(listing, isModelView) {
  const searchesAsModel = isModelSearch(listing);
  byId("search").placeholder = searchesAsModel ? "Search as the model does" : "Filter, or press /";
  byId("model-search").hidden = !searchesAsModel;
  byId("tools-only").parentNode.hidden = isModelView;
}

function matchesFilter(operation) {
  const { method, path, title, description, procedure, tool, tags } = operation;
  const kinds = kindsOf(operation).map(([text]) => `${text} ${kindFilter(text)}`);
  const text = [method, path, title, description, procedure, tool, ...tags, ...kinds].join(" ").toLowerCase();
  const words = byId("search").value.toLowerCase().split(/\s+/);
  return words.every((word) => text.includes(word)) && (tool || !byId("tools-only").checked);
}

function showKinds(operations) {
  const search = byId("search");
  const links = KINDS.map(([text, , applies]) => {
    const filter = () => {
      search.value = search.value === kindFilter(text) ? "" : kindFilter(text);
      byId("tools-only").checked = false;
      search.dispatchEvent(new Event("input"));
      search.focus();
    };
    const number = operations.filter(applies).length;
    return number > 0 && button(`${text} (${number})`, filter, { className: "link" });
  });
  setChildren(byId("kinds"), links);
}

export function showOperations(listing, open) {
  const operations = listing?.operations ?? [];
  const matching = isModelSearch(listing) ? operations : operations.filter(matchesFilter);
  showKinds(isModelSearch(listing) ? [] : operations);
  const sections = [...Map.groupBy(matching, ({ tags }) => tags[0] ?? "Routes")].map(([tag, members]) => [
    element("h3", {}, tag),
    element(
      "ul",
      {},
      members.map((operation) => listItem(operation, open)),
    ),
  ]);
  setChildren(
    byId("operations"),
    operations.length && !matching.length ? element("h3", {}, "Nothing matches") : sections,
  );
}

export function markCurrent(operation) {
  for (const item of byId("operations").querySelectorAll("button"))
    item.ariaCurrent = String(item.value === operation?.address);
}

const sizeOf = (bytes) => (bytes < 1000 ? count(bytes, "byte") : `${(bytes / 1000).toFixed(1)} kB`);

// Under OAuth, the model's list depends on the token for tools, which /discovery does not get.
function toolListSummary(routes, tools) {
  if (config.oauth && needsToolToken()) return "The model's list depends on the token for tools.";
  const toolList = tools?.toolList ?? (!config.oauth && routes?.toolList);
  if (!toolList) return "";
  const asWhom = config.oauth ? ` ${callerWords(true)}` : "";
  return `The model sees ${count(toolList.tools, "tool")} (${sizeOf(toolList.bytes)})${asWhom}.`;
}

function credentialWords(isModelView) {
  const { parts, cookies } = credentialFor(isModelView);
  return parts.length ? "for this credential" : cookies ? "with this browser's cookies" : "with no credential";
}

const listToken = toolTokenField();

// A list that is null is still loading.
export function showSummary(routes, tools, isModelView) {
  const listing = isModelView ? tools : routes;
  const { operations = [], failure, toolList, whyOnlyTools } = listing ?? {};
  const counted = `${count(operations.length, isModelView ? "tool" : "route")} ${credentialWords(isModelView)}`;
  byId("status").textContent = !listing ? "Asking what you may call…" : failure ? `No list. ${failure}` : counted;
  byId("status").classList.toggle("fault", Boolean(failure));
  const lacksToken = isModelView && config.oauth && !inForce.toolToken;
  byId("list-again").hidden = !failure || lacksToken;
  const listSize = toolList ? `A model reads this list, ${sizeOf(toolList.bytes)}, in every conversation.` : "";
  byId("tool-list").textContent = isModelView ? listSize : toolListSummary(routes, tools);
  setChildren(byId("list-note"), whyOnlyTools && warning(`Only tools are shown. ${whyOnlyTools}`));
  if (!listToken.node.isConnected) byId("list-note").after(listToken.node);
  listToken.node.hidden = !(isModelView && config.oauth) || (Boolean(toolList) && !needsToolToken());
  listToken.match();
}
