// Repeats the page's refresh without loading the proxy, and says whether the page is up to date.

import { byId, patch, showMessage } from "./dom.js";

const SLOW_REPLY_MS = 4000;
const LEAST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 30_000;
/** A slow step is repeated less often, so that an open page keeps the store busy a tenth of the time at most. */
const PAUSE_PER_STEP_TIME = 9;

const pauseReasons = new Set();
let problem = null;
let endSleep = () => {};

export function pauseAfter(started) {
  const pauseMs = (performance.now() - started) * PAUSE_PER_STEP_TIME;
  return Math.min(Math.max(pauseMs, LEAST_PAUSE_MS), LONGEST_PAUSE_MS);
}

const sleep = (ms) => new Promise((resolve) => setTimeout((endSleep = resolve), ms));

async function untilVisible(signal) {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true, signal }),
    );
  }
}

/** Runs the step now, and again while the tab is visible, until the signal aborts. Steps never overlap. */
export async function poll(step, signal) {
  while (!signal.aborted) {
    const started = performance.now();
    await step();
    if (!signal.aborted) await sleep(pauseAfter(started));
    await untilVisible(signal);
  }
}

/** Makes the page fetch its view again at once, after a change that leaves no event in the ledger. */
export function refreshNow() {
  dispatchEvent(new Event("outdated"));
  endSleep();
}

function drawStatus() {
  const [reason] = pauseReasons;
  showMessage(byId("problem"), problem);
  patch(byId("liveness"), problem ? "Not live" : reason ? `Paused while ${reason}` : "Live");
  byId("liveness").classList.toggle("paused", Boolean(problem || reason));
  document.body.classList.toggle("offline", Boolean(problem));
}

export function setPaused(reason, isPaused) {
  if (isPaused) pauseReasons.add(reason);
  else pauseReasons.delete(reason);
  drawStatus();
}

/** Shows why the page is not live. Null clears it. */
export function setProblem(message) {
  problem = message;
  drawStatus();
}

/** Awaits a call, and reports a problem if it takes long: a proxy that hangs sends no error. */
export async function warnIfSlow(promise) {
  const timer = setTimeout(
    () => setProblem("Runic is not answering. The figures may be out of date."),
    SLOW_REPLY_MS,
  );
  try {
    return await promise;
  } finally {
    clearTimeout(timer);
  }
}

/** Says whether the user has selected text on the screen, which holds the figures still for copying. */
export function isSelecting() {
  const selection = getSelection();
  const isOfText = String(selection).trim() !== "" && selection.containsNode(byId("report"), true);
  const onScreen = ({ top, bottom, width }) => width > 0 && bottom > 0 && top < innerHeight;
  const holds = isOfText && [...selection.getRangeAt(0).getClientRects()].some(onScreen);
  setPaused("text is selected", holds);
  return holds;
}

document.addEventListener("selectionchange", isSelecting);
