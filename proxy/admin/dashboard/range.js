// The range picker, and the span of time that a view covers.

import { byId, h, patch } from "./dom.js";
import { DAY_MS, HOUR_MS } from "./format.js";
import { go, link, view } from "./view.js";

const PRESETS = [
  { name: "1 hour", since: "1h", ms: HOUR_MS },
  { name: "24 hours", since: "24h", ms: DAY_MS },
  { name: "7 days", since: "7d", ms: 7 * DAY_MS },
  { name: "30 days", since: "30d", ms: 30 * DAY_MS },
  { name: "All time", since: null },
];

const [form, firstDay, lastDay] = ["dates", "first-day", "last-day"].map(byId);
const isoDay = (ms) => new Date(ms).toISOString().slice(0, 10);
const midnightOf = (text) => (/^\d{4}-\d\d-\d\d$/.test(text) && Date.parse(text)) || null;

/** For the chart's axis alone: the proxy decides which events count. A null start is the first event. */
export function rangeOf({ since, until }) {
  const ageMs = PRESETS.find((preset) => preset.since === since)?.ms;
  const now = Date.now();
  return { start: ageMs ? now - ageMs : midnightOf(since), end: Math.min(midnightOf(until) ?? now, now) };
}

export function drawRange() {
  const { since, until } = view();
  const chosen = !until && PRESETS.find((preset) => preset.since === (since || null));
  const today = Date.now();
  const lastWeek = { since: isoDay(today - 6 * DAY_MS), until: isoDay(today + DAY_MS) };
  const choice = (name, changes, current) => h("a", { href: link(changes), "aria-current": current }, name);
  patch(
    byId("ranges"),
    PRESETS.map((preset) => choice(preset.name, { since: preset.since, until: null }, preset === chosen)),
    choice("Dates", chosen ? lastWeek : {}, !chosen),
  );
  form.hidden = Boolean(chosen);
  firstDay.value = midnightOf(since) ? since : "";
  lastDay.value = midnightOf(until) ? isoDay(midnightOf(until) - DAY_MS) : "";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [first, last] = [firstDay.value, lastDay.value].sort();
  go({ since: first, until: isoDay(Date.parse(last) + DAY_MS) });
});
