// Small parts of the page. The content security policy forbids every way of parsing a string as HTML.

import { bar, button, element, stack } from "../../web/static/elements.js";

export {
  bar,
  button,
  byId,
  element,
  imageOf,
  quiet,
  sentence,
  setChildren,
  stack,
  warning,
} from "../../web/static/elements.js";

export const code = (text) => element("code", {}, text);
export const mark = (text, kind = "") => element("span", { className: `mark ${kind}` }, text);
export const labelled = (label, control) => element("label", { className: "field" }, label, control);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const byteLength = (text) => new TextEncoder().encode(text).length;
export const codeList = (texts) => texts.map((text, index) => [index > 0 && ", ", code(text)]);

// Text in which each http or https address is a link. Punctuation at an address's end belongs to the sentence.
export const withLinks = (text) =>
  text
    .split(/(\bhttps?:\/\/[^\s"<>\\]*[^\s"<>\\.,;:!?)'])/)
    .map((part, index) => (index % 2 ? externalLink(part, part) : part));

export const externalLink = (href, content) =>
  element("a", { href, target: "_blank", rel: "noopener noreferrer" }, content);

export function methodLabel(method) {
  const label = element("span", { className: "method" }, method);
  label.dataset.method = method;
  return label;
}

// `otherwise` runs where there is no clipboard, as on a plain http page, or no text.
export function copyButton(label, text, otherwise) {
  const copy = button(label, async () => {
    try {
      await navigator.clipboard.writeText(await text());
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Not copied";
      otherwise();
    }
    setTimeout(() => (copy.textContent = label), 1500);
  });
  return copy;
}

// A dialog leaves the page when it closes, and takes with it whatever was typed there.
export function openDialog(title, ...content) {
  const dialog = element("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  dialog.append(
    stack(
      bar(
        element("h2", {}, title),
        button("Close", () => dialog.close()),
      ),
      content,
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
