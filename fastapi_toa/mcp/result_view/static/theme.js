// Makes the view look like its host.

import { byId } from "../../../web/static/elements.js";

const SIDES = ["top", "right", "bottom", "left"];

// `context` may have only the members that have changed.
export function applyTheme({ theme, styles, safeAreaInsets }) {
  const { style } = document.documentElement;
  if (["light", "dark"].includes(theme)) style.colorScheme = theme;
  if (styles?.variables) {
    for (const name of [...style].filter((name) => name.startsWith("--"))) style.removeProperty(name);
    for (const [name, value] of Object.entries(styles.variables)) {
      if (name.startsWith("--") && value) style.setProperty(name, value);
    }
  }
  if (styles?.css?.fonts) byId("host-fonts").textContent = styles.css.fonts;
  if (safeAreaInsets) document.body.style.padding = SIDES.map((side) => `${safeAreaInsets[side] ?? 0}px`).join(" ");
}
