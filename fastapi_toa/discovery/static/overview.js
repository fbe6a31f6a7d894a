// What the main pane shows while no route or tool is open.

import { code, element, quiet, stack } from "./dom.js";
import { hasTool } from "./listing.js";

function instructionsView(instructions) {
  if (instructions === null) return quiet("The server's instructions could not be read.");
  if (!instructions) return quiet("The app gives none. Set them with ", code("include_toa(instructions=...)"), ".");
  return element("pre", { tabIndex: 0 }, instructions);
}

export const modelOverview = (listing) => [
  stack(
    element("h2", { tabIndex: -1 }, "What a model gets"),
    element("p", {}, "A host gives its model these instructions and the list of tools. Choose a tool to call it."),
    hasTool(listing, "search_tools") &&
      element("p", {}, "The model finds more tools with ", code("search_tools"), ". The search box calls that tool."),
  ),
  element(
    "section",
    { id: "instructions", className: "card" },
    element("h3", {}, "Instructions"),
    instructionsView(listing.instructions),
  ),
];
