// Finds and shows rules that would have turned misses into hits. That is costly, so it runs only after new misses.

import { filters, link } from "./address.js";
import { fetchJson } from "./api.js";
import { byId, h, replace } from "./dom.js";
import { count, dollarView, numberView, plural, showInvisibles } from "./format.js";
import { pauseAfter } from "./polling.js";
import { copyableCode, emptyNote } from "./widgets.js";

const MAX_SUGGESTIONS = 5;

const list = byId("suggestions");
/** The latest search: how many misses it knew of, its reply, and when the next may start. */
let search = null;

const missCountText = (n, kind = "") => plural(n, `${kind}miss`, `${kind}misses`);

/** Says what a search of the stored entries did not cover. */
export const searchLimitNotes = ({ searched, stoppedEarly, paramsMissing }) => [
  stoppedEarly && ` The search stopped after the newest ${count(searched)} entries.`,
  paramsMissing && " Entries that were stored without their params cannot be compared.",
];

function spendView(tokensSpent, costUsd) {
  const tokens = [numberView(tokensSpent), " tokens"];
  return costUsd > 0 ? [h("strong", null, dollarView(costUsd)), " and ", tokens] : h("strong", null, tokens);
}

function causeView({ paths, what, inputs, inputsRepeated }) {
  if (inputs)
    return `, in which ${count(inputsRepeated)} of ${plural(inputs, "input")} had been embedded before`;
  const where = paths?.map((path, index) => [index > 0 && ", ", h("code", null, path)]);
  return [" that differed only in ", where ?? h("bdi", null, what)];
}

/** Shows both values of a text that the rule would hide. */
function valuesView({ what, stored, sent }) {
  const [before, after] = [stored, sent].map((value) =>
    h("code", null, showInvisibles(typeof value === "string" ? value : (JSON.stringify(value) ?? "absent"))),
  );
  return h("p.hint", null, what && [h("bdi", null, what), ": "], before, " → ", after);
}

/** Says what would be paid for again, which only a change to how embeddings are stored can cause. */
function invalidationNote({ entries, hits, tokensSpent, costUsd } = {}) {
  if (!entries) return null;
  const stored = `${plural(entries, "stored answer")} with ${plural(hits, "hit")} so far`;
  return h(
    "p.hint",
    null,
    `With it, ${stored} would be paid for once more: `,
    spendView(tokensSpent, costUsd),
    ".",
  );
}

/** Shows a rule or a suggestion of /explain. */
export function adviceView(advice) {
  const { followingMisses, followingTokensSpent, followingCostUsd, example, values = [] } = advice;
  const followed = followingMisses > 0 && [
    `. The conversations that parted there went on to ${missCountText(followingMisses, "more ")}: `,
    spendView(followingTokensSpent, followingCostUsd),
  ];
  const wasted = [spendView(advice.tokensSpent, advice.costUsd), ` went on ${missCountText(advice.misses)}`];
  return [
    h("p", null, wasted, causeView(advice), followed, "."),
    values.map(valuesView),
    copyableCode(advice.flag, "flag"),
    invalidationNote(advice.invalidates),
    example &&
      !advice.inputs &&
      h("p.hint", null, h("a", { href: link({ decision: example }) }, "See where they parted")),
  ];
}

function adviceList({ rules, suggestions, ...searched }) {
  const dollars = (advice) => advice.costUsd + (advice.followingCostUsd ?? 0);
  const all = [...rules, ...suggestions];
  all.sort((a, b) => dollars(b) - dollars(a) || b.tokensSpent - a.tokensSpent);
  const limits = searchLimitNotes(searched);
  if (!all.length)
    return emptyNote("No field or changing text was found that alone turns hits into misses.", limits);
  const rest = all.length - MAX_SUGGESTIONS;
  return [
    h(
      "ul",
      null,
      all.slice(0, MAX_SUGGESTIONS).map((advice) => h("li", null, adviceView(advice))),
    ),
    h(
      "p.hint",
      null,
      "Add a flag only if what it hides cannot change the answer.",
      limits,
      rest > 0 && [" ", h("code", null, "runic explain"), ` lists ${count(rest)} more.`],
    ),
  ];
}

export function clearAdvice() {
  search?.controller.abort();
  search = null;
  replace(list, emptyNote("Searching…"));
}

async function fetchAdvice(missCount) {
  const controller = new AbortController();
  const [before, began] = [search?.reply, performance.now()];
  const own = (search = { controller, missCount, nextStartsAt: Infinity });
  try {
    const reply = await fetchJson("explain", filters(), { signal: controller.signal });
    own.reply = JSON.stringify({ ...reply, searched: reply.stoppedEarly && reply.searched });
    if (own.reply !== before) replace(list, adviceList(reply));
  } catch (error) {
    own.missCount = null;
    if (!controller.signal.aborted) replace(list, h("p.notice", null, error.message));
  }
  own.nextStartsAt = performance.now() + pauseAfter(began);
}

/** Searches again if the number of misses in the view has changed, and the pause after the last search is over. */
export function refreshAdvice(missCount) {
  if (!search || (missCount !== search.missCount && performance.now() >= search.nextStartsAt))
    fetchAdvice(missCount);
}

byId("search-again").addEventListener("click", () => {
  const missCount = search?.missCount;
  clearAdvice();
  fetchAdvice(missCount);
});
