// Turns a summary by hour or by day into evenly spaced bars.

import { DAY_MS, HOUR_MS, dateFormatter } from "./format.js";

const MAX_BARS = 100;
const MIN_OPEN_ENDED_BARS = 12;

const utcDay = dateFormatter({ month: "short", day: "numeric", timeZone: "UTC" });
const utcDate = dateFormatter({ dateStyle: "medium", timeZone: "UTC" });
const localDay = dateFormatter({ month: "short", day: "numeric" });
const localTime = dateFormatter({ timeStyle: "short" });

function names(by, from, to) {
  if (by === "hour") {
    const tick = `${localDay(from)}, ${localTime(from)}`;
    return { tick, name: `${tick} to ${localTime(to)}` };
  }
  const days = to - from > DAY_MS ? `${utcDate(from)} to ${utcDate(to - DAY_MS)}` : utcDate(from);
  return { tick: utcDay(from), name: `${days} (UTC)` };
}

/** Quiet times get an empty bar, and a long range gets several days to a bar. */
export function barsOf({ groups, by, start, end }, unit) {
  const bucketMs = by === "hour" ? HOUR_MS : DAY_MS;
  const floor = (ms) => ms - (ms % bucketMs);
  const times = groups.map((group) => Date.parse(group.key));
  // The proxy's clock may differ from the browser's, so the axis stretches to hold every group.
  const last = Math.max(floor(end - 1), times.at(-1) ?? 0);
  const first = Math.min(floor(start ?? last - (MIN_OPEN_ENDED_BARS - 1) * bucketMs), times[0] ?? last);
  const buckets = (last - first) / bucketMs + 1;
  const barMs = bucketMs * (buckets > MAX_BARS ? 7 * Math.ceil(buckets / MAX_BARS / 7) : 1);
  const bars = Array.from({ length: Math.floor((last - first) / barMs) + 1 }, (_, index) => {
    const from = first + index * barMs;
    return { from, spent: 0, saved: 0, ...names(by, from, Math.min(from + barMs, last + bucketMs)) };
  });
  groups.forEach((group, index) => {
    const bar = bars[Math.floor((times[index] - first) / barMs)];
    bar.spent += group[unit.spent];
    bar.saved += group[unit.saved];
  });
  return bars;
}
