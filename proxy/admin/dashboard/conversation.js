// Shows a request and its answer as the conversation that they were.

import { readAnswer } from "./answers.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { disclosure, formatValue, showMoreList, textBlock } from "./long-text.js";
import { mediaPassage, mediaView } from "./media.js";
import { asList, readPassages, withCamelKeys } from "./parts.js";

const LATEST_TURNS = 8;
/** What a call adds to its conversation: the last step with its results, and the answer. */
const NEW_TURNS = 2;
const LEAST_FOLDED_TURNS = 4;
const STYLED_ROLES = ["system", "developer", "user", "assistant", "answer"];

/** The fields that hold what was said, in reading order, each with the role of an item that names none. */
const FIELDS = {
  system: "system",
  instructions: "system",
  systemInstruction: "system",
  messages: "user",
  contents: "user",
  content: "user",
  query: "user",
  prompt: "user",
  input: "user",
  inputReferences: "user",
  suffix: "suffix",
  documents: "documents",
};

function roleOf(item, fallback) {
  if (fallback === "system") return fallback;
  if (typeof item.role === "string") return item.role === "model" ? "assistant" : item.role;
  if (/_output$/.test(item.type)) return "tool";
  return /_call$|^(reasoning|compaction|program|mcp_list_tools|mcp_approval_request)$/.test(item.type)
    ? "assistant"
    : fallback;
}

function uploadedAudio({ input_audio: audio, file }) {
  if (audio) return [mediaPassage({ type: "input_audio", input_audio: audio })];
  return file ? [{ label: "Audio", note: "Uploaded as a file, of which only a hash is kept." }] : [];
}

const isTokenIds = (items) => Array.isArray(items) && items.length > 0 && items.every(Number.isInteger);
const tokenIds = (ids) => ({ label: plural(ids.length, "token id"), code: ids.join(" ") });

/** Reads params as turns, each a role with its passages. They can be any JSON, and need not be a conversation. */
function readTurns(params, route) {
  const fields = withCamelKeys(params);
  fields.content ??= asList(params.requests).map((request) => request.content);
  const turns = Object.entries(route === "decisions" ? {} : FIELDS).flatMap(([field, role]) =>
    (isTokenIds(fields[field]) ? [fields[field]] : asList(fields[field])).map((item) => ({
      role: roleOf(item, role),
      passages: isTokenIds(item) ? [tokenIds(item)] : readPassages(item),
    })),
  );
  if (route === "audio/transcriptions") turns.push({ role: "user", passages: uploadedAudio(params) });
  const said = turns.filter(({ passages }) => passages.length);
  return said.length ? said : [{ role: "params", passages: [{ code: formatValue(params) }] }];
}

/** Puts each tool's result inside its call, and joins neighbours of one role. A result with no call stays. */
function pairResults(turns) {
  const unanswered = [];
  const merged = [];
  function takeCall({ id, name }) {
    const named = (call) =>
      call.id === id || (name && call.name === name && (call.id === name || id === name));
    const at = id ? unanswered.findIndex(named) : unanswered.length - 1;
    return at >= 0 && unanswered.splice(at, 1)[0];
  }
  for (const turn of turns) {
    const passages = turn.passages.filter((passage) => {
      if (passage.kind === "call" && passage.inner.length === 0) unanswered.push(passage);
      const call = passage.kind === "result" && takeCall(passage);
      if (call) call.inner.push(passage);
      return !call;
    });
    const last = merged.at(-1);
    if (last?.role === turn.role && turn.role !== "assistant") last.passages.push(...passages);
    else if (passages.length) merged.push({ role: turn.role, passages });
  }
  return merged;
}

