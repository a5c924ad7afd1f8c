// Turns a stored body, plain or streamed, into passages.

import { parseExactly } from "./api.js";
import { plural } from "./format.js";
import { mediaPassage } from "./media.js";
import { listOf, passagesOf, sources } from "./parts.js";
import * as streams from "./streams.js";
import { readableText } from "./text.js";

const TOKEN_LIMITS = ["length", "max_tokens", "max_output_tokens", "MAX_TOKENS"];

const cutNote = (reason) =>
  TOKEN_LIMITS.includes(reason) ? [{ note: "The answer was cut at its token limit.", failed: true }] : [];

function choices(answer) {
  const several = answer.choices.length > 1;
  return [
    ...answer.choices.flatMap(({ message, text, finish_reason }, index) => [
      ...(several ? [{ kind: "aside", note: `Choice ${index + 1}` }] : []),
      ...passagesOf({ content: text, ...message, role: "assistant" }),
      ...cutNote(finish_reason),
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
  ...cutNote(cut?.reason),
];

function candidates(answer) {
  return answer.candidates.flatMap(
    ({ content, finishReason, groundingMetadata, citationMetadata }, index) => [
      ...(answer.candidates.length > 1 ? [{ kind: "aside", note: `Candidate ${index + 1}` }] : []),
      ...passagesOf(content?.parts),
      ...sources(groundingMetadata?.groundingChunks ?? citationMetadata?.citationSources),
      ...cutNote(finishReason),
    ],
  );
}

function embeddings(answer) {
  const items = listOf(answer.data ?? answer.embeddings ?? answer.embedding);
  const data = items.flatMap((item) => item.data ?? item); // A document of chunks has a vector for each.
  const embedding = data[0].embedding ?? data[0].values;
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
    mediaPassage({ ...rest, type: "image", data: b64_json }),
    ...passagesOf(revised_prompt),
  ]);
const speech = ({ audio }) => [mediaPassage({ type: "audio", data: audio })];

/** For each route: how to read the plain answer, and how to make one of a stream. */
const READERS = new Map(
  Object.entries({
    "chat/completions": [choices, streams.foldChoices],
    completions: [choices, streams.foldChoices],
    messages: [
      (answer) => [...passagesOf(answer.content), ...cutNote(answer.stop_reason)],
      streams.foldMessages,
    ],
    responses: [responses, streams.foldResponses],
    embeddings: [embeddings],
    generateContent: [candidates, streams.foldCandidates],
    streamGenerateContent: [candidates, streams.foldCandidates],
    embedContent: [embeddings],
    batchEmbedContents: [embeddings],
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
  if (bodyBase64) return [mediaPassage({ type: route === "images" ? "image" : "audio", data: bodyBase64 })];
  try {
    const [read, fold] = READERS.get(route);
    const streamed = contentType.toLowerCase().includes("event-stream");
    const parsed = streamed ? streams.streamEvents(body) : parseExactly(body.trim());
    const passages = read(Array.isArray(parsed) ? fold(parsed) : parsed, params);
    if (passages.length) return passages;
  } catch {
    // Upstreams differ, and the body itself is always a true account.
  }
  return [{ code: readableText(body) }];
}
