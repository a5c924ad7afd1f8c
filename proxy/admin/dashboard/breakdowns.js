// Spend and savings by intent, model, session, caller and team. A row filters the page, and a heading sorts.

import { byId, h, patch } from "./dom.js";
import { saveCsv } from "./download.js";
import { amount, count, figure, hitRate, percent, requests } from "./format.js";
import { name, nothing, table } from "./table.js";
import { LABELS, filters, link, view } from "./view.js";

const PAGE_ROWS = 6;
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** For each heading: its cells' classes, and the order of a first click. */
const COLUMNS = {
  Name: [".name", (a, b) => byName(a.key ?? "", b.key ?? "")],
  Requests: [".number", (a, b) => requests(b) - requests(a)],
  "Hit rate": [".number", (a, b) => hitRate(b) - hitRate(a)],
  Spent: [".number", (a, b, unit) => b[unit.spent] - a[unit.spent]],
  Saved: [".number", (a, b, unit) => b[unit.saved] - a[unit.saved]],
};

class Breakdown {
  #label;
  #groups = [];
  #unit;
  #largest = 1;
  #page = 0;
  #sorted = { heading: "Saved", direction: 1 };
  #find;
  #rows = h("div");
  #pager = h("div.pager");

  constructor(label) {
    this.#label = label;
    this.#find = h("input", {
      type: "search",
      placeholder: "Find",
      "aria-label": `Find ${label}s`,
      input: () => this.turnTo(0),
    });
    const title = h("h2", { id: `by-${label}-title` }, `By ${label}`);
    const click = ({ target }) => saveCsv(target, "summary", { ...filters(), by: label });
    const csv = h("button", { type: "button", title: `Download every ${label}'s totals`, click }, "CSV");
    const header = h("header", null, title, this.#find, csv);
    this.card = h(
      "section.card",
      { id: `by-${label}`, "aria-labelledby": title.id },
      header,
      this.#rows,
      this.#pager,
    );
  }

  show(groups, unit, isNewView) {
    const size = (group) => group[unit.spent] + group[unit.saved];
    const keepsPage = !isNewView && unit.key === this.#unit.key;
    this.#groups = groups.toSorted((a, b) => size(b) - size(a) || requests(b) - requests(a));
    this.#largest = (groups.length && size(this.#groups[0])) || 1;
    this.#unit = unit;
    // Only access tokens have names and teams, so most proxies have neither. One team is no breakdown.
    const isNamed = groups.some((group) => group.key !== null);
    this.card.hidden = { caller: !isNamed, team: !isNamed || groups.length < 2 }[this.#label] ?? false;
    this.turnTo(keepsPage ? this.#page : 0);
  }

  #sortBy(heading) {
    const direction = heading === this.#sorted.heading ? -this.#sorted.direction : 1;
    this.#sorted = { heading, direction };
    this.turnTo(0);
  }

  #columns() {
    const { heading: current, direction } = this.#sorted;
    const order = (current === "Name") === direction > 0 ? "ascending" : "descending";
    return Object.entries(COLUMNS).map(([heading, [classes]]) => [
      h("button", { type: "button", click: () => this.#sortBy(heading) }, heading),
      classes,
      heading === current && order,
    ]);
  }

  turnTo(page) {
    const wanted = this.#find.value.trim().toLowerCase();
    const found = this.#groups.filter((group) => (group.key ?? "").toLowerCase().includes(wanted));
    const { heading, direction } = this.#sorted;
    found.sort((a, b) => direction * COLUMNS[heading][1](a, b, this.#unit));
    const lastPage = Math.max(0, Math.ceil(found.length / PAGE_ROWS) - 1);
    this.#page = Math.max(0, Math.min(page, lastPage));
    this.#find.hidden = this.#groups.length <= PAGE_ROWS && !wanted && document.activeElement !== this.#find;

    const from = this.#page * PAGE_ROWS;
    const groups = found.slice(from, from + PAGE_ROWS);
    const none = wanted ? `No ${this.#label} has that in its name.` : "No requests in this view.";
    patch(
      this.#rows,
      groups.length
        ? table(
            this.#columns(),
            groups.map((group) => this.#row(group)),
          )
        : nothing(none),
    );

    // Not `disabled`, which would drop the focus on reaching the last page.
    const turn = (text, by, atEnd) =>
      h(
        "button",
        { type: "button", "aria-disabled": atEnd, click: () => this.turnTo(this.#page + by) },
        text,
      );
    patch(
      this.#pager,
      lastPage > 0 && [
        h("span.muted", null, `${count(from + 1)}–${count(from + groups.length)} of ${count(found.length)}`),
        turn("Previous", -1, this.#page === 0),
        turn("Next", 1, this.#page === lastPage),
      ],
    );
  }

  #row(group) {
    const { key } = group;
    const { spent, saved } = this.#unit;
    const current = view()[this.#label] === key;
    const href = link({ [this.#label]: current ? null : key });
    const named = LABELS.includes(this.#label)
      ? h("a", { href, "aria-current": current }, name(key))
      : name(key);
    const title = key === null ? h("span.muted", null, `No ${this.#label}`) : named;
    const part = (kind, value) => h(`i.${kind}`, { size: value / this.#largest });
    const meter = h("span.meter", null, part("spent", group[spent]), part("saved", group[saved]));
    const numbers = [
      figure(requests(group)),
      figure(hitRate(group), percent),
      ...["spent", "saved"].map((side) => amount(group, this.#unit, side)),
    ];
    return { key, current, cells: [[title, meter], ...numbers] };
  }
}

const breakdowns = new Map([...LABELS, "team"].map((label) => [label, new Breakdown(label)]));
byId("breakdowns").append(...[...breakdowns.values()].map(({ card }) => card));

export function drawBreakdowns(groups, unit, isNewView) {
  for (const [label, breakdown] of breakdowns) breakdown.show(groups[label], unit, isNewView);
}
