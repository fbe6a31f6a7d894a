// The outcome of a call, for the result card: { verdict, content }, with the response's `size` and the `errors` in the
// arguments. `sent` has the call's arguments, and the buttons of class `same-call` work only while the form has those.

import { bar, button, byId, byteLength, count, element, mark, quiet, warning, withLinks } from "./dom.js";
import { fileInBlock, fileInResult, fileView } from "./files.js";
import { HIDDEN, isContainer, isObject, isSameJson, jsonBlock, parseOrUndefined } from "./json.js";
import { nextSteps } from "./next-steps.js";
import { recoveryFor } from "./recovery.js";
import { refusalOf } from "./replies.js";
import { useLoginToken } from "./users.js";

const TOKEN_NAME = /^((access|auth|api|bearer|session|jwt)[_-]?)?token$|^(jwt|access)$/i;
const JWT = /^eyJ[\w-]+\.[\w-]+\.[\w-]+$/;
const MOST_TOKENS = 3;
// By the `layout` in the `_meta` of a result of show_result.
const LAYOUT_NAMES = { table: "a table", card: "a card", chart: "a bar chart", totals: "totals", text: "text" };

export const MAY_HAVE_RUN = "It may have run, so check before you send it again.";

export const notSentView = (cause) => ({ verdict: mark("not sent", "bad"), content: element("p", {}, cause) });

// Without a response from the app, the page cannot know whether a write took effect.
export const unansweredView = (operation, verdict, cause, risk = MAY_HAVE_RUN) => ({
  verdict: mark(verdict, "bad"),
  content: operation.read_only ? element("p", {}, cause) : warning(`${cause} ${risk}`),
});

// Chromium sends a request again, unasked, when a connection that it has used before closes with no answer.
export function droppedView(operation) {
  const risk = `${MAY_HAVE_RUN} The browser may also have repeated it.`;
  const nextStep = operation.read_only ? " Check that the server is running, and press Run again." : "";
  return unansweredView(operation, "no answer", `The connection failed before the answer came.${nextStep}`, risk);
}

function problemView(problem, call) {
  const verdict = mark(
    [problem.status && JSON.stringify(problem.status), problem.code].filter(Boolean).join(" ") || "error",
    "bad",
  );
  const content = [
    typeof problem.detail === "string" && element("p", {}, withLinks(problem.detail)),
    recoveryFor(problem, call),
    jsonBlock(problem),
  ];
  return { verdict, content, errors: [problem.errors].flat().filter((error) => typeof error?.argument === "string") };
}

function tokensIn(value, name = "result") {
  if (isContainer(value)) return Object.entries(value).flatMap(([key, member]) => tokensIn(member, key));
  if (typeof value !== "string" || value.includes(HIDDEN) || !/^(bearer )?[!-~]+$/i.test(value)) return [];
  return TOKEN_NAME.test(name) || (name === "result" && JWT.test(value)) ? [{ name, token: value }] : [];
}

// A result with many tokens is a list of them, not a sign-in.
function tokenOffers(value, { values }) {
  const tokens = tokensIn(value);
  const use = (token) => {
    const username = [values.username, values.email].find((name) => typeof name === "string");
    useLoginToken(token, "password" in values ? username : undefined);
    byId("search").focus();
  };
  const offers = tokens.map(({ name, token }) =>
    button(`Use ${name} as the bearer token`, () => use(token), { className: "offer" }),
  );
  return tokens.length > 0 && tokens.length <= MOST_TOKENS && bar(offers);
}

const valueView = (value, call) => [tokenOffers(value, call), jsonBlock(value)];

function procedureView(value, call) {
  const file = fileInResult(value);
  return (file && fileView(file)) || valueView(value, call);
}

function blockView(block, filename) {
  if (block.type === "text") return element("pre", { tabIndex: 0 }, withLinks(block.text));
  const file = fileInBlock(block);
  return (file && fileView(file, filename)) || jsonBlock(block);
}

const chatViewNote = (view) =>
  view && quiet(`A host with MCP Apps shows this to the user as ${LAYOUT_NAMES[view.layout]}, titled "${view.title}".`);

function toolView({ content, isError, structuredContent, _meta: meta }, call) {
  const [first = { type: "text", text: "" }, ...others] = content;
  const otherViews = others.map((block) => blockView(block));
  // A host gives its model either the text or the structured content, which say the same.
  const size = count(byteLength(content.map((block) => block.text ?? JSON.stringify(block)).join("")), "byte");
  if (isError) {
    const problem = parseOrUndefined(first.text);
    const view = problemView(isObject(problem) ? problem : { detail: first.text }, call);
    return { ...view, content: [view.content, otherViews], size };
  }
  // The block after a file has the file's name.
  const filename = parseOrUndefined(others[0]?.text)?.filename;
  const shown = structuredContent
    ? [nextSteps(structuredContent, call), valueView(structuredContent, call)]
    : blockView(first, filename);
  const parts = [chatViewNote(meta?.["toa/view"]), shown, otherViews];
  return { verdict: mark("ok", "good"), content: parts, size, sent: call.values };
}

function questionView({ inputRequests, requestState }, { values, callAgain }) {
  const [[key, { params }]] = Object.entries(inputRequests);
  const answer = (reply) => () => callAgain(values, { requestState, inputResponses: { [key]: reply } });
  // A tool that was added by hand may ask for other values, for which the page has no form.
  const isYesOrNo = isSameJson(Object.keys(params.requestedSchema?.properties ?? {}), ["confirm"]);
  const yes = { action: "accept", content: { confirm: true } };
  const choices = bar(
    isYesOrNo && button("Confirm", answer(yes), { className: "primary same-call" }),
    button("Decline", answer({ action: "decline" }), { className: "same-call" }),
  );
  const content = [element("pre", { tabIndex: 0 }, params.message), choices];
  return { verdict: mark("asks first", "writes"), content, sent: values };
}

// `call.callAgain` sends the call with the user's answer to its question. `call.turnPage` runs it with other arguments.
export function replyView(call) {
  const { operation, asTool, reply } = call;
  const { body } = reply;
  if (reply.isProblem && isObject(body)) return problemView(body, call);
  if (!body?.jsonrpc) {
    // The response is from a proxy. Only a 4xx shows that the request never reached the app.
    if (reply.status >= 400 && reply.status < 500)
      return problemView({ status: reply.status, detail: refusalOf(reply) }, call);
    return unansweredView(operation, "no result", refusalOf(reply));
  }
  const size = count(byteLength(reply.text), "byte");
  if (body.error)
    return {
      ...problemView(body.error.data?.status ? body.error.data : { detail: body.error.message }, call),
      size,
    };
  if (!asTool) return { verdict: mark("ok", "good"), content: procedureView(body.result, call), size };
  return body.result.resultType === "input_required" ? questionView(body.result, call) : toolView(body.result, call);
}
