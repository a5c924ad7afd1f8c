// Lists paid answers that were not stored, and counts calls of unknown usage. A row leads to its requests.

import { viewLink } from "./address.js";
import { byId, h, patch } from "./dom.js";
import { fieldsOf, numberView, plural, sumView } from "./format.js";
import { outcomeBadge, outcomeOf } from "./outcomes.js";
import { emptyNote, table } from "./widgets.js";

function outcomeTable(heading, groups, unit) {
  const row = ({ key, judged, ...totals }) => ({
    key: [key, judged],
    cells: [
      h("a", { href: viewLink("requests", { outcome: key, judged }) }, outcomeBadge(judged ?? key)),
      outcomeOf(judged ?? key).meaning + (judged ? ", not cached" : ""),
      numberView(totals.misses),
      sumView(totals, unit, "spent"),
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

function unknownsNote({ unknownUsage, unknownCost, unpricedHits, inputsReused }) {
  const strong = (n, noun) =>
    h(
      "strong",
      null,
      numberView(n, () => plural(n, noun)),
    );
  const misses = (unknownUsage > 0 || unknownCost > 0) && [
    "The upstream reported ",
    unknownUsage > 0 && ["no token count for ", strong(unknownUsage, "call"), unknownCost > 0 && " and "],
    unknownCost > 0 && ["no cost for ", strong(unknownCost, "call")],
    ". What is unknown counts as 0, so the true totals may be higher. ",
  ];
  const hits = unpricedHits > 0 && [
    "The dollars saved are too low: they leave out ",
    strong(unpricedHits, "hit"),
    " served while the cost was not known",
    inputsReused > 0 ? ", or made of parts of batches, whose saving is apportioned." : ".",
  ];
  return (misses || hits) && h("p.hint", { id: "unknown" }, misses, hits);
}

/** Takes some groups' figures from another's, in whole nano-dollars as the ledger keeps money. */
function subtractGroups(group, parts, unit) {
  const left = (field) =>
    parts.reduce((sum, part) => sum - Math.round(part[field] * 1e9), Math.round(group[field] * 1e9));
  return {
    ...group,
    ...Object.fromEntries(["misses", ...fieldsOf(unit)].map((field) => [field, left(field) / 1e9])),
  };
}

/** `bypassed` groups the bypassed answers by the outcome that they would have had. It needs a credential. */
export function drawWaste(outcomes, bypassed, totals, unit) {
  const badBypassed = (bypassed ?? []).filter(({ key }) => outcomeOf(key).wasted);
  const unstored = [
    ...outcomes.map((group) => (group.key === "bypassed" ? subtractGroups(group, badBypassed, unit) : group)),
    ...badBypassed.map((group) => ({ ...group, key: "bypassed", judged: group.key })),
  ]
    .filter(({ key, misses }) => key !== "stored" && misses > 0)
    .sort((a, b) => b[unit.spent] - a[unit.spent]);
  const wasted = unstored.filter(({ key, judged }) => outcomeOf(judged ?? key).wasted);
  const others = unstored.filter((group) => !wasted.includes(group));
  const isUnjudged = !bypassed && others.some(({ key }) => key === "bypassed");
  const leftOut = isUnjudged ? ", unless among the bypassed, which take a key to see" : "";
  patch(
    byId("waste"),
    wasted.length
      ? outcomeTable("Wasted", wasted, unit)
      : emptyNote(`No failed, empty or abandoned answers in this view${leftOut}.`),
    others.length > 0 && outcomeTable("Not stored", others, unit),
    unknownsNote(totals),
  );
}
