// The form that makes a call: its arguments, the choice of procedure or tool, the Run button, and the curl command.

import { getTokenButton } from "./agent-token.js";
import { argumentEditor } from "./arguments.js";
import { bearerPart, credentialFor, inForce, useToolToken } from "./credentials.js";
import { curlFor } from "./curl.js";
import { bar, byId, code, copyButton, element, labelled, quiet, setChildren, stack, warning } from "./dom.js";
import { formInput, toolNameOf, useOf } from "./requests.js";
import { config } from "./site.js";
import { callerWords, needsToolToken } from "./users.js";

// A quick write is over before a second press of Enter or a second tap.
const REPEAT_MILLISECONDS = 1000;

export function toolTokenField() {
  const input = element("input", { type: "password", autocomplete: "new-password" });
  const typed = () => (input.value.trim() ? bearerPart(input.value) : null);
  input.oninput = () => useToolToken(typed());
  const about = "Tools take this OAuth token, and not the credential at the top.";
  const offer = config.signIn && bar(getTokenButton(), quiet("The page connects as an agent would."));
  const match = () => {
    if (typed()?.value !== inForce.toolToken?.value) input.value = inForce.toolToken?.value ?? "";
    if (offer) offer.hidden = !needsToolToken();
  };
  return { node: stack(labelled("Access token for the MCP endpoint", input), quiet(about), offer), match };
}

function curlPreview(curl) {
  const content = stack();
  const node = element("details", {}, element("summary", {}, "The request as curl"), content);
  const view = ({ command, variables }) => [
    element("pre", { tabIndex: 0 }, command),
    [...variables].map(([name, meaning]) => quiet("Set ", code(name), ` to ${meaning}.`)),
  ];
  let latest;
  async function refresh() {
    const mine = (latest = curl().then(view, (error) => quiet(error.message)));
    const children = await mine;
    if (mine === latest) setChildren(content, children);
  }
  return { node, refresh };
}

// What a procedure does that its tool would not.
function procedureRisk({ confirm, edit }) {
  const risks = [
    confirm && "Only the tool asks first. The procedure runs at once.",
    edit && "Only the tool keeps the fields that you leave out. The procedure may reset them.",
  ];
  return risks.filter(Boolean).join(" ");
}

// The server's error message for one argument. In a call through search, the route's arguments are inside `arguments`.
function refusalFor(operation, name, errors) {
  const { properties } = formInput(operation);
  const isInner = ({ argument }) => operation.isListEntry && name === "arguments" && !(argument in properties);
  const own = errors.filter((error) => [name, toolNameOf(operation, name)].includes(error.argument) || isInner(error));
  const describe = (error) => {
    const location = [error.location].flat().map((step) => step?.rawJSON ?? step);
    const below = location.includes(error.argument) ? location.slice(location.lastIndexOf(error.argument) + 1) : [];
    const path = isInner(error) ? [error.argument, ...below] : below;
    return path.length ? `${path.join(".")}: ${error.message}` : error.message;
  };
  return own.map(describe).join("; ");
}

export function callForm(operation, runner) {
  const forms = Object.entries({ Procedure: operation.procedure, Tool: operation.tool }).filter(([, name]) => name);
  if (!forms.length) {
    const node = quiet("This route is served by REST only.");
    return { node, refresh() {}, showBusy() {}, markRefused() {}, chooseTool() {} };
  }
  const startsAsTool = operation.tool && (procedureRisk(operation) || byId("tools-only").checked);
  const radios = forms.map(([form], index) =>
    element("input", { type: "radio", name: "form", value: form, checked: startsAsTool ? form === "Tool" : !index }),
  );
  const toolRadio = radios.find((radio) => radio.value === "Tool");
  const isTool = () => Boolean(toolRadio?.checked);
  const editor = argumentEditor(formInput(operation), refresh);
  const token = toolTokenField();
  const risk = warning(procedureRisk(operation));
  const curl = async (options) => curlFor(operation, isTool(), await editor.read(), options);
  const preview = curlPreview(curl);
  const runButton = element("button", { className: "primary" }, "Run");
  const caller = element("p", { className: "runs-as" });
  const showPreview = () => (preview.node.open = true);

  // The preview says which variables the command needs.
  async function commandToCopy() {
    const { command, variables } = await curl();
    if (variables.size) showPreview();
    return command;
  }

  const copy = copyButton("Copy as curl", commandToCopy, showPreview);
  const withCredential = async () => (await curl({ withCredential: true })).command;
  const copyAll = copyButton("Copy with the credential", withCredential, showPreview);
  let isBusy = false;
  let repeatTimer = null;

  // A `disabled` button would lose the keyboard's focus.
  const showRunnable = () => (runButton.ariaDisabled = String(isBusy || repeatTimer !== null));

  function allowRepeat() {
    clearTimeout(repeatTimer);
    repeatTimer = null;
    showRunnable();
  }

  let latestRead;

  async function reportValues() {
    const mine = (latestRead = editor.read().catch(() => null));
    const values = await mine;
    if (mine === latestRead) runner.noteFormValues(values);
  }

  function refresh() {
    caller.textContent = `Runs ${callerWords(isTool())}.`;
    token.node.hidden = !(config.oauth && isTool()) || Boolean(operation.isListEntry);
    token.match();
    risk.hidden = isTool();
    copyAll.hidden = !credentialFor(isTool()).parts.length;
    editor.adapt((name) => useOf(operation, isTool(), name));
    runner.showResultOf(isTool());
    preview.refresh();
    reportValues();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (isBusy || repeatTimer !== null) return;
    if (!operation.read_only) repeatTimer = setTimeout(allowRepeat, REPEAT_MILLISECONDS);
    runner.run(isTool(), editor.read);
  }

  function oninput() {
    allowRepeat();
    refresh();
  }

  const choices = forms.map(([form, name], index) => element("label", {}, radios[index], form, code(name)));
  const node = element(
    "form",
    { className: "card", onsubmit, oninput },
    element("h3", {}, "Input"),
    editor.node,
    editor.switcher,
    element("div", { className: "forms", role: "radiogroup", ariaLabel: "Call as" }, choices),
    risk,
    token.node,
    caller,
    bar(runButton, copy, copyAll),
    preview.node,
  );

  return {
    node,
    refresh,
    showBusy(busy) {
      isBusy = busy;
      showRunnable();
    },
    markRefused: (errors) => editor.markRefused((name) => refusalFor(operation, name, errors)),
    chooseTool() {
      if (toolRadio) toolRadio.checked = true;
      refresh();
    },
    async fill(values, runs) {
      await editor.write(values);
      if (!runs) runner.forgetAnswered();
      refresh();
      if (runs) runner.run(true, editor.read);
    },
  };
}
