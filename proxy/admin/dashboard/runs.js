// Draws the Runs view: the list of runs, one run as its conversations, and two runs side by side.

import { go, link, viewLink } from "./address.js";
import { fetchJson } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { differencesView } from "./explanation.js";
import {
  UNITS,
  count,
  duration,
  hasKnownSum,
  hasUnknownCalls,
  numberView,
  plural,
  requestCount,
  sumView,
  timeView,
} from "./format.js";
import {
  answerSummary,
  callBadges,
  callCost,
  callLink,
  callUsageCells,
  runPath,
  shellCommand,
  sortByConversation,
} from "./run-call.js";
import { emptyNote, joinWithDots, table, userText } from "./widgets.js";

const PAGE_RUNS = 50;
const PAGE_CALLS = 200;
const MOST_COMPARED_CALLS = 50;
const RUN_COLUMNS = [
  ["Started", ".time.muted"],
  ["Status", ".outcome"],
  ["Run", ".name"],
  ["Hits", ".number.hits"],
  ["Spent", ".number.spent"],
  ["Saved", ".number.saved"],
];
const CALL_COLUMNS = [
  ["Turn", ".time.muted"],
  ["Result", ".outcome"],
  ["What it did", ".name"],
  ["Tokens", ".number.tokens"],
  ["Cost", ".number"],
];

const container = byId("runs");
let drawnKey = null;

/** Fetches the `list` of runs, the `run` that is shown, and the `earlier` one and their `diff` if compared. */
export async function fetchRuns({ show, compare, after }, signal) {
  const get = (path, query = {}) => fetchJson(path, query, { signal });
  const [list, run, earlier, diff] = await Promise.all([
    get("runs", { limit: PAGE_RUNS, after: !show && after }),
    show && get(runPath(show)),
    show && compare && get(runPath(compare)),
    show && compare && get(`${runPath(compare)}/diff/${encodeURIComponent(show)}`),
  ]);
  // A run starts, fails a call and ends without an event in the ledger, so nothing else tells of those.
  const isOpen = !show || (run.command.length > 0 && run.endedAt === null);
  return { list, run, earlier, diff, after, isOpen };
}

const runLink = (run, more) => viewLink("runs", { show: run.id, ...more });
const card = (heading, controls, ...content) =>
  h("section.card", null, h("header", null, heading, controls), content);
const heading = (...text) => h("h2", { tabindex: -1 }, text);

function statusBadge({ command, exitStatus }) {
  if (exitStatus === null) return command.length > 0 && h("span.badge", null, "not ended");
  return h(exitStatus ? "span.badge.bad" : "span.badge", null, `exit ${exitStatus}`);
}

/** Shows what a run "spent" or "saved": in dollars, or in tokens where only those are known. */
function runAmount(run, side) {
  const hasOnlyTokens =
    !hasKnownSum(run, UNITS.usd) && !hasKnownSum(run, UNITS.list) && hasUnknownCalls(run, UNITS.usd);
  return hasOnlyTokens && hasKnownSum(run, UNITS.tokens)
    ? [sumView(run, UNITS.tokens, side), " tokens"]
    : sumView(run, UNITS.usd, side);
}

function listView({ list: { runs, next }, after }) {
  const row = (run) => ({
    key: run.id,
    cells: [
      timeView(run.startedAt),
      statusBadge(run),
      [
        h("a", { href: runLink(run) }, userText(run.name)),
        h("p.excerpt.muted", null, userText(shellCommand(run.command))),
      ],
      [numberView(run.hits), " of ", numberView(requestCount(run))],
      ...["spent", "saved"].map((side) => runAmount(run, side)),
    ],
  });
  const [start, label] = ["runic run -- COMMAND", "X-Runic-Run"].map((text) => h("code", null, text));
  const pages = [
    after && h("a.button", { href: link({ after: null }) }, "Newest"),
    next && h("a.button", { href: link({ after: next }) }, "Older"),
  ];
  return card(
    heading("Runs"),
    null,
    runs.length
      ? table(RUN_COLUMNS, runs.map(row))
      : emptyNote("No runs yet. Start one with ", start, ", or send ", label, "."),
    (after || next) && h("div.pager", null, h("span"), pages),
  );
}

function runLine(run) {
  return joinWithDots([
    timeView(run.startedAt),
    run.endedAt !== null && `took ${duration(run.endedAt - run.startedAt)}`,
    plural(run.hits, "hit"),
    plural(run.misses, "miss", "misses"),
    ...["spent", "saved"].map((side) => [`${side} `, runAmount(run, side)]),
  ]);
}

function comparisonChooser(run, { runs }) {
  const others = runs.filter(({ id }) => id !== run.id);
  const isRerun = (other) =>
    other.startedAt <= run.startedAt && String(other.command) === String(run.command);
  const before = run.command.length > 0 && others.find(isRerun);
  const option = (other) =>
    h("option", { value: other.id }, `${other.name}, ${timeView(other.startedAt).textContent}`);
  const change = ({ target }) => go({ compare: target.value, after: null });
  return h(
    "div.row",
    null,
    before && h("a.button", { href: runLink(run, { compare: before.id }) }, "Compare with the run before"),
    others.length > 0 &&
      h(
        "select",
        { "aria-label": "Compare with", change },
        h("option", { value: "" }, "Compare with…"),
        others.map(option),
      ),
  );
}

