// The range picker, and the span of time that a view covers.

import { byId, h, patch } from "./dom.js";
import { DAY_MS, HOUR_MS, dateFormatter } from "./format.js";
import { go, link, view } from "./view.js";

const AGE = /^(\d+(?:\.\d+)?) *([smhdw]?)$/i;
const AGE_UNITS_MS = { "": 1000, s: 1000, m: 60_000, h: HOUR_MS, d: DAY_MS, w: 7 * DAY_MS };

const [form, firstDay, lastDay] = ["dates", "first-day", "last-day"].map(byId);
const isoDay = (ms) => new Date(ms).toISOString().slice(0, 10);
const isDay = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));
const utcTime = dateFormatter({ dateStyle: "medium", timeStyle: "short", timeZone: "UTC" });

function presets(now) {
  const today = new Date(now);
  const firstOf = (monthsAgo) => isoDay(Date.UTC(today.getUTCFullYear(), today.getUTCMonth() - monthsAgo));
  return [
    { name: "1 hour", since: "1h" },
    { name: "24 hours", since: "24h" },
    { name: "7 days", since: "7d" },
    { name: "30 days", since: "30d" },
    { name: "Last month", since: firstOf(1), until: firstOf(0) },
    { name: "All time" },
  ].map((preset) => ({ since: null, until: null, ...preset }));
}

/** An age, or a time that is in UTC unless it says otherwise. Null for anything else. */
function momentOf(text = "", now) {
  const [, amount, unit] = text.trim().match(AGE) ?? [];
  if (amount) return Math.max(0, now - amount * AGE_UNITS_MS[unit.toLowerCase()]);
  const time = text.trim().toUpperCase();
  if (!/^\d{4}-/.test(time)) return null;
  return Date.parse(/[T ][\d:.]+$/.test(time) ? `${time}Z` : time) || null;
}

/** For labels and the chart's axis: the proxy decides which events count. A null start is the first event. */
export function rangeOf({ since, until }) {
  const now = Date.now();
  return { start: momentOf(since, now), end: Math.min(momentOf(until, now) ?? now, now) };
}

function spanText({ since, until }) {
  const { start, end } = rangeOf({ since, until });
  return `${start === null ? "The first request" : utcTime(start)} to ${until ? utcTime(end) : "now"} (UTC)`;
}

export function drawRange() {
  const [since, until] = [view().since || null, view().until || null];
  const today = Date.now();
  const choices = presets(today);
  const chosen = choices.find((preset) => preset.since === since && preset.until === until);
  const ofDays = isDay(since) && (until === null || isDay(until));
  const lastWeek = { since: isoDay(today - 6 * DAY_MS), until: isoDay(today + DAY_MS) };
  const choice = ({ name, ...changes }, current) =>
    h("a", { href: link(changes), "aria-current": current }, name);
  patch(
    byId("ranges"),
    choices.map((preset) => choice(preset, preset === chosen)),
    choice({ name: "Dates", ...(ofDays && !chosen ? {} : lastWeek) }, ofDays && !chosen),
  );
  // Date fields would name a part of a day as the whole, so any other range is told in words.
  patch(byId("span"), !ofDays && !chosen && spanText(view()));
  form.hidden = !ofDays;
  if (ofDays) [firstDay.value, lastDay.value] = [since, isoDay(until ? Date.parse(until) - DAY_MS : today)];
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [first, last] = [firstDay.value, lastDay.value].sort();
  go({ since: first, until: isoDay(Date.parse(last) + DAY_MS) });
});
