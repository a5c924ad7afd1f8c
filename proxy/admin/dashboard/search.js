// Fetches one page of requests. The proxy searches a little at a time, and this asks it to go on.

import { call } from "./api.js";
import { watched } from "./liveness.js";
import { SIGNATURE } from "./view.js";

const PAGE_EVENTS = 50;
const MOST_STEPS = 50;

const ask = (query, signal) => watched(call("ledger", query, { signal }));

/** Hex digits stand for a signature if one begins so, and else for themselves. */
async function resolved(query, signal) {
  const { q, ...rest } = query;
  if (!SIGNATURE.test(q ?? "")) return query;
  const { events } = await ask({ signature: q, limit: 1 }, signal);
  return events.length ? { ...rest, signature: q } : query;
}

/** `onProgress` gets the page so far, whenever the search has more to go through. */
export async function fetchRequests(wanted, signal, onProgress) {
  const query = await resolved(wanted, signal);
  let page = { query, events: [], searched: 0, next: query.after };
  for (let step = 1; ; step++) {
    const limit = PAGE_EVENTS - page.events.length;
    const more = await ask({ ...query, order: "newest", preview: true, limit, after: page.next }, signal);
    const searched = page.searched + (more.searched ?? 0);
    page = { ...more, query, events: [...page.events, ...more.events], searched };
    if (!page.stoppedEarly || page.events.length === PAGE_EVENTS || step === MOST_STEPS) return page;
    onProgress({ ...page, searching: true });
  }
}
