// A form field for each argument. Each `read` returns the value, or undefined to leave it out.
// Each `write` puts a value in, as nearly as the field can hold it.

import { element, labelled } from "./dom.js";
import { isObject, isSameJson, parseExactly } from "./json.js";
import { markdown } from "./markdown.js";
import { allows, isFile, shapeOf, signature, soleChoice } from "./schemas.js";
import { holdsSecret, isSecret } from "./secrets.js";

const AS_TYPED = "as typed";
const SEVERAL_LINES = "several lines";
const CONSTANTS = { null: null, "empty text": "" };
const MOST_OPEN_MEMBERS = 5;

let fieldCount = 0;

function readFile(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    const base64 = () => reader.result.slice(reader.result.indexOf(",") + 1);
    reader.onload = () => resolve({ filename: file.name, content_type: file.type || undefined, base64: base64() });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

function fileControl(multiple) {
  const control = element("input", { type: "file", multiple });
  const read = async () => {
    const files = await Promise.all([...control.files].map(readFile));
    return multiple && files.length ? files : files[0];
  };
  // Only the user can choose a file.
  return { control, read, write: (value) => value === undefined && (control.value = "") };
}

function choiceControl(options) {
  const control = element(
    "select",
    {},
    ["(not given)", ...options].map((option) => element("option", {}, String(option))),
  );
  const write = (value) => (control.selectedIndex = options.findIndex((option) => isSameJson(option, value)) + 1);
  return { control, read: () => options[control.selectedIndex - 1], write };
}

function typedControl(name, schema, { secret, severalLines = false }) {
  const { type } = soleChoice(schema);
  const isShort = ["string", "integer", "number"].includes(type);
  const placeholder = schema.default != null && !secret ? JSON.stringify(schema.default) : isShort ? "" : "JSON";
  // Browsers fill in a saved password in spite of "off".
  const autocomplete = secret ? "new-password" : "off";
  const common = { spellcheck: false, autocapitalize: "off", autocomplete, placeholder };
  const control =
    isShort && !severalLines
      ? element("input", { ...common, type: secret ? "password" : "text" })
      : element("textarea", {
          ...common,
          rows: 3,
          className: secret ? "masked" : holdsSecret(schema) ? "masked-at-rest" : "",
        });
  const read = () => {
    if (control.value === "") return undefined;
    try {
      return type === "string" ? control.value : parseExactly(control.value);
    } catch {
      if (isShort || allows(schema, "string")) return control.value;
      throw new Error(`${name} is not valid JSON.`);
    }
  };
  const write = (value) =>
    (control.value = type === "string" && typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
  return { control, read, write };
}

// An object that holds a secret gets a field for each member, so that the secret can be masked.
function groupControl(schema) {
  const { node, read, write } = fieldsFor(schema);
  const readIfGiven = async () => {
    const members = await read();
    return Object.keys(members).length ? members : undefined;
  };
  return {
    control: element("fieldset", {}, node),
    read: readIfGiven,
    write: (value) => write(isObject(value) ? value : {}),
  };
}

function controlFor(name, schema, secret) {
  const only = soleChoice(schema);
  const options = only.enum ?? (only.type === "boolean" && [true, false]);
  if (options) return choiceControl(options);
  if (isFile(only) || isFile(only.items)) return fileControl(!isFile(only));
  if (only.properties && holdsSecret(only)) return groupControl(only);
  return typedControl(name, schema, { secret });
}

// Values that an input cannot express, since an empty input omits its argument and an input holds only one line.
function waysToSend(schema, control) {
  const isText = control.matches("input") && soleChoice(schema).type === "string";
  return [AS_TYPED, isText && SEVERAL_LINES, isText && "empty text", allows(schema, "null") && "null"].filter(Boolean);
}

// A long list of members would push Run off the screen.
function membersOf(schema) {
  const shape = shapeOf(schema);
  const isLong = shape?.querySelectorAll("li").length > MOST_OPEN_MEMBERS;
  return isLong ? element("details", {}, element("summary", {}, "Its members"), shape) : shape;
}

function fieldFor(name, schema, isRequired) {
  const secret = isSecret(name, schema);
  let { control, read, write } = controlFor(name, schema, secret);
  const ways = waysToSend(schema, control);
  const way = element(
    "select",
    { className: "way", title: `How to send ${name}` },
    ways.map((each) => element("option", {}, each)),
  );
  const isGroup = control.matches("fieldset");
  const required = element("span", { className: "required", hidden: !isRequired }, " required");
  const title = element("span", {}, signature(name, schema), required);
  const refusal = element("p", { className: "fault", id: `refusal-${++fieldCount}` });
  const below = element("div", {}, refusal, markdown(schema.description), isGroup ? control : membersOf(schema));
  const node = element(
    "div",
    { className: "argument" },
    isGroup ? title : labelled(title, control),
    ways.length > 1 && way,
    below,
  );

  way.oninput = () => {
    const severalLines = way.value === SEVERAL_LINES;
    if (ways.includes(SEVERAL_LINES) && severalLines !== control.matches("textarea")) {
      const old = control;
      ({ control, read, write } = typedControl(name, schema, { secret, severalLines }));
      control.value = old.value;
      old.replaceWith(control);
    }
    control.disabled = way.value in CONSTANTS;
  };
  // An input would silently join the lines of pasted text.
  node.onpaste = (event) => {
    const pasted = event.clipboardData.getData("text");
    if (!ways.includes(SEVERAL_LINES) || !control.matches("input") || !/\n/.test(pasted.trim())) return;
    event.preventDefault();
    const text = control.value.slice(0, control.selectionStart) + pasted + control.value.slice(control.selectionEnd);
    way.value = SEVERAL_LINES;
    way.oninput();
    control.value = text;
    control.focus();
    control.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const readField = () => (way.value in CONSTANTS ? CONSTANTS[way.value] : read());

  async function writeField(value) {
    const constant = Object.keys(CONSTANTS).find((each) => CONSTANTS[each] === value);
    const wanted = constant ?? (typeof value === "string" && /\n/.test(value) ? SEVERAL_LINES : AS_TYPED);
    way.value = ways.includes(wanted) ? wanted : AS_TYPED;
    way.oninput();
    await write(way.value in CONSTANTS ? undefined : value);
  }

  function markRefused(message) {
    refusal.textContent = message;
    control.ariaInvalid = message ? "true" : null;
    if (message) control.setAttribute("aria-describedby", refusal.id);
    else control.removeAttribute("aria-describedby");
  }

  const { placeholder } = control;

  function adapt({ isTaken, isRequired, isKept }) {
    node.hidden = !isTaken;
    required.hidden = !isRequired;
    if (placeholder !== undefined) control.placeholder = isKept && !isRequired ? "unchanged" : placeholder;
  }

  node.oninput = () => markRefused("");
  return { name, node, read: readField, write: writeField, markRefused, adapt };
}

export function fieldsFor(schema) {
  const fields = Object.entries(schema.properties).map(([name, each]) =>
    fieldFor(name, each, schema.required?.includes(name)),
  );
  return {
    node: element(
      "div",
      { className: "fields" },
      fields.map((field) => field.node),
    ),
    // `useOf` says how the chosen kind of call takes an argument.
    adapt(useOf) {
      for (const field of fields) field.adapt(useOf(field.name));
    },
    // `messageFor` returns the server's error message for an argument, or "".
    markRefused(messageFor) {
      for (const field of fields) field.markRefused(messageFor(field.name));
    },
    async write(values) {
      for (const field of fields.filter(({ node }) => !node.hidden))
        await field.write(Object.hasOwn(values, field.name) ? values[field.name] : undefined);
    },
    async read() {
      const given = fields.filter((field) => !field.node.hidden);
      const members = await Promise.all(given.map(async (field) => [field.name, await field.read()]));
      return Object.fromEntries(members.filter(([, value]) => value !== undefined));
    },
  };
}
