// Draws spend and savings over time. A bar's whole height is what that time would have cost without Runic.

import { byId, h, patch } from "./dom.js";
import { DAY_MS, HOUR_MS, dateFormatter, fieldsOf, hasUnknownCalls, sumView } from "./format.js";

const GRID_STEPS = 4;
const TIME_TICKS = 6;
const MAX_BARS = 100;
const MIN_OPEN_ENDED_BARS = 12;

const utcDay = dateFormatter({ month: "short", day: "numeric", timeZone: "UTC" });
const utcDate = dateFormatter({ dateStyle: "medium", timeZone: "UTC" });
const utcTime = dateFormatter({ timeStyle: "short", timeZone: "UTC" });
const localDay = dateFormatter({ month: "short", day: "numeric" });
const localTime = dateFormatter({ timeStyle: "short" });

const chart = byId("chart");
let shown = null;
/** The start of the bar that the pointer or the arrow keys are on. */
let selectedBar = null;

/** `from` and `to` are what the view holds of the bar, which may be a part of it. */
function barName(by, from, to) {
  if (by === "hour") return `${localDay(from)}, ${localTime(from)} to ${localTime(to)}`;
  const [first, last] = [utcDate(from), utcDate(to - 1)];
  const opening = from % DAY_MS ? `${first}, from ${utcTime(from)}` : first;
  const closing = to % DAY_MS ? `, until ${utcTime(to)}` : "";
  return `${opening}${last === first ? "" : ` to ${last}`}${closing} (UTC)`;
}

/** Makes evenly spaced bars of a summary's groups. Quiet times get an empty bar, and a long range several days to one. */
function makeBars({ groups, by, start, end }, unit) {
  const bucketMs = by === "hour" ? HOUR_MS : DAY_MS;
  const floor = (ms) => ms - (ms % bucketMs);
  const times = groups.map((group) => Date.parse(group.key));
  // The proxy's clock may differ from the browser's, so the axis stretches to hold every group.
  const last = Math.max(floor(end - 1), times.at(-1) ?? 0);
  const first = Math.min(floor(start ?? last - (MIN_OPEN_ENDED_BARS - 1) * bucketMs), times[0] ?? last);
  const buckets = (last - first) / bucketMs + 1;
  const barMs = bucketMs * (buckets > MAX_BARS ? 7 * Math.ceil(buckets / MAX_BARS / 7) : 1);
  const fields = ["hits", "misses", ...fieldsOf(unit)];
  const bars = Array.from({ length: Math.floor((last - first) / barMs) + 1 }, (_, index) => {
    const from = first + index * barMs;
    const to = Math.min(from + barMs, last + bucketMs);
    const within = (ms) => ms > from && ms < to;
    return {
      from,
      name: barName(by, within(start) ? start : from, within(end) ? end : to),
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

function gridStep(tallest, unit) {
  const least = Math.max(tallest / GRID_STEPS, unit.least);
  const magnitude = 10 ** Math.floor(Math.log10(least));
  const factors = magnitude > unit.least ? [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10] : [1, 2, 5, 10];
  return magnitude * factors.find((factor) => factor * magnitude >= least);
}

function emptyChartText(totals, unit) {
  const what = unit.name.toLowerCase();
  return hasUnknownCalls(totals, unit)
    ? `The ${what} are unknown: the upstream reported none.`
    : `No ${what} spent or saved in this view.`;
}

function draw() {
  const { bars, totals, unit } = shown;
  const tallest = Math.max(...bars.map((bar) => bar[unit.spent] + bar[unit.saved]));
  const step = gridStep(tallest, unit);
  const part = (kind, value) => value > 0 && h(`i.${kind}`, { size: value / (step * GRID_STEPS) });
  const every = Math.ceil(bars.length / TIME_TICKS);
  const column = (bar, index) =>
    h(
      bar.from === selectedBar ? "div.bar.pointed" : "div.bar",
      { "data-from": bar.from },
      hasUnknownCalls(bar, unit) && h("span.gap", null, "?"),
      part("saved", bar[unit.saved]),
      part("spent", bar[unit.spent]),
      index % every === Math.floor(every / 2) &&
        h(
          Math.floor(index / every) % 2 ? "span.tick.minor" : "span.tick",
          null,
          bar.tick.map((line) => h("span", null, line)),
        ),
    );
  const levels = Array.from({ length: GRID_STEPS + 1 }, (_, level) => (GRID_STEPS - level) * step);
  patch(
    chart,
    h(
      "div.levels",
      { "aria-hidden": true },
      levels.map((level) => h("span", null, tallest ? unit.tick(level) : null)),
    ),
    h("div.bars", { "aria-hidden": true }, bars.map(column)),
    !tallest && h("p.nothing", null, emptyChartText(totals, unit)),
  );

  const read = bars.find((bar) => bar.from === selectedBar) ?? totals;
  const { name } = read;
  patch(byId("axis"), [
    unit.name.toLowerCase(),
    totals.by === "hour" ? " by hour, local time" : " by UTC day",
  ]);
  // Announced for the keyboard's moves, and not at every refresh.
  byId("readout").ariaLive = document.activeElement === chart && name ? "polite" : "off";
  patch(
    byId("readout"),
    h("span.muted", null, name),
    h("span", null, h("i.saved"), "Saved ", sumView(read, unit, "saved")),
    h("span", null, h("i.spent"), "Spent ", sumView(read, unit, "spent")),
  );
}

export function drawChart(totals, unit) {
  shown = { bars: makeBars(totals, unit), totals, unit };
  draw();
}

function selectBar(from) {
  if (!shown || from === selectedBar) return;
  selectedBar = from;
  draw();
}

function selectBarUnderPointer({ target }) {
  const bar = target.closest(".bar");
  selectBar(bar && Number(bar.dataset.from));
}

chart.addEventListener("pointermove", selectBarUnderPointer);
chart.addEventListener("click", selectBarUnderPointer);
chart.addEventListener("mouseleave", () => selectBar(null));
chart.addEventListener("blur", () => selectBar(null));
chart.addEventListener("keydown", (event) => {
  const { bars } = shown;
  const at = bars.findIndex((bar) => bar.from === selectedBar);
  const moves = {
    ArrowLeft: (at < 0 ? bars.length : at) - 1,
    ArrowRight: at + 1,
    Home: 0,
    End: bars.length - 1,
  };
  const bar = bars[moves[event.key]];
  if (!bar || event.altKey || event.metaKey) return;
  event.preventDefault();
  selectBar(bar.from);
});
