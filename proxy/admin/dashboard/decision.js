// The panel for one request or decision: the conversation, why it missed, and the other answers.

import { call, parseExactly } from "./api.js";
import { conversationView } from "./conversation.js";
import { deletion } from "./deletion.js";
import { byId, h, replace } from "./dom.js";
import { explanationView } from "./explanation.js";
import { absence, answerLine, eventLine, factsView } from "./facts.js";
import { plural } from "./format.js";
import { marksView, spansByText } from "./marks.js";
import { codeOnDemand, inSteps, pretty } from "./passage.js";
import { SIGNATURE, go, link, view } from "./view.js";

const [dialog, title, body] = ["decision", "decision-title", "decision-body"].map(byId);
let open = null;

const section = (id, heading, ...content) => h("section", { id }, h("h3", null, heading), content);

function nullIfAbsent(error) {
  if (error.status !== 404) throw error;
  return null;
}

/** After a reload the list may no longer hold it. */
async function findEvent({ signature, event: id, at }, signal) {
  if (!id || !/^\d{1,14}$/.test(at)) return null;
  const [since, until] = [0, 1].map((ms) => new Date(Number(at) + ms).toISOString());
  const { events } = await call("ledger", { signature, since, until, limit: 1000 }, { signal });
  return events.find((event) => event.id === id) ?? null;
}

/** What picks out the answer that an event received, or that the address names. Else the newest is shown. */
function choiceOf(event, id) {
  if (!event) return { query: { id }, picks: (answer) => !id || answer.id === id };
  const miss = event.missId ?? (event.kind === "miss" ? event.id : null);
  const { session } = event;
  // An imported answer has no miss.
  const picks = (answer) => answer.missId === miss && (miss !== null || answer.session === session);
  return { query: miss ? { miss } : { session }, picks };
}

/** The whole decision, the chosen answer, and the request that it was made for. Any may be null. */
async function fetchEntries(get, { query, picks }) {
  const whole = await get("entries").catch(nullIfAbsent);
  const listed = whole?.answers.find(picks) ?? null;
  // Under a mask or a rename, the requests of one decision differ in their text.
  const isEnough = listed ? listed === whole.answers[0] || !whole.marks.length : !whole?.answersLeftOut;
  const own = isEnough ? null : await get("entries", query).catch(nullIfAbsent);
  return { whole, answer: own?.answers.find(picks) ?? listed, request: own ?? whole };
}

/** The inputs of an embeddings call that were stored one by one. */
async function inputsView(miss, signal) {
  const { entries, next } = await call("entries", { miss }, { signal });
  const input = ({ signature, scope, preview }) =>
    h(
      "li",
      null,
      h("a", { href: link({ decision: signature, scope }) }, h("bdi", null, preview ?? signature)),
    );
  const heading = `${next ? "The last " : ""}${plural(entries.length, "input")}, each stored by itself`;
  return (
    entries.length > 0 && section("inputs", heading, h("ol.lines", null, entries.toReversed().map(input)))
  );
}

function othersView(whole, shown, viewer) {
  const others = whole.answers.filter(({ id }) => id !== shown?.id);
  const row = (answer) => {
    const href = link({ decision: whole.signature, scope: answer.scope, answer: answer.id });
    return h("li", null, h("a", { href }, answerLine(answer, viewer)));
  };
  const total = whole.answers.length + whole.answersLeftOut - (shown ? 1 : 0);
  const heading = `${plural(total, shown ? "other answer" : "answer")} stored for this decision`;
  const rest =
    total > others.length && h("p.hint", null, `And ${plural(total - others.length, "older one")}.`);
  return total > 0 && section("others", heading, h("ul.lines", null, inSteps(others, row)), rest);
}

function rawViews(request, answer) {
  return [
    request?.params && codeOnDemand("All params as JSON", () => pretty(request.params)),
    answer?.body && codeOnDemand("Raw body", () => answer.body),
  ];
}

async function explain(into, get, event) {
  try {
    const explanation = await get("explain", { miss: event?.id });
    const { partedAt } = explanation;
    const first = partedAt && (await get("explain", {}, partedAt).catch(nullIfAbsent));
    replace(into, explanationView(explanation, first));
  } catch (error) {
    replace(into, h("p.muted", null, error.message));
  }
}

async function load(wanted, listedEvent, viewer, signal) {
  const { signature, scope } = wanted;
  // The signature comes from the URL, and goes into the path of a delete.
  if (!SIGNATURE.test(signature)) throw new Error("This page's address has no valid signature.");
  const get = (route, query, of = signature) =>
    call(`${route}/${of}`, { scope, ...query }, { signal, parse: parseExactly });
  const event = listedEvent ?? (await findEvent(wanted, signal));
  const choice = choiceOf(event, wanted.answer);
  const { whole, answer, request } = await fetchEntries(get, choice);
  const mayHaveInputs = !whole && event?.route === "embeddings" && choice.query.miss;
  const inputs = mayHaveInputs && (await inputsView(choice.query.miss, signal));

  function onDeleted(message) {
    if (signal.aborted) return;
    replace(body, h("p", { tabindex: -1, role: "status" }, message));
    body.firstChild.focus();
  }
  const why = h("div.stack", null, h("p.muted", null, "Comparing…"));
  const missed = event
    ? event.kind === "miss" && event.outcome !== "settled"
    : answer?.id === whole?.answers[0].id;
  const isTeammates = viewer.caller && event && event.caller !== viewer.caller;
  const explains = missed && !isTeammates && (event || whole);
  title.textContent = whole?.intent ?? event?.intent ?? "Decision";
  replace(
    body,
    h(
      "p.hint",
      { id: "decision-line" },
      event ? eventLine(event, viewer) : answer && answerLine(answer, viewer),
    ),
    inputs ||
      h(
        "section",
        { id: "conversation", "aria-label": "Conversation" },
        request &&
          conversationView({
            params: request.params,
            answer,
            route: request.answers[0].route,
            marks: spansByText(request),
          }),
        !answer && h("p.absence", { id: "not-stored" }, absence(event, whole, viewer)),
      ),
    request?.marks.length > 0 && section("marks", "Masked and renamed", marksView(request, event)),
    explains && section("why", event ? "Why it missed" : "Why this decision last missed", why),
    section(
      "details",
      "Details",
      factsView(whole?.signature ?? signature, event, answer),
      rawViews(request, answer),
    ),
    whole && [othersView(whole, answer, viewer), deletion({ whole, answer, scope, onDeleted })],
  );
  if (explains) await explain(why, get, event);
}

/** `event` is the request that was chosen, if the page still lists it. */
export function showDecision({ decision: signature, scope, event: id, at, answer }, event, viewer) {
  const wanted = { signature, scope, event: id, at, answer };
  if (open?.key === JSON.stringify(wanted)) return;
  open?.controller.abort();
  const controller = new AbortController();
  open = { key: JSON.stringify(wanted), controller };
  title.textContent = event?.intent ?? "Decision";
  replace(body, h("p.muted", null, "Loading…"));
  if (dialog.open) byId("close-decision").focus();
  else dialog.showModal();
  load(wanted, event, viewer, controller.signal).catch((error) => {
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
