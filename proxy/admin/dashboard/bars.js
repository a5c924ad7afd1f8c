// Turns a summary by hour or by day into evenly spaced bars.

import { DAY_MS, HOUR_MS, dateFormatter } from "./format.js";

const MAX_BARS = 100;
const MIN_OPEN_ENDED_BARS = 12;

const utcDay = dateFormatter({ month: "short", day: "numeric", timeZone: "UTC" });
const utcDate = dateFormatter({ dateStyle: "medium", timeZone: "UTC" });
const utcTime = dateFormatter({ timeStyle: "short", timeZone: "UTC" });
const localDay = dateFormatter({ month: "short", day: "numeric" });
const localTime = dateFormatter({ timeStyle: "short" });

/** What the axis is marked in. */
export const axisOf = (by) => (by === "hour" ? "by hour, local time" : "by UTC day");

/** `from` and `to` are what the view holds of the bar, which may be a part of it. */
function nameOf(by, from, to) {
  if (by === "hour") return `${localDay(from)}, ${localTime(from)} to ${localTime(to)}`;
  const [first, last] = [utcDate(from), utcDate(to - 1)];
  const opening = from % DAY_MS ? `${first}, from ${utcTime(from)}` : first;
  const closing = to % DAY_MS ? `, until ${utcTime(to)}` : "";
  return `${opening}${last === first ? "" : ` to ${last}`}${closing} (UTC)`;
}

/** Quiet times get an empty bar, and a long range gets several days to a bar. Each has a summary's fields. */
export function barsOf({ groups, by, start, end }, unit) {
  const bucketMs = by === "hour" ? HOUR_MS : DAY_MS;
  const floor = (ms) => ms - (ms % bucketMs);
  const times = groups.map((group) => Date.parse(group.key));
  // The proxy's clock may differ from the browser's, so the axis stretches to hold every group.
  const last = Math.max(floor(end - 1), times.at(-1) ?? 0);
  const first = Math.min(floor(start ?? last - (MIN_OPEN_ENDED_BARS - 1) * bucketMs), times[0] ?? last);
  const buckets = (last - first) / bucketMs + 1;
  const barMs = bucketMs * (buckets > MAX_BARS ? 7 * Math.ceil(buckets / MAX_BARS / 7) : 1);
  const fields = ["hits", "misses", unit.spent, unit.saved, unit.unknown];
  const bars = Array.from({ length: Math.floor((last - first) / barMs) + 1 }, (_, index) => {
    const from = first + index * barMs;
    const to = Math.min(from + barMs, last + bucketMs);
    const within = (ms) => ms > from && ms < to;
    return {
      from,
      name: nameOf(by, within(start) ? start : from, within(end) ? end : to),
      tick: by === "hour" ? [localTime(from), localDay(from)] : [utcDay(from)],
      ...Object.fromEntries(fields.map((field) => [field, 0])),
    };
  });
  groups.forEach((group, index) => {
    const bar = bars[Math.floor((times[index] - first) / barMs)];
    for (const field of fields) bar[field] += group[field];
  });
  return bars;
}
