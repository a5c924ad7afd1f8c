// Spend and savings by intent, model, session and caller. A row filters the page.

import { byId, h, patch } from "./dom.js";
import { amount, count, figure, hitRate, percent, requests } from "./format.js";
import { name, nothing, table } from "./table.js";
import { LABELS, link, view } from "./view.js";

const PAGE_ROWS = 6;

class Breakdown {
  #label;
  #groups = [];
  #unit;
  #page = 0;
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
    const header = h("header", null, title, this.#find);
    this.card = h(
      "section.card",
      { id: `by-${label}`, "aria-labelledby": title.id },
      header,
      this.#rows,
      this.#pager,
    );
  }

  show(groups, unit) {
    const size = (group) => group[unit.spent] + group[unit.saved];
    this.#groups = groups.toSorted((a, b) => size(b) - size(a) || requests(b) - requests(a));
    this.#unit = unit;
    // Only access tokens have names, so most proxies have no callers.
    this.card.hidden = this.#label === "caller" && !groups.some((group) => group.key !== null);
    this.turnTo(this.#page);
  }

  turnTo(page) {
    const wanted = this.#find.value.trim().toLowerCase();
    const found = this.#groups.filter((group) => (group.key ?? "").toLowerCase().includes(wanted));
    const lastPage = Math.max(0, Math.ceil(found.length / PAGE_ROWS) - 1);
    this.#page = Math.max(0, Math.min(page, lastPage));
    this.#find.hidden = this.#groups.length <= PAGE_ROWS && !wanted && document.activeElement !== this.#find;

    const from = this.#page * PAGE_ROWS;
    const groups = found.slice(from, from + PAGE_ROWS);
    const columns = [
      ["Name", ".name"],
      ["Requests", ".number.wide"],
      ["Hit rate", ".number"],
      ["Spent", ".number"],
      ["Saved", ".number"],
    ];
    const none = wanted ? `No ${this.#label} has that in its name.` : "No requests in this view.";
    patch(
      this.#rows,
      groups.length
        ? table(
            columns,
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
    const largest = this.#groups[0][spent] + this.#groups[0][saved] || 1;
    const title =
      key === null
        ? h("span.muted", null, `No ${this.#label}`)
        : h("a", { href: link({ [this.#label]: current ? null : key }), "aria-current": current }, name(key));
    const part = (kind, value) => h(`i.${kind}`, { size: value / largest });
    const meter = h("span.meter", null, part("spent", group[spent]), part("saved", group[saved]));
    const numbers = [
      figure(requests(group)),
      figure(hitRate(group), percent),
      ...["spent", "saved"].map((side) => amount(group, this.#unit, side)),
    ];
    return { key, current, cells: [[title, meter], ...numbers] };
  }
}

const breakdowns = new Map(LABELS.map((label) => [label, new Breakdown(label)]));
byId("breakdowns").append(...[...breakdowns.values()].map(({ card }) => card));

export function drawBreakdowns(groups, unit) {
  for (const [label, breakdown] of breakdowns) breakdown.show(groups[label], unit);
}
