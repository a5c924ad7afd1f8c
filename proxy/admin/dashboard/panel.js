// Opens the side panel, and fills it with a request's conversation, why it missed, and its other answers.

import { SIGNATURE, address, go, link } from "./address.js";
import { fetchJson, nullIfAbsent, parseExactly } from "./api.js";
import { conversationView } from "./conversation.js";
import { deletionView } from "./deletion.js";
import { byId, h, replace } from "./dom.js";
import { explanationView } from "./explanation.js";
import { plural } from "./format.js";
import { hiddenSpans, marksView } from "./hidden-text.js";
import { codeDisclosure, prettyJson, showMoreList } from "./long-text.js";
import { answerLine, detailsView, eventLine, missingAnswerText } from "./request-details.js";
import { section } from "./widgets.js";

const [dialog, title, body] = ["decision", "decision-title", "decision-body"].map(byId);
/** What the panel shows, and the means to stop loading it. */
let open = null;

/** Fetches the event that the address names, which after a reload the list may no longer hold. */
async function fetchEvent({ signature, event: id, at }, signal) {
  if (!id || !/^\d{1,14}$/.test(at)) return null;
  const [since, until] = [0, 1].map((ms) => new Date(Number(at) + ms).toISOString());
  const { events } = await fetchJson(
    "ledger",
    { signature, since, until, view: "calls", preview: true, limit: 1000 },
    { signal },
  );
  return events.find((event) => event.id === id) ?? null;
}

/** Picks out the answer that an event received, or that the address names. Else the newest is shown. */
function answerChooser(event, id) {
  if (!event) return { query: { id }, picks: (answer) => !id || answer.id === id };
  const miss = event.missId ?? (event.kind === "miss" ? event.id : null);
  const { session } = event;
  // An imported answer has no miss.
  const picks = (answer) => answer.missId === miss && (miss !== null || answer.session === session);
  return { query: miss ? { miss } : { session }, picks };
}

/** Fetches the whole decision, the chosen answer, and the request that it was made for. Any may be null. */
async function fetchEntries(get, { query, picks }) {
  const decision = await get("entries").catch(nullIfAbsent);
  const listed = decision?.answers.find(picks) ?? null;
  // Under a mask or a rename, the requests of one decision differ in their text.
  const isEnough = listed
    ? listed === decision.answers[0] || !decision.marks.length
    : !decision?.answersLeftOut;
  const own = isEnough ? null : await get("entries", query).catch(nullIfAbsent);
  return { decision, answer: own?.answers.find(picks) ?? listed, request: own ?? decision };
}

