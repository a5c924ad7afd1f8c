// Builds small views that many parts of the page share: tables, notes, and buttons that copy or download.

import { download } from "./api.js";
import { byId, h, showMessage } from "./dom.js";

const CONFIRM_MS = 2000;

/** A column is its heading, its cells' classes and its `aria-sort` if any, such as `["Spent", ".number"]`. */
export function table(columns, rows) {
  const heading = ([name, classes = "", order]) =>
    h(`th${classes}`, { scope: "col", "aria-sort": order }, name);
  const row = ({ key, cells, current }) =>
    h(
      current ? "tr.current" : "tr",
      { "data-key": JSON.stringify(key) },
      cells.map((cell, index) => h(`td${columns[index][1] ?? ""}`, null, cell)),
    );
  return h(
    "table",
    null,
    h("thead", null, h("tr", null, columns.map(heading))),
    h("tbody", null, rows.map(row)),
  );
}

export const emptyNote = (...text) => h("p.nothing", null, text);

/** Someone's own text, which may be long or run right to left. */
export const userText = (text) => h("bdi", { title: text }, text);

/** The parts that are present, with dots between them. */
export const joinWithDots = (parts) =>
  parts.filter(Boolean).map((part, index) => [index > 0 && " · ", h("bdi", null, part)]);

export const section = (id, heading, ...content) => h("section", { id }, h("h3", null, heading), content);

/** Text to paste elsewhere, with a button that copies it. */
export function copyableCode(text, what) {
  async function copy({ currentTarget: button }) {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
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
  return h("div.copyable", null, h("pre", null, h("code", null, text)), button);
}

/** Downloads a file for a button, which is disabled until the file has come. */
export async function downloadFromButton(button, path, query) {
  if (button.ariaDisabled === "true") return;
  const notice = byId("download-problem");
  button.ariaDisabled = "true";
  showMessage(notice, null);
  try {
    await download(path, query);
  } catch (error) {
    showMessage(notice, `The download failed. ${error.message}`);
    notice.scrollIntoView({ block: "nearest" });
  }
  button.ariaDisabled = "false";
}
