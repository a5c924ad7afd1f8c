// Reads and builds the URL's hash. It holds all that the page shows, so reload, Back and shared links work.

export const LABELS = ["intent", "model", "session", "caller", "upstream", "run"];
/** A whole signature, or its start as the commands print it. */
export const SIGNATURE = /^[0-9a-f]{6,64}$/i;

const FILTERS = ["since", "until", ...LABELS];
const SELECTION = ["q", "kind", "outcome", "judged", "after"];
const RUNS = ["show", "compare", "after"];
const PANEL = ["decision", "scope", "event", "at", "answer", "call", "of"];

export const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function pick(names) {
  const current = address();
  return Object.fromEntries(names.filter((name) => current[name]).map((name) => [name, current[name]]));
}

/** The filters, which every report route takes as its query. */
export const filters = () => pick(FILTERS);
/** Which requests are listed, or null in another view. */
export const requestSelection = () => (address().view === "requests" ? pick(SELECTION) : null);
/** Which runs are shown, or null in another view. */
export const runSelection = () => (address().view === "runs" ? pick(RUNS) : null);

/**
 * The current address with these changes, and with the panel closed unless they open it. Null removes a name.
 * Lists go back to their first page when what they list changes.
 */
export function link(changes) {
  const changesLists = [...FILTERS, ...SELECTION, "unit"].some((name) => name in changes);
  const isPage = (name) => name === "after" || name.startsWith("page.");
  const kept = Object.entries(address()).filter(
    ([name]) => !PANEL.includes(name) && !(changesLists && isPage(name)),
  );
  const next = Object.entries({ ...Object.fromEntries(kept), ...changes }).filter(([, value]) => value);
  // A bare "#" would scroll to the top.
  return `#${String(new URLSearchParams(next)) || "all"}`;
}

const NO_SELECTION = Object.fromEntries([...SELECTION, ...RUNS].map((name) => [name, null]));

/** A link to "requests", "runs" or, with null, the overview. */
export const viewLink = (view, selection) => link({ ...NO_SELECTION, view, ...selection });

export function go(changes) {
  location.hash = link(changes);
}

/** Returns the token of a link from `runic open`, and takes it out of the address and the tab's history. */
export function takeToken() {
  const { token } = address();
  if (token) history.replaceState(null, "", link({ token: null }));
  return token;
}
