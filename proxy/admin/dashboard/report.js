// Fetches all that one view of the page shows.

import { call } from "./api.js";
import { DAY_MS } from "./format.js";
import { rangeOf } from "./range.js";
import { LABELS } from "./view.js";

const RECENT_EVENTS = 20;
const MAX_HOURLY_SPAN_MS = 3 * DAY_MS;

/** The id of the newest event that the viewer may see, or null. It is the cheapest sign of a change. */
export async function newestEvent(signal) {
  const { events } = await call("ledger", { order: "newest", limit: 1 }, { signal });
  return events[0]?.id ?? null;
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
  const groupings = ["outcome", ...LABELS];
  const [totals, { events }, ...grouped] = await Promise.all([
    overTime(query, summary),
    call("ledger", { ...query, order: "newest", limit: RECENT_EVENTS }, { signal }),
    ...groupings.map(summary),
  ]);
  return { totals, events, groups: Object.fromEntries(groupings.map((by, i) => [by, grouped[i].groups])) };
}
