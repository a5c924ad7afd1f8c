// Reads the messages, items, blocks and parts of the model APIs as passages. Prompts and answers share them.
//
// A passage has prose as `text`, or `code`, `media` or a `note` of ours, and may have a `label`, a `kind`,
// `failed` and `inner` passages. A tool's call and its result have the `id` that pairs them.

import { formatJsonText, formatValue } from "./long-text.js";
import { mediaPassage } from "./media.js";

const ENCRYPTED = "The provider keeps it encrypted.";
/** Fields that identify or route a part, and say nothing to a reader. */
const BOOKKEEPING = new Set(
  `type id call_id tool_use_id status index caller created_by agent cache_control execution container_id
  server_label namespace thoughtSignature thought_signature fingerprint`.split(/\s+/),
);
const INPUT_FIELDS = ["arguments", "input", "action", "actions", "operation", "code", "queries"];

export const asList = (value) => [value].flat().filter((item) => item !== null && item !== undefined);

const prose = (text, more) => (typeof text === "string" && text.trim() ? [{ text, ...more }] : []);
const textsOf = (parts) => asList(parts).map((part) => part.text ?? part.summary ?? part);
const nameOfType = (type) => type.replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase());

function ownFields(part) {
  const isOwn = ([name, value]) => !BOOKKEEPING.has(name) && value !== null && value?.length !== 0;
  return Object.fromEntries(Object.entries(part).filter(isOwn));
}

/** Shows a part that has no reader of its own by its type and its fields. */
function unknownPart(part) {
  if (typeof part.type !== "string") return { code: formatValue(part) };
  const { type, ...all } = part;
  const fields = Object.keys(ownFields(part)).length ? ownFields(part) : all;
  const label = nameOfType(type);
  return Object.keys(fields).length ? { label, code: formatValue(fields) } : { note: label };
}

function reasoning(texts, isEncrypted) {
  const style = { kind: "reasoning", label: "Reasoning" };
  const written = prose(texts.filter((text) => typeof text === "string").join("\n\n"), style);
  return written.length || !isEncrypted ? written : [{ note: ENCRYPTED, ...style }];
}

function toolCall(id, name, input, inner = []) {
  const code = typeof input === "string" ? formatJsonText(input) : formatValue(input ?? {});
  return { kind: "call", label: `Tool call: ${name}`, id, code, inner };
}

