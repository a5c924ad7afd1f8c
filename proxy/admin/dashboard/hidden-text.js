// Shows the text that a mask or a rename kept out of a decision.

import { h } from "./dom.js";
import { showMoreList } from "./long-text.js";

const CONTEXT_CHARACTERS = 40;
const VERBS = { mask: "masked", rename: "renamed" };

const unescapePointerStep = (step) => step.replaceAll("~1", "/").replaceAll("~0", "~");
const valueAt = (params, path) =>
  path
    .split("/")
    .slice(1)
    .reduce((value, step) => value?.[unescapePointerStep(step)], params);

/** Gives each mark its string. The proxy counts characters, and JavaScript counts UTF-16 units. */
function locateMarks({ params, marks }) {
  return [...Map.groupBy(marks, (mark) => mark.path)].flatMap(([path, own]) => {
    const text = String(valueAt(params, path));
    const pairs = [...text.matchAll(/[\u{10000}-\u{10FFFF}]/gu)].map(({ index }, before) => index - before);
    const units = (characters) => characters + pairs.filter((at) => at < characters).length;
    return own.map((mark) => ({ ...mark, text, start: units(mark.start), end: units(mark.end) }));
  });
}

/** Groups the marks by their text, for the conversation, which does not know its texts' paths. */
export function hiddenSpans(request) {
  const spans = locateMarks(request).map((mark) => ({
    ...mark,
    title: `${VERBS[mark.kind]} by ${mark.preset ? `the preset ${mark.preset}` : mark.pattern}`,
  }));
  return Map.groupBy(
    spans.toSorted((a, b) => a.start - b.start),
    (span) => span.text,
  );
}

function markView({ text, start, end, path }) {
  const [from, to] = [Math.max(0, start - CONTEXT_CHARACTERS), end + CONTEXT_CHARACTERS];
  const excerpt = [text.slice(from, start), h("mark", null, text.slice(start, end)), text.slice(end, to)];
  return h("pre", { title: path }, from > 0 && "…", excerpt, to < text.length && "…");
}

const ruleName = ({ preset, pattern }) =>
  preset ? h("span", null, "by the preset ", h("code", null, preset)) : h("code", null, pattern);

export function marksView(request, event) {
  const byRule = Map.groupBy(
    locateMarks(request),
    ({ kind, preset, pattern }) => `${kind} ${preset ?? pattern}`,
  );
  const rule = (marks) =>
    h(
      "div.difference",
      null,
      h("p", null, h("span.badge", null, VERBS[marks[0].kind]), ruleName(marks[0])),
      showMoreList(marks, markView),
    );
  return [
    h(
      "p.muted",
      null,
      "The marked text is no part of the decision. It is shown as the paid request had it",
      event?.masked || event?.renamed ? "; this hit had other text there." : ".",
      event?.renamed && " In the answer, this hit received its own names in place of the stored ones.",
    ),
    [...byRule.values()].map(rule),
  ];
}
