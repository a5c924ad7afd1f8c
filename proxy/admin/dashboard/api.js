// Calls the proxy's own routes, by relative URL so that a path prefix does no harm.

const STORAGE_KEY = "runic.credential";

let credential = "";
try {
  credential = sessionStorage.getItem(STORAGE_KEY) ?? "";
} catch {
  // The browser blocks storage: a credential then lasts until the page is reloaded.
}

export const hasCredential = () => credential !== "";

export function setCredential(text) {
  credential = text;
  try {
    if (text) sessionStorage.setItem(STORAGE_KEY, text);
    else sessionStorage.removeItem(STORAGE_KEY);
  } catch {
    // As above.
  }
}

export class ApiError extends Error {
  /** The status is 0 if no reply came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Two seeds past 2^53 would otherwise look the same. */
function keepDigits(_key, value, context) {
  const rounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return rounded && context ? JSON.rawJSON(context.source) : value;
}

export const parseExactly = (text) => JSON.parse(text, keepDigits);

/** The response, and its body as `read` gives it. */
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

function parsed(response, text, parse) {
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
export async function call(path, query, { signal, method = "GET", parse = JSON.parse } = {}) {
  const [response, text] = await send(path, query, { signal, method }, (reply) => reply.text());
  signal?.throwIfAborted();
  return parsed(response, text, parse);
}

/** A reply as a file's content. Throws an ApiError. */
export async function download(path, query) {
  const [response, blob] = await send(path, query, {}, (reply) => reply.blob());
  return response.ok ? blob : parsed(response, await blob.text(), JSON.parse);
}
