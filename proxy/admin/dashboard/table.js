// The frame that every table shares.

import { h } from "./dom.js";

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

export const nothing = (...text) => h("p.nothing", null, text);

/** Someone's own text, which may be long or run right to left. */
export const name = (text) => h("bdi", { title: text }, text);
