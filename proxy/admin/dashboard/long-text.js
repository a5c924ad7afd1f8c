// Shows someone else's text, which may be megabytes long, a part at a time.

import { parseExactly } from "./api.js";
import { h, replace } from "./dom.js";
import { count } from "./format.js";

const STEP_CHARACTERS = 20_000;
const STEP_ITEMS = 50;

export const prettyJson = (value) => JSON.stringify(value, null, 2);

const isContainer = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);
const hasLines = (value) =>
  isContainer(value)
    ? Object.values(value).some(hasLines)
    : typeof value === "string" && value.includes("\n");

function outline(value) {
  if (typeof value === "string") return value;
  if (!isContainer(value) || Object.keys(value).length === 0) return JSON.stringify(value);
  const line = ([name, inner]) => {
    const [text, label] = [outline(inner), Array.isArray(value) ? "-" : `${name}:`];
    const isBlock = text.includes("\n") || (isContainer(inner) && text.length > "{}".length);
    return isBlock ? `${label}\n${text.trimEnd().replace(/^/gm, "  ")}` : `${label} ${text}`;
  };
  return Object.entries(value).map(line).join("\n");
}

/** A value as indented JSON, or as an outline if it holds text of several lines, such as a file. */
export const formatValue = (value) => (hasLines(value) ? outline(value) : prettyJson(value));

/** A text made readable if it is JSON, and else as it is. */
export function formatJsonText(text) {
  try {
    return formatValue(parseExactly(text));
  } catch {
    return text;
  }
}

/** Wraps the spans of a text in marks. They are `{start, end, title, isFound}`, in order. */
function withMarks(text, spans) {
  let at = 0;
  const pieces = spans.map(({ start, end, title, isFound }) => {
    if (end <= at || start >= text.length) return null;
    const [before, inside] = [text.slice(at, start), text.slice(Math.max(at, start), end)];
    at = end;
    return [before, h(isFound ? "mark.found" : "mark", { title }, inside)];
  });
  return [pieces, text.slice(at)];
}

/** Moves the focus to what a "Show more" button revealed, as the button goes away. */
function focusRevealed(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** The start of a text, at least as far as what a search found, and a button for more. */
export function textBlock(selector, text, spans = []) {
  const block = h(selector, { dir: "auto" });
  const more = h("button", { type: "button", click: () => extend(2 * shown) });
  let shown = 0;
  function extend(length) {
    shown = length;
    replace(block, withMarks(text.slice(0, shown), spans));
    more.textContent = `Show more (${count(text.length - shown)} characters left)`;
    if (shown >= text.length && more.isConnected) {
      focusRevealed(block);
      more.remove();
    }
  }
  extend(STEP_CHARACTERS + (spans.find((span) => span.isFound)?.end ?? 0));
  return [block, shown < text.length && more];
}

/** The views of the first items, at least up to the index `needed`, and a button that gives way to the next. */
export function showMoreList(items, view, needed = 0) {
  const shown = Math.max(STEP_ITEMS, needed + 1);
  const rest = items.slice(shown);
  function click({ target }) {
    const revealed = [...h("div", null, showMoreList(rest, view)).children];
    target.replaceWith(...revealed);
    focusRevealed(revealed[0]);
  }
  return [
    items.slice(0, shown).map((item) => view(item)),
    rest.length > 0 && h("button", { type: "button", click }, `Show more (${count(rest.length)} left)`),
  ];
}

/** A closed disclosure, whose content is built when it is first opened. */
export function disclosure(title, build) {
  const details = h("details", null, h("summary", null, title));
  details.addEventListener("toggle", () => details.append(h("div.stack", null, build())), { once: true });
  return details;
}

export const codeDisclosure = (title, code) =>
  disclosure(title, () => h("div.passage", null, textBlock("pre", code())));
