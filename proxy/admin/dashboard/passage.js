// Blocks of someone else's text, which may be megabytes long.

import { parseExactly } from "./api.js";
import { h, replace } from "./dom.js";
import { count } from "./format.js";

const STEP_CHARACTERS = 20_000;
const STEP_ITEMS = 50;

export const pretty = (value) => JSON.stringify(value, null, 2);

/** Indented if it is JSON, and else as it is. */
export function prettyText(text) {
  try {
    return pretty(parseExactly(text));
  } catch {
    return text;
  }
}

/** The text with its spans marked. They are `{start, end, title}`, in order. */
export function marked(text, spans) {
  let at = 0;
  const pieces = spans.map(({ start, end, title }) => {
    if (start < at || start >= text.length) return null;
    const before = text.slice(at, start);
    at = end;
    return [before, h("mark", { title }, text.slice(start, end))];
  });
  return [pieces, text.slice(at)];
}

export function textBlock(selector, text, spans = []) {
  const block = h(selector, { dir: "auto" });
  const more = h("button", { type: "button", click: extend });
  let shown = 0;
  function extend() {
    shown += Math.max(shown, STEP_CHARACTERS);
    replace(block, marked(text.slice(0, shown), spans));
    more.textContent = `Show more (${count(text.length - shown)} characters left)`;
    if (shown >= text.length) more.remove();
  }
  extend();
  return [block, shown < text.length && more];
}

/** The views of the first items, and a button that gives way to the next ones. */
export function inSteps(items, view) {
  const rest = items.slice(STEP_ITEMS);
  const click = ({ target }) => target.replaceWith(...h("div", null, inSteps(rest, view)).childNodes);
  return [
    items.slice(0, STEP_ITEMS).map(view),
    rest.length > 0 && h("button", { type: "button", click }, `Show more (${count(rest.length)} left)`),
  ];
}

/** Its content is built when it is first opened. */
export function onDemand(title, build) {
  const details = h("details", null, h("summary", null, title));
  details.addEventListener("toggle", () => details.append(h("div.stack", null, build())), { once: true });
  return details;
}

export const codeOnDemand = (title, code) =>
  onDemand(title, () => h("div.passage", null, textBlock("pre", code())));
