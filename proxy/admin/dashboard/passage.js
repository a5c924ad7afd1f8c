// Blocks of someone else's text, which may be megabytes long.

import { parseExactly } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";

const STEP_CHARACTERS = 20_000;

export const pretty = (value) => JSON.stringify(value, null, 2);

/** Indented if it is JSON, and else as it is. */
export function prettyText(text) {
  try {
    return pretty(parseExactly(text));
  } catch {
    return text;
  }
}

/** `{label, text}` for prose, or `{label, code}`. */
export function passage({ label, text, code }) {
  const whole = String(text ?? code);
  const block = h(text === undefined ? "pre" : "div.prose", { dir: "auto" });
  const more = h("button", { type: "button", click: extend });
  let shown = 0;
  function extend() {
    shown += Math.max(shown, STEP_CHARACTERS);
    block.textContent = whole.slice(0, shown);
    more.textContent = `Show more (${count(whole.length - shown)} characters left)`;
    if (shown >= whole.length) more.remove();
  }
  const element = h("div.passage", null, label && h("p.muted", null, label), block, more);
  extend();
  return element;
}

/** Its content is built when it is first opened. */
export function onDemand(title, build) {
  const details = h("details", null, h("summary", null, title));
  details.addEventListener("toggle", () => details.append(build()), { once: true });
  return details;
}
