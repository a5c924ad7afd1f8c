// Folds the events of a stream into the plain answer, as far as is needed to show it.

import { joinBase64 } from "./media.js";
import { asList } from "./parts.js";

export function parseEvents(body) {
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
const valuesOf = (pieces, field) => pieces.flatMap((piece) => asList(piece[field]));
const joinValues = (pieces, field) => valuesOf(pieces, field).join("");
const groupPieces = (pieces, keyOf) => [...Map.groupBy(pieces, keyOf).values()];

function foldToolCalls(pieces) {
  // Where a server sends no index, an id starts the next call.
  let id;
  return groupPieces(pieces, (piece) => piece.index ?? (id = piece.id || id)).map((own) => {
    const tool = [...valuesOf(own, "function"), ...valuesOf(own, "custom")];
    const input = joinValues(tool, "arguments") + joinValues(tool, "input");
    return {
      id: valuesOf(own, "id")[0],
      function: { name: valuesOf(tool, "name").find(Boolean), arguments: input },
    };
  });
}

function foldDeltas(deltas) {
  const parts = valuesOf(deltas, "content").map((part) => (typeof part === "string" ? { text: part } : part));
  const [audio, details] = [valuesOf(deltas, "audio"), valuesOf(deltas, "reasoning_details")];
  const legacy = valuesOf(deltas, "function_call").map((piece) => ({ function: piece }));
  return {
    content: [joinValues(parts, "text"), ...parts.filter((part) => !("text" in part || "thinking" in part))],
    reasoning:
      joinValues(deltas, "reasoning") ||
      joinValues(deltas, "reasoning_content") ||
      joinValues(details, "text") + joinValues(details, "summary") ||
      joinValues(valuesOf(parts, "thinking"), "text"),
    reasoning_details: details,
    refusal: joinValues(deltas, "refusal"),
    audio: { data: joinBase64(valuesOf(audio, "data")), transcript: joinValues(audio, "transcript") },
    tool_calls: foldToolCalls([...valuesOf(deltas, "tool_calls"), ...legacy]),
    executed_tools: groupPieces(valuesOf(deltas, "executed_tools"), (step) => step.index).map((own) =>
      own.at(-1),
    ),
    images: valuesOf(deltas, "images"),
    annotations: valuesOf(deltas, "annotations"),
  };
}

export function foldChoices(chunks) {
  const choices = groupPieces(valuesOf(chunks, "choices"), (choice) => choice.index ?? 0).map((pieces) => ({
    finish_reason: valuesOf(pieces, "finish_reason").at(-1),
    message: foldDeltas(pieces.map((piece) => piece.delta ?? { content: piece.text })),
  }));
  return { ...chunks.at(-1), choices };
}

export function foldMessages(events) {
  const ofBlocks = events.filter((event) => "index" in event);
  const blocks = groupPieces(ofBlocks, (event) => event.index).map((own) => {
    const [start = {}] = valuesOf(own, "content_block");
    const deltas = valuesOf(own, "delta");
    const grown = (field) => joinValues([start, ...deltas], field);
    return {
      ...start,
      text: grown("text"),
      thinking: grown("thinking"),
      input: joinValues(deltas, "partial_json") || start.input,
      content: joinValues(deltas, "content") || start.content,
      citations: valuesOf(deltas, "citation"),
    };
  });
  const content = [...valuesOf(valuesOf(events, "message"), "content"), ...blocks];
  return { content, stop_reason: valuesOf(valuesOf(events, "delta"), "stop_reason").at(-1) };
}

/** The output is sent up to three times: in the last event, as finished items and as deltas. */
export function foldResponses(events) {
  const response = valuesOf(events, "response").at(-1);
  const ofType = (type) => events.filter((event) => event.type === `response.${type}`);
  const sent = [response?.output, valuesOf(ofType("output_item.done"), "item")];
  const output = sent.find((items) => items?.length) ?? joinValues(ofType("output_text.delta"), "delta");
  return { ...response, output };
}

/** Gemini sends whole parts, but text in pieces. */
export function foldCandidates(chunks) {
  const candidates = groupPieces(valuesOf(chunks, "candidates"), (candidate) => candidate.index ?? 0).map(
    (pieces) => {
      const parts = [];
      for (const part of valuesOf(valuesOf(pieces, "content"), "parts")) {
        const last = parts.at(-1);
        const continues = "text" in part && last?.text !== undefined && !last.thought === !part.thought;
        if (continues) last.text += part.text;
        else parts.push(part);
      }
      return Object.assign({}, ...pieces, { content: { parts } });
    },
  );
  return { candidates };
}

export const foldImages = (events) => ({ data: events.filter((event) => event.type?.endsWith("completed")) });
export const foldSpeech = (events) => ({ audio: joinBase64(valuesOf(events, "audio")) });
export const foldTranscript = (events) => ({
  text: valuesOf(events, "text").at(-1) ?? joinValues(events, "delta"),
});
