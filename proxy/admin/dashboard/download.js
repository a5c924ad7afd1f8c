// Hands the user a file. A plain link would not carry their credential.

import { h } from "./dom.js";

const KEPT_MS = 60_000;

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
}
