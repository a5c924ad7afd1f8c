// Draws the headline totals, list prices, the saving from reused embeddings, and a member's budget.

import { byId, h, patch } from "./dom.js";
import {
  UNITS,
  count,
  dollarView,
  duration,
  hasKnownSum,
  hasUnknownCalls,
  hitRate,
  numberView,
  percent,
  plural,
  requestCount,
} from "./format.js";

const CALENDAR = { day: "today", week: "this week", month: "this month" };

function tile(key, name, value, ...note) {
  return h(
    "div.card",
    { id: key, "data-key": key },
    h("dt", null, name),
    h("dd.value", { size: value.textContent.length }, value),
    h("dd.muted", null, note),
  );
}

const unknownValue = () => h("span.muted", null, "Unknown");
const isSavingUnknown = (totals, unit) => totals[unit.saved] === 0 && totals[unit.gaps.saved] > 0;

/** The saving and the spend in one unit, with how many calls each leaves out. */
function savedTile(key, name, totals, unit, show) {
  if (!hasKnownSum(totals, unit) && hasUnknownCalls(totals, unit))
    return tile(key, name, unknownValue(), `The upstream reported no ${unit.lacking}`);
  const [misses, hits] = [totals[unit.gaps.spent], totals[unit.gaps.saved]];
  const gaps = [misses > 0 && plural(misses, "call"), hits > 0 && plural(hits, "hit")].filter(Boolean);
  const note = gaps.length > 0 && `, and ${gaps.join(" and ")} of unknown ${unit.lacking}`;
  const saved = isSavingUnknown(totals, unit) ? unknownValue() : show(totals[unit.saved]);
  return tile(key, name, saved, show(totals[unit.spent]), " spent", note);
}

function shareTile(totals, unit) {
  const share = (...content) => tile("share-saved", `Share of ${unit.name.toLowerCase()} saved`, ...content);
  if (!hasKnownSum(totals, unit) && hasUnknownCalls(totals, unit))
    return share(unknownValue(), "None was reported");
  if (isSavingUnknown(totals, unit)) return share(unknownValue(), `No hit had a known ${unit.lacking}`);
  const whole = totals[unit.saved] + totals[unit.spent];
  const fraction = numberView(totals[unit.saved] / (whole || 1), percent);
  return share(fraction, "of ", unit.figure(whole), hasUnknownCalls(totals, unit) && " known");
}

function drawReuse({ inputsReused, apportionedTokensSaved: tokens, apportionedCostSavedUsd: usd }) {
  const inputs = numberView(inputsReused, (n) => plural(n, "embedding input"));
  const saving = tokens > 0 && [
    ", for an apportioned saving of ",
    usd > 0 && [h("strong", null, dollarView(usd)), " and "],
    numberView(tokens),
    " tokens",
  ];
  const hint =
    "Apportioned: a batch's reported usage, shared among its inputs by length. It is not in the totals above.";
  byId("reuse").hidden = !inputsReused;
  patch(byId("reuse"), h("p", null, h("strong", null, inputs), " reused", saving), h("p.hint", null, hint));
}

function drawListPrices(totals) {
  const [saved, spent] = [totals.listPriceSavedUsd, totals.listPriceSpentUsd].map((usd) => dollarView(usd));
  const hint =
    "For calls with no reported cost: their reported tokens at published prices. Your bill may differ.";
  byId("list-prices").hidden = !hasKnownSum(totals, UNITS.list);
  patch(
    byId("list-prices"),
    h("p", null, "At list prices, ", h("strong", null, saved), " saved and ", spent, " spent"),
    h("p.hint", null, hint),
  );
}

/** Only an access token can have a budget. */
export function drawBudget(budget) {
  byId("budget").hidden = !budget;
  if (!budget) return;
  const { limitUsd, spentUsd, remainingUsd, window } = budget;
  const period = CALENDAR[window] ? `${CALENDAR[window]} (UTC)` : `in the last ${window}`;
  const refusing = remainingUsd <= 0 && " Misses are refused, and hits are still served.";
  patch(
    byId("budget"),
    h(
      "p",
      null,
      h("strong", null, dollarView(remainingUsd)),
      " left of your ",
      dollarView(limitUsd),
      " budget",
    ),
    h("span.meter", null, h("i.spent", { size: Math.min(1, spentUsd / limitUsd) })),
    h("p.hint", null, dollarView(spentUsd), ` spent ${period}.`, refusing),
  );
}

export function drawFigures(totals, unit) {
  const { hits, upstreamMsSaved, upstreamMsSpent } = totals;
  const time = (ms) => numberView(ms, duration, `${count(ms)} ms`);
  const isListed =
    unit === UNITS.list || (!hasKnownSum(totals, UNITS.usd) && hasKnownSum(totals, UNITS.list));
  const dollars = isListed
    ? savedTile("list-saved", "Saved at list prices", totals, UNITS.list, dollarView)
    : savedTile("dollars-saved", "Dollars saved", totals, UNITS.usd, dollarView);
  const tokens = savedTile("tokens-saved", "Tokens saved", totals, UNITS.tokens, numberView);
  const ofAll = [numberView(hits), " of ", numberView(requestCount(totals)), " requests"];
  patch(
    byId("figures"),
    unit === UNITS.tokens ? [tokens, dollars] : [dollars, tokens],
    shareTile(totals, unit),
    tile("hit-rate", "Hit rate", numberView(hitRate(totals), percent), ofAll),
    tile("time-avoided", "Upstream time avoided", time(upstreamMsSaved), time(upstreamMsSpent), " waited"),
  );
  drawListPrices(totals);
  drawReuse(totals);
}
