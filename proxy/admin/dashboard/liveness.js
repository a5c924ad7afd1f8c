// Says whether the page is up to date, and why not.

import { byId, patch, say } from "./dom.js";

const PATIENCE_MS = 4000;

const pauses = new Set();
let problem = null;

function draw() {
  const [reason] = pauses;
  say(byId("problem"), problem);
  patch(byId("liveness"), problem ? "Not live" : reason ? `Paused while ${reason}` : "Live");
  byId("liveness").classList.toggle("paused", Boolean(problem || reason));
  document.body.classList.toggle("offline", Boolean(problem));
}

export function pause(reason, holds) {
  if (holds) pauses.add(reason);
  else pauses.delete(reason);
  draw();
}

/** Null when all is well. */
export function setProblem(message) {
  problem = message;
  draw();
}

/** Tells the page of a change that leaves no event in the ledger. */
export const outdate = () => dispatchEvent(new Event("outdated"));

/** A proxy that hangs sends no error, so a long wait is itself the problem. */
export async function watched(promise) {
  const timer = setTimeout(
    () => setProblem("Runic is not answering. The figures may be out of date."),
    PATIENCE_MS,
  );
  try {
    return await promise;
  } finally {
    clearTimeout(timer);
  }
}

/** A selection holds the figures still, so that they can be copied: but only one that the user can see. */
export function isSelecting() {
  const selection = getSelection();
  const isOfText = String(selection).trim() !== "" && selection.containsNode(byId("report"), true);
  const onScreen = ({ top, bottom, width }) => width > 0 && bottom > 0 && top < innerHeight;
  const holds = isOfText && [...selection.getRangeAt(0).getClientRects()].some(onScreen);
  pause("text is selected", holds);
  return holds;
}

document.addEventListener("selectionchange", isSelecting);
