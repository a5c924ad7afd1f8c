// The filters in force, and the choice between dollars and tokens.

import { byId, h, patch } from "./dom.js";
import { UNITS, hasCost } from "./format.js";
import { lacks } from "./outcomes.js";
import { LABELS, link, view } from "./view.js";

export function drawFilters() {
  const current = view();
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

/** Tokens where the upstream reports no cost, unless the user chose. It `hasGaps` if some calls lack it. */
export function unitFor({ totals, events }) {
  const usual = hasCost(totals) || !totals.tokensWithoutRunic ? "usd" : "tokens";
  const key = Object.hasOwn(UNITS, view().unit) ? view().unit : usual;
  const { unknown, known } = UNITS[key];
  const isBlindHit = (event) => event.kind === "hit" && lacks(event, known);
  return { ...UNITS[key], key, hasGaps: totals[unknown] > 0 || events.some(isBlindHit) };
}

export function drawUnits(chosen) {
  const choice = ([key, unit]) =>
    h("a", { href: link({ unit: key }), "aria-current": key === chosen.key }, unit.name);
  patch(byId("units"), Object.entries(UNITS).map(choice));
}
