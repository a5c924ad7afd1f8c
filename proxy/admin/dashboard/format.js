// Writes numbers, amounts, times and names as people read them.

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
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

/** Cents from a dollar up, and three digits below, where most single requests are. */
function formatDollars(usd) {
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

export function timeView(ms) {
  const date = new Date(ms);
  const today = date.toDateString() === new Date().toDateString();
  return h("time", { datetime: date.toISOString(), title: fullTime(ms) }, today ? clock(ms) : dayAndTime(ms));
}

/** A figure that keeps the route's own number as its value. */
export const numberView = (value, show = count, title = null) => h("data", { value, title }, show(value));
export const dollarView = (usd) => numberView(usd, formatDollars, nanos(usd));

export const requestCount = (totals) => totals.hits + totals.misses;
export const hitRate = (totals) => totals.hits / (requestCount(totals) || 1);

/** A price that was worked out and not reported, so it says that wherever it stands. */
export const listPriceView = (usd) => [dollarView(usd), h("span.list", { title: "At list prices" }, " list")];

export const unknownView = () => h("span.muted", null, "unknown");

const IN_DOLLARS = {
  gaps: { spent: "unpriced", saved: "unpricedHits" },
  lacking: "cost",
  tick: formatDollars,
  least: 1e-9,
};

/** The ways to measure a summary's totals. `gaps` names the counts of calls that each sum leaves out. */
export const UNITS = {
  usd: {
    ...IN_DOLLARS,
    name: "Dollars",
    spent: "costSpentUsd",
    saved: "costSavedUsd",
    figure: dollarView,
    other: "list",
  },
  list: {
    ...IN_DOLLARS,
    name: "List prices",
    spent: "listPriceSpentUsd",
    saved: "listPriceSavedUsd",
    figure: listPriceView,
    other: "usd",
  },
  tokens: {
    name: "Tokens",
    spent: "totalSpent",
    saved: "totalSaved",
    gaps: { spent: "unknownUsage", saved: "unknownUsageHits" },
    lacking: "token count",
    figure: numberView,
    tick: compact,
    least: 1,
  },
};

export const hasKnownSum = (totals, unit) => totals[unit.spent] + totals[unit.saved] > 0;

export const hasUnknownCalls = (totals, unit) => totals[unit.gaps.spent] + totals[unit.gaps.saved] > 0;

/** The fields of a summary that `sumView` reads. */
export const fieldsOf = (unit) =>
  [unit, UNITS[unit.other]]
    .filter(Boolean)
    .flatMap(({ spent, saved }) => [spent, saved])
    .concat(Object.values(unit.gaps));

/** Shows what was "spent" or "saved", so that an unknown part reads neither as free nor as counted. */
export function sumView(totals, unit, side) {
  const gaps = totals[unit.gaps[side]];
  const known = [unit, UNITS[unit.other]].filter((each) => each && totals[each[side]] > 0);
  if (!known.length) return gaps > 0 ? unknownView() : unit.figure(0);
  const [first, ...rest] = known.map((each) => each.figure(totals[each[side]]));
  if (gaps > 0) rest.push(`${count(gaps)} unknown`);
  return [first, rest.map((part) => h("small", null, " + ", part))];
}

/** A key is known only by the start of its hash. */
export function scopeName(scope) {
  const [kind, name] = scope.split(/:(.*)/s);
  if (kind === "team") return `team ${name}`;
  if (kind === "key") return `API key ${name.slice(0, 8)}`;
  return name ? `the scope ${name}` : "callers with no key";
}

export const ownerName = ({ scope, caller }) =>
  caller ? `${caller}, ${scopeName(scope)}` : scopeName(scope);

const SYMBOLS = { "\n": "↵\n", "\r": "␍", "\t": "⇥" };
const INVISIBLE = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

export const codePoint = (letter) =>
  `‹U+${letter.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;

/** Spells out the characters that take no ink, and the spaces that could be overlooked. */
export const showInvisibles = (text) =>
  text
    .replace(/^ +| +$| {2,}/gm, (spaces) => "␣".repeat(spaces.length))
    .replace(INVISIBLE, (letter) => SYMBOLS[letter] ?? codePoint(letter));
