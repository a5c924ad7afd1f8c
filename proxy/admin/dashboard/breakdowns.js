// Draws a table of spend and savings for each label. A row filters the page, and a heading sorts.

import { LABELS, address, filters, link } from "./address.js";
import { byId, h, patch } from "./dom.js";
import { count, hitRate, numberView, percent, requestCount, sumView } from "./format.js";
import { downloadFromButton, emptyNote, table, userText } from "./widgets.js";

const PAGE_ROWS = 6;
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** For each column: its heading, its cells' classes, and the order of a first click. */
const COLUMNS = {
  name: ["Name", ".name", (a, b) => byName(a.key ?? "", b.key ?? "")],
  requests: ["Requests", ".number", (a, b) => requestCount(b) - requestCount(a)],
  rate: ["Hit rate", ".number", (a, b) => hitRate(b) - hitRate(a)],
  spent: ["Spent", ".number", (a, b, unit) => b[unit.spent] - a[unit.spent]],
  saved: ["Saved", ".number", (a, b, unit) => b[unit.saved] - a[unit.saved]],
};

/** Most proxies have no callers, teams, runs or second upstream, and show no card for them. */
function isWorthShowing(label, groups) {
  if (label === "team" || label === "upstream") return groups.length > 1;
  return !["caller", "run"].includes(label) || groups.some((group) => group.key !== null);
}

/** One label's card. Its order, page and name filter are in the address, as `sort.model=-spent`. */
class Breakdown {
  #label;
  #find;
  #rows = h("div");
  #pager = h("div.pager");

  constructor(label) {
    this.#label = label;
    const input = () => this.#set({ find: this.#find.value });
    this.#find = h("input", { type: "search", placeholder: "Find", "aria-label": `Find ${label}s`, input });
    const title = h("h2", { id: `by-${label}-title` }, `By ${label}`);
    const click = ({ target }) => downloadFromButton(target, "report", { ...filters(), by: label });
    const csv = h(
      "button.needs-key",
      { type: "button", title: `Download every ${label}'s totals`, click },
      "CSV",
    );
    const parts = [h("header", null, title, this.#find, csv), this.#rows, this.#pager];
    this.card = h("section.card", { id: `by-${label}`, "aria-labelledby": title.id }, parts);
  }

  #get(name) {
    return address()[`${name}.${this.#label}`] ?? "";
  }

  #set(changes) {
    const named = Object.entries({ page: null, ...changes }).map(([name, to]) => [
      `${name}.${this.#label}`,
      to,
    ]);
    location.replace(link(Object.fromEntries(named)));
  }

  #order() {
    const column = this.#get("sort").replace(/^-/, "");
    return {
      column: Object.hasOwn(COLUMNS, column) ? column : "saved",
      isReversed: this.#get("sort")[0] === "-",
    };
  }

  #columns() {
    const { column: sorted, isReversed } = this.#order();
    const direction = (sorted === "name") === isReversed ? "descending" : "ascending";
    function click(column) {
      const now = this.#order();
      this.#set({ sort: column === now.column && !now.isReversed ? `-${column}` : column });
    }
    return Object.entries(COLUMNS).map(([column, [heading, classes]]) => [
      h("button", { type: "button", click: click.bind(this, column) }, heading),
      classes,
      column === sorted && direction,
    ]);
  }

  #row(group, unit, largest) {
    const { key } = group;
    const current = address()[this.#label] === key;
    const href = link({ [this.#label]: current ? null : key });
    const named = LABELS.includes(this.#label)
      ? h("a", { href, "aria-current": current }, userText(key))
      : userText(key);
    const title = key === null ? h("span.muted", null, `No ${this.#label}`) : named;
    const bars = ["spent", "saved"].map((side) => h(`i.${side}`, { size: group[unit[side]] / largest }));
    const numbers = [
      numberView(requestCount(group)),
      numberView(hitRate(group), percent),
      ...["spent", "saved"].map((side) => sumView(group, unit, side)),
    ];
    return { key, current, cells: [[title, h("span.meter", null, bars)], ...numbers] };
  }

  #drawPager(page, pages, range) {
    // Not `disabled`, which would drop the focus on reaching the last page.
    const turn = (text, to) => {
      const exists = to >= 1 && to <= pages;
      const click = ({ target }) => target.ariaDisabled === "true" || this.#set({ page: target.value });
      return h("button", { type: "button", value: to, "aria-disabled": !exists, click }, text);
    };
    patch(
      this.#pager,
      pages > 1 && [h("span.muted", null, range), turn("Previous", page - 1), turn("Next", page + 1)],
    );
  }

  draw(groups, unit) {
    this.card.hidden = !isWorthShowing(this.#label, groups);
    const isTyping = document.activeElement === this.#find;
    if (!isTyping) this.#find.value = this.#get("find");
    const wanted = this.#get("find").trim().toLowerCase();
    this.#find.hidden = groups.length <= PAGE_ROWS && !wanted && !isTyping;

    const size = (group) => group[unit.spent] + group[unit.saved];
    const bySize = groups.toSorted((a, b) => size(b) - size(a) || requestCount(b) - requestCount(a));
    const { column, isReversed } = this.#order();
    const found = bySize
      .filter((group) => (group.key ?? "").toLowerCase().includes(wanted))
      .sort((a, b) => (isReversed ? -1 : 1) * COLUMNS[column][2](a, b, unit));
    const pages = Math.ceil(found.length / PAGE_ROWS);
    const page = Math.max(1, Math.min(parseInt(this.#get("page")) || 1, pages));
    const from = (page - 1) * PAGE_ROWS;
    const rows = found
      .slice(from, from + PAGE_ROWS)
      .map((group) => this.#row(group, unit, size(bySize[0]) || 1));
    const none = wanted ? `No ${this.#label} has that in its name.` : "No requests in this view.";
    patch(this.#rows, rows.length ? table(this.#columns(), rows) : emptyNote(none));
    this.#drawPager(page, pages, `${count(from + 1)}–${count(from + rows.length)} of ${count(found.length)}`);
  }
}

const breakdowns = new Map([...LABELS, "team"].map((label) => [label, new Breakdown(label)]));
byId("breakdowns").append(...[...breakdowns.values()].map(({ card }) => card));

export function drawBreakdowns(groups, unit) {
  for (const [label, breakdown] of breakdowns) breakdown.draw(groups[label], unit);
}
