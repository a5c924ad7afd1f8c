// Savings within reach. The search is costly, so it runs only after new misses, and rests between runs.

import { adviceView } from "./advice.js";
import { call } from "./api.js";
import { byId, h, replace } from "./dom.js";
import { caveats } from "./extent.js";
import { count } from "./format.js";
import { pauseAfter } from "./polling.js";
import { nothing } from "./table.js";
import { filters } from "./view.js";

const MAX_SUGGESTIONS = 5;

const list = byId("suggestions");
/** The latest search: how many misses it knew of, its reply, and when the next may start. */
let search = null;

const worth = (advice) => [advice.costUsd + (advice.followingCostUsd ?? 0), advice.tokensSpent];

function adviceList({ rules, suggestions, invalidations, ...searched }) {
  const priced = suggestions.map((suggestion, index) => ({
    ...suggestion,
    invalidates: invalidations[index],
  }));
  const all = [...rules, ...priced].sort((a, b) => worth(b)[0] - worth(a)[0] || worth(b)[1] - worth(a)[1]);
  const extent = caveats(searched);
  if (!all.length)
    return nothing("No field or changing text was found that alone turns hits into misses.", extent);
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
      [
        "Add a flag to ",
        h("code", null, "runic serve"),
        " only if what it hides cannot change the answer.",
        extent,
      ],
      rest > 0 && [" ", h("code", null, "runic explain"), ` lists ${count(rest)} more.`],
    ),
  ];
}

export function forgetSuggestions() {
  search?.controller.abort();
  search = null;
  replace(list, nothing("Searching…"));
}

async function findSuggestions(misses) {
  const controller = new AbortController();
  const [before, began] = [search?.reply, performance.now()];
  const own = (search = { controller, misses, restsUntil: Infinity });
  try {
    const reply = await call("explain", filters(), { signal: controller.signal });
    own.reply = JSON.stringify({ ...reply, searched: reply.stoppedEarly && reply.searched });
    if (own.reply !== before) replace(list, adviceList(reply));
  } catch (error) {
    own.misses = null;
    if (!controller.signal.aborted) replace(list, h("p.notice", null, error.message));
  }
  own.restsUntil = performance.now() + pauseAfter(began);
}

/** To be called at every step, with the number of misses in the view. */
export function followSuggestions(misses) {
  if (!search || (misses !== search.misses && performance.now() >= search.restsUntil))
    findSuggestions(misses);
}

byId("search-again").addEventListener("click", () => {
  const misses = search?.misses;
  forgetSuggestions();
  findSuggestions(misses);
});
