// Fetches what the overview and the list of requests show.

import { LABELS, SIGNATURE } from "./address.js";
import { fetchJson } from "./api.js";
import { rangeOf } from "./controls.js";
import { DAY_MS } from "./format.js";
import { warnIfSlow } from "./polling.js";

const RECENT_EVENTS = 20;
const PAGE_EVENTS = 50;
const MOST_SEARCH_STEPS = 50;
const MAX_HOURLY_SPAN_MS = 3 * DAY_MS;
/** No text holds so many digits of a stored signature by chance. */
const SURE_SIGNATURE_DIGITS = 12;
const LISTED = { view: "calls", preview: true };

/** Fetches what is cheap enough to ask for at every step. `version` changes with the ledger, and is null if empty. */
export async function fetchStatus(viewer, query, signal) {
  if (!viewer.signedIn) {
    const totals = await fetchJson("summary", {}, { signal });
    const requests = totals.hits + totals.misses;
    return { version: requests ? JSON.stringify(totals) : null, isFirstRequest: requests === 1 };
  }
  const [{ events, next }, failures, member] = await Promise.all([
    fetchJson("ledger", { order: "newest", limit: 1 }, { signal }),
    // A mistake in the address is reported by the view's own query.
    fetchJson("failures", query, { signal }).catch(() => null),
    viewer.caller && fetchJson("whoami", {}, { signal }),
  ]);
  return { version: events[0]?.id ?? null, isFirstRequest: next === null, failures, budget: member?.budget };
}

/** Fetches the totals by hour if they span a few days at most, and else by day. */
async function fetchOverTime(query, summary) {
  const { start, end } = rangeOf(query);
  const isShort = (from) => end - from <= MAX_HOURLY_SPAN_MS;
  if (start === null || !isShort(start)) {
    const days = await summary("day");
    const young = start === null && days.groups.length > 0 && isShort(Date.parse(days.groups[0].key));
    if (!young) return { ...days, by: "day", start, end };
  }
  return { ...(await summary("hour")), by: "hour", start, end };
}

export async function fetchOverview({ signedIn }, query, signal) {
  const summary = (by) => fetchJson("summary", { ...query, by }, { signal });
  const groupings = ["outcome", "team", ...LABELS];
  const [totals, { events = [] }, { groups: bypassed }, ...grouped] = await Promise.all([
    fetchOverTime(query, summary),
    signedIn &&
      fetchJson("ledger", { ...query, ...LISTED, order: "newest", limit: RECENT_EVENTS }, { signal }),
    signedIn && fetchJson("bypassed", query, { signal }),
    ...groupings.map(summary),
  ]);
  const groups = Object.fromEntries(groupings.map((by, index) => [by, grouped[index].groups]));
  return { totals, events, bypassed, groups };
}

/**
 * Fetches one page of requests. The proxy searches a little at a time, so this asks it to go on, and gives
 * `onProgress` the page so far. A few hex digits may be a signature or a number in a text: both are listed.
 */
export async function fetchRequests(wanted, signal, onProgress) {
  const ask = (query) =>
    warnIfSlow(
      fetchJson("ledger", { ...LISTED, order: "answers", limit: PAGE_EVENTS, ...query }, { signal }),
    );
  const { q = "", after, ...selected } = wanted;
  const signed = SIGNATURE.test(q) ? (await ask({ ...selected, signature: q })).events : [];
  const isSignature = signed.length > 0 && q.length >= SURE_SIGNATURE_DIGITS;
  const query = isSignature ? { ...selected, after, signature: q } : wanted;
  const isNew = ({ id }) => isSignature || !signed.some((event) => event.id === id);
  const first = isSignature || after ? [] : signed;
  let page = { query, events: first, searched: 0, next: after };
  for (let step = 1, room = PAGE_EVENTS; ; step++) {
    const more = await ask({ ...query, limit: room, after: page.next });
    const searched = page.searched + (more.searched ?? 0);
    page = { ...more, query, events: [...page.events, ...more.events.filter(isNew)], searched };
    room -= more.events.length;
    if (!page.stoppedEarly || !room || step === MOST_SEARCH_STEPS) return page;
    onProgress({ ...page, searching: true });
  }
}
