// The part of Markdown that descriptions use, built as elements. HTML stays text, and no image is loaded.

import { code, element, externalLink } from "./dom.js";

const FENCE = /^\s*(```|~~~)/;
const HEADING = /^#{1,6}\s+(.*)/;
const QUOTE = /^>\s?/;
const ITEM = /^ {0,3}([-*+]|\d+[.)])\s+/;
const RULE = /^([-*_=])\1{2,}\s*$/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const SAFE_ADDRESS = /^(https?:\/\/|mailto:)/i;

// Each is a pattern, and what to make of its groups. The match that starts first wins.
const SPANS = [
  [/\\([!-/:-@[-`{-~])/, (character) => character],
  [/(`+)([^`].*?)\1(?!`)/, (ticks, text) => code(text)],
  [
    /!?\[([^[\]]*)\]\(((?:[^\s()]|\([^\s()]*\))*)(?: "[^"]*")?\)/,
    (text, address) => link(address, spans(text || address)),
  ],
  [/<((?:https?:\/\/|mailto:)[^\s<>]+)>/, (address) => link(address, address)],
  [/\*\*(?=\S)(.+?\*?)\*\*/, (text) => element("strong", {}, spans(text))],
  [/(?<!\w)__(?=\S)(.+?)__(?!\w)/, (text) => element("strong", {}, spans(text))],
  [/(?<![\w*])\*(?=[^\s*])(.+?)(?<![\s*])\*(?![\w*])/, (text) => element("em", {}, spans(text))],
  [/(?<!\w)_(?=[^\s_])(.+?)(?<!\s)_(?!\w)/, (text) => element("em", {}, spans(text))],
  [/~~(.+?)~~/, (text) => element("del", {}, spans(text))],
];

const link = (href, content) => (SAFE_ADDRESS.test(href) ? externalLink(href, content) : content);

function spans(text) {
  const nodes = [];
  for (let rest = text; ;) {
    const matches = SPANS.map(([pattern, make]) => ({ found: pattern.exec(rest), make })).filter(({ found }) => found);
    if (!matches.length) return [...nodes, rest];
    const { found, make } = matches.reduce((first, each) => (each.found.index < first.found.index ? each : first));
    nodes.push(rest.slice(0, found.index), make(...found.slice(1)));
    rest = rest.slice(found.index + found[0].length);
  }
}

// Each function below takes the lines of its block off the front of `lines`.

function takeWhile(lines, belongs) {
  const end = lines.findIndex((line, index) => !belongs(line, index));
  return lines.splice(0, end < 0 ? lines.length : end);
}

const startsBlock = (line) => [FENCE, HEADING, QUOTE, ITEM, RULE].some((pattern) => pattern.test(line));
const isProse = (line) => line.trim() && !startsBlock(line);

function fencedCode(lines) {
  const [, fence] = FENCE.exec(lines.shift());
  const content = takeWhile(lines, (line) => !line.trim().startsWith(fence));
  lines.shift();
  return element("pre", {}, content.join("\n"));
}

function itemList(lines) {
  const isNumbered = (line) => /^\s*\d/.test(line);
  const numbered = isNumbered(lines[0]);
  const node = numbered ? element("ol", { start: parseInt(lines[0]) }) : element("ul", {});
  while (lines.length && ITEM.test(lines[0]) && isNumbered(lines[0]) === numbered) {
    const [marker] = ITEM.exec(lines[0]);
    const indent = " ".repeat(marker.search(/\S/) + 2);
    const isWrapped = (line, index) => isProse(line) && lines[index - 1].trim();
    const item = takeWhile(
      lines,
      (line, index) => !index || !line.trim() || line.startsWith(indent) || isWrapped(line, index),
    );
    const margin = new RegExp(`^ {0,${marker.length}}`);
    node.append(element("li", {}, blocks(item.map((line, index) => line.replace(index ? margin : ITEM, "")))));
  }
  return node;
}

function table(lines) {
  const [head, , ...body] = takeWhile(lines, (line) => line.includes("|"));
  const cellsOf = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/);
  const row = (line, tag) =>
    element(
      "tr",
      {},
      cellsOf(line).map((cell) => element(tag, {}, spans(cell.trim()))),
    );
  return element(
    "table",
    {},
    row(head, "th"),
    body.map((line) => row(line, "td")),
  );
}

// An indented line keeps its break, as under the "Args:" of a docstring.
function paragraph(lines) {
  const text = takeWhile(lines, (line, index) => !index || isProse(line)).join("\n");
  return element("p", {}, spans(text.replace(/\n(?!\s)/g, " ")));
}

function block(lines) {
  const [line, next = ""] = lines;
  if (!line.trim() || RULE.test(line)) return void lines.shift();
  if (FENCE.test(line)) return fencedCode(lines);
  if (HEADING.test(line)) return element("h4", {}, spans(HEADING.exec(lines.shift())[1]));
  if (ITEM.test(line)) return itemList(lines);
  if (line.includes("|") && TABLE_RULE.test(next)) return table(lines);
  if (!QUOTE.test(line)) return paragraph(lines);
  const quoted = takeWhile(lines, (each) => QUOTE.test(each));
  return element("blockquote", {}, blocks(quoted.map((each) => each.replace(QUOTE, ""))));
}

function blocks(lines) {
  const nodes = [];
  while (lines.length) nodes.push(block(lines));
  return nodes;
}

export const markdown = (text) => text && element("div", { className: "prose" }, blocks(text.split(/\r?\n/)));
