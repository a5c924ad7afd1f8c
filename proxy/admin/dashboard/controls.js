// The filters in force, and the choice between dollars and tokens.

import { byId, h, patch } from "./dom.js";
import { UNITS, hasCost } from "./format.js";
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

/** Tokens where the upstream reports no cost, unless the user chose. */
export function unitFor(totals) {
  const { unit } = view();
  if (Object.hasOwn(UNITS, unit)) return UNITS[unit];
  return hasCost(totals) || !totals.tokensWithoutRunic ? UNITS.usd : UNITS.tokens;
}

export function drawUnits(chosen) {
  const choice = ([key, unit]) =>
    h("a", { href: link({ unit: key }), "aria-current": unit === chosen }, unit.name);
  patch(byId("units"), Object.entries(UNITS).map(choice));
}
