// The view's entry point. It shows the result that the host sends, and calls no tool but `show_result`.

import { byId, element, imageOf, quiet, sentence, setChildren } from "../../../web/static/elements.js";
import { setReader } from "./format.js";
import { askHost, connectToHost, notifyHost, reportHeight } from "./host.js";
import { ListView } from "./list.js";
import { extentNotices, failureView } from "./notices.js";
import { readFailure, readResult } from "./result.js";
import { applyTheme } from "./theme.js";
import { besideView, plainView, recordView } from "./values.js";

let hostAllowsCalls = false;
// Once the view has made a call, the host may also report that call's result as a notification.
let hasCalled = false;
// Draws the result again, after a change of locale or time zone.
let redraw = () => {};

function callTool(params) {
  hasCalled = true;
  return askHost("tools/call", params);
}

function show(content) {
  redraw = () => setChildren(byId("result"), content());
  redraw();
}

function heading({ title, heading: nameKey, part, titles }) {
  const name = nameKey === undefined ? title : part[nameKey];
  const above = nameKey === undefined ? titles : [title];
  return (
    name &&
    element(
      "header",
      {},
      element("h1", { dir: "auto" }, name),
      above.map((line) => quiet(line)),
    )
  );
}

function partView(view) {
  const { layout, part, fields } = view;
  if (layout === "totals") return element("div", { className: "totals" }, recordView(part[0] ?? {}, fields));
  if (part === null || part === "" || (layout === "card" && !Object.keys(part).length)) {
    return element("p", { className: "empty" }, "No results.");
  }
  if (layout === "card") return recordView(part, fields, view.heading);
  return typeof part === "string"
    ? element("pre", { tabIndex: 0, dir: "auto" }, part)
    : element("p", { className: "figure" }, plainView(part, {}));
}

function fileView(block) {
  const mediaType = block.mimeType ?? block.resource?.mimeType ?? "unknown";
  return block.type === "image"
    ? imageOf(block)
    : quiet(`The result is a file of type ${mediaType}, which cannot be shown here.`);
}

function showResult(result) {
  if (result.isError) {
    const { message, lines } = readFailure(result);
    return show(() => failureView("The call failed", message, lines));
  }
  const [block] = result.content ?? [];
  if (block && block.type !== "text") return show(() => fileView(block));
  const view = readResult(result);
  if (!["table", "chart"].includes(view.layout)) {
    return show(() => [heading(view), extentNotices(view), partView(view), besideView(view.beside)]);
  }
  const list = new ListView(view, hostAllowsCalls ? callTool : null);
  show(() => {
    list.draw();
    return [heading(view), besideView(view.beside), list.node];
  });
}

function showCancellation({ reason }) {
  show(() =>
    element(
      "p",
      { className: "empty", role: "status" },
      "The call was cancelled.",
      reason && ` ${sentence(String(reason))}`,
    ),
  );
}

function applyContext(context) {
  applyTheme(context);
  const isReaderChanged = setReader(context);
  if (isReaderChanged) redraw();
}

async function start() {
  const { hostCapabilities, hostContext } = await connectToHost({
    "ui/notifications/tool-result": (result) => hasCalled || showResult(result),
    "ui/notifications/tool-cancelled": (params) => hasCalled || showCancellation(params),
    "ui/notifications/host-context-changed": applyContext,
  });
  hostAllowsCalls = Boolean(hostCapabilities?.serverTools);
  applyContext(hostContext ?? {});
  notifyHost("ui/notifications/initialized");
  reportHeight();
}

start().catch((error) => show(() => failureView("The view could not connect to its host", error.message)));
