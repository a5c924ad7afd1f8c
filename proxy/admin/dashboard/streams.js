// Folds the events of a stream into the plain answer, as far as is needed to show it.

import { listOf } from "./parts.js";
import { joinBase64 } from "./media.js";

export function streamEvents(body) {
  return body
    .replace(/^\uFEFF/, "")
    .replace(/\r\n?/g, "\n")
    .split("\n\n")
    .map((frame) =>
      frame
        .split("\n")
        .filter((line) => line.startsWith("data:"))
        .map((line) => line.slice(5))
        .join("\n")
        .trim(),
    )
    .filter((data) => data.startsWith("{"))
    .map((data) => JSON.parse(data));
}

/** The values of one field, in the pieces that have it. */
const all = (pieces, field) => pieces.flatMap((piece) => listOf(piece[field]));
const joined = (pieces, field) => all(pieces, field).join("");
const groups = (pieces, keyOf) => [...Map.groupBy(pieces, keyOf).values()];

function toolCalls(pieces) {
  // Where a server sends no index, an id starts the next call.
  let id;
  return groups(pieces, (piece) => piece.index ?? (id = piece.id || id)).map((own) => {
    const tool = [...all(own, "function"), ...all(own, "custom")];
    const input = joined(tool, "arguments") + joined(tool, "input");
    return { id: all(own, "id")[0], function: { name: all(tool, "name").find(Boolean), arguments: input } };
  });
}

function foldedMessage(deltas) {
  const parts = all(deltas, "content").map((part) => (typeof part === "string" ? { text: part } : part));
  const [audio, details] = [all(deltas, "audio"), all(deltas, "reasoning_details")];
  const legacy = all(deltas, "function_call").map((piece) => ({ function: piece }));
  return {
    content: [joined(parts, "text"), ...parts.filter((part) => !("text" in part || "thinking" in part))],
    reasoning:
      joined(deltas, "reasoning") ||
      joined(deltas, "reasoning_content") ||
      joined(details, "text") + joined(details, "summary") ||
      joined(all(parts, "thinking"), "text"),
    reasoning_details: details,
    refusal: joined(deltas, "refusal"),
    audio: { data: joinBase64(all(audio, "data")), transcript: joined(audio, "transcript") },
    tool_calls: toolCalls([...all(deltas, "tool_calls"), ...legacy]),
    executed_tools: groups(all(deltas, "executed_tools"), (step) => step.index).map((own) => own.at(-1)),
    images: all(deltas, "images"),
    annotations: all(deltas, "annotations"),
  };
}

export function foldChoices(chunks) {
  const choices = groups(all(chunks, "choices"), (choice) => choice.index ?? 0).map((pieces) => ({
    finish_reason: all(pieces, "finish_reason").at(-1),
    message: foldedMessage(pieces.map((piece) => piece.delta ?? { content: piece.text })),
  }));
  return { ...chunks.at(-1), choices };
}

export function foldMessages(events) {
  const ofBlocks = events.filter((event) => "index" in event);
  const blocks = groups(ofBlocks, (event) => event.index).map((own) => {
    const [start = {}] = all(own, "content_block");
    const deltas = all(own, "delta");
    const grown = (field) => joined([start, ...deltas], field);
    return {
      ...start,
      text: grown("text"),
      thinking: grown("thinking"),
      input: joined(deltas, "partial_json") || start.input,
      content: joined(deltas, "content") || start.content,
      citations: all(deltas, "citation"),
    };
  });
  const content = [...all(all(events, "message"), "content"), ...blocks];
  return { content, stop_reason: all(all(events, "delta"), "stop_reason").at(-1) };
}

/** The output is sent up to three times: in the last event, as finished items and as deltas. */
export function foldResponses(events) {
  const response = all(events, "response").at(-1);
  const ofType = (type) => events.filter((event) => event.type === `response.${type}`);
  const sent = [response?.output, all(ofType("output_item.done"), "item")];
  const output = sent.find((items) => items?.length) ?? joined(ofType("output_text.delta"), "delta");
  return { ...response, output };
}

/** Gemini sends whole parts, but text in pieces. */
export function foldCandidates(chunks) {
  const candidates = groups(all(chunks, "candidates"), (candidate) => candidate.index ?? 0).map((pieces) => {
    const parts = [];
    for (const part of all(all(pieces, "content"), "parts")) {
      const last = parts.at(-1);
      const continues = "text" in part && last?.text !== undefined && !last.thought === !part.thought;
      if (continues) last.text += part.text;
      else parts.push(part);
    }
    return Object.assign({}, ...pieces, { content: { parts } });
  });
  return { candidates };
}

export const foldImages = (events) => ({ data: events.filter((event) => event.type?.endsWith("completed")) });
export const foldSpeech = (events) => ({ audio: joinBase64(all(events, "audio")) });
export const foldTranscript = (events) => ({ text: all(events, "text").at(-1) ?? joined(events, "delta") });
