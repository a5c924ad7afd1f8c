// One flag that would have turned misses into hits: what they cost, and what the flag would.

import { copyable } from "./copy.js";
import { h } from "./dom.js";
import { count, figure, money, plural } from "./format.js";
import { link } from "./view.js";

const misses = (n, kind = "") => plural(n, `${kind}miss`, `${kind}misses`);

function spend(tokensSpent, costUsd) {
  const tokens = [figure(tokensSpent), " tokens"];
  return costUsd > 0 ? [h("strong", null, money(costUsd)), " and ", tokens] : h("strong", null, tokens);
}

function cause({ paths, what, inputs, inputsRepeated }) {
  if (inputs)
    return `, in which ${count(inputsRepeated)} of ${plural(inputs, "input")} had been embedded before`;
  const where = paths?.map((path, index) => [index > 0 && ", ", h("code", null, path)]);
  return [" that differed only in ", where ?? h("bdi", null, what)];
}

function price({ entries, hits, tokensSpent, costUsd }) {
  if (!entries) return "It costs no existing hits.";
  const stored = `${plural(entries, "stored answer")} with ${plural(hits, "hit")} so far`;
  return [`With it, ${stored} would be paid for once more: `, spend(tokensSpent, costUsd), "."];
}

/** A rule or a suggestion of /explain. */
export function adviceView(advice) {
  const { followingMisses, followingTokensSpent, followingCostUsd, invalidates, example } = advice;
  const followed = followingMisses > 0 && [
    `. The conversations that parted there went on to ${misses(followingMisses, "more ")}: `,
    spend(followingTokensSpent, followingCostUsd),
  ];
  const seeOne = example && [" ", h("a", { href: link({ decision: example }) }, "See where they parted")];
  return [
    h(
      "p",
      null,
      spend(advice.tokensSpent, advice.costUsd),
      ` went on ${misses(advice.misses)}`,
      cause(advice),
      followed,
      ".",
    ),
    copyable(advice.flag, "flag"),
    h("p.hint", null, price(invalidates), !advice.inputs && seeOne),
  ];
}
