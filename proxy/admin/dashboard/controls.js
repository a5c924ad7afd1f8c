// Draws the controls above the report: its view, its range of time, its filters and its unit.

import { LABELS, address, filters, go, link, viewLink } from "./address.js";
import { byId, h, patch, showMessage } from "./dom.js";
import { DAY_MS, HOUR_MS, UNITS, dateFormatter, hasKnownSum } from "./format.js";
import { downloadFromButton } from "./widgets.js";

const VIEWS = { Overview: undefined, Runs: "runs", Requests: "requests" };
const AGE = /^(\d+(?:\.\d+)?) *([smhdw]?)$/i;
const AGE_UNITS_MS = { "": 1000, s: 1000, m: 60_000, h: HOUR_MS, d: DAY_MS, w: 7 * DAY_MS };

const [form, firstDay, lastDay] = ["dates", "first-day", "last-day"].map(byId);
const isoDay = (ms) => new Date(ms).toISOString().slice(0, 10);
const isDay = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));
const utcTime = dateFormatter({ dateStyle: "medium", timeStyle: "short", timeZone: "UTC" });

function rangePresets(now) {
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

/** Reads an age, or a time that is in UTC unless it says otherwise. Null for anything else. */
function parseMoment(text = "", now) {
  const [, amount, unit] = text.trim().match(AGE) ?? [];
  if (amount) return Math.max(0, now - amount * AGE_UNITS_MS[unit.toLowerCase()]);
  const time = text.trim().toUpperCase();
  if (!/^\d{4}-/.test(time)) return null;
  return Date.parse(/[T ][\d:.]+$/.test(time) ? `${time}Z` : time) || null;
}

/** The span of a query, for labels and the chart's axis: the proxy decides which events count. A null start is the first event. */
export function rangeOf({ since, until }) {
  const now = Date.now();
  return { start: parseMoment(since, now), end: Math.min(parseMoment(until, now) ?? now, now) };
}

function spanText({ since, until }) {
  const { start, end } = rangeOf({ since, until });
  return `${start === null ? "The first request" : utcTime(start)} to ${until ? utcTime(end) : "now"} (UTC)`;
}

function drawRange() {
  const [since, until] = [address().since || null, address().until || null];
  const today = Date.now();
  const choices = rangePresets(today);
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
  patch(byId("span"), !ofDays && !chosen && spanText(address()));
  form.hidden = !ofDays;
  if (ofDays) [firstDay.value, lastDay.value] = [since, isoDay(until ? Date.parse(until) - DAY_MS : today)];
}

function drawFilters() {
  const current = address();
  const chip = (label) =>
    h(
      "a.chip",
      {
        href: link({ [label]: null }),
        "data-key": label,
        "aria-label": `Remove the ${label} filter ${current[label]}`,
      },
      h("span.muted", null, label),
      h("bdi", null, current[label]),
      h("span", null, "×"),
    );
  patch(byId("filters"), LABELS.filter((label) => current[label]).map(chip));
}

export function drawControls() {
  const tab = ([name, view]) =>
    h("a", { href: viewLink(view), "aria-current": view === address().view }, name);
  patch(byId("views"), Object.entries(VIEWS).map(tab));
  drawRange();
  drawFilters();
  showMessage(byId("download-problem"), null);
}

/** The unit that the user chose, or else the first in which there is something to show. */
export function chooseUnit(totals) {
  if (Object.hasOwn(UNITS, address().unit)) return UNITS[address().unit];
  return Object.values(UNITS).find((unit) => hasKnownSum(totals, unit)) ?? UNITS.usd;
}

export function drawUnits(chosen, totals) {
  const isOffered = ([key, unit]) => key !== "list" || unit === chosen || hasKnownSum(totals, unit);
  const choice = ([key, unit]) =>
    h("a", { href: link({ unit: key }), "aria-current": unit === chosen }, unit.name);
  patch(byId("units"), Object.entries(UNITS).filter(isOffered).map(choice));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [first, last] = [firstDay.value, lastDay.value].sort();
  go({ since: first, until: isoDay(Date.parse(last) + DAY_MS) });
});
byId("download-report").addEventListener("click", ({ target }) =>
  downloadFromButton(target, "report", filters()),
);
