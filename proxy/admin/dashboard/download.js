// Hands the user a file. A plain link would not carry their credential.

import { download } from "./api.js";
import { byId, h, say } from "./dom.js";

const KEPT_MS = 60_000;

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
}

/** The button rests until the file has come. */
export async function saveCsv(button, path, query) {
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true";
  say(byId("csv-problem"), null);
  try {
    save(await download(path, { ...query, format: "csv" }), `runic-${query.by ?? path}.csv`);
  } catch (error) {
    say(byId("csv-problem"), `The download failed. ${error.message}`);
    byId("csv-problem").scrollIntoView({ block: "nearest" });
  }
  button.ariaDisabled = "false";
}
