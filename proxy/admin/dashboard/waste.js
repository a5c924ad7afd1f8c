// Paid answers that were not stored, and calls whose usage is unknown.

import { byId, h, patch } from "./dom.js";
import { amount, figure, plural } from "./format.js";
import { badge, outcomeOf } from "./outcomes.js";
import { nothing, table } from "./table.js";

function outcomeTable(heading, groups, unit) {
  const row = (group) => ({
    key: group.key,
    cells: [
      badge(group.key),
      outcomeOf(group.key).meaning,
      figure(group.misses),
      amount(group, unit, "spent"),
    ],
  });
  const columns = [
    [heading, ".outcome"],
    ["Meaning", ".name.muted.wide"],
    ["Calls", ".number"],
    ["Spent", ".number"],
  ];
  return table(columns, groups.map(row));
}

function unknowns({ unknownUsage, unknownCost }) {
  if (!unknownUsage && !unknownCost) return null;
  const calls = (n) =>
    h(
      "strong",
      null,
      figure(n, (value) => plural(value, "call")),
    );
  return h(
    "p.hint",
    { id: "unknown" },
    "The upstream reported ",
    unknownUsage > 0 && ["no token count for ", calls(unknownUsage), unknownCost > 0 && " and "],
    unknownCost > 0 && ["no cost for ", calls(unknownCost)],
    ". What is unknown counts as 0, so the true totals may be higher.",
  );
}

export function drawWaste(outcomes, totals, unit) {
  const unstored = outcomes
    .filter(({ key }) => key !== null && key !== "stored")
    .sort((a, b) => b[unit.spent] - a[unit.spent]);
  const wasted = unstored.filter(({ key }) => outcomeOf(key).wasted);
  const useful = unstored.filter((group) => !wasted.includes(group));
  patch(
    byId("waste"),
    wasted.length
      ? outcomeTable("Wasted", wasted, unit)
      : nothing("No failed, empty or abandoned answers in this view."),
    useful.length > 0 && outcomeTable("Used, not stored", useful, unit),
    unknowns(totals),
  );
}
