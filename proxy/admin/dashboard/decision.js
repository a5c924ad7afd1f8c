// The panel for one decision: its params, its answers, and why it missed.

import { readAnswer } from "./answers.js";
import { call, parseExactly } from "./api.js";
import { deletion } from "./deletion.js";
import { explanationView } from "./differences.js";
import { byId, h, replace } from "./dom.js";
import { count, dollars, duration, figure, fullTime, plural } from "./format.js";
import { badge, outcomeOf } from "./outcomes.js";
import { paramsView } from "./params.js";
import { onDemand, passage } from "./passage.js";
import { go, view } from "./view.js";

const MAX_ANSWERS = 20;

const [dialog, title, body] = ["decision", "decision-title", "decision-body"].map(byId);
let open = null;

const section = (id, heading, ...content) => h("section", { id }, h("h3", null, heading), content);
const fact = (name, ...value) => h("div", null, h("dt", null, name), h("dd", null, value));

function age({ age: seconds, createdAt, stale }) {
  const text = h(
    "span",
    { title: `Stored ${fullTime(createdAt)}` },
    seconds < 1 ? "0 s" : duration(seconds * 1000),
  );
  return [text, " ", h(stale ? "span.badge.bad" : "span.badge.good", null, stale ? "stale" : "fresh")];
}

function facts(entry, event) {
  const result = event && [
    badge(event.outcome),
    event.outcome && event.outcome !== "stored" && ` ${outcomeOf(event.outcome).meaning}`,
  ];
  return h(
    "dl.facts",
    null,
    event && fact("This request", result),
    entry && [fact("Age", age(entry)), fact("Hits", h("span", { id: "entry-hits" }, figure(entry.hits)))],
    event && [fact("Route", event.route), event.caller && fact("Caller", event.caller)],
  );
}

function answerView(answer, _index, all) {
  const details = [
    answer.model,
    `session ${answer.session}`,
    answer.sample > 0 && `sample ${answer.sample}`,
    answer.form.startsWith("stream") && "streamed",
    answer.tokensSpent > 0 && plural(answer.tokensSpent, "token"),
    answer.costUsd > 0 && dollars(answer.costUsd),
    all.length > 1 && plural(answer.hits, "hit"),
  ];
  return h(
    "article",
    null,
    h(
      "p.hint",
      null,
      details.filter(Boolean).map((text, index) => [index > 0 && " · ", h("bdi", null, text)]),
      all.length > 1 && [" · ", age(answer)],
    ),
    readAnswer(answer).map(passage),
    onDemand("Raw body", () => passage({ code: answer.body })),
  );
}

function entryView(entry, { signature, scope, signal }) {
  const { answers } = entry;
  function onDeleted(deleted) {
    if (signal.aborted) return;
    const done = h(
      "p",
      { tabindex: -1, role: "status" },
      `Deleted ${plural(deleted, "answer")}. The next such request goes to the upstream.`,
    );
    replace(body, done);
    done.focus();
  }
  const total = answers.length + entry.answersLeftOut;
  const rest = total - Math.min(answers.length, MAX_ANSWERS);
  return {
    stored: [
      section("params", "Params", paramsView(entry.params)),
      section(
        "answers",
        total === 1 ? "Answer" : `${count(total)} answers`,
        answers.slice(0, MAX_ANSWERS).map(answerView),
        rest > 0 && h("p.hint", null, `And ${plural(rest, "older answer")}.`),
      ),
    ],
    removal: deletion({ signature, scope, answers: total, onDeleted }),
  };
}

async function load(decision, event) {
  const { signature, scope, signal } = decision;
  // The signature comes from the URL, and goes into the path of a delete.
  if (!/^[0-9a-f]{64}$/i.test(signature)) throw new Error("This page's address has no valid signature.");
  const get = (route) => call(`${route}/${signature}`, { scope }, { signal, parse: parseExactly });
  const entry = await get("entries").catch((error) => {
    if (error.status !== 404) throw error;
    return null;
  });
  title.textContent = entry?.intent ?? event?.intent ?? "Decision";
  const { stored, removal } = entry ? entryView(entry, decision) : {};
  const why = h("div.stack", null, h("p.muted", null, "Comparing…"));
  // The proxy explains a decision's newest answer, which another request may have paid for.
  const isItsAnswer = event?.outcome === "stored" && entry?.answers.length === 1;
  const whyHeading = isItsAnswer ? "Why it missed" : "Why this decision last missed";
  replace(
    body,
    h("div.stack", null, facts(entry, event), h("p.hint", null, "Signature ", h("code", null, signature))),
    entry && section("why", whyHeading, why),
    stored ??
      h(
        "p",
        { id: "not-stored" },
        "There is no entry to show: the answer was not stored, has been deleted, or is another caller's.",
      ),
    removal,
  );
  if (!entry) return;
  try {
    replace(why, explanationView(await get("explain"), signature, scope));
  } catch (error) {
    replace(why, h("p.muted", null, error.message));
  }
}

/** `event` is the request that was chosen, if the page still lists it. */
export function showDecision(signature, scope, event) {
  if (open?.signature === signature && open.scope === scope) return;
  open?.controller.abort();
  const controller = new AbortController();
  open = { signature, scope, controller, signal: controller.signal };
  title.textContent = event?.intent ?? "Decision";
  replace(body, h("p.muted", null, "Loading…"));
  if (dialog.open) byId("close-decision").focus();
  else dialog.showModal();
  load(open, event).catch((error) => {
    if (!controller.signal.aborted) replace(body, h("p.notice", { role: "alert" }, error.message));
  });
}

export function closeDecision() {
  open?.controller.abort();
  open = null;
  dialog.close();
  replace(body);
}

byId("close-decision").addEventListener("click", () => dialog.close());
// `open` is still set if the user closed it, and not the address.
dialog.addEventListener("close", () => open && !dialog.open && view().decision && go({}));
dialog.addEventListener("pointerdown", ({ clientX }) => {
  if (clientX < dialog.getBoundingClientRect().left) dialog.close();
});
