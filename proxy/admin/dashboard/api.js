// Calls the proxy's own routes, by relative URL so that a path prefix does no harm.

import { h } from "./dom.js";

const STORAGE_KEY = "runic.credential";
const BLOB_LIFE_MS = 60_000;

let credential = "";
try {
  credential = sessionStorage.getItem(STORAGE_KEY) ?? "";
} catch {
  // The browser blocks storage, so a credential lasts only until the page is reloaded.
}

export const hasCredential = () => credential !== "";

/** Returns whether the change survives a reload. */
export function setCredential(text) {
  credential = text;
  try {
    if (text) sessionStorage.setItem(STORAGE_KEY, text);
    else sessionStorage.removeItem(STORAGE_KEY);
    return true;
  } catch {
    return !text;
  }
}

export class ApiError extends Error {
  /** The status is 0 if no reply came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function nullIfAbsent(error) {
  if (error.status !== 404) throw error;
  return null;
}

/** Parses JSON without rounding large integers: two seeds past 2^53 would otherwise look the same. */
export const parseExactly = (text) =>
  JSON.parse(text, (_key, value, context) => {
    const rounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return rounded && context ? JSON.rawJSON(context.source) : value;
  });

/** Returns the response, and its body as `read` gives it. */
async function send(path, query, { signal, method }, read) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  // A header's value is bytes, one to a character.
  const secret = String.fromCharCode(...new TextEncoder().encode(credential));
  const headers = secret ? { Authorization: `Bearer ${secret}` } : {};
  try {
    const response = await fetch(search ? `${path}?${search}` : path, { method, headers, signal });
    return [response, await read(response)];
  } catch {
    throw signal?.aborted ? signal.reason : new ApiError(0, "Runic is not answering.");
  }
}

function parseReply(response, text, parse) {
  if (!response.headers.get("Content-Type")?.startsWith("application/json")) {
    throw new ApiError(
      response.status,
      `Something other than Runic answered, with status ${response.status}.`,
    );
  }
  const body = parse(text);
  if (!response.ok) throw new ApiError(response.status, body.error?.message ?? `Status ${response.status}.`);
  return body;
}

/** Throws an ApiError, or the signal's reason: a reply that is no longer wanted is never returned. */
export async function fetchJson(path, query, { signal, method = "GET", parse = JSON.parse } = {}) {
  const [response, text] = await send(path, query, { signal, method }, (reply) => reply.text());
  signal?.throwIfAborted();
  return parseReply(response, text, parse);
}

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), BLOB_LIFE_MS);
}

/** Saves a reply under the name that it gives. A plain link would not carry the credential. */
export async function download(path, query) {
  const [response, blob] = await send(path, query, {}, (reply) => reply.blob());
  if (!response.ok) parseReply(response, await blob.text(), JSON.parse);
  saveFile(blob, response.headers.get("Content-Disposition")?.match(/filename="(.*)"/)?.[1] ?? "runic.csv");
}
