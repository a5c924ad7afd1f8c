// Repeats a step without being a load on the proxy.

const LEAST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 30_000;
/** A slow step is repeated less often, so that an open page keeps the store busy a tenth of the time at most. */
const PAUSE_PER_STEP_TIME = 9;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function pauseAfter(started) {
  const pauseMs = (performance.now() - started) * PAUSE_PER_STEP_TIME;
  return Math.min(Math.max(pauseMs, LEAST_PAUSE_MS), LONGEST_PAUSE_MS);
}

async function visible(signal) {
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
    await sleep(pauseAfter(started));
    await visible(signal);
  }
}
