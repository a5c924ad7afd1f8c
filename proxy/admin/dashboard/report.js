// Fetches all that the overview shows.

import { call } from "./api.js";
import { DAY_MS } from "./format.js";
import { rangeOf } from "./range.js";
import { LABELS } from "./view.js";

const RECENT_EVENTS = 20;
const MAX_HOURLY_SPAN_MS = 3 * DAY_MS;

/** What is cheap enough to ask at every step. `newest` is an event's id or null: the sign of a change. */
export async function fetchPulse(viewer, signal) {
  const [{ events, next }, { failures }, member] = await Promise.all([
    call("ledger", { order: "newest", limit: 1 }, { signal }),
    call("failures", {}, { signal }),
    viewer.caller && call("whoami", {}, { signal }),
  ]);
  return { newest: events[0]?.id ?? null, isOnly: next === null, failures, budget: member?.budget };
}

async function overTime(query, summary) {
  const { start, end } = rangeOf(query);
  const isShort = (from) => end - from <= MAX_HOURLY_SPAN_MS;
  if (start === null || !isShort(start)) {
    const days = await summary("day");
    const young = start === null && days.groups.length > 0 && isShort(Date.parse(days.groups[0].key));
    if (!young) return { ...days, by: "day", start, end };
  }
  return { ...(await summary("hour")), by: "hour", start, end };
}

export async function fetchReport(query, signal) {
  const summary = (by) => call("summary", { ...query, by }, { signal });
  const groupings = ["outcome", "team", ...LABELS];
  const [totals, { events }, { groups: bypassed }, ...grouped] = await Promise.all([
    overTime(query, summary),
    call("ledger", { ...query, order: "newest", preview: true, limit: RECENT_EVENTS }, { signal }),
    call("bypassed", query, { signal }),
    ...groupings.map(summary),
  ]);
  return {
    totals,
    events,
    bypassed,
    groups: Object.fromEntries(groupings.map((by, i) => [by, grouped[i].groups])),
  };
}
