// The headline figures, the saving that is only apportioned, and a member's budget.

import { byId, h, patch } from "./dom.js";
import {
  UNITS,
  count,
  duration,
  figure,
  hasAny,
  hitRate,
  money,
  percent,
  plural,
  requests,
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
const hasGaps = (totals, unit) => totals[unit.gaps.spent] + totals[unit.gaps.saved] > 0;

/** The saving and the spend in one unit, with how many calls each leaves out. */
function savedTile(key, name, totals, unit, show) {
  if (!hasAny(totals, unit) && hasGaps(totals, unit))
    return tile(key, name, unknownValue(), `The upstream reported no ${unit.lacking}`);
  const [misses, hits] = [totals[unit.gaps.spent], totals[unit.gaps.saved]];
  const gaps = [misses > 0 && plural(misses, "call"), hits > 0 && plural(hits, "hit")].filter(Boolean);
  const note = gaps.length > 0 && `, and ${gaps.join(" and ")} of unknown ${unit.lacking}`;
  return tile(key, name, show(totals[unit.saved]), show(totals[unit.spent]), " spent", note);
}

function shareTile(totals, unit) {
  const share = (...content) => tile("share-saved", `Share of ${unit.name.toLowerCase()} saved`, ...content);
  if (!hasAny(totals, unit) && hasGaps(totals, unit)) return share(unknownValue(), "None was reported");
  const whole = totals[unit.saved] + totals[unit.spent];
  const fraction = figure(totals[unit.saved] / (whole || 1), percent);
  return share(fraction, "of ", unit.figure(whole), hasGaps(totals, unit) && " known");
}

function drawReuse({ inputsReused, apportionedTokensSaved: tokens, apportionedCostSavedUsd: usd }) {
  const inputs = figure(inputsReused, (n) => plural(n, "embedding input"));
  const saving = tokens > 0 && [
    ", for an apportioned saving of ",
    usd > 0 && [h("strong", null, money(usd)), " and "],
    figure(tokens),
    " tokens",
  ];
  const hint =
    "Apportioned: a batch's reported usage, shared among its inputs by length. It is not in the totals above.";
  byId("reuse").hidden = !inputsReused;
  patch(byId("reuse"), h("p", null, h("strong", null, inputs), " reused", saving), h("p.hint", null, hint));
}

function drawListPrices(totals) {
  const [saved, spent] = [totals.listPriceSavedUsd, totals.listPriceSpentUsd].map((usd) => money(usd));
  const hint =
    "For calls with no reported cost: their reported tokens at published prices. Your bill may differ.";
  byId("list-prices").hidden = !hasAny(totals, UNITS.list);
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
    h("p", null, h("strong", null, money(remainingUsd)), " left of your ", money(limitUsd), " budget"),
    h("span.meter", null, h("i.spent", { size: Math.min(1, spentUsd / limitUsd) })),
    h("p.hint", null, money(spentUsd), ` spent ${period}.`, refusing),
  );
}

export function drawFigures(totals, unit) {
  const { hits, upstreamMsSaved, upstreamMsSpent } = totals;
  const time = (ms) => figure(ms, duration, `${count(ms)} ms`);
  const isListed = unit === UNITS.list || (!hasAny(totals, UNITS.usd) && hasAny(totals, UNITS.list));
  const dollars = isListed
    ? savedTile("list-saved", "Saved at list prices", totals, UNITS.list, money)
    : savedTile("dollars-saved", "Dollars saved", totals, UNITS.usd, money);
  const tokens = savedTile("tokens-saved", "Tokens saved", totals, UNITS.tokens, figure);
  const ofAll = [figure(hits), " of ", figure(requests(totals)), " requests"];
  patch(
    byId("figures"),
    unit === UNITS.tokens ? [tokens, dollars] : [dollars, tokens],
    shareTile(totals, unit),
    tile("hit-rate", "Hit rate", figure(hitRate(totals), percent), ofAll),
    tile("time-avoided", "Upstream time avoided", time(upstreamMsSaved), time(upstreamMsSpent), " waited"),
  );
  drawListPrices(totals);
  drawReuse(totals);
}