/** Returns a function that gives a text's spans to mark: those that rules hid, and what a search found. */
function makeSpanFinder(hidden, found) {
  const escape = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const phrase = found && new RegExp(found.trim().split(/\s+/).map(escape).join("\\s+"), "g");
  return (text = "") => {
    const matches = phrase ? [...text.matchAll(phrase)] : [];
    const spans = matches.map(({ index, 0: { length } }) => ({
      start: index,
      end: index + length,
      isFound: true,
    }));
    return [...spans, ...(hidden.get(text) ?? [])].sort((a, b) => a.start - b.start);
  };
}

const containsMatch = ({ text, code, inner = [] }, spansOf) =>
  [text, code].some((shown) => spansOf(shown).some((span) => span.isFound)) ||
  inner.some((passage) => containsMatch(passage, spansOf));

function passageViews(passages, spansOf) {
  const view = ({ kind, label, failed, text, code, note, media, inner = [] }) =>
    h(
      ["div.passage", kind, failed && "failed"].filter(Boolean).join("."),
      null,
      label && h("p.label", null, h("bdi", null, label)),
      typeof text === "string" && textBlock("div.prose", text, spansOf(text)),
      typeof code === "string" && textBlock("pre", code, spansOf(code)),
      note && h("p.note", null, note),
      media && mediaView(media),
      passageViews(inner, spansOf),
    );
  return showMoreList(
    passages,
    view,
    passages.findIndex((passage) => containsMatch(passage, spansOf)),
  );
}

/** Folds long stretches of the model's own work, but never the question or what a search found. */
function turnViews(turns, spansOf, isRunTurn) {
  const latest = isRunTurn ? NEW_TURNS : LATEST_TURNS;
  // Some agents send each tool result as the user, so a run's turn keeps only the first question in sight.
  const opening = turns.find(({ role }) => role === "user");
  const isQuestion = (turn) => (isRunTurn ? turn === opening : turn.role === "user");
  const view = ({ role, passages }) =>
    h(
      STYLED_ROLES.includes(role) ? `li.turn.${role}` : "li.turn",
      null,
      h("p.role", null, h("bdi", null, role)),
      passageViews(passages, spansOf),
    );
  const stretches = [];
  turns.forEach((turn, index) => {
    const isLate = index >= turns.length - latest;
    const stays = isLate || isQuestion(turn) || containsMatch({ inner: turn.passages }, spansOf);
    if (stays || stretches.at(-1)?.stays !== false) stretches.push({ stays, turns: [turn] });
    else stretches.at(-1).turns.push(turn);
  });
  const folded = (some) => disclosure(plural(some.length, "step"), () => h("ol.turns", null, some.map(view)));
  return stretches.map(({ turns: some }) =>
    some.length < Math.min(latest, LEAST_FOLDED_TURNS) ? some.map(view) : h("li", null, folded(some)),
  );
}

function offeredTools(params) {
  const namesOf = (tool) =>
    withCamelKeys(tool).functionDeclarations?.map?.(({ name }) => name) ??
    tool.function?.name ??
    tool.custom?.name ??
    tool.name ??
    tool.type ??
    Object.keys(tool);
  const names = asList(params?.tools).flatMap(namesOf);
  return names.length > 0 && h("p.hint", null, "Tools offered: ", h("bdi", null, names.join(", ")));
}

/**
 * Either of `params` and `answer` may be null. `hidden` maps a text to the spans that rules hid in it, and
 * `found` is a phrase to mark. A run's turn folds its history, which the turns before it show.
 */
export function conversationView({ params, answer, route, hidden = new Map(), found, isRunTurn = false }) {
  const turns = [
    ...(params === null ? [] : readTurns(params, route)),
    ...(answer ? [{ role: "answer", passages: readAnswer(answer, params) }] : []),
  ];
  const earlier = params?.previous_response_id;
  return [
    params === null && h("p.muted", null, "The request's text was not kept."),
    earlier && h("p.hint", null, "Goes on from the response ", h("code", null, String(earlier)), "."),
    h("ol.turns", null, turnViews(pairResults(turns), makeSpanFinder(hidden, found), isRunTurn)),
    offeredTools(params),
  ];
}
