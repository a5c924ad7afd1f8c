// The headline figures.

import { byId, h, patch } from "./dom.js";
import { count, duration, figure, hasCost, hitRate, money, percent, plural, requests } from "./format.js";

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

function dollarsTile(totals) {
  const { costSavedUsd, costSpentUsd, unknownCost, misses } = totals;
  if (!hasCost(totals) && unknownCost > 0 && unknownCost === misses) {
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

export function drawFigures(totals) {
  const {
    totalSaved,
    totalSpent,
    savingsPercent,
    tokensWithoutRunic,
    hits,
    upstreamMsSaved,
    upstreamMsSpent,
  } = totals;
  const time = (ms) => figure(ms, duration, `${count(ms)} ms`);
  const dollars = dollarsTile(totals);
  const tokens = tile("tokens-saved", "Tokens saved", figure(totalSaved), figure(totalSpent), " spent");
  patch(
    byId("figures"),
    hasCost(totals) || !tokensWithoutRunic ? [dollars, tokens] : [tokens, dollars],
    tile(
      "share-saved",
      "Share saved",
      figure(savingsPercent, percent),
      "of ",
      figure(tokensWithoutRunic),
      " tokens",
    ),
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
}
