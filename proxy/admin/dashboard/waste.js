// Paid answers that were not stored, and calls whose usage is unknown. A row leads to its requests.

import { byId, h, patch } from "./dom.js";
import { amount, figure, plural } from "./format.js";
import { badge, outcomeOf } from "./outcomes.js";
import { nothing, table } from "./table.js";
import { requestsLink } from "./view.js";

function outcomeTable(heading, groups, unit) {
  const row = ({ key, judged, ...totals }) => ({
    key: [key, judged],
    cells: [
      h("a", { href: requestsLink({ outcome: key, judged }) }, badge(judged ?? key)),
      outcomeOf(judged ?? key).meaning + (judged ? ", not cached" : ""),
      figure(totals.misses),
      amount(totals, unit, "spent"),
    ],
  });
  const columns = [
    [heading, ".outcome"],
    ["Meaning", ".name.muted"],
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

/** Money is taken away in whole nano-dollars, as the ledger keeps it. */
function less(group, parts, unit) {
  const left = (field) =>
    parts.reduce((sum, part) => sum - Math.round(part[field] * 1e9), Math.round(group[field] * 1e9));
  return {
    ...group,
    ...Object.fromEntries(["misses", unit.spent, unit.unknown].map((field) => [field, left(field) / 1e9])),
  };
}

/** `bypassed` groups the bypassed answers by the outcome that they would have had. */
export function drawWaste(outcomes, bypassed, totals, unit) {
  const spoilt = bypassed.filter(({ key }) => outcomeOf(key).wasted);
  const unstored = [
    ...outcomes.map((group) => (group.key === "bypassed" ? less(group, spoilt, unit) : group)),
    ...spoilt.map((group) => ({ ...group, key: "bypassed", judged: group.key })),
  ]
    .filter(({ key, misses }) => key !== "stored" && misses > 0)
    .sort((a, b) => b[unit.spent] - a[unit.spent]);
  const wasted = unstored.filter(({ key, judged }) => outcomeOf(judged ?? key).wasted);
  const others = unstored.filter((group) => !wasted.includes(group));
  patch(
    byId("waste"),
    wasted.length
      ? outcomeTable("Wasted", wasted, unit)
      : nothing("No failed, empty or abandoned answers in this view."),
    others.length > 0 && outcomeTable("Not stored", others, unit),
    unknowns(totals),
  );
}
