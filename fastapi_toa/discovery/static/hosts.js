// The settings that connect an agent's host to /mcp, filled in from hosts.json.

import { bearerPart, headerParts, headerPrefix, inForce, queryParts } from "./credentials.js";
import { bar, code, copyButton, element, openDialog, quiet, stack } from "./dom.js";
import { appUrl, config } from "./site.js";

const fillTemplate = (template, values) => template.replace(/\{(\w+)\}/g, (found, key) => values[key] ?? found);

// The query parameters that select a part of the tools. A tag with a comma needs a parameter of its own.
function subsetParameters({ tags, isReadOnly }) {
  const encoded = tags.map(encodeURIComponent);
  const lists = tags.some((tag) => tag.includes(",")) ? encoded : [encoded.join(",")];
  return [...lists.filter(Boolean).map((list) => `tags=${list}`), ...(isReadOnly ? ["read_only=true"] : [])];
}

function hostSettings(host, name, parts, subset) {
  const placeholder = (part) => (part === parts[0] ? "<credential>" : `<${encodeURIComponent(part.name)}>`);
  const keys = queryParts(parts).map((part) => `${encodeURIComponent(part.name)}=${placeholder(part)}`);
  const query = [...subsetParameters(subset), ...keys].join("&");
  const url = (appUrl + config.mcp + (query && `?${query}`)).replaceAll("'", "%27");
  const headers = headerParts(parts).map((part) =>
    fillTemplate(host.header, { header: part.name, value: headerPrefix(part) + placeholder(part) }),
  );
  return fillTemplate(headers.length ? host.with_headers : host.plain, {
    name,
    url,
    headers: headers.join(host.separator),
  });
}

// The checkboxes that narrow the address. `onChange` gets the choice at each change.
function subsetForm(operations, onChange) {
  const checkbox = (value) => element("input", { type: "checkbox", value });
  const choice = (box, label) => element("label", { className: "bar" }, box, label);
  const tags = new Set(operations.filter(({ tool }) => tool).flatMap((operation) => operation.tags));
  const tagBoxes = [...tags].sort().map(checkbox);
  const readOnly = checkbox("");
  const onchange = () =>
    onChange({ tags: tagBoxes.filter((box) => box.checked).map((box) => box.value), isReadOnly: readOnly.checked });
  const tagChoices = tagBoxes.map((box) => choice(box, box.value));
  return element(
    "div",
    { className: "stack", role: "group", ariaLabel: "Which tools to offer", onchange },
    choice(readOnly, "Only tools that read"),
    tags.size > 0 && bar("Only tools with these tags:", tagChoices),
    quiet("These choices are part of the address. They do not limit what the credential itself can do."),
  );
}

export function openHostSettings(operations) {
  const name = /^[a-z]/i.test(location.hostname) ? location.hostname.replaceAll(".", "-") : "api";
  const parts = config.oauth ? [] : inForce.parts.length ? inForce.parts : [bearerPart("")];
  const blocks = new Map(Object.values(config.hosts).map((host) => [host, element("pre", { tabIndex: 0 })]));
  const fill = (subset) => blocks.forEach((block, host) => (block.textContent = hostSettings(host, name, parts, subset)));
  fill({ tags: [], isReadOnly: false });
  const sections = Object.entries(config.hosts).map(([title, host]) => {
    const settings = blocks.get(host);
    const copy = copyButton(
      "Copy",
      () => settings.textContent,
      () => getSelection().selectAllChildren(settings),
    );
    const signIn = config.oauth && host.sign_in && quiet(fillTemplate(host.sign_in, { name }));
    const notes = [signIn, host.note && quiet(host.note)];
    return element(
      "section",
      { className: "host", ariaLabel: title },
      stack(bar(element("h3", {}, title, " ", host.file && code(host.file)), copy), settings, notes),
    );
  });
  const note = config.oauth
    ? "The host finds the sign-in page by itself."
    : "Put your own values in place of the <placeholders>, and keep a file that holds one out of version control.";
  openDialog("Connect an agent", quiet(note), subsetForm(operations, fill), sections);
}
