// Turns a stored body, plain or streamed, into passages.

import { parseExactly } from "./api.js";
import { plural } from "./format.js";
import { formatJsonText } from "./long-text.js";
import { mediaPassage } from "./media.js";
import { asList, readCitations, readPassages } from "./parts.js";
import * as streams from "./streams.js";

const TOKEN_LIMITS = ["length", "max_tokens", "max_output_tokens", "MAX_TOKENS"];

const tokenLimitNote = (reason) =>
  TOKEN_LIMITS.includes(reason) ? [{ note: "The answer was cut at its token limit.", failed: true }] : [];

function readChoices(answer) {
  const several = answer.choices.length > 1;
  return [
    ...answer.choices.flatMap(({ message, text, finish_reason }, index) => [
      ...(several ? [{ kind: "aside", note: `Choice ${index + 1}` }] : []),
      ...readPassages({ content: text, ...message, role: "assistant" }),
      ...tokenLimitNote(finish_reason),
    ]),
    ...readCitations(answer.search_results ?? answer.citations),
  ];
}

/** Some servers put the reasoning's text where its settings belong. */
const readResponse = ({ reasoning, output, incomplete_details: cut }) => [
  ...readPassages({
    role: "assistant",
    reasoning: typeof reasoning === "string" && reasoning,
    content: output,
  }),
  ...tokenLimitNote(cut?.reason),
];

function readCandidates(answer) {
  return answer.candidates.flatMap(
    ({ content, finishReason, groundingMetadata, citationMetadata }, index) => [
      ...(answer.candidates.length > 1 ? [{ kind: "aside", note: `Candidate ${index + 1}` }] : []),
      ...readPassages(content?.parts),
      ...readCitations(groundingMetadata?.groundingChunks ?? citationMetadata?.citationSources),
      ...tokenLimitNote(finishReason),
    ],
  );
}

function readEmbeddings(answer) {
  const items = asList(answer.data ?? answer.embeddings ?? answer.embedding);
  const data = items.flatMap((item) => item.data ?? item); // A document of chunks has a vector for each.
  const embedding = data[0].embedding ?? data[0].values;
  const size = Array.isArray(embedding) ? ` of ${plural(embedding.length, "dimension")}` : ", in base64";
  return [{ text: plural(data.length, "vector") + size }];
}

function readRanking({ results, data }, params) {
  return (results ?? data).map(({ index, relevance_score: score, document }) => {
    const ranked = document ?? params?.documents?.[index];
    return { label: `Document ${index + 1}, relevance ${score}`, text: ranked?.text ?? String(ranked ?? "") };
  });
}

const readImages = ({ data }) =>
  data.flatMap(({ b64_json, revised_prompt, ...rest }) => [
    mediaPassage({ ...rest, type: "image", data: b64_json }),
    ...readPassages(revised_prompt),
  ]);
const readSpeech = ({ audio }) => [mediaPassage({ type: "audio", data: audio })];

/** For each route: how to read the plain answer, and how to make one of a stream. */
const READERS = new Map(
  Object.entries({
    "chat/completions": [readChoices, streams.foldChoices],
    completions: [readChoices, streams.foldChoices],
    messages: [
      (answer) => [...readPassages(answer.content), ...tokenLimitNote(answer.stop_reason)],
      streams.foldMessages,
    ],
    responses: [readResponse, streams.foldResponses],
    embeddings: [readEmbeddings],
    generateContent: [readCandidates, streams.foldCandidates],
    streamGenerateContent: [readCandidates, streams.foldCandidates],
    embedContent: [readEmbeddings],
    batchEmbedContents: [readEmbeddings],
    rerank: [readRanking],
    images: [readImages, streams.foldImages],
    "audio/speech": [readSpeech, streams.foldSpeech],
    "audio/transcriptions": [
      (answer) => asList(answer.text).map((text) => ({ text })),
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
    const parsed = streamed ? streams.parseEvents(body) : parseExactly(body.trim());
    const passages = read(Array.isArray(parsed) ? fold(parsed) : parsed, params);
    if (passages.length) return passages;
  } catch {
    // Upstreams differ, and the body itself is always a true account.
  }
  return [{ code: formatJsonText(body) }];
}
