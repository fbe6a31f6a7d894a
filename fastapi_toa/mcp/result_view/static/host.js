// The connection to the chat host: JSON-RPC over postMessage, as MCP Apps defines it.

const APPS_REVISION = "2026-01-26";
const METHOD_NOT_FOUND = -32601;
const ANSWERED_METHODS = ["ping", "ui/resource-teardown"];

const pendingRequests = new Map();
let lastRequestId = 0;

// The view cannot know the origin of its host's frame.
const post = (message) => window.parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

export const notifyHost = (method, params = {}) => post({ method, params });

export function askHost(method, params) {
  const id = ++lastRequestId;
  return new Promise((resolve, reject) => {
    pendingRequests.set(id, { resolve, reject });
    post({ id, method, params });
  });
}

function receive({ id, method, params, result, error }, handlers) {
  if (method === undefined) {
    const request = pendingRequests.get(id);
    pendingRequests.delete(id);
    if (error) request?.reject(new Error(error.message));
    else request?.resolve(result ?? {});
  } else if (id === undefined) {
    if (Object.hasOwn(handlers, method)) handlers[method](params ?? {});
  } else if (ANSWERED_METHODS.includes(method)) {
    post({ id, result: {} });
  } else {
    post({ id, error: { code: METHOD_NOT_FOUND, message: "Method not found" } });
  }
}

// `handlers` has a function for each notification. Returns the host's capabilities and context.
export function connectToHost(handlers) {
  window.addEventListener("message", ({ source, data }) => {
    if (source === window.parent && data?.jsonrpc === "2.0") receive(data, handlers);
  });
  return askHost("ui/initialize", {
    protocolVersion: APPS_REVISION,
    appInfo: { name: "fastapi_toa", version: "1" },
    appCapabilities: { availableDisplayModes: ["inline"] },
  });
}

// Only the height is reported. A host would fix the frame at a reported width, and the view could not grow again.
export function reportHeight() {
  let reported;
  new ResizeObserver(() => {
    const height = Math.ceil(document.body.getBoundingClientRect().height);
    if (height !== reported) notifyHost("ui/notifications/size-changed", { height });
    reported = height;
  }).observe(document.body);
}
