// What the panel says about a request and its answer, apart from their text.

import { h } from "./dom.js";
import { duration, figure, fullTime, moment, money, plural, unknown } from "./format.js";
import { badges, isOnlyReuse, lacks, outcomeOf } from "./outcomes.js";
import { owner } from "./whose.js";

const fact = (name, ...value) => h("div", null, h("dt", null, name), h("dd", null, value));
const dotted = (parts) =>
  parts.filter(Boolean).map((part, index) => [index > 0 && " · ", h("bdi", null, part)]);
/** Said only to one who sees more than their own. */
const whose = (record, viewer) => (viewer.scope === null || record.caller) && owner(record);

export const eventLine = (event, viewer) => [
  badges(event),
  " ",
  dotted([moment(event.timestamp), event.model, `session ${event.session}`, whose(event, viewer)]),
];

export const answerLine = (answer, viewer) =>
  dotted([
    moment(answer.createdAt),
    answer.model,
    `session ${answer.session}`,
    answer.sample > 0 && `sample ${answer.sample}`,
    answer.form.startsWith("stream") && "streamed",
    whose(answer, viewer),
    plural(answer.hits, "hit"),
  ]);

/** Why there is no answer to show. `whole` is what is left of the decision. */
export function absence(event, whole, viewer) {
  if (!event)
    return "There is no entry to show: the answer was not stored, has been deleted, or is another caller's.";
  const borrowed = whole ? " The request is shown as another call kept it." : "";
  if (event.outcome === "settled")
    return `This row is no request: it completes the figures of an earlier miss.${borrowed}`;
  if (event.outcome && event.outcome !== "stored")
    return `The answer to this request was not stored. ${outcomeOf(event.outcome).meaning}.${borrowed}`;
  if (isOnlyReuse(event))
    return "This answer was put together from the vectors of earlier calls, and has no entry of its own.";
  const isOwn = !viewer.caller || (event.outcome && event.caller === viewer.caller);
  if (!isOwn && event.outcome) return `A teammate paid for this answer, so only they can read it.${borrowed}`;
  const fate = isOwn
    ? "has since been replaced or deleted"
    : "is a teammate's, or has been replaced or deleted";
  return `The answer that this request received ${fate}.${borrowed}`;
}

function age({ age: seconds, createdAt, stale }) {
  const text = h(
    "span",
    { title: `Stored ${fullTime(createdAt)}` },
    seconds < 1 ? "0 s" : duration(seconds * 1000),
  );
  return [text, " ", h(stale ? "span.badge.bad" : "span.badge.good", null, stale ? "stale" : "fresh")];
}

function eventFacts(event) {
  const side = event.kind === "hit" ? "saved" : "spent";
  const apportioned = [
    figure(event.apportionedTokensSaved),
    " tokens, ",
    money(event.apportionedCostSavedUsd),
  ];
  const reported = (name, known, value) =>
    event[known] ? fact(`${name} ${side}`, value) : lacks(event, known) && fact(`${name} ${side}`, unknown());
  return [
    !isOnlyReuse(event) && [
      reported("Tokens", "usageKnown", figure(event.tokensSpent)),
      reported("Dollars", "costKnown", money(event.costUsd)),
    ],
    event.inputsReused > 0 && [
      fact("Inputs reused", figure(event.inputsReused)),
      event.apportionedTokensSaved > 0 && fact("Saved, apportioned", apportioned),
    ],
  ];
}

export function factsView(signature, event, answer) {
  const paid = answer && [
    answer.tokensSpent > 0 && fact("Tokens", figure(answer.tokensSpent)),
    answer.costUsd > 0 && fact("Cost", money(answer.costUsd)),
  ];
  return [
    h(
      "dl.facts",
      null,
      event ? eventFacts(event) : paid,
      answer && [
        fact("Answer's age", age(answer)),
        fact("Hits", h("span", { id: "entry-hits" }, figure(answer.hits))),
      ],
      (event ?? answer) && fact("Route", (event ?? answer).route),
    ),
    h("p.hint", null, "Signature ", h("code", null, signature)),
  ];
}
