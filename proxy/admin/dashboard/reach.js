// Savings within reach. The search is costly, so it runs when the view changes or on request, never on a timer.

import { call } from "./api.js";
import { copyable } from "./copy.js";
import { byId, h, replace } from "./dom.js";
import { caveats } from "./extent.js";
import { count, figure, money, plural } from "./format.js";
import { nothing } from "./table.js";
import { filters } from "./view.js";

const MAX_SUGGESTIONS = 5;

let search = null;

function suggestion({ paths, misses, tokensSpent, costUsd, flag }) {
  const where = paths.map((path, index) => [index > 0 && ", ", h("code", null, path)]);
  const tokens = [figure(tokensSpent), " tokens"];
  const cost = costUsd > 0 ? [h("strong", null, money(costUsd)), " and ", tokens] : h("strong", null, tokens);
  const sentence = h(
    "p",
    null,
    cost,
    ` went on ${plural(misses, "miss", "misses")} that differed only in `,
    where,
  );
  return h("li", null, sentence, copyable(flag, "flag"));
}

function advice({ suggestions, ...searched }) {
  const extent = caveats(searched);
  if (!suggestions.length) return nothing("No field was found that alone turns hits into misses.", extent);
  const rest = suggestions.length - MAX_SUGGESTIONS;
  return [
    h("ul", null, suggestions.slice(0, MAX_SUGGESTIONS).map(suggestion)),
    h(
      "p.hint",
      null,
      [
        "Add a flag to ",
        h("code", null, "runic serve"),
        " only if that field cannot change the answer.",
        extent,
      ],
      rest > 0 && [" ", h("code", null, "runic explain"), ` lists ${count(rest)} more.`],
    ),
  ];
}

export function forgetSuggestions() {
  search?.abort();
  replace(byId("suggestions"), nothing("Searching…"));
}

export async function findSuggestions() {
  forgetSuggestions();
  const { signal } = (search = new AbortController());
  try {
    replace(byId("suggestions"), advice(await call("explain", filters(), { signal })));
  } catch (error) {
    if (!signal.aborted) replace(byId("suggestions"), h("p.notice", null, error.message));
  }
}

byId("search-again").addEventListener("click", findSuggestions);
