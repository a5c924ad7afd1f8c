// Shows one call of a run: in a row, and in the panel, with the command that forks the run there.

import { link } from "./address.js";
import { fetchJson, parseExactly } from "./api.js";
import { conversationView } from "./conversation.js";
import { h, replace } from "./dom.js";
import { timeView } from "./format.js";
import { eventBadges, usageCells } from "./outcomes.js";
import { closePanel, openPanel, rawViews } from "./panel.js";
import { copyableCode, joinWithDots, section, userText } from "./widgets.js";

export const runPath = (name) => `runs/${encodeURIComponent(name)}`;
export const callLink = (run, { n }) => link({ of: run.id, call: n });

/** A run's calls with each conversation's together, since parallel ones arrive interleaved. */
export const sortByConversation = (run) =>
  run.calls.toSorted((a, b) => a.conversation - b.conversation || a.n - b.n);

export const callBadges = (one) =>
  one.kind === "failed"
    ? h("span.badge.bad", null, one.status)
    : eventBadges({ ...one, outcome: one.kind === "hit" ? null : one.outcome });

export function callUsageCells(one) {
  if (one.kind === "failed") return [null, null];
  const listPriceKnown = one.listPriceUsd !== null;
  return usageCells({
    ...one,
    tokensSpent: one.tokens,
    usageKnown: one.tokens > 0 || one.costKnown,
    listPriceKnown,
  });
}

/** Shows a call's cost outside a table, where no heading says what is unknown. */
export function callCost(one) {
  const [, cost] = callUsageCells(one);
  return cost && [!one.costKnown && one.listPriceUsd === null && "cost ", cost];
}

export function answerSummary({ answerPreview, erased, kind, route }) {
  if (answerPreview) return userText(answerPreview);
  return h(
    "span.muted",
    null,
    erased ? "Its text was erased" : kind === "failed" ? "No answer" : `A call to ${route}`,
  );
}

/** Quotes a word for a POSIX shell. Control characters are escaped, since a terminal would act on them. */
function quoteForShell(word) {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (!/[\p{Cc}\p{Bidi_Control}]/u.test(word)) return `'${word.replaceAll("'", "'\\''")}'`;
  const octal = (letter) =>
    [...new TextEncoder().encode(letter)].map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  return `$'${word.replace(/[\p{Cc}\p{Bidi_Control}'\\!]/gu, octal)}'`;
}

export const shellCommand = (words) => words.map(quoteForShell).join(" ");

function forkView({ id, command, options }, { forkAt }) {
  if (command.length === 0 || !forkAt) return null;
  const fork = ["--fork", String(forkAt), "--session", `fork-${id.slice(-6)}-${forkAt}`];
  const hint =
    "Run it in the same folder. The calls before this one are served as they were, and the rest are paid for " +
    "afresh. Nothing is replaced, and the same command replays the fork for free.";
  const words = ["runic", "run", ...(options.flags ?? []), ...fork, "--", ...command];
  return section(
    "fork",
    "Fork the run here",
    copyableCode(shellCommand(words), "command"),
    h("p.hint", null, hint),
  );
}

function neighbourLinks(run, one) {
  const calls = sortByConversation(run);
  const at = calls.indexOf(one);
  const button = (word, other) =>
    other &&
    h(
      "a.button",
      { href: callLink(run, other), rel: word.slice(0, 4).toLowerCase() },
      `${word} ${other.conversation === one.conversation ? "turn" : "conversation"}`,
    );
  return h(
    "nav.row",
    { "aria-label": "Turns" },
    button("Previous", calls[at - 1]),
    button("Next", calls[at + 1]),
  );
}

function requestLink({ signature, scope, eventId, timestamp, kind }) {
  const href = link({ decision: signature, scope, event: eventId, at: timestamp });
  return (
    eventId && h("p", null, h("a", { href }, kind === "hit" ? "See the stored answer" : "See why it missed"))
  );
}

/** Opens the call that the address names, of one of the runs that are on show. */
export function showCallPanel({ of: runId, call: n }, { run: shown, earlier }) {
  const run = [shown, earlier].find((each) => each?.id === runId);
  const one = run?.calls[n - 1];
  if (!one) return closePanel();
  // The link that was followed is replaced, so its like in the next call takes the focus.
  const direction = document.activeElement?.rel;
  openPanel({ runId, n }, `Turn ${one.turn} of conversation ${one.conversation}`, async (body, signal) => {
    const step = await fetchJson(`${runPath(run.id)}/steps/${one.step}`, {}, { signal, parse: parseExactly });
    const [tokens] = callUsageCells(one);
    const facts = [
      `call ${one.n} of ${run.name}`,
      timeView(one.timestamp),
      one.model,
      tokens && [tokens, " tokens"],
      callCost(one),
    ];
    const answer = step.body === null ? null : step;
    const isSplitBatch = step.route === "embeddings" && step.contentType === null;
    const absence = step.erased
      ? "This call's text was erased."
      : isSplitBatch && "A batch of inputs, each stored by itself. Search for one to read it.";
    replace(
      body,
      h("p.hint", { id: "decision-line" }, callBadges(one), " ", joinWithDots(facts)),
      neighbourLinks(run, one),
      absence
        ? h("p.absence", null, absence)
        : h(
            "section",
            { id: "conversation" },
            conversationView({ params: step.params, answer, route: step.route, isRunTurn: true }),
          ),
      forkView(run, one),
      section("details", "Details", requestLink(one), rawViews(step, answer)),
    );
    if (direction) body.querySelector(`a[rel="${direction}"]`)?.focus({ preventScroll: true });
  });
}
