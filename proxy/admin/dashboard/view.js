// What the page shows is in the URL's hash, so that reload, Back and a shared link all work.

export const LABELS = ["intent", "model", "session", "caller"];
const FILTERS = ["since", "until", ...LABELS];
const DECISION = ["decision", "scope", "event"];

export const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The part of the view that the routes take as their query. */
export function filters() {
  const current = view();
  return Object.fromEntries(FILTERS.filter((name) => current[name]).map((name) => [name, current[name]]));
}

/** The current view with these changes, and with no decision open unless they name one. Null removes. */
export function link(changes) {
  const kept = Object.entries(view()).filter(([name]) => !DECISION.includes(name));
  const next = Object.entries({ ...Object.fromEntries(kept), ...changes }).filter(([, value]) => value);
  // A bare "#" would scroll to the top.
  return `#${String(new URLSearchParams(next)) || "all"}`;
}

export function go(changes) {
  location.hash = link(changes);
}
