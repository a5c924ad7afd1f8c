// What a search of the stored entries did not cover.

import { count } from "./format.js";

export const caveats = ({ searched, stoppedEarly, paramsMissing }) => [
  stoppedEarly && ` The search stopped after the newest ${count(searched)} entries.`,
  paramsMissing && " Entries that were stored without their params cannot be compared.",
];
