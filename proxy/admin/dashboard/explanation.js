// Shows why a request missed, and how it differs from a stored entry if one is near.

import { address, link } from "./address.js";
import { adviceView, searchLimitNotes } from "./advice.js";
import { h } from "./dom.js";
import { codePoint, count, showInvisibles } from "./format.js";

const MAX_DIFFERENCES = 20;
const MAX_VALUE_CHARACTERS = 300;

const leftOutNote = (n) => n > 0 && h("p.muted", null, `And ${count(n)} more.`);

/** Shows an explanation's message, with a link on each signature that it names. */
function messageView(explanation) {
  const { message, nearest, partedAt, reason } = explanation;
  const linked = (piece, index) => {
    const decision = index % 2 && [partedAt, nearest].find((signature) => signature?.startsWith(piece));
    if (!decision) return piece;
    return h("a", { href: link({ decision, scope: address().scope }) }, h("code", null, piece));
  };
  const limits = ["new", "unknown"].includes(reason) && searchLimitNotes(explanation);
  return h("p", null, message.split(/\b([0-9a-f]{12})\b/).map(linked), limits);
}

const sideView = (kind, name, content) => h(`div.${kind}`, null, h("span.side", null, name), content);

/** Spells two differing texts so that the difference can be seen, even if they would look alike. */
function revealDifference(texts) {
  const lookAlike = texts[0].normalize("NFKC") === texts[1].normalize("NFKC");
  return texts.map((text) => showInvisibles(lookAlike ? text.replace(/[^\0-~]/gu, codePoint) : text));
}

const changeViews = ({ before, after, stored, sent }) =>
  revealDifference([stored, sent]).map((text) =>
    h("pre", null, before, text && h("mark", null, text), after),
  );

/** Shows both values as JSON, so that 1 and "1" can be told apart. */
function valueViews({ stored, sent }) {
  const texts = [stored, sent].map((value) => JSON.stringify(value) ?? "");
  return revealDifference(texts.map((text) => text.slice(0, MAX_VALUE_CHARACTERS))).map((text, index) =>
    text
      ? h("pre", null, h("mark", null, text), texts[index].length > MAX_VALUE_CHARACTERS && "…")
      : h("em.muted", null, "absent"),
  );
}

/** Shows each difference between two requests. `names` are those of the stored one and of the sent one. */
export function differencesView(
  { differences, differencesLeftOut = 0, edits = [], other = [] },
  names = ["stored", "sent"],
) {
  function view(title, values, { changes, changesLeftOut } = {}) {
    const pairs = changes?.length ? changes.map(changeViews) : [valueViews(values)];
    const sides = pairs.map(([stored, sent]) => [
      sideView("stored", names[0], stored),
      sideView("sent", names[1], sent),
    ]);
    return h(
      "div.difference",
      null,
      h("code", null, showInvisibles(title)),
      sides,
      leftOutNote(changesLeftOut),
    );
  }
  const editOf = ({ path }) => edits.find((edit) => edit.path === path);
  return [
    differences.slice(0, MAX_DIFFERENCES).map((found) => view(found.path || "params", found, editOf(found))),
    leftOutNote(differences.slice(MAX_DIFFERENCES).length + differencesLeftOut),
    other.map((found) => view(found.what, found)),
  ];
}

/** Of a later turn, `first` explains the miss at which its conversation parted from the stored one. */
export function explanationView(explanation, first) {
  const rule = explanation.rule ?? first?.rule;
  const compared = first || explanation;
  return [
    messageView(explanation),
    first && [h("h4", null, "Where the runs parted"), messageView(first)],
    compared.nearest && differencesView(compared),
    rule && h("div.stack", null, adviceView({ ...rule, example: null })),
  ];
}
