// Keeps the page in step with the URL, the credential and the ledger.

import { askForCredential, drawViewer, watchCredential } from "./access.js";
import { ApiError, call } from "./api.js";
import { drawBreakdowns } from "./breakdowns.js";
import { drawChart } from "./chart.js";
import { drawFilters, drawUnits, unitFor } from "./controls.js";
import { closeDecision, showDecision } from "./decision.js";
import { byId } from "./dom.js";
import { drawFailures, forgetFailures } from "./failures.js";
import { drawBudget, drawFigures } from "./figures.js";
import { isSelecting, pause, setProblem, watched } from "./liveness.js";
import { poll } from "./polling.js";
import { drawRange } from "./range.js";
import { followSuggestions, forgetSuggestions } from "./reach.js";
import { drawRecent, shownEvent } from "./recent.js";
import { fetchPulse, fetchReport } from "./report.js";
import { drawPager, drawViews } from "./requests.js";
import { fetchRequests } from "./search.js";
import { filters, selection, view } from "./view.js";
import { drawWaste } from "./waste.js";
import { drawProgress, drawWelcome } from "./welcome.js";

/** A range such as "24 hours" moves on even when no request arrives. */
const REFRESH_IDLE_MS = 60_000;
/** A search that went through more requests than this is repeated only when the user asks. */
const MOST_SEARCHED_AGAIN = 1000;

/** The view that is being followed, with its latest report and the means to stop. */
let following = null;

const wanted = () => ({ query: filters(), chosen: selection() });
const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function showScreens(...ids) {
  for (const screen of ["sign-in", "welcome", "dashboard"]) byId(screen).hidden = !ids.includes(screen);
  byId("liveness").hidden = !ids.includes("dashboard");
}

function drawOverview(report, isNewView) {
  const { totals, groups, bypassed } = report;
  const unit = unitFor(report);
  drawUnits(unit);
  drawFigures(totals, unit);
  drawChart(totals, unit);
  drawBreakdowns(groups, unit, isNewView);
  drawWaste(groups.outcome, bypassed, totals, unit);
}

function drawDecision({ viewer }) {
  if (view().decision) showDecision(view(), shownEvent(view().event), viewer);
  else closeDecision();
}

function draw(state, report) {
  const isNewView = !state.report;
  state.report = report;
  if (!state.chosen) drawOverview(report, isNewView);
  drawRecent(report, isNewView);
  drawPager(state.chosen && report);
  if (isNewView) {
    byId("report").hidden = false;
    byId("report").ariaBusy = "false";
    showScreens(...state.screens);
    drawDecision(state);
  }
}

function fetchView(state, signal) {
  const { query, chosen, report } = state;
  if (!chosen) return watched(fetchReport(query, signal));
  // What a first search has found is shown while it goes on.
  return fetchRequests({ ...query, ...chosen }, signal, (page) => report || draw(state, page));
}

async function refresh(state, signal) {
  if (!state.viewer) {
    state.viewer = await watched(call("whoami", {}, { signal }));
    drawViewer(state.viewer);
    drawWelcome(state.viewer);
  }
  // Read before the report, so that an event which the report misses is noticed at the next step.
  const { newest, isOnly, failures, budget } = await watched(fetchPulse(state.viewer, signal));
  setProblem(null);
  drawBudget(budget);
  drawProgress(newest !== null, drawFailures(failures, state.query, newest !== null));
  if (newest === null) return showScreens("welcome");
  state.screens = isOnly && !state.chosen ? ["welcome", "dashboard"] : ["dashboard"];
  if (state.report) showScreens(...state.screens);

  const isCurrent = newest === state.newest && Date.now() - state.fetchedAt < REFRESH_IDLE_MS;
  const isKept = state.newest !== undefined && state.report.searched > MOST_SEARCHED_AGAIN;
  pause("a long search is shown", isKept);
  const isHeld = () => state.report && isSelecting();
  if (!isCurrent && !isKept && !isHeld()) {
    const report = await fetchView(state, signal);
    signal.throwIfAborted();
    if (isHeld() && !state.report.searching) return;
    Object.assign(state, { newest, fetchedAt: Date.now() });
    draw(state, report);
  }
  if (!state.chosen) followSuggestions(state.report.totals.misses);
}

function stop() {
  following?.controller.abort();
  following = null;
  forgetSuggestions();
  closeDecision();
  setProblem(null);
}

function forgetViewer(...screens) {
  showScreens(...screens);
  drawViewer(null);
  forgetFailures();
}

function ask(refusal) {
  stop();
  forgetViewer("sign-in");
  askForCredential(refusal);
}

function fail(error, state) {
  if (error.status === 401) return ask(error);
  if (!state.report) byId("report").hidden = true; // It belongs to another view.
  if (error.status === 400) {
    state.controller.abort();
    showScreens("dashboard");
    return setProblem(`This page's address has a mistake. ${error.message}`);
  }
  setProblem(`${error.message} ${state.report ? "The figures may be out of date. " : ""}Trying again…`);
}

function follow() {
  stop();
  const state = (following = { ...wanted(), controller: new AbortController() });
  const { signal } = state.controller;
  byId("report").ariaBusy = "true";
  poll(async () => {
    try {
      await refresh(state, signal);
      setProblem(null);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) reportError(error);
      fail(error, state);
    }
  }, signal);
}

function navigate() {
  const { query, chosen, report } = following ?? {};
  drawViews();
  drawRange();
  drawFilters();
  if (!isSame(selection(), chosen)) scrollTo(0, 0);
  if (!isSame(wanted(), { query, chosen })) return follow();
  if (report) {
    drawDecision(following);
    draw(following, report);
  }
}

watchCredential({
  onAsk: ask,
  onChange() {
    forgetViewer();
    follow();
  },
});
addEventListener("hashchange", navigate);
addEventListener("outdated", () => delete following?.newest);
navigate();
