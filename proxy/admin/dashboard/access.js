// Asks for a key or token, and says whose traffic is shown.

import { takeToken } from "./address.js";
import { hasCredential, setCredential } from "./api.js";
import { byId, h, replace, showMessage } from "./dom.js";
import { scopeName } from "./format.js";

const [form, key, change, forget, cancel] = ["sign-in", "key", "change-key", "forget-key", "keep-key"].map(
  byId,
);

function describeViewer({ scope, caller }) {
  if (scope === null) return "all traffic";
  if (scope.startsWith("key:")) return "one API key's traffic";
  return caller ? `${scopeName(scope)}, as ${caller}` : scopeName(scope);
}

/** The viewer is null while none is known. */
export function drawViewer(viewer) {
  replace(
    byId("viewer"),
    viewer && ["Showing ", h("strong", { title: viewer.scope }, describeViewer(viewer))],
  );
  change.textContent = hasCredential() ? "Change key" : "Use a key";
  change.hidden = !viewer;
  forget.hidden = !hasCredential();
  document.body.classList.toggle("figures-only", viewer?.signedIn === false);
}

/** `refusal` is the proxy's 401, if that is the reason to ask. The form must be on show, to take the focus. */
export function askForCredential(refusal) {
  showMessage(byId("refusal"), refusal && hasCredential() && refusal.message);
  cancel.hidden = Boolean(refusal);
  if (refusal) setCredential("");
  drawViewer(null);
  key.focus();
}

/** Calls `onAsk` when the user wants to enter a key, and `onResume` when the page should go on. */
export function watchCredential({ onAsk, onResume }) {
  // Only a reload is sure to leave nothing of the last viewer's data in the page.
  function switchTo(credential) {
    form.reset();
    if (setCredential(credential)) location.reload();
    else onResume();
  }
  const linked = takeToken();
  if (linked) setCredential(linked);
  addEventListener("hashchange", () => {
    const token = takeToken();
    if (token) switchTo(token);
  });
  change.addEventListener("click", () => onAsk(null));
  cancel.addEventListener("click", () => {
    form.reset();
    onResume();
  });
  forget.addEventListener("click", () => {
    history.replaceState(null, "", location.pathname); // The address may hold a phrase that was searched for.
    switchTo("");
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    switchTo(key.value.trim().replace(/^bearer\s+|^http.*[#&]token=/i, ""));
  });
}
