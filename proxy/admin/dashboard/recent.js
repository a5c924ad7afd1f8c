// The list of requests. A row opens its conversation.

import { byId, h, patch } from "./dom.js";
import { figure, moment, money, plural, unknown } from "./format.js";
import { pause } from "./liveness.js";
import { badges, isOnlyReuse, lacks, outcomeOf } from "./outcomes.js";
import { name, nothing, table } from "./table.js";
import { link, selection } from "./view.js";
import { owner } from "./whose.js";

const COLUMNS = [
  ["Time", ".time.muted"],
  ["Result", ".outcome"],
  ["Request", ".name"],
  ["Tokens", ".number"],
  ["Cost", ".number"],
];

const list = byId("recent");
let newest = [];
let shown = [];
let isSearching = false;

function question({ preview, outcome, inputsReused }) {
  if (outcome === "settled") return h("span.muted", null, outcomeOf(outcome).meaning);
  if (preview) return name(preview);
  return h("span.muted", null, inputsReused > 0 ? "A batch of inputs" : "No text to show");
}

function row(event, showsOwner) {
  const { signature, scope, id, timestamp, inputsReused } = event;
  const amount = (known, show, exact, apportioned) => {
    if (isOnlyReuse(event)) return h("span.gain", null, show(apportioned), h("small", null, "apportioned"));
    if (!event[known]) return lacks(event, known) && unknown();
    return event.kind === "hit" ? h("span.gain", { title: "Saved" }, show(exact)) : show(exact);
  };
  const labels = [
    event.intent,
    event.model,
    event.session !== "default" && event.session,
    (showsOwner || event.caller) && owner(event),
    inputsReused > 0 && `${plural(inputsReused, "input")} reused`,
  ];
  const cells = [
    moment(timestamp),
    badges(event),
    [
      h("a", { href: link({ decision: signature, scope, event: id, at: timestamp }) }, question(event)),
      h(
        "small",
        null,
        labels.filter(Boolean).map((label, index) => [index > 0 && " · ", name(label)]),
      ),
    ],
    amount("usageKnown", figure, event.tokensSpent, event.apportionedTokensSaved),
    amount("costKnown", money, event.costUsd, event.apportionedCostSavedUsd),
  ];
  return { key: id, cells };
}

/** Rows must not move from under the pointer or the keyboard. */
function inUse() {
  const pointedAt = matchMedia("(hover: hover)").matches && list.querySelector("tbody:hover");
  return Boolean(pointedAt || list.querySelector(":focus-visible") || byId("decision").open);
}

const isBehind = () => shown[0]?.id !== newest[0]?.id;

function none() {
  if (isSearching) return nothing("Searching…");
  const limits = " Only the prompts and answers that are stored, and that you may read, are searched.";
  return selection()?.q
    ? nothing("No request was found with that phrase.", limits)
    : nothing("No requests in this view.");
}

function draw() {
  if (!isBehind() || !inUse()) shown = newest;
  const severalScopes = shown.some((event) => event.scope !== shown[0].scope);
  patch(
    list,
    shown.length
      ? table(
          COLUMNS,
          shown.map((event) => row(event, severalScopes)),
        )
      : none(),
  );
  pause("you are in the list", isBehind());
}

/** The events of a new view are shown at once. */
export function drawRecent({ events, searching }, isNewView) {
  [newest, isSearching] = [events, searching];
  if (isNewView) shown = events;
  draw();
}

export const shownEvent = (id) => shown.find((event) => event.id === id);

// After the event, when the focus and the hover have moved on.
for (const type of ["pointerleave", "focusout"]) list.addEventListener(type, () => setTimeout(draw));
byId("decision").addEventListener("close", draw);
