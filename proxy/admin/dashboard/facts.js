// What the panel says about a request and its answer, apart from their text.

import { viewLink } from "./address.js";
import { h } from "./dom.js";
import { duration, figure, fullTime, moment, ownerName, plural } from "./format.js";
import { apportionedCostOf, costOf, eventBadges, isOnlyReuse, outcomeOf, tokensOf } from "./outcomes.js";
import { dotted } from "./widgets.js";

const fact = (name, ...value) => h("div", null, h("dt", null, name), h("dd", null, value));
/** The owner is named only to a viewer who sees more than their own. */
const whose = (record, viewer) => (viewer.scope === null || record.caller) && ownerName(record);

export const eventLine = (event, viewer) => [
  eventBadges(event),
  " ",
  dotted([
    moment(event.timestamp),
    event.turn && `turn ${event.turn}`,
    event.model,
    `session ${event.session}`,
    whose(event, viewer),
  ]),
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

/** Says why there is no answer to show. `decision` has the answers that are left, if any are. */
export function whyNoAnswer(event, decision, viewer) {
  if (!event)
    return "There is no entry to show: the answer was not stored, has been deleted, or is another caller's.";
  const borrowed = decision ? " The request is shown as another call kept it." : "";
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
  const late = event.settled && h("span.muted", null, " reported later");
  return [
    !isOnlyReuse(event) && [
      fact(`Tokens ${side}`, tokensOf(event)),
      fact(`Dollars ${side}`, costOf(event), late),
    ],
    event.inputsReused > 0 && [
      fact("Inputs reused", figure(event.inputsReused)),
      fact("Saved, apportioned", figure(event.apportionedTokensSaved), " tokens, ", apportionedCostOf(event)),
    ],
    event.run &&
      fact("Run", h("a", { href: viewLink("runs", { show: event.run }) }, h("bdi", null, event.run))),
  ];
}

export function factsView(signature, event, answer) {
  const { route, upstream } = event ?? answer ?? {};
  return [
    h(
      "dl.facts",
      null,
      event ? eventFacts(event) : answer && [fact("Tokens", tokensOf(answer)), fact("Cost", costOf(answer))],
      answer && [
        fact("Answer's age", age(answer)),
        fact("Hits", h("span", { id: "entry-hits" }, figure(answer.hits))),
      ],
      route && fact("Route", route),
      upstream && upstream !== "default" && fact("Upstream", upstream),
    ),
    h("p.hint", null, "Signature ", h("code", null, signature)),
  ];
}
