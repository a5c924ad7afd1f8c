// Asks for a key or token, and says whose traffic is shown.

import { hasCredential, setCredential } from "./api.js";
import { byId, h, replace, say } from "./dom.js";
import { scopeName } from "./whose.js";

const [form, key, change, forget, cancel] = ["sign-in", "key", "change-key", "forget-key", "keep-key"].map(
  byId,
);

function whose({ scope, caller }) {
  if (scope === null) return "all traffic";
  if (scope.startsWith("key:")) return "one API key's traffic";
  return caller ? `${scopeName(scope)}, as ${caller}` : scopeName(scope);
}

/** The viewer is null while none is known. */
export function drawViewer(viewer) {
  replace(byId("viewer"), viewer && ["Showing ", h("strong", { title: viewer.scope }, whose(viewer))]);
  change.textContent = hasCredential() ? "Change key" : "Use a key";
  change.hidden = !viewer;
  forget.hidden = !hasCredential();
}

/** `refusal` is the proxy's 401, if that is the reason to ask. The form must be on show, to take the focus. */
export function askForCredential(refusal) {
  say(byId("refusal"), refusal && hasCredential() && refusal.message);
  cancel.hidden = Boolean(refusal);
  if (refusal) setCredential("");
  drawViewer(null);
  key.focus();
}

export function watchCredential({ onAsk, onChange }) {
  const finish = () => {
    form.reset();
    onChange();
  };
  change.addEventListener("click", () => onAsk(null));
  cancel.addEventListener("click", finish);
  forget.addEventListener("click", () => {
    setCredential("");
    finish();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setCredential(key.value.trim().replace(/^bearer\s+/i, ""));
    finish();
  });
}
