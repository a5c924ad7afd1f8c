// The headline figures, the saving that is only apportioned, and a member's budget.

import { byId, h, patch } from "./dom.js";
import {
  count,
  duration,
  figure,
  hasCost,
  hitRate,
  isUnknown,
  money,
  percent,
  plural,
  requests,
} from "./format.js";

function tile(key, name, value, ...note) {
  const characters = value.textContent.length;
  return h(
    "div.card",
    { id: key, "data-key": key },
    h("dt", null, name),
    h("dd.value", { size: characters }, value),
    h("dd.muted", null, note),
  );
}

const CALENDAR = { day: "today", week: "this week", month: "this month" };

function dollarsTile(totals, unit) {
  const { costSavedUsd, costSpentUsd, unknownCost } = totals;
  if (!hasCost(totals) && (unknownCost > 0 || isUnknown(totals, unit, "saved"))) {
    return tile(
      "dollars-saved",
      "Dollars saved",
      h("span.muted", null, "Unknown"),
      "The upstream reported no cost",
    );
  }
  const unknown = unknownCost > 0 && `, ${plural(unknownCost, "call")} unpriced`;
  return tile("dollars-saved", "Dollars saved", money(costSavedUsd), money(costSpentUsd), " spent", unknown);
}

function shareTile(totals, unit) {
  const tell = (...content) => tile("share-saved", "Share saved", ...content);
  if (unit.key === "tokens")
    return tell(figure(totals.savingsPercent, percent), "of ", figure(totals.tokensWithoutRunic), " tokens");
  if (!hasCost(totals) && unit.hasGaps) return tell(h("span.muted", null, "Unknown"), "in dollars");
  const without = totals.costSavedUsd + totals.costSpentUsd;
  return tell(
    figure(totals.costSavedUsd / (without || 1), percent),
    "of ",
    money(without),
    unit.hasGaps && " reported",
  );
}

function drawReuse({ inputsReused, apportionedTokensSaved: tokens, apportionedCostSavedUsd: usd }) {
  byId("reuse").hidden = !inputsReused;
  patch(
    byId("reuse"),
    inputsReused > 0 && [
      h(
        "p",
        null,
        h(
          "strong",
          null,
          figure(inputsReused, (n) => plural(n, "embedding input")),
        ),
        " reused",
        tokens > 0 && [
          ", for an apportioned saving of ",
          usd > 0 && [h("strong", null, money(usd)), " and "],
          figure(tokens),
          " tokens",
        ],
      ),
      h(
        "p.hint",
        null,
        "Apportioned: a batch's reported usage, shared among its inputs by length. It is not in the totals above.",
      ),
    ],
  );
}

/** Only an access token can have one. */
export function drawBudget(budget) {
  byId("budget").hidden = !budget;
  if (!budget) return;
  const { limitUsd, spentUsd, remainingUsd, window } = budget;
  const period = CALENDAR[window] ? `${CALENDAR[window]} (UTC)` : `in the last ${window}`;
  patch(
    byId("budget"),
    h("p", null, h("strong", null, money(remainingUsd)), " left of your ", money(limitUsd), " budget"),
    h("span.meter", null, h("i.spent", { size: Math.min(1, spentUsd / limitUsd) })),
    h(
      "p.hint",
      null,
      money(spentUsd),
      ` spent ${period}.`,
      remainingUsd <= 0 && " Misses are refused, and hits are still served.",
    ),
  );
}

export function drawFigures(totals, unit) {
  const { totalSaved, totalSpent, hits, upstreamMsSaved, upstreamMsSpent } = totals;
  const time = (ms) => figure(ms, duration, `${count(ms)} ms`);
  const dollars = dollarsTile(totals, unit);
  const tokens = tile("tokens-saved", "Tokens saved", figure(totalSaved), figure(totalSpent), " spent");
  patch(
    byId("figures"),
    unit.key === "usd" ? [dollars, tokens] : [tokens, dollars],
    shareTile(totals, unit),
    tile(
      "hit-rate",
      "Hit rate",
      figure(hitRate(totals), percent),
      figure(hits),
      " of ",
      figure(requests(totals)),
      " requests",
    ),
    tile("time-avoided", "Upstream time avoided", time(upstreamMsSaved), time(upstreamMsSpent), " waited"),
  );
  drawReuse(totals);
}
