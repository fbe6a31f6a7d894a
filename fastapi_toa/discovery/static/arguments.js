// The arguments of a call, edited as fields or as one JSON object.

import { button, element, labelled, quiet, setChildren, stack } from "./dom.js";
import { fieldsFor } from "./fields.js";
import { isObject, isSameJson, parseExactly } from "./json.js";
import { replaceSecrets } from "./secrets.js";

// The placeholder in the JSON for a secret that was typed into a field.
const MASK = "••••••••";

export function argumentEditor(input, onSwitch) {
  const fields = fieldsFor(input);
  const text = element("textarea", { rows: 9, spellcheck: false, autocapitalize: "off" });
  const fieldsView = Object.keys(input.properties).length ? fields.node : quiet("No arguments.");
  const jsonView = labelled("Arguments as JSON", text);
  const fault = element("p", { className: "fault", role: "alert" });
  const node = stack(fieldsView);
  const masked = new Map();

  function writeJson(values) {
    masked.clear();
    const mask = (secret, path) => {
      masked.set(JSON.stringify(path), secret);
      return MASK;
    };
    text.value = JSON.stringify(replaceSecrets(values, input, mask), null, 2);
  }

  function unmask(value, path) {
    if (value !== MASK) return value;
    if (!masked.has(JSON.stringify(path))) throw new Error(`Type the value of ${path.join(".")} in place of the dots.`);
    return masked.get(JSON.stringify(path));
  }

  function readJson() {
    let values;
    try {
      values = parseExactly(text.value.trim() || "{}");
    } catch (error) {
      throw new Error(`The arguments are not valid JSON: ${error.message}`);
    }
    if (!isObject(values)) throw new Error('The arguments must be one JSON object, such as {"id": 1}.');
    return replaceSecrets(values, input, unmask);
  }

  // Returns the arguments that the fields cannot represent exactly.
  async function writeFields(values) {
    await fields.write(values);
    const held = await fields.read();
    return Object.keys({ ...values, ...held }).filter((name) => !isSameJson(values[name], held[name]));
  }

  const isJson = () => node.contains(jsonView);

  function showView(view) {
    setChildren(node, view);
    switcher.textContent = isJson() ? "Edit as fields" : "Edit as JSON";
  }

  async function switchView() {
    try {
      if (!isJson()) writeJson(await fields.read());
      const lost = isJson() ? await writeFields(readJson()) : [];
      if (lost.length) throw new Error(`No field can hold ${lost.join(", ")} as given, so the JSON stays.`);
    } catch (error) {
      fault.textContent = error.message;
      return node.append(fault);
    }
    showView(isJson() ? fieldsView : jsonView);
    node.querySelector("input, select, textarea")?.focus();
    onSwitch();
  }

  async function write(values) {
    writeJson(values);
    const fitsFields = !(await writeFields(values)).length;
    showView(fitsFields && !isJson() ? fieldsView : jsonView);
  }

  const switcher = button("Edit as JSON", switchView, { className: "link" });
  const read = async () => (isJson() ? readJson() : fields.read());
  return { node, switcher, adapt: fields.adapt, markRefused: fields.markRefused, read, write };
}
