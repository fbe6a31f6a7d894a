// A call as a command for a POSIX shell. Each secret is a shell variable, so none reaches the clipboard unasked.

import { bearerPart, headerParts, headerPrefix, queryParts } from "./credentials.js";
import { formInput, requestFor } from "./requests.js";
import { replaceSecrets } from "./secrets.js";
import { config } from "./site.js";

// A shell sets these variables itself, so they would not be empty if the user forgot to set them.
const SHELL_VARIABLES = ["HOME", "HOST", "LANG", "PATH", "PWD", "SHELL", "TERM", "UID", "USER", "USERNAME"];
// In characters. Linux refuses an argument of 128 KiB, but not to `printf`, which is part of the shell.
const LONGEST_ARGUMENT = 30_000;

const shellQuoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
const escapedForJson = (variable) => `"$(printf %s "$${variable}" | sed 's/[\\\\"]/\\\\&/g')"`;

// Adds to `variables`, which maps each name to what it must hold.
function newVariable(variables, wanted, meaning) {
  const stem = wanted
    .toUpperCase()
    .replace(/[^A-Z\d]+/g, "_")
    .replace(/^(?![A-Z])/, "VALUE_");
  let name = stem;
  for (let number = 2; variables.has(name) || SHELL_VARIABLES.includes(name); number++) name = `${stem}_${number}`;
  variables.set(name, meaning);
  return name;
}

// Also adds to `known`, which maps a variable to its value.
function credentialOptions({ parts, cookies }, variables, known) {
  const main = parts.find((part) => part.kind === "bearer") ?? parts[0];
  const meaningOf = (part) => (part.kind === "bearer" ? "the bearer token" : `the value of ${part.name}`);
  const ordered = main ? [main, ...parts.filter((part) => part !== main)] : [];
  const named = ordered.map((part) => ({
    ...part,
    variable: newVariable(variables, part === main ? "token" : part.name, meaningOf(part)),
  }));
  for (const { variable, value } of named) if (value) known.set(variable, value);
  return [
    ...headerParts(named).map((part) => `-H ${shellQuoted(`${part.name}: ${headerPrefix(part)}`)}"$${part.variable}"`),
    ...queryParts(named).map(
      (part) => `--url-query ${shellQuoted(`${encodeURIComponent(part.name)}=`)}"$${part.variable}"`,
    ),
    ...(cookies
      ? [`-H 'Cookie: '"$${newVariable(variables, "cookie", "the Cookie header that this browser sends")}"`]
      : []),
  ];
}

function quotedBody(operation, asTool, values, variables) {
  const marker = `secret${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
  const expansions = [];
  const marked = replaceSecrets(values, formInput(operation), (secret, path) => {
    const isLine = typeof secret === "string" && !/[\0-\x1f]/.test(secret);
    const variable = newVariable(
      variables,
      path.join("_"),
      `the argument ${path.join(".")}${isLine ? "" : ", as JSON"}`,
    );
    expansions.push(isLine ? `"'${escapedForJson(variable)}'"` : `'"$${variable}"'`);
    return `${marker}-${expansions.length - 1}`;
  });
  const { body } = requestFor(operation, asTool, marked);
  return shellQuoted(body).replace(new RegExp(`"${marker}-(\\d+)"`, "g"), (found, index) => expansions[index]);
}

export function curlFor(operation, asTool, values, { withCredential = false } = {}) {
  const request = requestFor(operation, asTool, values);
  if (asTool && config.oauth && !request.parts.length) request.parts = [bearerPart("")];
  const [variables, known] = [new Map(), new Map()];
  const options = [
    `curl ${/[[{]/.test(request.url) ? "--globoff " : ""}${shellQuoted(request.url)}`,
    ...Object.entries(request.headers).map(([name, value]) => `-H ${shellQuoted(`${name}: ${value}`)}`),
    ...credentialOptions(request, variables, known),
  ].join(" \\\n  ");
  const body = quotedBody(operation, asTool, values, variables);
  const command =
    body.length > LONGEST_ARGUMENT
      ? `printf %s ${body} | ${options} \\\n  --data-binary @-`
      : `${options} \\\n  -d ${body}`;
  const assignments = withCredential ? [...known].map(([name, value]) => `${name}=${shellQuoted(value)}\n`) : [];
  // With a variable unset, the shell says which and sends nothing, where the app would only answer 401.
  const checks = [...variables.keys()]
    .filter((name) => !(withCredential && known.has(name)))
    .map((name) => `: "\${${name}?set this variable first}" &&\n`);
  return { command: [...assignments, ...checks, command].join(""), variables };
}
