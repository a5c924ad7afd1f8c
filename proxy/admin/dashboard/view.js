// What the page shows is in the URL's hash, so that reload, Back and a shared link all work.

export const LABELS = ["intent", "model", "session", "caller"];
/** A whole signature, or its start as the commands print it. */
export const SIGNATURE = /^[0-9a-f]{6,64}$/i;

const FILTERS = ["since", "until", ...LABELS];
const SELECTION = ["q", "kind", "outcome", "judged", "after"];
const DECISION = ["decision", "scope", "event", "at", "answer"];

export const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function part(names) {
  const current = view();
  return Object.fromEntries(names.filter((name) => current[name]).map((name) => [name, current[name]]));
}

/** The part of the view that every route takes as its query. */
export const filters = () => part(FILTERS);
/** Which requests are listed, or null on the overview. */
export const selection = () => (view().view === "requests" ? part(SELECTION) : null);

/**
 * The current view with these changes, and with no decision open unless they name one. Null removes.
 * Another filter or selection starts at its first page.
 */
export function link(changes) {
  const turnsBack = [...FILTERS, ...SELECTION].some((name) => name in changes);
  const kept = Object.entries(view()).filter(
    ([name]) => !DECISION.includes(name) && !(turnsBack && name === "after"),
  );
  const next = Object.entries({ ...Object.fromEntries(kept), ...changes }).filter(([, value]) => value);
  // A bare "#" would scroll to the top.
  return `#${String(new URLSearchParams(next)) || "all"}`;
}

const NO_SELECTION = Object.fromEntries(SELECTION.map((name) => [name, null]));

export const overviewLink = () => link({ ...NO_SELECTION, view: null });
export const requestsLink = (chosen) => link({ ...NO_SELECTION, view: "requests", ...chosen });

export function go(changes) {
  location.hash = link(changes);
}
