// Reads the messages, items and blocks of the model APIs as passages. Prompts and answers share these shapes.
//
// A passage has prose as `text`, or `code`, `media` or a `note` of ours, and may have a `label`, a `kind` and
// `failed`. A tool's call and its result have the `id` that pairs them, and hold passages of their `own`.

import { mediaOf } from "./media.js";
import { pretty, prettyText } from "./passage.js";

export const listOf = (value) => [value].flat().filter((item) => item !== null && item !== undefined);

const prose = (text, more) => (typeof text === "string" && text.trim() ? [{ text, ...more }] : []);
const textOf = (parts) => listOf(parts).map((part) => part.text ?? part.summary ?? part);

function reasoning(texts, isSealed) {
  const marks = { kind: "reasoning", label: "Reasoning" };
  const written = prose(texts.filter((text) => typeof text === "string").join("\n\n"), marks);
  if (written.length || !isSealed) return written;
  return [{ note: "The provider keeps it encrypted.", ...marks }];
}

function call(id, name, input, own = []) {
  const code = typeof input === "string" ? prettyText(input) : pretty(input ?? {});
  return { kind: "call", label: `Tool call: ${name}`, id, code, own };
}

/** Chat has no flag for a failed tool, so programs send `{"error": …}`. */
const readsAsError = (content) => typeof content === "string" && /^\s*\{\s*"error"\s*:\s*["{t]/.test(content);

function result(id, content, isError) {
  const failed = Boolean(isError || readsAsError(content) || content?.type?.endsWith?.("_error"));
  const own = passagesOf(content);
  const label = failed ? "Tool error" : "Tool result";
  return { kind: "result", label, id, failed, own: own.length ? own : [{ note: "Empty." }] };
}

/** A step that the provider ran holds its result too. */
function serverStep({ type, id, call_id, name, status, error, output, outputs, results, ...rest }) {
  const input = rest.arguments ?? rest.input ?? rest.action ?? rest.code ?? rest.queries;
  const outcome = error ?? output ?? outputs ?? results;
  const isError = Boolean(error) || status === "failed";
  const image = typeof rest.result === "string" ? [mediaOf({ type: "image", data: rest.result })] : [];
  const own = outcome || isError ? [result(null, outcome, isError)] : image;
  return call(call_id ?? id, name ?? type.replace(/_call$/, ""), input, own);
}

/** As text: the page links to nothing that a model named. */
export function sources(citations) {
  const lines = listOf(citations).map((citation) => {
    const { title, document_title, filename, name, url } = citation.url_citation ?? citation.file ?? citation;
    const names = [title ?? document_title ?? filename ?? name, url];
    return typeof citation === "string" ? citation : names.filter(Boolean).join(": ");
  });
  return prose([...new Set(lines)].join("\n"), { kind: "aside", label: "Sources" });
}

function message(part) {
  const id = part.tool_call_id ?? part.name;
  if (part.role === "tool" || part.role === "function") return [result(id, part.content, part.is_error)];
  const details = listOf(part.reasoning_details);
  const thought = part.reasoning || part.reasoning_content;
  const { audio, function_call: legacy } = part;
  return [
    ...reasoning(thought ? [thought] : textOf(details), details.length > 0),
    ...listOf(part.executed_tools).map(serverStep),
    ...passagesOf(part.content),
    ...prose(part.refusal, { label: "Refusal", failed: true }),
    ...passagesOf(part.images),
    ...(audio?.data ? [mediaOf({ type: "audio", data: audio.data })] : []),
    ...prose(audio?.transcript, { label: "Transcript" }),
    ...passagesOf(part.tool_calls),
    ...(legacy ? [call(legacy.name, legacy.name, legacy.arguments)] : []),
    ...sources(part.annotations),
  ];
}

const ranCode = ({ stdout, stderr, return_code: status }) => [
  { code: [stdout, stderr].filter(Boolean).join("\n") },
  ...(status ? [{ note: `Exit status ${status}`, failed: true }] : []),
];

/** The first pattern that fits a part's type reads it. */
const READERS = [
  [
    /^(input_|output_)?text$|^advisor_result$/,
    (part) => [...prose(part.text), ...sources(part.annotations ?? part.citations)],
  ],
  [/^(message|refusal)$/, message],
  [/^(redacted_)?thinking$/, (part) => reasoning(textOf(part.thinking), true)],
  [/^reasoning$/, (part) => reasoning(textOf([part.content, part.summary].flat()), part.encrypted_content)],
  [/^compaction$/, ({ content }) => [{ label: "Summary of earlier turns", ...summary(content) }]],
  [/tool_use$/, (part) => call(part.id, part.name, part.input)],
  [/tool_result$/, (part) => result(part.tool_use_id, part.content, part.is_error)],
  [
    /(_call|_search)_output$/,
    (part) => result(part.call_id, part.output ?? part.tools, part.status === "failed"),
  ],
  [/_call$|^openrouter:/, serverStep],
  [/code_execution_result$/, ranCode],
  [/^tool_reference$/, (part) => prose(`Offers the tool ${part.tool_name}`)],
  [/^web_search_result$/, ({ title, url }) => prose(`${title}: ${url}`)],
  [/^web_fetch_result$/, ({ url, content }) => [...prose(url), ...passagesOf(content)]],
  [/image|audio|video|file$|^document|upload$/, mediaOf],
];

const summary = (text) =>
  typeof text === "string" ? { text } : { note: "The provider keeps it encrypted." };

function read(part) {
  if (typeof part !== "object" || Array.isArray(part))
    return prose(Array.isArray(part) ? `${part}` : String(part));
  const tool = part.function ?? part.custom;
  if (tool?.name) return call(part.id, tool.name, tool.arguments ?? tool.input);
  if (part.role) return message(part);
  const type = String(part.type ?? (part.image_url ? "image_url" : part.text ? "text" : ""));
  return READERS.find(([types]) => types.test(type))?.[1](part) ?? { code: pretty(part) };
}

/** A part whose shape is not understood is shown as its JSON. */
export function passagesOf(content) {
  return listOf(content).flatMap((part) => {
    try {
      return read(part);
    } catch {
      return { code: pretty(part) };
    }
  });
}
