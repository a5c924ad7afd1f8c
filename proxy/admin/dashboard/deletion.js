// The delete buttons, which ask first: a deleted answer has to be paid for again.

import { call } from "./api.js";
import { h, replace } from "./dom.js";
import { count, plural } from "./format.js";
import { outdate } from "./liveness.js";

/** Promises a new call only when nothing is left that could serve the request. */
function aftermath(deleted, { left, inSession, withheld }) {
  if (!deleted) return "Nothing was deleted: it had already been deleted or replaced.";
  const rivals = [
    inSession && "another of its answers",
    withheld > 0 && `${plural(withheld, "answer")} that a teammate paid for`,
  ].filter(Boolean);
  const future = rivals.length
    ? `Such a request may still be served: the decision keeps ${rivals.join(" and ")}.`
    : `The next such request${left ? " in this session" : ""} goes to the upstream.`;
  return `Deleted ${plural(deleted, "answer")}. ${future}`;
}

/** What remains. It is asked for afresh, since answers may have come and gone while the panel was open. */
async function remains({ signature, answersWithheld }, scope, answer) {
  const exists = async (query) =>
    (await call("entries", { signature, scope, limit: 1, ...query })).entries.length > 0;
  const left = await exists({});
  const inSession = left && (await exists(answer && { scope: answer.scope, session: answer.session }));
  return { left, inSession, withheld: answersWithheld };
}

/** `answer` is the one on show, if any is. */
export function deletion({ whole, answer, scope, onDeleted }) {
  const section = h("section", { id: "deletion" });
  const total = whole.answers.length + whole.answersLeftOut;
  const button = (selector, text, click) => h(selector, { type: "button", click }, text);

  function offer(problem) {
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
    const keep = button("button", "Keep", () => offer().focus());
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
      const query = { scope, id: only?.id, miss: only?.missId };
      const { deleted } = await call(`entries/${whole.signature}`, query, { method: "DELETE" });
      outdate();
      onDeleted(aftermath(deleted, await remains(whole, scope, only)));
    } catch (error) {
      offer(error.message).focus();
    }
  }

  offer();
  return section;
}
