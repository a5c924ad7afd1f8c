// Draws the list of requests, with its search box, result filter, pages and CSV. A row opens the panel.

import { filters, go, link, requestSelection, viewLink } from "./address.js";
import { byId, h, patch } from "./dom.js";
import { ownerName, plural, timeView } from "./format.js";
import { OUTCOME_KEYS, eventBadges, usageCells } from "./outcomes.js";
import { refreshNow, setPaused } from "./polling.js";
import { downloadFromButton, emptyNote, joinWithDots, table, userText } from "./widgets.js";

const COLUMNS = [
  ["Time", ".time.muted"],
  ["Result", ".outcome"],
  ["Request", ".name"],
  ["Tokens", ".number"],
  ["Cost", ".number"],
];
const NO_RESULT = { kind: null, outcome: null, judged: null };

const [list, title, form, phrase, result] = ["recent", "recent-title", "search", "phrase", "result"].map(
  byId,
);

/** The cursor of each page, by that of the page after it. */
const newerPages = new Map();
/** What the list shows, as a query of /ledger. */
let listedQuery = {};
/** The latest page that was fetched. */
let fetched = { events: [] };
/** The rows on show, which lag behind while the user is in the list. */
let shown = [];
let mustRedraw = false;

function questionView({ preview, inputsReused }) {
  if (preview) return userText(preview);
  return h("span.muted", null, inputsReused > 0 ? "A batch of inputs" : "No text to show");
}

/** The passage that a search found, or else what the answer did. */
function excerptView({ match, answerPreview }) {
  if (!match) return answerPreview && h("p.excerpt", null, "→ ", userText(answerPreview));
  const passage = h("bdi", null, match.before, h("mark", null, match.text), match.after);
  return h("p.excerpt.match", null, h("strong", null, `In the ${match.in}: `), passage);
}

function requestRow(event, showsOwner) {
  const { signature, scope, id, timestamp, inputsReused } = event;
  const labels = [
    event.turn && `turn ${event.turn}`,
    event.intent,
    event.model,
    event.upstream !== "default" && `via ${event.upstream}`,
    event.session !== "default" && event.session,
    event.run && `run ${event.run}`,
    (showsOwner || event.caller) && ownerName(event),
    inputsReused > 0 && `${plural(inputsReused, "input")} reused`,
  ];
  const href = link({ decision: signature, scope, event: id, at: timestamp });
  const request = [
    h("a", { href }, questionView(event)),
    excerptView(event),
    h("small", null, joinWithDots(labels)),
  ];
  return { key: id, cells: [timeView(timestamp), eventBadges(event), request, ...usageCells(event)] };
}

/** Rows must not move from under the pointer or the keyboard. */
function isInUse() {
  const pointedAt = matchMedia("(hover: hover)").matches && list.querySelector("tbody:hover");
  return Boolean(pointedAt || list.querySelector(":focus-visible") || byId("decision").open);
}

const hasNewerRows = () => shown[0]?.id !== fetched.events[0]?.id;

function emptyListNote() {
  if (fetched.searching) return emptyNote("Searching…");
  const limits = " Only the prompts and answers that are stored, and that you may read, are searched.";
  return requestSelection()?.q
    ? emptyNote("No request was found with that phrase.", limits)
    : emptyNote("No requests in this view.");
}

function drawRows() {
  const updated = (old) => fetched.events.find(({ id }) => id === old.id) ?? old;
  shown = hasNewerRows() && isInUse() ? shown.map(updated) : fetched.events;
  const severalScopes = shown.some((event) => event.scope !== shown[0].scope);
  const rows = shown.map((event) => requestRow(event, severalScopes));
  patch(list, rows.length ? table(COLUMNS, rows) : emptyListNote());
  setPaused("you are in the list", hasNewerRows());
}

function progressText({ events, searched, searching, stoppedEarly }) {
  const found = plural(events.length, "request");
  if (searching) return `Searching… ${found} found among ${plural(searched, "request")} so far.`;
  return stoppedEarly
    ? `The search stopped early, with ${found} found among ${plural(searched, "request")}.`
    : found;
}

function drawPager(page) {
  const pager = byId("pages");
  if (!page.query)
    return patch(pager, h("span"), h("a.button", { href: viewLink("requests") }, "All requests"));
  const { after, ...query } = page.query;
  listedQuery = query;
  if (page.next) newerPages.set(page.next, after ?? null);
  const turn = (name, cursor) => h("a.button", { href: link({ after: cursor }), "data-key": name }, name);
  patch(
    pager,
    h("span.muted", { role: "status" }, progressText(page)),
    after && turn(newerPages.has(after) ? "Newer" : "Newest", newerPages.get(after) ?? null),
    page.next && !page.searching && turn(page.stoppedEarly ? "Search older" : "Older", page.next),
  );
}

/** `page` has the `events`, and a `query` unless it is the overview's short list. */
export function drawRequests(page, isNewView) {
  if (isNewView || (mustRedraw && page !== fetched)) [shown, mustRedraw] = [page.events, false];
  fetched = page;
  // The link that turned the page may be gone from the next one, which is read from its top.
  if (isNewView && byId("pages").contains(document.activeElement)) title.focus({ preventScroll: true });
  drawRows();
  drawPager(page);
}

export const listedEvent = (id) => shown.find((event) => event.id === id);

function drawResultFilter({ kind, outcome, judged }) {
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

export function drawRequestControls() {
  const selection = requestSelection();
  result.hidden = !selection;
  title.textContent = selection ? "Requests" : "Recent requests";
  phrase.value = selection?.q ?? "";
  drawResultFilter(selection ?? {});
  listedQuery = filters();
}

function search() {
  const q = phrase.value.trim();
  if (q === requestSelection()?.q) refreshNow();
  if (q || requestSelection())
    location.hash = viewLink("requests", { ...requestSelection(), after: null, q });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
phrase.addEventListener("input", () => phrase.value || search());
result.addEventListener("change", () =>
  go({ ...NO_RESULT, ...Object.fromEntries(new URLSearchParams(result.value)) }),
);
byId("csv").addEventListener("click", ({ target }) =>
  downloadFromButton(target, "ledger", { ...listedQuery, view: "calls", format: "csv" }),
);
// After the event, when the focus and the hover have moved on.
for (const type of ["pointerleave", "focusout"]) list.addEventListener(type, () => setTimeout(drawRows));
byId("decision").addEventListener("close", drawRows);
addEventListener("outdated", () => (mustRedraw = true));
