// Spent against saved over time. A bar's whole height is what that time would have cost without Runic.

import { axisOf, barsOf } from "./bars.js";
import { byId, h, patch } from "./dom.js";
import { amount, isUnknown, plural } from "./format.js";

const GRID_STEPS = 4;
const TIME_TICKS = 6;

const chart = byId("chart");
let shown = null;
/** The start of the bar that the pointer or the arrow keys are on. */
let pointedAt = null;

function gridStep(tallest, unit) {
  const least = Math.max(tallest / GRID_STEPS, unit.least);
  const magnitude = 10 ** Math.floor(Math.log10(least));
  const factors = magnitude > unit.least ? [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10] : [1, 2, 5, 10];
  return magnitude * factors.find((factor) => factor * magnitude >= least);
}

const isUnreported = (totals, unit) => ["spent", "saved"].some((side) => isUnknown(totals, unit, side));

function emptiness(totals, unit) {
  const what = unit.name.toLowerCase();
  return isUnreported(totals, unit)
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
      bar.from === pointedAt ? "div.bar.pointed" : "div.bar",
      { "data-from": bar.from },
      isUnreported(bar, unit) && h("span.gap", null, "?"),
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
    !tallest && h("p.nothing", null, emptiness(totals, unit)),
  );

  const read = bars.find((bar) => bar.from === pointedAt) ?? totals;
  const { name, [unit.unknown]: gaps } = read;
  patch(byId("axis"), axisOf(totals.by));
  // Announced for the keyboard's moves, and not at every refresh.
  byId("readout").ariaLive = document.activeElement === chart && name ? "polite" : "off";
  patch(
    byId("readout"),
    h("span.muted", null, name),
    h("span", null, h("i.saved"), "Saved ", amount(read, unit, "saved")),
    h(
      "span",
      null,
      h("i.spent"),
      "Spent ",
      amount(read, unit, "spent"),
      read[unit.spent] > 0 && gaps > 0 && ` and ${plural(gaps, "call")} unknown`,
    ),
  );
}

export function drawChart(totals, unit) {
  shown = { bars: barsOf(totals, unit), totals, unit };
  draw();
}

function point(from) {
  if (!shown || from === pointedAt) return;
  pointedAt = from;
  draw();
}

function pointAtTarget({ target }) {
  const bar = target.closest(".bar");
  point(bar && Number(bar.dataset.from));
}

chart.addEventListener("pointermove", pointAtTarget);
chart.addEventListener("click", pointAtTarget);
chart.addEventListener("mouseleave", () => point(null));
chart.addEventListener("blur", () => point(null));
chart.addEventListener("keydown", (event) => {
  const { bars } = shown;
  const at = bars.findIndex((bar) => bar.from === pointedAt);
  const moves = {
    ArrowLeft: (at < 0 ? bars.length : at) - 1,
    ArrowRight: at + 1,
    Home: 0,
    End: bars.length - 1,
  };
  const bar = bars[moves[event.key]];
  if (!bar || event.altKey || event.metaKey) return;
  event.preventDefault();
  point(bar.from);
});
