// What became of a paid answer, in words. A wasted one was of no use to its caller either.

import { h } from "./dom.js";

const OUTCOMES = {
  stored: { meaning: "Stored for next time" },
  bypassed: { meaning: "Caching did not apply" },
  "too-large": { meaning: "Too large to store" },
  truncated: { meaning: "Cut at a limit outside the signature" },
  abandoned: { meaning: "Every caller left the stream", wasted: true },
  error: { meaning: "An error inside a 200 reply", wasted: true },
  incomplete: { meaning: "Broke off before its end", wasted: true },
  filtered: { meaning: "Stopped by a content filter", wasted: true },
  empty: { meaning: "No text or tool call", wasted: true },
  "broken-json": { meaning: "JSON that does not parse", wasted: true },
};

export const outcomeOf = (key) => OUTCOMES[key] ?? { meaning: "Not stored" };

/** Hits have no outcome. */
export function badge(key) {
  if (key === null) return h("span.badge.good", null, "hit");
  const { meaning, wasted } = outcomeOf(key);
  return h(wasted ? "span.badge.bad" : "span.badge", { title: meaning }, key === "stored" ? "miss" : key);
}
