// The controls of the list of requests: the two views, the search box, the result filter, pages and the CSV.

import { byId, h, patch } from "./dom.js";
import { saveCsv } from "./download.js";
import { plural } from "./format.js";
import { outdate } from "./liveness.js";
import { OUTCOME_KEYS } from "./outcomes.js";
import { filters, go, link, overviewLink, requestsLink, selection } from "./view.js";

const [form, phrase, result] = ["search", "phrase", "result"].map(byId);
const NO_RESULT = { kind: null, outcome: null, judged: null };

/** The cursor of each page, by that of the page after it. */
const newerPages = new Map();
/** What the list shows, as a query of /ledger. */
let listed = {};

function resultOptions({ kind, outcome, judged }) {
  const chosen = String(
    new URLSearchParams(Object.entries({ kind, outcome, judged }).filter(([, value]) => value)),
  );
  const options = new Map([
    ["", "All results"],
    ["kind=hit", "Hits"],
    ["kind=miss", "Misses"],
    ...OUTCOME_KEYS.map((key) => [`outcome=${key}`, `Misses: ${key}`]),
  ]);
  if (!options.has(chosen))
    options.set(chosen, `Misses: ${[judged, outcome ?? kind].filter(Boolean).join(", ")}`);
  patch(
    result,
    [...options].map(([value, name]) => h("option", { value }, name)),
  );
  result.value = chosen;
}

export function drawViews() {
  const chosen = selection();
  const tab = (name, href, current) => h("a", { href, "aria-current": current }, name);
  patch(
    byId("views"),
    tab("Overview", overviewLink(), !chosen),
    tab("Requests", requestsLink(), Boolean(chosen)),
  );
  byId("overview").hidden = byId("units").hidden = Boolean(chosen);
  result.hidden = !chosen;
  byId("recent-title").textContent = chosen ? "Requests" : "Recent requests";
  phrase.value = chosen?.q ?? "";
  resultOptions(chosen ?? {});
  listed = filters();
}

function progress({ events, searched, searching, stoppedEarly }) {
  const found = plural(events.length, "request");
  if (searching) return `Searching… ${found} found among ${plural(searched, "request")} so far.`;
  return stoppedEarly
    ? `The search stopped early, with ${found} found among ${plural(searched, "request")}.`
    : found;
}

/** With no page, the list is the overview's. */
export function drawPager(page) {
  if (!page) return patch(byId("pages"), h("span"), h("a.button", { href: requestsLink() }, "All requests"));
  const { after, ...query } = page.query;
  listed = query;
  if (page.next) newerPages.set(page.next, after ?? null);
  const turn = (name, cursor) => h("a.button", { href: link({ after: cursor }), "data-key": name }, name);
  patch(
    byId("pages"),
    h("span.muted", { role: "status" }, progress(page)),
    after && turn(newerPages.has(after) ? "Newer" : "Newest", newerPages.get(after) ?? null),
    page.next && !page.searching && turn(page.stoppedEarly ? "Search older" : "Older", page.next),
  );
}

function search() {
  const q = phrase.value.trim();
  if (q === selection()?.q) outdate();
  if (q || selection()) go({ view: "requests", q });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
phrase.addEventListener("input", () => phrase.value || search());
result.addEventListener("change", () =>
  go({ ...NO_RESULT, ...Object.fromEntries(new URLSearchParams(result.value)) }),
);
byId("csv").addEventListener("click", ({ target }) => saveCsv(target, "ledger", listed));
