// Reads a request as turns, each a role with its passages, and puts each tool's result beside its call.

import { listOf, passagesOf } from "./content.js";
import { mediaOf } from "./media.js";
import { pretty } from "./passage.js";

/** The fields that hold what was said, in reading order, each with the role of an item that names none. */
const FIELDS = {
  system: "system",
  instructions: "system",
  messages: "user",
  query: "user",
  prompt: "user",
  input: "user",
  input_references: "user",
  suffix: "suffix",
  documents: "documents",
};

/** Stands for the id of a result that names no call. */
const LATEST = Symbol();

function roleOf(item, fallback) {
  if (typeof item.role === "string") return item.role;
  if (/_output$/.test(item.type)) return "tool";
  return /_call$|^reasoning$|^compaction$/.test(item.type) ? "assistant" : fallback;
}

function uploaded({ input_audio: audio, file }) {
  if (audio) return [mediaOf({ type: "input_audio", input_audio: audio })];
  return file ? [{ label: "Audio", note: "Uploaded as a file, of which only a hash is kept." }] : [];
}

/** Params can be any JSON, and need not be a conversation. */
export function turnsOf(params, route) {
  const turns = Object.entries(route === "decisions" ? {} : FIELDS).flatMap(([field, role]) => {
    const items = listOf(params[field]);
    const isTokens = items.every((item) => typeof item === "number") && items.length > 0;
    return (isTokens ? [[items]] : items).map((item) => ({
      role: roleOf(item, role),
      passages: passagesOf(item),
    }));
  });
  if (route === "audio/transcriptions") turns.push({ role: "user", passages: uploaded(params) });
  const said = turns.filter(({ passages }) => passages.length);
  return said.length ? said : [{ role: "params", passages: [{ code: pretty(params) }] }];
}

/** Neighbours of one role become one turn. A result whose call is not there stays where it was. */
export function paired(turns) {
  const calls = new Map();
  const merged = [];
  for (const turn of turns) {
    const passages = turn.passages.filter((passage) => {
      if (passage.kind === "call") calls.set(passage.id, passage).set(LATEST, passage);
      const call = passage.kind === "result" && calls.get(passage.id ?? LATEST);
      if (call) call.own.push(passage);
      return !call;
    });
    const last = merged.at(-1);
    if (last?.role === turn.role && turn.role !== "assistant") last.passages.push(...passages);
    else if (passages.length) merged.push({ role: turn.role, passages });
  }
  return merged;
}
