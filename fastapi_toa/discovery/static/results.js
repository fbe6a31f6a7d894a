// The outcome of a call, for the result card: { verdict, content }, with the response's `size` and the `errors` in the
// arguments.

import { likelyFault, useToken } from "./credentials.js";
import { bar, button, byId, byteLength, count, element, imageOf, mark, warning } from "./dom.js";
import { HIDDEN, isContainer, isObject, isSameJson, jsonBlock, parseOrUndefined } from "./json.js";
import { nextSteps } from "./next-steps.js";
import { refusalOf } from "./replies.js";

const TOKEN_NAME = /^((access|auth|api|bearer|session|jwt)[_-]?)?token$|^(jwt|access)$/i;
const JWT = /^eyJ[\w-]+\.[\w-]+\.[\w-]+$/;
const MOST_TOKENS = 3;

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
  return unansweredView(operation, "no answer", "The connection failed before the answer came.", risk);
}

function problemView(problem, request) {
  const verdict = mark(
    [problem.status && JSON.stringify(problem.status), problem.code].filter(Boolean).join(" ") || "error",
    "bad",
  );
  const isRefused = JSON.stringify(problem.status) === "401" && request.parts.length;
  const content = [
    typeof problem.detail === "string" && element("p", {}, problem.detail),
    isRefused && warning(`The credential in force may be the cause. ${likelyFault(request.parts)}`),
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
function tokenOffers(value) {
  const tokens = tokensIn(value);
  const use = (token) => {
    useToken(token);
    byId("search").focus();
  };
  const offers = tokens.map(({ name, token }) =>
    button(`Use ${name} as the bearer token`, () => use(token), { className: "offer" }),
  );
  return tokens.length > 0 && tokens.length <= MOST_TOKENS && bar(offers);
}

const valueView = (value) => [tokenOffers(value), jsonBlock(value)];

function blockView(block) {
  if (block.type === "image") return imageOf(block);
  return block.type === "text" ? element("pre", { tabIndex: 0 }, block.text) : jsonBlock(block);
}

function toolView({ content, isError, structuredContent }, call) {
  const [first = { type: "text", text: "" }, ...others] = content;
  // A host gives its model either the text or the structured content, which say the same.
  const size = count(byteLength(content.map((block) => block.text ?? JSON.stringify(block)).join("")), "byte");
  if (isError) {
    const problem = parseOrUndefined(first.text);
    return { ...problemView(isObject(problem) ? problem : { detail: first.text }, call.request), size };
  }
  const shown = structuredContent
    ? [nextSteps(structuredContent, call), valueView(structuredContent)]
    : blockView(first);
  return { verdict: mark("ok", "good"), content: [shown, others.map(blockView)], size };
}

function questionView({ inputRequests, requestState }, { values, callAgain }) {
  const [[key, { params }]] = Object.entries(inputRequests);
  const answer = (reply) => () => callAgain(values, { requestState, inputResponses: { [key]: reply } });
  // A tool that was added by hand may ask for other values, for which the page has no form.
  const isYesOrNo = isSameJson(Object.keys(params.requestedSchema?.properties ?? {}), ["confirm"]);
  const choices = bar(
    isYesOrNo && button("Confirm", answer({ action: "accept", content: { confirm: true } }), { className: "primary" }),
    button("Decline", answer({ action: "decline" })),
  );
  return { verdict: mark("asks first", "writes"), content: [element("pre", { tabIndex: 0 }, params.message), choices] };
}

// `call.callAgain` sends the call with other arguments, or with the user's answer to its question.
export function replyView(reply, call) {
  const { operation, asTool, request } = call;
  const { body } = reply;
  if (reply.isProblem && isObject(body)) return problemView(body, request);
  if (!body?.jsonrpc) {
    // The response is from a proxy. Only a 4xx shows that the request never reached the app.
    if (reply.status >= 400 && reply.status < 500)
      return problemView({ status: reply.status, detail: refusalOf(reply) }, request);
    return unansweredView(operation, "no result", refusalOf(reply));
  }
  const size = count(byteLength(reply.text), "byte");
  if (body.error)
    return {
      ...problemView(body.error.data?.status ? body.error.data : { detail: body.error.message }, request),
      size,
    };
  if (!asTool) return { verdict: mark("ok", "good"), content: valueView(body.result), size };
  return body.result.resultType === "input_required" ? questionView(body.result, call) : toolView(body.result, call);
}
