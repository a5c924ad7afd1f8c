// Shows a request's time, cost, labels and signature in the panel.

import { viewLink } from "./address.js";
import { h } from "./dom.js";
import { duration, fullTime, numberView, ownerName, plural, timeView } from "./format.js";
import { apportionedCostOf, costOf, eventBadges, isOnlyReuse, outcomeOf, tokensOf } from "./outcomes.js";
import { joinWithDots } from "./widgets.js";

const detailView = (name, ...value) => h("div", null, h("dt", null, name), h("dd", null, value));
/** The owner is named only to a viewer who sees more than their own. */
const visibleOwner = (record, viewer) => (viewer.scope === null || record.caller) && ownerName(record);

export const eventLine = (event, viewer) => [
  eventBadges(event),
  " ",
  joinWithDots([
    timeView(event.timestamp),
    event.turn && `turn ${event.turn}`,
    event.model,
    `session ${event.session}`,
    visibleOwner(event, viewer),
  ]),
];

export const answerLine = (answer, viewer) =>
  joinWithDots([
    timeView(answer.createdAt),
    answer.model,
    `session ${answer.session}`,
    answer.sample > 0 && `sample ${answer.sample}`,
    answer.form.startsWith("stream") && "streamed",
    visibleOwner(answer, viewer),
    plural(answer.hits, "hit"),
  ]);

/** Says why there is no answer to show. `decision` has the answers that are left, if any are. */
export function missingAnswerText(event, decision, viewer) {
  if (!event)
    return "There is no entry to show: the answer was not stored, has been deleted, or is another caller's.";
  const sourceNote = decision ? " The request is shown as another call kept it." : "";
  if (event.outcome && event.outcome !== "stored")
    return `The answer to this request was not stored. ${outcomeOf(event.outcome).meaning}.${sourceNote}`;
  if (isOnlyReuse(event))
    return "This answer was put together from the vectors of earlier calls, and has no entry of its own.";
  const isOwn = !viewer.caller || (event.outcome && event.caller === viewer.caller);
  if (!isOwn && event.outcome)
    return `A teammate paid for this answer, so only they can read it.${sourceNote}`;
  const cause = isOwn
    ? "has since been replaced or deleted"
    : "is a teammate's, or has been replaced or deleted";
  return `The answer that this request received ${cause}.${sourceNote}`;
}

function ageView({ age: seconds, createdAt, stale }) {
  const text = h(
    "span",
    { title: `Stored ${fullTime(createdAt)}` },
    seconds < 1 ? "0 s" : duration(seconds * 1000),
  );
  return [text, " ", h(stale ? "span.badge.bad" : "span.badge.good", null, stale ? "stale" : "fresh")];
}

function eventDetails(event) {
  const side = event.kind === "hit" ? "saved" : "spent";
  const late = event.settled && h("span.muted", null, " reported later");
  return [
    !isOnlyReuse(event) && [
      detailView(`Tokens ${side}`, tokensOf(event)),
      detailView(`Dollars ${side}`, costOf(event), late),
    ],
    event.inputsReused > 0 && [
      detailView("Inputs reused", numberView(event.inputsReused)),
      detailView(
        "Saved, apportioned",
        numberView(event.apportionedTokensSaved),
        " tokens, ",
        apportionedCostOf(event),
      ),
    ],
    event.run &&
      detailView("Run", h("a", { href: viewLink("runs", { show: event.run }) }, h("bdi", null, event.run))),
  ];
}

export function detailsView(signature, event, answer) {
  const { route, upstream } = event ?? answer ?? {};
  return [
    h(
      "dl.facts",
      null,
      event
        ? eventDetails(event)
        : answer && [detailView("Tokens", tokensOf(answer)), detailView("Cost", costOf(answer))],
      answer && [
        detailView("Answer's age", ageView(answer)),
        detailView("Hits", h("span", { id: "entry-hits" }, numberView(answer.hits))),
      ],
      route && detailView("Route", route),
      upstream && upstream !== "default" && detailView("Upstream", upstream),
    ),
    h("p.hint", null, "Signature ", h("code", null, signature)),
  ];
}
