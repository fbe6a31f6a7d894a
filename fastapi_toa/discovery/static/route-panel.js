// All that the page shows of one route, or of one tool of a model's list.

import { callForm } from "./call-form.js";
import { bar, button, code, codeList, element, mark, methodLabel, sentence, stack } from "./dom.js";
import { HIDDEN, jsonBlock } from "./json.js";
import { markdown } from "./markdown.js";
import { featureMarks } from "./route-list.js";
import { callRunner } from "./runner.js";
import { shapeOf, typeName } from "./schemas.js";

function routeHeading(operation) {
  const marks = [
    featureMarks(operation),
    operation.read_only ? mark("read-only", "good") : mark("writes", "writes"),
    operation.scopes.map((scope) => mark(`scope ${scope}`)),
  ];
  return stack(
    element("h2", { tabIndex: -1 }, operation.title),
    bar(methodLabel(operation.method), code(operation.path), element("span", { className: "marks" }, marks)),
    markdown(operation.description),
  );
}

function toolRulesCard(operation, follow) {
  const { tool, searchable, hide, credentials, fixed, confirm, edit, procedure, left_out: reason } = operation;
  const describe = () => follow({ tool: "describe_tool", values: { name: tool }, runs: true });
  const bindings = [
    hide && ["Hidden from a model: ", codeList(hide), "."],
    credentials && ["A model gets ", code(HIDDEN), " for a credential in: ", codeList(credentials), "."],
    fixed && ["Fixed by the app, so a model cannot give: ", codeList(fixed), "."],
    edit && "It is an edit: it reads the record first, so the fields that a model leaves out keep their values.",
    confirm && "It runs only after the user confirms the call.",
  ].filter(Boolean);
  const rules = [
    reason && [
      "The app's rule for tools left this route out, since ",
      sentence(reason),
      " Name the route to offer it.",
    ],
    searchable && [
      ["It is not in the tool list. A model finds it with ", code("search_tools"), ". "],
      button("Describe it as a model would", describe, { className: "link" }),
    ],
    ...bindings,
    procedure && bindings.length > 0 && "The procedure is not bound by this.",
  ].filter(Boolean);
  if (!rules.length) return null;
  return element(
    "section",
    { id: "tool-rules", className: "card" },
    element("h3", {}, "As a tool"),
    stack(rules.map((rule) => element("p", {}, rule))),
  );
}

function outputCard({ input, output, entry }) {
  const title = entry ? "Its entry in the tool list" : "JSON Schemas";
  return element(
    "section",
    { className: "card" },
    bar(element("h3", {}, "Output"), element("code", { className: "type" }, typeName(output))),
    shapeOf(output),
    element("details", {}, element("summary", {}, title), jsonBlock(entry ?? { input, output })),
  );
}

export function routePanel(operation, actions) {
  const onBusy = (isBusy) => form.showBusy(isBusy);
  const onShow = (errors) => form.markRefused(errors);
  // The page goes through the form, so that the form and the curl command are those of the page that is shown.
  const turnPage = (values) => form.fill(values, true);
  const runner = callRunner(operation, { onBusy, onShow, turnPage, ...actions });
  const form = callForm(operation, runner);
  const outputs = element(
    "div",
    { className: "stack outputs" },
    runner.card,
    toolRulesCard(operation, actions.follow),
    outputCard(operation),
  );
  const nodes = [routeHeading(operation), element("div", { className: "columns" }, form.node, outputs)];
  return { operation, nodes, runner, form };
}