/** Lists the inputs of an embeddings call that were stored one by one. */
async function inputsView(miss, signal) {
  const { entries, next } = await fetchJson("entries", { miss }, { signal });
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

function otherAnswersView(decision, shown, viewer) {
  const others = decision.answers.filter(({ id }) => id !== shown?.id);
  const row = (answer) => {
    const href = link({ decision: decision.signature, scope: answer.scope, answer: answer.id });
    return h("li", null, h("a", { href }, answerLine(answer, viewer)));
  };
  const total = decision.answers.length + decision.answersLeftOut - (shown ? 1 : 0);
  const heading = `${plural(total, shown ? "other answer" : "answer")} stored for this decision`;
  const rest =
    total > others.length && h("p.hint", null, `And ${plural(total - others.length, "older one")}.`);
  return total > 0 && section("others", heading, h("ul.lines", null, showMoreList(others, row)), rest);
}

export function rawViews(request, answer) {
  return [
    request?.params && codeDisclosure("All params as JSON", () => prettyJson(request.params)),
    answer?.body && codeDisclosure("Raw body", () => answer.body),
  ];
}

async function drawExplanation(into, get, event) {
  try {
    const explanation = await get("explain", { miss: event?.id });
    const { partedAt } = explanation;
    const first = partedAt && (await get("explain", {}, partedAt).catch(nullIfAbsent));
    replace(into, explanationView(explanation, first));
  } catch (error) {
    replace(into, h("p.muted", null, error.message));
  }
}

async function loadRequest(wanted, listedEvent, viewer, signal) {
  const { signature, scope } = wanted;
  // The signature comes from the URL, and goes into the path of a delete.
  if (!SIGNATURE.test(signature)) throw new Error("This page's address has no valid signature.");
  const get = (route, query, of = signature) =>
    fetchJson(`${route}/${of}`, { scope, ...query }, { signal, parse: parseExactly });
  const event = listedEvent ?? (await fetchEvent(wanted, signal));
  const choice = answerChooser(event, wanted.answer);
  const { decision, answer, request } = await fetchEntries(get, choice);
  const mayHaveInputs = !decision && event?.route === "embeddings" && choice.query.miss;
  const inputs = mayHaveInputs && (await inputsView(choice.query.miss, signal));

  function onDeleted(message) {
    if (signal.aborted) return;
    replace(body, h("p", { tabindex: -1, role: "status" }, message));
    body.firstChild.focus();
  }
  const why = h("div.stack", null, h("p.muted", null, "Comparing…"));
  const missed = event ? event.kind === "miss" : answer?.id === decision?.answers[0].id;
  const isTeammates = viewer.caller && event && event.caller !== viewer.caller;
  const isUnderRules = event?.masked || event?.renamed || request?.marks.length > 0;
  const explains = missed && !isTeammates && (event || decision);
  title.textContent = decision?.intent ?? event?.intent ?? "Decision";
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
            hidden: hiddenSpans(request),
            found: event?.match?.text,
          }),
        !answer && h("p.absence", { id: "not-stored" }, missingAnswerText(event, decision, viewer)),
      ),
    request?.marks.length > 0 && section("marks", "Masked and renamed", marksView(request, event)),
    explains && section("why", event ? "Why it missed" : "Why this decision last missed", why),
    section(
      "details",
      "Details",
      detailsView(decision?.signature ?? signature, event, answer),
      rawViews(request, answer),
    ),
    decision && [
      otherAnswersView(decision, answer, viewer),
      deletionView({ decision, answer, scope, isUnderRules, onDeleted }),
    ],
  );
  const found = body.querySelector(event?.match?.in === "answer" ? ".answer mark.found" : "mark.found");
  found?.scrollIntoView({ block: "center" });
  if (explains) await drawExplanation(why, get, event);
}

/** Opens the panel on `wanted`, unless it shows that already. `fill(body, signal)` loads its content. */
export function openPanel(wanted, heading, fill) {
  if (open?.key === JSON.stringify(wanted)) return;
  open?.controller.abort();
  const controller = new AbortController();
  open = { key: JSON.stringify(wanted), controller };
  title.textContent = heading;
  replace(body, h("p.muted", null, "Loading…"));
  if (dialog.open) byId("close-decision").focus();
  else dialog.showModal();
  fill(body, controller.signal).catch((error) => {
    if (!controller.signal.aborted) replace(body, h("p.notice", { role: "alert" }, error.message));
  });
}

/** `event` is the request that was chosen, if the page still lists it. */
export function showRequestPanel({ decision: signature, scope, event: id, at, answer }, event, viewer) {
  const wanted = { signature, scope, event: id, at, answer };
  openPanel(wanted, event?.intent ?? "Decision", (_, signal) => loadRequest(wanted, event, viewer, signal));
}

export function closePanel() {
  open?.controller.abort();
  open = null;
  dialog.close();
  replace(body);
}

byId("close-decision").addEventListener("click", () => dialog.close());
// `open` is still set if the user closed it, and not the address.
dialog.addEventListener(
  "close",
  () => open && !dialog.open && (address().decision || address().call) && go({}),
);
dialog.addEventListener("pointerdown", ({ clientX }) => {
  if (clientX < dialog.getBoundingClientRect().left) dialog.close();
});
