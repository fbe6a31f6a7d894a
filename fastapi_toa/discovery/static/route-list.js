// The list of routes or tools, with its filter and its summary.

import { toolTokenField } from "./call-form.js";
import { credentialFor, inForce } from "./credentials.js";
import { button, byId, code, count, element, mark, methodLabel, setChildren, warning } from "./dom.js";
import { config } from "./site.js";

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

export function showOperations(operations, open) {
  const matching = operations.filter(matchesFilter);
  showKinds(operations);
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

// The tool list can also have search tools and hand-written tools, which are not among these routes.
function toolListSummary({ operations, toolList: { tools, bytes } }) {
  const listed = operations.filter(({ tool, searchable }) => tool && !searchable).length;
  const parts = tools > listed ? `: ${listed} of these routes, and ${tools - listed} for search or added by hand` : "";
  return `The model sees ${count(tools, "tool")} (${sizeOf(bytes)})${config.oauth ? " with every scope" : ""}${parts}.`;
}

function callerWords(isModelView) {
  const { parts, cookies } = credentialFor(isModelView);
  return parts.length ? "for this credential" : cookies ? "with this browser's cookies" : "with no credential";
}

const listToken = toolTokenField();

// No listing means that it is still loading.
export function showSummary(listing, isModelView) {
  const { operations = [], failure, toolList, whyOnlyTools } = listing ?? {};
  const counted = `${count(operations.length, isModelView ? "tool" : "route")} ${callerWords(isModelView)}`;
  byId("status").textContent = !listing ? "Asking what you may call…" : failure ? `No list. ${failure}` : counted;
  byId("status").classList.toggle("fault", Boolean(failure));
  const lacksToken = isModelView && config.oauth && !inForce.toolToken;
  byId("list-again").hidden = !failure || lacksToken;
  byId("tool-list").textContent = !toolList
    ? ""
    : isModelView
      ? `A model reads this list, ${sizeOf(toolList.bytes)}, in every conversation.`
      : toolListSummary(listing);
  setChildren(byId("list-note"), whyOnlyTools && warning(`Only tools are shown. ${whyOnlyTools}`));
  if (!listToken.node.isConnected) byId("list-note").after(listToken.node);
  listToken.node.hidden = !(isModelView && config.oauth) || Boolean(toolList);
  listToken.match();
}