function conversationCard(run, calls, all) {
  const [first] = all;
  const row = (one) => {
    // An agent's question is the same for many turns, so it is shown only where it changes.
    const isNewQuestion = one.preview && one.preview !== (run.calls[one.previous - 1] ?? first).preview;
    const labels = [
      `call ${one.n}`,
      one.model,
      one.upstream !== "default" && `via ${one.upstream}`,
      one.retried && "retried",
    ];
    const did = [
      isNewQuestion && h("p.excerpt.muted", null, userText(one.preview)),
      h("a", { href: callLink(run, one) }, answerSummary(one)),
      h("small", null, joinWithDots(labels)),
    ];
    return { key: one.n, cells: [`Turn ${one.turn}`, callBadges(one), did, ...callUsageCells(one)] };
  };
  const hits = all.filter(({ kind }) => kind === "hit").length;
  return h(
    "section.card.conversation",
    { "data-key": first.conversation },
    h(
      "header",
      null,
      h("h3.excerpt", null, `${first.conversation}. `, userText(first.preview ?? "No text to show")),
      h("p.hint", null, `${plural(all.length, "call")}, ${plural(hits, "hit")}`),
    ),
    table(CALL_COLUMNS, calls.map(row)),
  );
}

function runView({ run, list, after }) {
  const from = Math.max(0, parseInt(after) || 0);
  const byConversation = (calls) => Map.groupBy(calls, (one) => one.conversation);
  const [whole, page] = [run.calls, sortByConversation(run).slice(from, from + PAGE_CALLS)].map(
    byConversation,
  );
  const turn = (name, to) => h("a.button", { href: link({ after: String(to) }) }, name);
  const last = Math.min(from + PAGE_CALLS, run.calls.length);
  return [
    card(
      heading("Run ", userText(run.name), " ", statusBadge(run)),
      comparisonChooser(run, list),
      run.command.length > 0 && h("pre", null, shellCommand(run.command)),
      h("p.hint", null, runLine(run)),
      run.calls.length === 0 && emptyNote("This run made no model call."),
    ),
    [...page].map(([number, calls]) => conversationCard(run, calls, whole.get(number))),
    run.calls.length > PAGE_CALLS &&
      h(
        "div.pager",
        null,
        h("span.muted", null, `Calls ${count(from + 1)}–${count(last)} of ${count(run.calls.length)}`),
        from > 0 && turn("Previous", Math.max(0, from - PAGE_CALLS)),
        last < run.calls.length && turn("Next", last),
      ),
  ];
}

/** Shows what one run did from a parting on. `rest` is null if it has no such conversation. */
function laterCallsView(run, rest) {
  const calls = (rest?.calls ?? []).map((n) => run.calls[n - 1]).filter(Boolean);
  const item = (one) =>
    h(
      "li",
      null,
      h("a.excerpt", { href: callLink(run, one) }, answerSummary(one)),
      h("p.hint", null, `Turn ${one.turn} `, callBadges(one), " ", callCost(one)),
    );
  const hidden = calls.length - MOST_COMPARED_CALLS;
  return h(
    "div.stack",
    null,
    h(
      "h4",
      null,
      userText(run.name),
      calls.length > 0 &&
        h(
          "span.hint",
          null,
          ` · ${plural(calls.length, "call")} from here, `,
          numberView(rest.tokens),
          " tokens",
        ),
    ),
    calls.length
      ? h("ol.lines", null, calls.slice(0, MOST_COMPARED_CALLS).map(item))
      : h("p.muted", null, "No such call."),
    hidden > 0 && h("p.hint", null, `And ${plural(hidden, "more call")}.`),
  );
}

function divergenceCard(parting, earlier, run) {
  const first = run.calls[parting.b - 1] ?? earlier.calls[parting.a - 1];
  const cause =
    parting.a === null || parting.b === null
      ? `only ${(parting.a === null ? run : earlier).name} made this call`
      : `the ${parting.cause} differed`;
  return h(
    "section.card.stack.parting",
    null,
    h("h3", null, first && `Turn ${first.turn}: `, h("bdi", null, cause)),
    first?.preview && h("p.excerpt.muted", null, userText(first.preview)),
    differencesView(parting, ["before", "after"]),
    parting.conclusion.length > 0 && h("p", null, parting.conclusion.join(" ")),
    h("div.sides", null, laterCallsView(earlier, parting.after.a), laterCallsView(run, parting.after.b)),
  );
}

function comparisonView({ run, earlier, diff: { partings, partingsLeftOut } }) {
  const side = (one, word) =>
    h(
      "div",
      null,
      h("h3", null, `${word}: `, h("a", { href: runLink(one) }, userText(one.name)), " ", statusBadge(one)),
      h("p.hint", null, runLine(one)),
    );
  return [
    card(
      heading("Where two runs parted"),
      null,
      h("div.sides", null, side(earlier, "Before"), side(run, "After")),
      partings.length === 0 && emptyNote("They made the same calls, and got the same answers."),
    ),
    partings.map((parting) => divergenceCard(parting, earlier, run)),
    partingsLeftOut > 0 &&
      h("p.hint", null, `And ${plural(partingsLeftOut, "more conversation")} that parted.`),
  ];
}

export function drawRuns(data) {
  const key = JSON.stringify([data.run?.id, data.earlier?.id, data.after]);
  const hadFocus = container.contains(document.activeElement);
  const view = data.diff ? comparisonView(data) : data.run ? runView(data) : listView(data);
  // A new key gives new elements, so that no control keeps its state or its listener from another run.
  patch(container, h("div.stack", { "data-key": key }, view));
  if (hadFocus && key !== drawnKey) container.querySelector("h2").focus({ preventScroll: true });
  drawnKey = key;
}
