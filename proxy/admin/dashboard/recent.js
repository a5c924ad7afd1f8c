// The newest requests. A row opens its decision.

import { byId, h, hasSelection, patch } from "./dom.js";
import { duration, figure, moment, money, unknown } from "./format.js";
import { badge } from "./outcomes.js";
import { name, nothing, table } from "./table.js";
import { link } from "./view.js";

const COLUMNS = [
  ["Time", ".time.muted"],
  ["Result", ".outcome"],
  ["Intent", ".name"],
  ["Model", ".name.muted.wide"],
  ["Session", ".name.muted.wider"],
  ["Upstream time", ".number.wider"],
  ["Tokens", ".number"],
  ["Cost", ".number.wide"],
];

const list = byId("recent");
let newest = [];
let shown = [];

function row(event) {
  const opens = link({ decision: event.signature, scope: event.scope, event: event.id });
  const amount = (known, value) => {
    if (!known) return unknown();
    return event.kind === "hit" ? h("span.gain", { title: "Saved" }, value) : value;
  };
  const cells = [
    moment(event.timestamp),
    badge(event.outcome),
    h("a", { href: opens }, name(event.intent)),
    event.model && name(event.model),
    name(event.session),
    amount(true, duration(event.upstreamMs)),
    amount(event.usageKnown, figure(event.tokensSpent)),
    amount(event.costKnown, money(event.costUsd)),
  ];
  return { key: event.id, cells };
}

/** Rows must not move from under the pointer or the keyboard. */
function inUse() {
  const pointedAt = matchMedia("(hover: hover)").matches && list.querySelector("tbody:hover");
  return Boolean(pointedAt || list.querySelector(":focus-visible") || byId("decision").open);
}

const isBehind = () => shown[0]?.id !== newest[0]?.id;

function drawLiveness() {
  const reason =
    (isBehind() && "you are in the list") || (hasSelection(byId("report")) && "text is selected");
  patch(byId("liveness"), reason ? `Paused while ${reason}` : "Live");
  byId("liveness").classList.toggle("paused", Boolean(reason));
}

function draw() {
  if (!isBehind() || !inUse()) shown = newest;
  patch(list, shown.length ? table(COLUMNS, shown.map(row)) : nothing("No requests in this view."));
  drawLiveness();
}

/** The events of a new view are shown at once. */
export function drawRecent(events, isNewView) {
  newest = events;
  if (isNewView) shown = events;
  draw();
}

export const shownEvent = (id) => shown.find((event) => event.id === id);

// After the event, when the focus and the hover have moved on.
for (const type of ["pointerleave", "focusout"]) list.addEventListener(type, () => setTimeout(draw));
byId("decision").addEventListener("close", draw);
document.addEventListener("selectionchange", drawLiveness);
