// A decision's params: the conversation as text, and all of them as JSON.

import { listOf, passagesOf } from "./content.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { onDemand, passage, pretty } from "./passage.js";

const LATEST_TURNS = 4;
const MAX_EARLIER_TURNS = 500;

function turnsOf(params) {
  const roleOf = (item, field) => (typeof item.role === "string" ? item.role : field);
  try {
    return ["system", "instructions", "messages", "input", "prompt", "query"].flatMap((field) =>
      listOf(params[field]).flatMap((item) => passagesOf(item, roleOf(item, field))),
    );
  } catch {
    return []; // Params can be any JSON, and need not be a conversation.
  }
}

export function paramsView(params) {
  if (params === null) return h("p.muted", null, "The params were not kept.");
  const json = () => passage({ code: pretty(params) });
  const turns = turnsOf(params);
  if (!turns.length) return json();
  const earlier = turns.slice(0, -LATEST_TURNS).slice(-MAX_EARLIER_TURNS);
  return [
    earlier.length > 0 &&
      onDemand(plural(earlier.length, "earlier part"), () => h("div.stack", null, earlier.map(passage))),
    turns.slice(-LATEST_TURNS).map(passage),
    onDemand("All params as JSON", json),
  ];
}
