// Names what became of a request: its badges, and what it cost.

import { h } from "./dom.js";
import { dollarView, listPriceView, numberView, unknownView } from "./format.js";

/** A wasted answer was of no use to its caller either. */
const OUTCOMES = {
  stored: { meaning: "Stored for next time" },
  bypassed: { meaning: "Caching did not apply" },
  "too-large": { meaning: "Too large to store" },
  truncated: { meaning: "Cut at a limit outside the signature" },
  abandoned: { meaning: "Every caller left before its end", wasted: true },
  error: { meaning: "An error inside a 200 reply", wasted: true },
  incomplete: { meaning: "Broke off before its end", wasted: true },
  filtered: { meaning: "Stopped by a content filter", wasted: true },
  empty: { meaning: "No text or tool call", wasted: true },
  "broken-json": { meaning: "JSON that does not parse", wasted: true },
  "off-schema": { meaning: "Breaks the schema or the forced tool", wasted: true },
};

export const OUTCOME_KEYS = Object.keys(OUTCOMES);

export const outcomeOf = (key) => OUTCOMES[key] ?? { meaning: "Not stored" };

/** A hit's outcome is null. */
export function outcomeBadge(key) {
  if (key === null) return h("span.badge.good", null, "hit");
  const { meaning, wasted } = outcomeOf(key);
  return h(wasted ? "span.badge.bad" : "span.badge", { title: meaning }, key === "stored" ? "miss" : key);
}

/** An event's outcome, and what else became of its answer. */
export const eventBadges = ({ outcome, judged, reason, renamed, masked }) =>
  h(
    "span.badges",
    null,
    outcomeBadge(outcome),
    judged && outcomeOf(judged).wasted && outcomeBadge(judged),
    outcome === "stored" && reason && reason !== "new" && h("span.badge", null, reason),
    masked && h("span.badge", { title: "It differed from the stored request in masked text" }, "masked"),
    renamed && h("span.badge", { title: "It received its own names" }, "renamed"),
  );

/** A hit that was put together from single inputs, and so has only an apportioned saving. */
export const isOnlyReuse = ({ kind, missId, inputsReused }) => kind === "hit" && !missId && inputsReused > 0;

/** The tokens of an event or an entry. */
export const tokensOf = ({ usageKnown, tokensSpent }) =>
  usageKnown ? numberView(tokensSpent) : unknownView();

/** The cost of an event or an entry, or else its list price. */
export function costOf({ costKnown, costUsd, listPriceKnown, listPriceUsd }) {
  if (costKnown) return dollarView(costUsd);
  return listPriceKnown ? listPriceView(listPriceUsd) : unknownView();
}

/** What an event's reused inputs saved. Only a hit that knows all their costs can say that it is $0. */
export function apportionedCostOf(event) {
  const usd = event.apportionedCostSavedUsd;
  if (isOnlyReuse(event) && event.costKnown) return dollarView(usd);
  return usd > 0 ? [dollarView(usd), isOnlyReuse(event) && h("small", null, "+ unknown")] : unknownView();
}

/** An event's cells for tokens and cost. Those of a hit are savings. */
export function usageCells(event) {
  const saved = (value, note) => h("span.gain", { title: "Saved" }, value, note && h("small", null, note));
  if (isOnlyReuse(event))
    return [numberView(event.apportionedTokensSaved), apportionedCostOf(event)].map((value) =>
      saved(value, "apportioned"),
    );
  const cells = [tokensOf(event), costOf(event)];
  return event.kind === "hit" ? [saved(cells[0]), saved(cells[1], event.settled && "known later")] : cells;
}
