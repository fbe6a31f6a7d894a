// Builds DOM nodes. All text from the app enters a page through `element`, as text, and is never parsed as HTML.

export const byId = (id) => document.getElementById(id);

const shown = (children) => children.flat(Infinity).filter(Boolean);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of shown(children)) node.append(child);
  return node;
}

export const setChildren = (node, ...children) => node.replaceChildren(...shown(children));
export const button = (label, onclick, properties) =>
  element("button", { type: "button", onclick, ...properties }, label);
export const bar = (...children) => element("div", { className: "bar" }, children);
export const stack = (...children) => element("div", { className: "stack" }, children);
export const quiet = (...children) => element("p", { className: "quiet" }, children);
export const warning = (...children) => element("p", { className: "warning" }, children);
export const sentence = (text) => (/[.!?]$/.test(text) ? text : `${text}.`);

// An MCP content block that is an image.
export const imageOf = (block) =>
  element("img", { src: `data:${block.mimeType};base64,${block.data}`, alt: "The result" });
