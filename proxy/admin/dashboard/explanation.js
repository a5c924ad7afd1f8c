// Why a request missed, and how it differs from a stored entry if one is near.

import { adviceView } from "./advice.js";
import { h } from "./dom.js";
import { caveats } from "./extent.js";
import { count } from "./format.js";
import { link, view } from "./view.js";

const MAX_DIFFERENCES = 20;
const MAX_VALUE_CHARACTERS = 300;

const more = (n) => n > 0 && h("p.muted", null, `And ${count(n)} more.`);

/** Its message, in which the signatures of the entries that it speaks of lead to them. */
function told(explanation) {
  const { message, nearest, partedAt, reason } = explanation;
  const linked = (piece, index) => {
    const decision = index % 2 && [partedAt, nearest].find((signature) => signature?.startsWith(piece));
    if (!decision) return piece;
    return h("a", { href: link({ decision, scope: view().scope }) }, h("code", null, piece));
  };
  const limits = ["new", "unknown"].includes(reason) && caveats(explanation);
  return h("p", null, message.split(/\b([0-9a-f]{12})\b/).map(linked), limits);
}

const side = (name, content) => h(`div.${name}`, null, h("span.side", null, name), content);

/** A change of white space alone could not be seen. */
const visible = (text) => (text.trim() ? text : JSON.stringify(text).slice(1, -1).replaceAll(" ", "␣"));

function changeView({ before, after, ...texts }) {
  const line = (name) => h("pre", null, before, texts[name] && h("mark", null, visible(texts[name])), after);
  return ["stored", "sent"].map((name) => side(name, line(name)));
}

/** As JSON, so that 1 and "1" can be told apart. */
function valueView(value) {
  const text = JSON.stringify(value);
  if (text === undefined) return h("em.muted", null, "absent");
  const cut = text.length > MAX_VALUE_CHARACTERS;
  return h("pre", null, h("mark", null, text.slice(0, MAX_VALUE_CHARACTERS)), cut && "…");
}

function difference(title, values, { changes, changesLeftOut } = {}) {
  const sides = changes?.length
    ? changes.map(changeView)
    : ["stored", "sent"].map((name) => side(name, valueView(values[name])));
  return h("div.difference", null, h("code", null, title), sides, more(changesLeftOut));
}

function comparison({ nearest, differences, differencesLeftOut, edits, other }) {
  const editOf = ({ path }) => edits.find((edit) => edit.path === path);
  return (
    nearest && [
      differences
        .slice(0, MAX_DIFFERENCES)
        .map((found) => difference(found.path || "params", found, editOf(found))),
      more(differences.slice(MAX_DIFFERENCES).length + differencesLeftOut),
      other.map((found) => difference(found.what, found)),
    ]
  );
}

/** Of a later turn, `first` explains the miss at which its conversation parted from the stored one. */
export function explanationView(explanation, first) {
  const rule = explanation.rule ?? first?.rule;
  return [
    told(explanation),
    first && [h("h4", null, "Where the runs parted"), told(first)],
    comparison(first || explanation),
    rule && h("div.stack", null, adviceView({ ...rule, example: null })),
  ];
}
