// Recent requests that ended in an error status. They report no usage, so the ledger does not list them.

import { byId, h, patch } from "./dom.js";
import { count, moment } from "./format.js";
import { rangeOf } from "./range.js";
import { name, table } from "./table.js";
import { LABELS } from "./view.js";

const SHOWN_KINDS = 5;
const KEPT_FAILURES = 500;
const COLUMNS = [
  ["Latest", ".time.muted"],
  ["Status", ".outcome"],
  ["Cause", ".name"],
  ["Times", ".number"],
];
const CAUSES = {
  400: "The upstream found the request invalid.",
  401: "The upstream did not accept the API key. Check the key that the client sends.",
  402: "The upstream account has too little credit.",
  403: "The upstream forbade the request.",
  404: "The upstream has no such model or route.",
  429: "The upstream's rate limit was reached.",
  502: "The upstream, or its provider, could not be reached.",
  504: "The upstream did not answer in time.",
};

const card = byId("failures");
/** Newest first. Each of a proxy's workers tells only of its own, so what they have told is kept. */
let known = [];

function learn(failures) {
  const told = new Set(failures.map((failure) => JSON.stringify(failure)));
  known = [...failures, ...known.filter((failure) => !told.has(JSON.stringify(failure)))]
    .sort((a, b) => b.timestamp - a.timestamp)
    .slice(0, KEPT_FAILURES);
}

export function forgetFailures() {
  known = [];
  card.hidden = true;
}

const cause = ({ status, refusal }) =>
  refusal ? `Refused by Runic: ${refusal}` : (CAUSES[status] ?? "The upstream answered with an error.");

function row([key, [latest, ...earlier]]) {
  const labels = [latest.intent, latest.model].filter(Boolean).join(" · ");
  const cells = [
    moment(latest.timestamp),
    h("span.badge.bad", null, latest.status),
    [cause(latest), labels && h("small", null, name(labels))],
    count(earlier.length + 1),
  ];
  return { key, cells };
}

/** Those in the view, with like ones on one row. Says whether there are any. */
export function drawFailures(failures, query, hasEvents) {
  learn(failures);
  const follower = byId(hasEvents ? "breakdowns" : "welcome");
  if (card.nextElementSibling !== follower) follower.before(card);
  const { start, end } = rangeOf(query);
  const inView = (failure) =>
    failure.timestamp >= start &&
    (!query.until || failure.timestamp < end) &&
    LABELS.every((label) => !query[label] || query[label] === failure[label]);
  const kinds = Map.groupBy(known.filter(inView), ({ status, refusal, intent, model }) =>
    JSON.stringify([status, refusal !== null, intent, model]),
  );
  card.hidden = kinds.size === 0;
  patch(byId("failed"), kinds.size > 0 && table(COLUMNS, [...kinds].slice(0, SHOWN_KINDS).map(row)));
  return kinds.size > 0;
}
