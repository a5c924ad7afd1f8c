// Shows the delete buttons, which ask first: a deleted answer has to be paid for again.

import { fetchJson, nullIfAbsent } from "./api.js";
import { h, replace } from "./dom.js";
import { count, plural } from "./format.js";
import { refreshNow } from "./polling.js";

/** Says what was deleted, and whether another stored answer can still serve the same request. */
function deletionMessage(deleted, { own, withheld, isUnderRules }) {
  if (!deleted) return "Nothing was deleted: it had already been deleted or replaced.";
  const left = [
    own > 0 && plural(own, "other answer"),
    withheld > 0 && `${plural(withheld, "answer")} that a teammate paid for`,
  ].filter(Boolean);
  const unless = isUnderRules ? ", unless its rules make it equal to another stored one" : "";
  const future = left.length
    ? `Such a request may still be served: it has ${left.join(" and ")}.`
    : `The next such request goes to the upstream${unless}.`;
  return `Deleted ${plural(deleted, "answer")}. ${future}`;
}

/** `answer` is the one on show, if any is. */
export function deletionView({ decision, answer, scope, isUnderRules, onDeleted }) {
  const section = h("section", { id: "deletion" });
  const path = `entries/${decision.signature}`;
  const total = decision.answers.length + decision.answersLeftOut;
  const button = (selector, text, click) => h(selector, { type: "button", click }, text);

  function showButtons(problem) {
    const everything = total > 1 ? `Delete all ${count(total)} answers` : "Delete the stored answer";
    const buttons = [
      answer && button("button.danger", "Delete this answer", () => confirm("this answer", answer)),
      (total > 1 || !answer) &&
        button("button.danger", everything, () => confirm(plural(total, "stored answer"))),
    ];
    replace(section, problem && h("p.notice", { role: "alert" }, problem), h("div.row", null, buttons));
    return section.querySelector("button");
  }

  function confirm(what, only) {
    const keep = button("button", "Keep", () => showButtons().focus());
    replace(
      section,
      h("p", null, `Delete ${what}, with the request's text? The ledger keeps its events.`),
      h(
        "div.row",
        null,
        keep,
        button("button.danger.primary", "Delete", () => remove(only)),
      ),
    );
    keep.focus();
  }

  async function remove(only) {
    replace(section, h("p.muted", null, "Deleting…"));
    try {
      // Asked afresh, since answers may have come and gone while the panel was open.
      const { own, withheld } =
        (await fetchJson(path, { scope, id: answer?.id }).catch(nullIfAbsent))?.alternatives ?? {};
      const { deleted } = await fetchJson(
        path,
        { scope, id: only?.id, miss: only?.missId },
        { method: "DELETE" },
      );
      refreshNow();
      onDeleted(deletionMessage(deleted, { own: only ? own : 0, withheld, isUnderRules }));
    } catch (error) {
      showButtons(error.message).focus();
    }
  }

  showButtons();
  return section;
}
