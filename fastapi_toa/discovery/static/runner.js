// Sends the calls of one operation, one at a time, and keeps its result card up to date.

import { checkCookies, faultIn, fetchWith } from "./credentials.js";
import { bar, button, element, mark, quiet, setChildren, stack, warning } from "./dom.js";
import { isSameJson } from "./json.js";
import { readReply } from "./replies.js";
import { requestFor } from "./requests.js";
import { droppedView, MAY_HAVE_RUN, notSentView, replyView, unansweredView } from "./results.js";
import { config } from "./site.js";
import { checkToolToken } from "./users.js";

export const LOGIN_PATH = /(log|sign)[-_]?(in|on|out|off)(?![a-z])/i;

// `onBusy` hears when a call starts and ends, `onShow` which arguments the shown result refuses, and `onWrite` when a
// write has been answered. The other `actions` are for the buttons in a result.
export function callRunner(operation, { onBusy, onShow, onWrite, ...actions }) {
  const card = element("section", { id: "result", className: "card", ariaLive: "polite", tabIndex: -1, hidden: true });
  // Keyed by whether the call was a tool call, so a procedure's result is never shown as a model's.
  const views = new Map();
  let showsTool = false;
  let underWay = null;
  // The form's arguments, or null while they cannot be read.
  let formValues = null;
  const changeNote = warning("The form has changed since this call. Press Run to send the new arguments.");

  // A yes or a next page would apply to the earlier arguments, and not to those that the user sees.
  function showFormChange() {
    const buttons = card.querySelectorAll(".same-call");
    const hasChanged = buttons.length > 0 && !isSameJson(views.get(showsTool).sent, formValues);
    for (const each of buttons) each.disabled = hasChanged;
    if (!hasChanged) changeNote.remove();
    else if (!card.contains(changeNote)) buttons[0].parentNode.after(changeNote);
  }

  function draw() {
    const view = views.get(showsTool);
    const size = view?.size && element("span", { className: "size quiet" }, view.size);
    setChildren(card, view && [bar(element("h3", {}, "Result"), size, view.verdict), stack(view.content)]);
    card.hidden = !view;
    showFormChange();
    onShow(view?.errors ?? []);
  }

  function show(asTool, view) {
    const hadFocus = card.contains(document.activeElement);
    views.set(asTool, view);
    draw();
    if (hadFocus) card.focus({ preventScroll: true });
    card.scrollIntoView({ block: "nearest" });
  }

  function end() {
    underWay?.controller.abort();
    underWay = null;
    onBusy(false);
  }

  function abandon() {
    const { asTool } = underWay;
    end();
    show(asTool, unansweredView(operation, "abandoned", "The page stopped waiting for this call."));
  }

  async function hasUserChanged(isLogin = false) {
    const hasChanged = await checkCookies({ calling: operation, isLogin });
    if (hasChanged) views.clear();
    return hasChanged;
  }

  async function send(call, readValues, answer) {
    const { asTool, controller } = call;
    let values;
    try {
      values = await readValues();
    } catch (error) {
      return notSentView(error.message);
    }
    if ((await hasUserChanged()) && !operation.read_only)
      return notSentView(
        "This browser's cookies changed, so the user may have too. Check who calls, and run it again.",
      );
    const request = requestFor(operation, asTool, values, answer);
    const fault = faultIn(request.parts);
    if (fault) return notSentView(fault);
    const { parts, url, headers, body } = request;
    call.isSent = true;
    const reply = await fetchWith(parts, url, { method: "POST", headers, body, signal: controller.signal })
      .then(readReply)
      .catch(() => null);
    if (!reply) return droppedView(operation);
    if (asTool && config.oauth && reply.status === 401) checkToolToken();
    // A session may pass to another user under the same cookie.
    const isLogin = request.cookies && !operation.read_only && LOGIN_PATH.test(operation.path);
    const isSameUser = (asTool && config.oauth) || !(await hasUserChanged(isLogin));
    if (isSameUser && !operation.read_only) onWrite();
    const callAgain = (next, given) => run(asTool, () => next, given);
    return replyView({ operation, asTool, request, reply, values, callAgain, ...actions });
  }

  async function run(asTool, readValues, answer) {
    if (underWay) return;
    const call = (underWay = { asTool, controller: new AbortController(), isSent: false });
    onBusy(true);
    const waiting = bar(quiet("Waiting for the answer…"), button("Abandon", abandon));
    show(asTool, { verdict: mark("running"), content: waiting });
    const unreadable = () => unansweredView(operation, "no result", "The page cannot read the answer.");
    const view = await send(call, readValues, answer).catch(unreadable);
    if (call !== underWay) return;
    end();
    show(asTool, view);
  }

  // Called when the credential changes. Returns a message if that interrupts a write.
  function forget(kinds = [false, true]) {
    const isCut = kinds.includes(underWay?.asTool);
    const cutsWriteShort = isCut && underWay.isSent && !operation.read_only;
    if (isCut) end();
    for (const asTool of kinds) views.delete(asTool);
    draw();
    return cutsWriteShort
      ? `A call of ${operation.method} ${operation.path} was under way when the credential changed. ${MAY_HAVE_RUN}`
      : null;
  }

  function showResultOf(asTool) {
    if (asTool === showsTool) return;
    showsTool = asTool;
    draw();
  }

  return {
    card,
    run,
    showResultOf,
    noteFormValues(values) {
      formValues = values;
      showFormChange();
    },
    forget,
    forgetToolCalls: () => forget([true]),
    forgetAnswered: () => underWay || forget(),
    hasResult: () => views.size > 0,
  };
}
