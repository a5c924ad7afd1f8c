// Reads and shows images, sound and files in a request or an answer. A URL is never fetched.

import { saveFile } from "./api.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";

const DATA_URL = /^data:([^;,]*)[^,]*;base64,/i;
const NAMED_ONLY = /^[a-z][a-z0-9+.-]*:/i;
const SOUND_FILES = /^(RIFF|ID3|OggS|fLaC|FORM|\x1aE\xdf\xa3|....ftyp|\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb])/s;
const PCM_HERTZ = 24_000;
const LABELS = {
  image: "Image",
  audio: "Audio",
  video: "Video",
  file: "File",
  document: "Document",
  screenshot: "Screenshot",
};

/** Gemini writes base64 with the URL-safe alphabet too. */
const standardBase64 = (text) => text.replaceAll("-", "+").replaceAll("_", "/");
const bytesOf = (binary) => Uint8Array.from(binary, (byte) => byte.charCodeAt(0));

/** Reads an image, a sound or a file in any of the APIs' shapes. */
export function mediaPassage(part) {
  const inner = part.source ?? part[part.type] ?? part.image_url ?? part.input_audio ?? part.audio_url ?? {};
  const fields = { ...part, ...(typeof inner === "string" ? { url: inner } : inner) };
  const name = fields.filename ?? fields.title ?? fields.document_name;
  const content = String(fields.data ?? fields.file_data ?? fields.url ?? fields.file_url ?? "");
  const type = content.match(DATA_URL)?.[1] ?? fields.media_type ?? "";
  const said = `${type.split("/")[0]} ${part.type ?? "image"}`;
  const kind = said.replace("screenshot", "image").match(/image|audio|video/)?.[0] ?? "file";
  const noun = LABELS[said.match(/screenshot|document/)?.[0] ?? kind];
  const label = name ? `${noun}: ${name}` : noun;
  if (inner.type === "text") return { label, text: content };
  if (!content) return { label, note: `Kept by the provider as ${fields.file_id ?? "a file"}.` };
  if (
    !DATA_URL.test(content) &&
    (NAMED_ONLY.test(content) || (content === fields.url && content.length < 200))
  )
    return { label, note: `Not fetched: ${content}` };
  const base64 = standardBase64(content.replace(DATA_URL, ""));
  if (/^text\/|json$/.test(type)) return { label, text: new TextDecoder().decode(bytesOf(atob(base64))) };
  return { label, media: { kind, type, name, base64 } };
}

/** Pieces of a stream are padded one by one. */
export const joinBase64 = (pieces) => btoa(pieces.map((piece) => atob(piece)).join(""));

/** Models stream bare 16-bit samples, which a browser plays only under a WAV header. */
function withWavHeader(sound) {
  if (SOUND_FILES.test(sound.slice(0, 12))) return sound;
  const word = (n) => String.fromCharCode(n & 255, (n >> 8) & 255, (n >> 16) & 255, n >>> 24);
  const format = `fmt ${word(16)}\x01\0\x01\0${word(PCM_HERTZ)}${word(2 * PCM_HERTZ)}\x02\0\x10\0`;
  return `RIFF${word(36 + sound.length)}WAVE${format}data${word(sound.length)}${sound}`;
}

export function mediaView({ kind, type, name, base64 }) {
  let content;
  try {
    content = atob(base64);
  } catch {
    return h("p.muted", null, "Its data is not valid base64.");
  }
  const save = () => saveFile(new Blob([bytesOf(content)]), name ?? kind);
  const button = h("button", { type: "button", click: save }, `Save (${bytes(content.length)})`);
  if (kind === "file") return button;
  // Browsers tell the format from the bytes, but for SVG, which runs nothing inside an image.
  const format =
    type === "image/svg+xml" ? type : { image: "image/png", audio: "audio/wav", video: "video/mp4" }[kind];
  const src = `data:${format};base64,${kind === "audio" ? btoa(withWavHeader(content)) : base64}`;
  const error = ({ target }) =>
    target.replaceWith(h("p.muted", null, "This browser cannot show it."), button);
  return kind === "image"
    ? h("img", { src, alt: name ?? "Image", error })
    : h(kind, { src, controls: "", error });
}
