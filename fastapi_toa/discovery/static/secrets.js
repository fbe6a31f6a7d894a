// Which arguments are secret. Many apps declare a password as plain text, so the name counts too.

import { isContainer } from "./json.js";
import { config } from "./site.js";

const SECRET_NAME = new RegExp(config.secretNames);
// A name in capitals, such as ACME_KEY.
const SECRET_VARIABLE = new RegExp(config.secretVariables);

// A pagination token is only a position in a list, and is not a secret.
const PAGING_NAME = new RegExp(config.cursorNames);

const snakeCase = (name) =>
  name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/[^a-z\d]+/gi, "_")
    .toLowerCase();

// A schema and all the schemas that it may resolve to.
function alternatives(schema, definitions) {
  const referred = definitions[schema.$ref?.split("/").pop()];
  const parts = [schema.anyOf, schema.oneOf, schema.allOf, referred].flat().filter(Boolean);
  return [schema, ...parts.flatMap((part) => alternatives(part, definitions))];
}

export function isSecret(name, schema, definitions = {}) {
  const isMarked = (each) => each.format === "password" || each.writeOnly;
  const [snakeName, choices] = [snakeCase(name), alternatives(schema, definitions)];
  const isCount = snakeName.endsWith("tokens") && choices.some((each) => ["integer", "number"].includes(each.type));
  const hasSecretName = SECRET_NAME.test(snakeName) || SECRET_VARIABLE.test(name);
  return (hasSecretName && !PAGING_NAME.test(snakeName) && !isCount) || choices.some(isMarked);
}

export const holdsSecret = (schema) =>
  alternatives(schema, {}).some((each) => {
    const members = [...Object.entries(each.properties ?? {}), ["", each.items], ["", each.additionalProperties]];
    return members.some(([name, member]) => isContainer(member) && (isSecret(name, member) || holdsSecret(member)));
  });

function memberSchema(schema, key, inList, definitions) {
  const within = (each) =>
    inList ? (each.prefixItems?.[key] ?? each.items) : (each.properties?.[key] ?? each.additionalProperties);
  return { anyOf: alternatives(schema, definitions).map(within).filter(isContainer) };
}

// A copy of the arguments with `replace(value, path)` in the place of each secret, at any depth.
export function replaceSecrets(values, input, replace) {
  const definitions = input.$defs ?? {};
  function visit(value, schema, path, inSecret) {
    if (!isContainer(value)) return inSecret && value && value !== true ? replace(value, path) : value;
    const inList = Array.isArray(value);
    const members = Object.entries(value).map(([key, member]) => {
      const inner = memberSchema(schema, key, inList, definitions);
      return [key, visit(member, inner, [...path, key], inSecret || isSecret(key, inner, definitions))];
    });
    return inList ? members.map(([, member]) => member) : Object.fromEntries(members);
  }
  return visit(values, input, [], false);
}
