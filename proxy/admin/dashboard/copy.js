// Text to paste elsewhere, with a button that copies it.

import { h } from "./dom.js";

const CONFIRM_MS = 2000;

export function copyable(text, what) {
  const code = h("code", null, text);
  async function copy({ currentTarget: button }) {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Plain HTTP off loopback has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), CONFIRM_MS);
  }
  const button = h(
    "button",
    { type: "button", title: `Copy the ${what}`, "aria-live": "polite", click: copy },
    "Copy",
  );
  return h("div.copyable", null, h("pre", null, code), button);
}
