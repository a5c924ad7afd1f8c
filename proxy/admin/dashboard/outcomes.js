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
  settled: { meaning: "The figures that an earlier miss lacked" },
};

export const OUTCOME_KEYS = Object.keys(OUTCOMES);

export const outcomeOf = (key) => OUTCOMES[key] ?? { meaning: "Not stored" };

/** Hits have no outcome. */
export function badge(key) {
  if (key === null) return h("span.badge.good", null, "hit");
  const { meaning, wasted } = outcomeOf(key);
  return h(wasted ? "span.badge.bad" : "span.badge", { title: meaning }, key === "stored" ? "miss" : key);
}

/** An event's outcome, and what else became of its answer. */
export const badges = ({ outcome, judged, reason, renamed }) =>
  h(
    "span.badges",
    null,
    badge(outcome),
    judged && outcomeOf(judged).wasted && badge(judged),
    outcome === "stored" && reason && reason !== "new" && h("span.badge", null, reason),
    renamed && h("span.badge", { title: "It received its own names" }, "renamed"),
  );

/** A hit that was put together from single inputs, and so has only an apportioned saving. */
export const isOnlyReuse = ({ kind, missId, inputsReused }) => kind === "hit" && !missId && inputsReused > 0;

/** A settlement has only the figures that its miss lacked: the others are not unknown. */
export const lacks = (event, known) => !event[known] && event.outcome !== "settled" && !isOnlyReuse(event);
