// Why a request missed: how it differs from the nearest stored entry.

import { h } from "./dom.js";
import { caveats } from "./extent.js";
import { count } from "./format.js";
import { link } from "./view.js";

const MAX_DIFFERENCES = 20;
const CONTEXT_CHARACTERS = 60;
const MAX_MARKED_CHARACTERS = 600;

const isWordCharacter = (character) => /[\p{L}\p{N}\p{Cs}]/u.test(character ?? "");

/** The lengths of what both texts start and end with, in whole words so that the mark reads well. */
function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < most && a[head] === b[head]) head++;
  while (tail < most - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  for (let n = 0; n < CONTEXT_CHARACTERS && isWordCharacter(a[head - 1]); n++) head--;
  for (let n = 0; n < CONTEXT_CHARACTERS && isWordCharacter(a[a.length - tail]); n++) tail--;
  return [head, tail];
}

function excerpt(text, [head, tail]) {
  const end = text.length - tail;
  const middle = text.slice(head, Math.min(end, head + MAX_MARKED_CHARACTERS));
  return [
    head > CONTEXT_CHARACTERS && "…",
    text.slice(Math.max(0, head - CONTEXT_CHARACTERS), head),
    middle && h("mark", null, middle, end - head > middle.length && "…"),
    text.slice(end, end + CONTEXT_CHARACTERS),
    tail > CONTEXT_CHARACTERS && "…",
  ];
}

function difference(title, { stored, sent }) {
  // As JSON, so that 1 and "1", or a space and a line end, can be told apart.
  const [before, after] = [stored, sent].map((value) => JSON.stringify(value));
  const ends = sharedEnds(before ?? "", after ?? "");
  const side = (name, text) =>
    h(
      `div.${name}`,
      null,
      h("span.side", null, name),
      text ? h("pre", null, excerpt(text, ends)) : h("em.muted", null, "absent"),
    );
  return h("div.difference", null, h("code", null, title), side("stored", before), side("sent", after));
}

export function explanationView(
  { nearest, differences, differencesLeftOut, other, ...search },
  signature,
  scope,
) {
  const extent = caveats(search);
  if (!nearest)
    return h("p.muted", null, "There is no earlier entry of this intent to compare it with.", extent);
  const entry =
    nearest === signature
      ? "an earlier entry of the same decision"
      : [
          "the nearest earlier entry, ",
          h("a", { href: link({ decision: nearest, scope }) }, h("code", null, nearest.slice(0, 12))),
        ];
  const rest = differences.slice(MAX_DIFFERENCES).length + differencesLeftOut;
  return [
    h("p.muted", null, "Compared with ", entry, ".", extent),
    differences.slice(0, MAX_DIFFERENCES).map((found) => difference(found.path || "params", found)),
    rest > 0 && h("p.muted", null, `And ${count(rest)} more.`),
    other.map((found) => difference(found.what, found)),
  ];
}