/** Chat has no flag for a failed tool, so programs send `{"error": …}`. */
const readsAsError = (content) => typeof content === "string" && /^\s*\{\s*"error"\s*:\s*["{t]/.test(content);

/** A result that is JSON in a string would show its line ends and letters as escapes. */
function unescapeJson(passage) {
  const hasEscapes = /^\s*[{["]/.test(passage.text ?? "") && /\\[nu]/.test(passage.text);
  const code = hasEscapes && formatJsonText(passage.text);
  return code && code !== passage.text ? { code } : passage;
}

function toolResult(id, content, isError, more = []) {
  const failed = Boolean(isError || readsAsError(content) || content?.type?.endsWith?.("_error"));
  const inner = [...readPassages(content).map(unescapeJson), ...more];
  const label = failed ? "Tool error" : "Tool result";
  return { kind: "result", label, id, failed, inner: inner.length ? inner : [{ note: "Empty." }] };
}

/** Reads a call item of the Responses API. One that the provider ran holds its result too. */
function readCallItem(item) {
  const { name, error, output, outputs, results, result, ...fields } = ownFields(item);
  const names = Object.keys(fields);
  const input = names.length === 1 && INPUT_FIELDS.includes(names[0]) ? fields[names[0]] : fields;
  const image = item.type.includes("image") && typeof result === "string" && { type: "image", data: result };
  const outcome = error ?? output ?? outputs ?? results ?? (image || result);
  const isError = Boolean(error) || item.status === "failed";
  const inner = outcome || isError ? [toolResult(null, outcome, isError)] : [];
  return toolCall(item.call_id ?? item.id, name ?? item.type.replace(/_call$/, ""), input, inner);
}

/** Lists citations as text: the page links to nothing that a model named. */
export function readCitations(citations) {
  const lines = asList(citations).map((citation) => {
    const cited =
      citation.url_citation ?? citation.file ?? citation.web ?? citation.retrievedContext ?? citation.maps;
    const { title, document_title, filename, name, url, uri, source, cited_text, file_id } =
      cited ?? citation;
    const names = [title ?? document_title ?? filename ?? name, url ?? uri ?? source].filter(Boolean);
    return typeof citation === "string" ? citation : names.join(": ") || (cited_text ?? file_id);
  });
  return prose([...new Set(lines)].join("\n"), { kind: "aside", label: "Sources" });
}

function readMessage(part) {
  const isResult = part.role === "tool" || part.role === "function";
  if (isResult && !part.parts)
    return [toolResult(part.tool_call_id ?? part.name, part.content, part.is_error)];
  const details = asList(part.reasoning_details);
  const thought = part.reasoning || part.reasoning_content;
  const { audio, function_call: legacy } = part;
  return [
    ...reasoning(thought ? [thought] : textsOf(details), details.length > 0),
    ...asList(part.executed_tools).map(readCallItem),
    ...readPassages(part.content ?? part.parts),
    ...prose(part.refusal, { label: "Refusal", failed: true }),
    ...readPassages(part.images),
    ...(audio?.data || audio?.id
      ? [mediaPassage({ type: "audio", data: audio.data, file_id: audio.id })]
      : []),
    ...prose(audio?.transcript, { label: "Transcript" }),
    ...readPassages(part.tool_calls),
    ...(legacy ? [toolCall(legacy.name, legacy.name, legacy.arguments)] : []),
    ...readCitations(part.annotations),
  ];
}

function readCommandOutput({
  stdout,
  stderr,
  encrypted_stdout: encrypted,
  return_code: code,
  outcome,
  content,
}) {
  const [printed, status] = [[stdout, stderr].filter(Boolean).join("\n"), code ?? outcome?.exit_code];
  return [
    printed ? { code: printed } : { note: encrypted ? ENCRYPTED : "It printed nothing." },
    ...(status ? [{ note: `Exit status ${status}`, failed: true }] : []),
    ...(outcome?.type === "timeout" ? [{ note: "It timed out.", failed: true }] : []),
    ...readPassages(content),
  ];
}

function readDocument(part) {
  const { source, title, context } = part;
  const passage =
    source?.type === "content"
      ? { label: title ? `Document: ${title}` : "Document", inner: readPassages(source.content) }
      : mediaPassage(part);
  return [passage, ...prose(context, { kind: "aside", label: "About the document" })];
}

function readToolList({ tools, error, server_label: label, mcp_server_name: server }) {
  const names = asList(tools).map((tool) => tool.name ?? tool.function?.name ?? tool.type);
  const heading = (label ?? server) ? `Tools of ${label ?? server}` : "Tools";
  return { label: heading, text: error ?? (names.join(", ") || "None."), failed: Boolean(error) };
}

const readCompaction = ({ content }) => ({
  label: "Summary of earlier turns",
  ...(typeof content === "string" ? { text: content } : { note: ENCRYPTED }),
});
const readSearchResult = ({ title, url, source, snippet, content }) => ({
  label: `Search result: ${title ?? ""}`,
  note: url ?? source,
  inner: readPassages(content ?? snippet),
});
const readApproval = ({ approve, reason }) => ({
  note: [approve ? "Approved the tool call." : "Declined the tool call.", reason].filter(Boolean).join(" "),
});
const readToolError = (part) => ({
  note: [part.error_code ?? part.code, part.error_message ?? part.message].filter(Boolean).join(": "),
  inner: readPassages(part.content),
  failed: true,
});
const readViewedFile = ({ file_type: type, content }) =>
  type === "text" ? { code: content } : mediaPassage({ type, data: content });

/** The first pattern that fits a part's type reads it. */
const READERS = [
  [
    /(^|_)text$|^advisor_result$/,
    (part) => [...prose(part.text), ...readCitations(part.annotations ?? part.citations)],
  ],
  [/^(message|refusal)$/, readMessage],
  [/(^|_)thinking$/, (part) => reasoning(textsOf(part.thinking), true)],
  [/^reasoning$/, (part) => reasoning(textsOf([part.content, part.summary].flat()), true)],
  [/^advisor_redacted_result$/, () => ({ note: ENCRYPTED })],
  [/^compaction$/, readCompaction],
  [/tool_use$/, (part) => toolCall(part.id ?? part.tool_use_id, part.name, part.input ?? part.partial_json)],
  [/tool_result$/, (part) => toolResult(part.tool_use_id, part.content, part.is_error)],
  [/^tool_search_output$/, (part) => toolResult(part.call_id, null, false, [readToolList(part)])],
  [
    /_call_output$|^program_output$/,
    (part) => toolResult(part.call_id ?? part.id, part.output ?? part.result, part.status === "failed"),
  ],
  [/_call$|^program$|^openrouter:/, readCallItem],
  [/^mcp_approval_request$/, (part) => ({ ...readCallItem(part), label: `Asks to call: ${part.name}` })],
  [/^mcp_approval_response$/, readApproval],
  [/^(mcp_list_tools|mcp_tool_listing|additional_tools)$/, readToolList],
  [/^tool_search_tool_search_result$/, (part) => readPassages(part.tool_references)],
  [/^tool_reference$/, (part) => prose(`Offers the tool ${part.tool_name}`)],
  [
    /^tool_(addition|removal)$/,
    ({ type, tool }) => ({ note: `${nameOfType(type)}: ${tool.name ?? tool.type}` }),
  ],
  [/^item_reference$/, ({ id }) => ({ note: `Refers to ${id}, which the provider keeps.` })],
  [/(tool_result|execution|protocol|http)_error$/, readToolError],
  [/code_execution_result$/, readCommandOutput],
  [/code_execution_output$/, ({ file_id }) => mediaPassage({ type: "file", file_id })],
  [/_view_result$/, readViewedFile],
  [/_create_result$/, (part) => ({ note: part.is_file_update ? "Replaced the file." : "Created the file." })],
  [
    /_str_replace_result$/,
    ({ lines }) => (lines?.length ? { code: lines.join("\n") } : { note: "Edited the file." }),
  ],
  [/^logs$/, ({ logs }) => ({ code: logs })],
  [/^((web_)?search|text)_result$/, readSearchResult],
  [/^web_fetch_result$/, ({ url, content }) => [...prose(url), ...readPassages(content)]],
  [/^document$/, readDocument],
  [
    /^((input|output)_)?(image|audio|video|file|document)(_url)?$|^computer_screenshot$|upload$/,
    mediaPassage,
  ],
];

/** Gemini takes its fields in snake case too. */
export const withCamelKeys = (object) =>
  Object.fromEntries(
    Object.entries(object).map(([name, value]) => [
      name.replace(/_(.)/g, (_, next) => next.toUpperCase()),
      value,
    ]),
  );

function readGeminiFile({ mimeType, data, fileUri, displayName }) {
  return mediaPassage({ type: "file", media_type: mimeType, data, url: fileUri, filename: displayName });
}

function readGeminiResult({ id, name, toolType, response, parts }) {
  const values = Object.values(response ?? {});
  const isText = values.length === 1 && typeof values[0] === "string";
  const shown = isText
    ? prose(values[0]).map(unescapeJson)
    : values.length
      ? [{ code: formatValue(response) }]
      : [];
  return {
    ...toolResult(id || name || toolType, null, response?.error, [...shown, ...readPassages(parts)]),
    name,
  };
}

const readGeminiCall = ({ id, name, toolName, toolType, args }) => ({
  ...toolCall(id || name || toolType, name ?? toolName ?? toolType, args),
  name,
});

/** A part of Gemini's has no type, but one field that says what it is. */
const GEMINI_READERS = {
  inlineData: readGeminiFile,
  fileData: readGeminiFile,
  functionCall: readGeminiCall,
  toolCall: readGeminiCall,
  functionResponse: readGeminiResult,
  toolResponse: readGeminiResult,
  executableCode: ({ id, language, code }) => toolCall(id, `${language ?? "code"}`.toLowerCase(), code),
  codeExecutionResult: ({ id, outcome, output }) => toolResult(id, output, /FAILED|DEADLINE/.test(outcome)),
  audioTranscription: ({ text }) => prose(text, { label: "Transcript" }),
};

function readUntyped(part) {
  const fields = withCamelKeys(part);
  const kind = Object.keys(GEMINI_READERS).find((name) => fields[name]);
  if (kind) return GEMINI_READERS[kind](withCamelKeys(fields[kind]));
  const isOnly = (...names) => Object.keys(ownFields(part)).every((name) => names.includes(name));
  if (isOnly("text", "thought") && ("text" in part || fields.thoughtSignature))
    return part.thought ? reasoning([part.text], true) : prose(part.text);
  if (part.parts) return readPassages(part.parts);
  if (part.image_url) return mediaPassage({ ...part, type: "image_url" });
  return "stdout" in part ? readCommandOutput(part) : unknownPart(part);
}

function readPart(part) {
  if (typeof part !== "object") return prose(String(part));
  if (Array.isArray(part)) return { code: JSON.stringify(part) };
  const tool = part.function ?? part.custom;
  if (tool?.name) return toolCall(part.id, tool.name, tool.arguments ?? tool.input);
  const reader = READERS.find(([types]) => types.test(part.type))?.[1];
  if (reader) return reader(part);
  if (part.role) return readMessage(part);
  return part.type ? unknownPart(part) : readUntyped(part);
}

/** A part whose shape is not understood is shown by its fields. */
export function readPassages(content) {
  return asList(content).flatMap((part) => {
    try {
      return readPart(part);
    } catch {
      return unknownPart(part);
    }
  });
}
