// The delete button, which asks first: a deleted answer has to be paid for again.

import { call } from "./api.js";
import { h, replace } from "./dom.js";
import { plural } from "./format.js";

export function deletion({ signature, scope, answers, onDeleted }) {
  const section = h("section", { id: "deletion" });
  const button = (selector, text, click) => h(selector, { type: "button", click }, text);

  function offer(problem) {
    const start = button("button.danger", "Delete entry", confirm);
    replace(section, problem && h("p.notice", { role: "alert" }, problem), start);
    return start;
  }

  function confirm() {
    const keep = button("button", "Keep", () => offer().focus());
    const question = `Delete the params and ${plural(answers, "stored answer")}? The next such request is paid for again. The ledger keeps its events.`;
    replace(
      section,
      h("p", null, question),
      h("div.row", null, keep, button("button.danger.primary", "Delete", remove)),
    );
    keep.focus();
  }

  async function remove() {
    replace(section, h("p.muted", null, "Deleting…"));
    try {
      onDeleted((await call(`entries/${signature}`, { scope }, { method: "DELETE" })).deleted);
    } catch (error) {
      offer(error.message).focus();
    }
  }

  offer();
  return section;
}
