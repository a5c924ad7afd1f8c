// Numbers and times as people read them.

import { h } from "./dom.js";

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const USD = { style: "currency", currency: "USD" };
const cents = formatter(USD);
const threeDigits = formatter({ ...USD, maximumSignificantDigits: 3 });
const nanos = formatter({ ...USD, maximumFractionDigits: 9 });
const tenths = formatter({ style: "percent", minimumFractionDigits: 1 });

export const count = formatter({});
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

/** Cents from a dollar up, and three digits below, where most single requests are. */
export function dollars(usd) {
  const small = threeDigits(usd);
  return usd < 1 && small.length > "$0.00".length ? small : cents(usd);
}

export const bytes = (n) =>
  n < 1000 ? plural(n, "byte") : n < 1e6 ? `${compact(n / 1e3)} kB` : `${compact(n / 1e6)} MB`;

/** Never rounds to nothing or to everything. */
export function percent(fraction) {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  return fraction > 0.999 && fraction < 1 ? ">99.9%" : tenths(fraction);
}

export function duration(ms) {
  if (ms < 1000) return `${Math.floor(ms)} ms`;
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10} s`;
  const [large, largeMs, small, smallMs] =
    ms < HOUR_MS
      ? ["min", 60_000, "s", 1000]
      : ms < DAY_MS
        ? ["h", HOUR_MS, "min", 60_000]
        : ["d", DAY_MS, "h", HOUR_MS];
  const rest = Math.floor((ms % largeMs) / smallMs);
  return `${count(Math.floor(ms / largeMs))} ${large}${rest ? ` ${rest} ${small}` : ""}`;
}

export const dateFormatter = (options) =>
  new Intl.DateTimeFormat("en-US", { hourCycle: "h23", ...options }).format;
const clock = dateFormatter({ timeStyle: "medium" });
const dayAndTime = dateFormatter({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
export const fullTime = dateFormatter({ dateStyle: "medium", timeStyle: "long" });

export function moment(ms) {
  const date = new Date(ms);
  const today = date.toDateString() === new Date().toDateString();
  return h("time", { datetime: date.toISOString(), title: fullTime(ms) }, today ? clock(ms) : dayAndTime(ms));
}

/** A figure that keeps the route's own number as its value. */
export const figure = (value, show = count, title = null) => h("data", { value, title }, show(value));
export const money = (usd) => figure(usd, dollars, nanos(usd));

export const requests = (totals) => totals.hits + totals.misses;
export const hitRate = (totals) => totals.hits / (requests(totals) || 1);

/** The two ways to measure a summary's totals. */
export const UNITS = {
  usd: {
    name: "Dollars",
    spent: "costSpentUsd",
    saved: "costSavedUsd",
    unknown: "unknownCost",
    known: "costKnown",
    figure: money,
    tick: dollars,
    least: 1e-9,
  },
  tokens: {
    name: "Tokens",
    spent: "totalSpent",
    saved: "totalSaved",
    unknown: "unknownUsage",
    known: "usageKnown",
    figure,
    tick: compact,
    least: 1,
  },
};

export const unknown = () => h("span.muted", null, "unknown");

/** A 0 that comes of nothing being reported must not read as free. A hit repeats a miss, perhaps of another time. */
export function isUnknown(totals, unit, side) {
  if (totals[unit[side]] > 0) return false;
  if (side === "spent") return totals[unit.unknown] > 0;
  return totals.hits > 0 && (totals.misses > 0 ? totals[unit.unknown] > 0 : Boolean(unit.hasGaps));
}

/** What was spent or saved. */
export function amount(totals, unit, side) {
  return isUnknown(totals, unit, side) ? unknown() : unit.figure(totals[unit[side]]);
}

export const hasCost = (totals) => totals.costSpentUsd + totals.costSavedUsd > 0;
