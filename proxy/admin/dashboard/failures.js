// Lists recent requests that ended in an error status: who got them, how many, and what to do.

import { address } from "./address.js";
import { byId, h, patch } from "./dom.js";
import { DAY_MS, count, duration, ownerName, timeView } from "./format.js";
import { refreshNow } from "./polling.js";
import { joinWithDots, table } from "./widgets.js";

const FIRST_ROWS = 5;
/** A worker that has not been heard from for so long is taken to be gone. */
const WORKER_LIFE_MS = 120_000;
const COLUMNS = [
  ["Latest", ".time.muted"],
  ["Status", ".outcome"],
  ["Cause", ".name"],
  ["Times", ".number"],
];
const ADVICE = {
  400: "The upstream found the request invalid. Change the request.",
  401: "The upstream did not accept the API key. Check the key that the client sends.",
  402: "The upstream account has too little credit. Add some, or raise the key's limit.",
  403: "The upstream forbade the request. Check what the client's key may use.",
  404: "The upstream has no such model or route. Check their names.",
  429: "The upstream's rate limit was reached. Send fewer calls at once.",
  499: "The caller left before the answer. Check its timeout.",
  502: "The upstream, or its provider, could not be reached. Try again.",
  504: "The upstream did not answer in time. Try again.",
};
const TEAM_KEY_ADVICE = {
  401: "The upstream did not accept the team's key. Whoever runs Runic must correct --upstream-key.",
  402: "The team's upstream account has too little credit. Whoever owns --upstream-key must add some.",
  403: "The upstream forbade the request. Check what the team's --upstream-key may use.",
};

const card = byId("failures");
/** Each of a proxy's workers tells only of its own failures, so its latest reply is kept. */
const workers = new Map();
let dismissedUntil = 0;
let showsAll = false;

function adviceText({ status, refusal, teamKey }) {
  if (refusal) return `Refused by Runic: ${refusal}`;
  return (teamKey && TEAM_KEY_ADVICE[status]) || ADVICE[status] || "The upstream answered with an error.";
}

function failureRow([key, alike], viewer) {
  const [latest] = alike;
  const { message, retryAfter, upstream } = latest;
  const times = alike.reduce((sum, failure) => sum + failure.count, 0);
  const first = Math.min(...alike.map((failure) => failure.firstTimestamp));
  const labels = [
    latest.scope !== null && (viewer.scope === null || latest.caller) && ownerName(latest),
    latest.intent,
    latest.model,
    upstream && upstream !== "default" && `via ${upstream}`,
    times > 1 && ["since ", timeView(first)],
  ];
  const cause = [
    adviceText(latest),
    retryAfter > 0 && ` The reply asked to wait ${duration(retryAfter * 1000)}.`,
    message && h("p.excerpt", null, h("q", { title: message }, h("bdi", null, message))),
    h("small", null, joinWithDots(labels)),
  ];
  return {
    key,
    cells: [timeView(latest.timestamp), h("span.badge.bad", null, latest.status), cause, count(times)],
  };
}

/** Groups the failures of all workers. The newest group of each status comes first, so no flood hides another. */
function groupFailures() {
  const oldest = Math.max(dismissedUntil, address().since ? 0 : Date.now() - DAY_MS);
  const failures = [...workers.values()]
    .flatMap((worker) => worker.failures)
    .filter((failure) => failure.timestamp > oldest)
    .sort((a, b) => b.timestamp - a.timestamp);
  const keyOf = ({ status, refusal, teamKey, scope, caller, upstream }) =>
    JSON.stringify([status, refusal !== null, teamKey, scope, caller, upstream]);
  const groups = [...Map.groupBy(failures, keyOf)];
  const leads = ([, [latest]]) => latest === failures.find(({ status }) => status === latest.status);
  return [...groups.filter(leads), ...groups.filter((group) => !leads(group))];
}

/** Draws a reply of /failures, and returns whether there are any to show. */
export function drawFailures(reply, hasEvents, viewer) {
  if (reply) workers.set(reply.worker, { failures: reply.failures, receivedAt: Date.now() });
  for (const [id, { receivedAt }] of workers)
    if (Date.now() - receivedAt > WORKER_LIFE_MS) workers.delete(id);
  const follower = byId(hasEvents ? "breakdowns" : "welcome");
  if (card.nextElementSibling !== follower) follower.before(card);
  const rows = groupFailures().map((group) => failureRow(group, viewer));
  const shown = showsAll ? rows : rows.slice(0, FIRST_ROWS);
  function showAll() {
    showsAll = true;
    byId("dismiss-failures").focus();
    refreshNow();
  }
  card.hidden = rows.length === 0;
  patch(
    byId("failed"),
    rows.length > 0 && table(COLUMNS, shown),
    rows.length > shown.length &&
      h("button", { type: "button", click: showAll }, `Show all ${count(rows.length)}`),
  );
  return rows.length > 0;
}

byId("dismiss-failures").addEventListener("click", () => {
  dismissedUntil = Math.max(dismissedUntil, ...groupFailures().map(([, [latest]]) => latest.timestamp));
  card.hidden = true;
});
// What the workers told was for the filters of that time.
addEventListener("hashchange", () => workers.clear());
