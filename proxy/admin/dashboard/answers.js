// Turns a stored body, plain or streamed, into passages.

import { parseExactly } from "./api.js";
import { listOf, passagesOf, sources } from "./content.js";
import { plural } from "./format.js";
import { mediaOf } from "./media.js";
import { prettyText } from "./passage.js";
import * as streams from "./streams.js";

const TOKEN_LIMITS = ["length", "max_tokens", "max_output_tokens"];

const ending = (reason) =>
  TOKEN_LIMITS.includes(reason) ? [{ note: "The answer was cut at its token limit.", failed: true }] : [];

function choices(answer) {
  const several = answer.choices.length > 1;
  return [
    ...answer.choices.flatMap(({ message, text, finish_reason }, index) => [
      ...(several ? [{ kind: "aside", note: `Choice ${index + 1}` }] : []),
      ...passagesOf({ content: text, ...message, role: "assistant" }),
      ...ending(finish_reason),
    ]),
    ...sources(answer.search_results ?? answer.citations),
  ];
}

/** Some servers put the reasoning's text where its settings belong. */
const responses = ({ reasoning, output, incomplete_details: cut }) => [
  ...passagesOf({
    role: "assistant",
    reasoning: typeof reasoning === "string" && reasoning,
    content: output,
  }),
  ...ending(cut?.reason),
];

function embeddings({ data }) {
  const { embedding } = data[0];
  const size = Array.isArray(embedding) ? ` of ${plural(embedding.length, "dimension")}` : ", in base64";
  return [{ text: plural(data.length, "vector") + size }];
}

function rerank({ results, data }, params) {
  return (results ?? data).map(({ index, relevance_score: score, document }) => {
    const ranked = document ?? params?.documents?.[index];
    return { label: `Document ${index + 1}, relevance ${score}`, text: ranked?.text ?? String(ranked ?? "") };
  });
}

const images = ({ data }) =>
  data.flatMap(({ b64_json, revised_prompt, ...rest }) => [
    mediaOf({ ...rest, type: "image", data: b64_json }),
    ...passagesOf(revised_prompt),
  ]);
const speech = ({ audio }) => [mediaOf({ type: "audio", data: audio })];

/** For each route: how to read the plain answer, and how to make one of a stream. */
const READERS = new Map(
  Object.entries({
    "chat/completions": [choices, streams.foldChoices],
    completions: [choices, streams.foldChoices],
    messages: [
      (answer) => [...passagesOf(answer.content), ...ending(answer.stop_reason)],
      streams.foldMessages,
    ],
    responses: [responses, streams.foldResponses],
    embeddings: [embeddings],
    rerank: [rerank],
    images: [images, streams.foldImages],
    "audio/speech": [speech, streams.foldSpeech],
    "audio/transcriptions": [
      (answer) => listOf(answer.text).map((text) => ({ text })),
      streams.foldTranscript,
    ],
  }),
);

/** An artifact, or a shape that is not understood, is shown whole. */
export function readAnswer({ route, contentType, body, bodyBase64 }, params) {
  if (bodyBase64) return [mediaOf({ type: route === "images" ? "image" : "audio", data: bodyBase64 })];
  try {
    const [read, fold] = READERS.get(route);
    const streamed = contentType.toLowerCase().includes("event-stream");
    const passages = read(streamed ? fold(streams.streamEvents(body)) : parseExactly(body.trim()), params);
    if (passages.length) return passages;
  } catch {
    // Upstreams differ, and the body itself is always a true account.
  }
  return [{ code: prettyText(body) }];
}
