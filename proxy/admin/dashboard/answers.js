// Turns a stored body, plain or streamed, into its text and tool calls.

import { parseExactly } from "./api.js";
import { listOf, passagesOf, toolCall } from "./content.js";
import { plural } from "./format.js";
import { prettyText } from "./passage.js";

function streamEvents(body) {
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

function slot(map, key, fresh) {
  if (!map.has(key)) map.set(key, fresh);
  return map.get(key);
}

/** A plain answer reads as a stream of one chunk. */
function choices(chunks) {
  const merged = new Map();
  for (const chunk of chunks) {
    listOf(chunk.choices).forEach((choice, position) => {
      const into = slot(merged, choice.index ?? position, { text: "", calls: new Map() });
      const message = choice.message ?? choice.delta ?? {};
      const texts = passagesOf([choice.text, message.content, message.refusal].flat());
      into.text += texts.map(({ text }) => text ?? "").join("");
      listOf(message.tool_calls).forEach((piece, order) => {
        const call = slot(into.calls, piece.index ?? piece.id ?? order, { name: "", input: "" });
        call.name ||= piece.function?.name ?? "";
        call.input += piece.function?.arguments ?? "";
      });
    });
  }
  return [...merged.values()].flatMap(({ text, calls }, index) => [
    ...passagesOf(text, merged.size > 1 && `Choice ${index + 1}`),
    ...[...calls.values()].map(({ name, input }) => toolCall(name, input)),
  ]);
}

function messages(events) {
  const blocks = new Map();
  for (const { index, content_block: start, delta } of events) {
    if (start) blocks.set(index, { ...start });
    const block = blocks.get(index);
    if (!block || !delta) continue;
    for (const field of ["text", "thinking", "partial_json"]) {
      if (delta[field]) block[field] = (block[field] ?? "") + delta[field];
    }
    if (block.partial_json) block.input = block.partial_json;
  }
  return passagesOf(events[0].content ?? [...blocks.values()]);
}

function responses(events) {
  const output = events.map((event) => (event.response ?? event).output).findLast((items) => items?.length);
  return passagesOf(
    output ?? events.filter((event) => event.type === "response.output_item.done").map(({ item }) => item),
  );
}

function embeddings([{ data }]) {
  const { embedding } = data[0];
  const size = Array.isArray(embedding) ? ` of ${plural(embedding.length, "dimension")}` : "";
  return [{ text: plural(data.length, "vector") + size }];
}

function rerank([{ results }]) {
  return [
    {
      label: "Ranking",
      code: results.map((result) => `document ${result.index}: ${result.relevance_score}`).join("\n"),
    },
  ];
}

const READERS = new Map(
  Object.entries({
    "chat/completions": choices,
    completions: choices,
    messages,
    responses,
    embeddings,
    rerank,
  }),
);

/** An artifact, or a shape that is not understood, is shown whole. */
export function readAnswer({ route, contentType, body }) {
  try {
    const events = contentType.toLowerCase().includes("event-stream")
      ? streamEvents(body)
      : [parseExactly(body)];
    const passages = READERS.get(route)?.(events);
    if (passages?.length) return passages;
  } catch {
    // Upstreams differ, and the body itself is always a true account.
  }
  return [{ code: prettyText(body) }];
}
