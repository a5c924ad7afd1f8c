// A request and its answer, as the conversation that they were.

import { readAnswer } from "./answers.js";
import { listOf } from "./content.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { mediaView } from "./media.js";
import { inSteps, onDemand, textBlock } from "./passage.js";
import { paired, turnsOf } from "./turns.js";

const LATEST_TURNS = 8;
const LEAST_FOLDED_TURNS = 4;
const ROLES = ["system", "developer", "user", "assistant", "answer"];

/** `marks` holds the spans to highlight in each text that has some. */
function passageView({ kind, label, failed, text, code, note, media, own = [] }, marks) {
  return h(
    ["div.passage", kind, failed && "failed"].filter(Boolean).join("."),
    null,
    label && h("p.label", null, h("bdi", null, label)),
    text !== undefined && textBlock("div.prose", text, marks.get(text)),
    code !== undefined && textBlock("pre", code, marks.get(code)),
    note && h("p.note", null, note),
    media && mediaView(media),
    inSteps(own, (inner) => passageView(inner, marks)),
  );
}

function turnView({ role, passages }, marks) {
  return h(
    ROLES.includes(role) ? `li.turn.${role}` : "li.turn",
    null,
    h("p.role", null, h("bdi", null, role)),
    inSteps(passages, (passage) => passageView(passage, marks)),
  );
}

/** What the user said is never folded: only long stretches of the model's own work between. */
function folded(turns, marks) {
  const view = (turn) => turnView(turn, marks);
  const stretches = [];
  turns.forEach((turn, index) => {
    const stays = turn.role === "user" || index >= turns.length - LATEST_TURNS;
    if (stays || stretches.at(-1)?.stays !== false) stretches.push({ stays, turns: [turn] });
    else stretches.at(-1).turns.push(turn);
  });
  return stretches.map(({ turns: own }) =>
    own.length < LEAST_FOLDED_TURNS
      ? own.map(view)
      : h(
          "li",
          null,
          onDemand(plural(own.length, "step"), () => h("ol.turns", null, own.map(view))),
        ),
  );
}

function offered(params) {
  const names = listOf(params?.tools).map((tool) => tool.function?.name ?? tool.name ?? tool.type);
  return names.length > 0 && h("p.hint", null, "Tools offered: ", h("bdi", null, names.join(", ")));
}

/** Either of `params` and `answer` may be null. */
export function conversationView({ params, answer, route, marks = new Map() }) {
  const turns = [
    ...(params === null ? [] : turnsOf(params, route)),
    ...(answer ? [{ role: "answer", passages: readAnswer(answer, params) }] : []),
  ];
  return [
    params === null && h("p.muted", null, "The request's text was not kept."),
    h("ol.turns", null, folded(paired(turns), marks)),
    offered(params),
  ];
}
