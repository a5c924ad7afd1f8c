// Keeps the page in step with the URL, the credential and the ledger.

import { askForCredential, drawViewer, watchCredential } from "./access.js";
import { ApiError, call } from "./api.js";
import { drawBreakdowns } from "./breakdowns.js";
import { drawChart } from "./chart.js";
import { drawFilters, drawUnits, unitFor } from "./controls.js";
import { closeDecision, showDecision } from "./decision.js";
import { byId, hasSelection, say } from "./dom.js";
import { drawFigures } from "./figures.js";
import { poll } from "./polling.js";
import { drawRange } from "./range.js";
import { findSuggestions, forgetSuggestions } from "./reach.js";
import { drawRecent, shownEvent } from "./recent.js";
import { fetchReport, newestEvent } from "./report.js";
import { filters, view } from "./view.js";
import { drawWaste } from "./waste.js";
import { drawWelcome } from "./welcome.js";

/** A range such as "24 hours" moves on even when no request arrives. */
const REFRESH_IDLE_MS = 60_000;

/** The filters that are being followed, with their latest report and the means to stop. */
let following = null;

function showScreen(id) {
  for (const screen of ["sign-in", "welcome", "dashboard"]) byId(screen).hidden = screen !== id;
}

function drawReport({ totals, groups, events }, isNewView) {
  const unit = unitFor(totals);
  drawUnits(unit);
  drawFigures(totals);
  drawChart(totals, unit);
  drawBreakdowns(groups, unit);
  drawWaste(groups.outcome, totals, unit);
  drawRecent(events, isNewView);
}

function drawDecision() {
  const { decision, scope, event } = view();
  if (decision) showDecision(decision, scope, shownEvent(event));
  else closeDecision();
}

async function refresh(state, signal) {
  const isFirstStep = !state.viewer;
  state.viewer ??= await call("whoami", {}, { signal });
  if (isFirstStep) {
    drawViewer(state.viewer);
    drawWelcome(state.viewer);
  }
  // Read before the report, so that an event which the report misses is noticed at the next step.
  const newest = await newestEvent(signal);
  if (newest === null) return showScreen("welcome");
  const isNewView = !state.report;
  const selecting = () => !isNewView && hasSelection(byId("report"));
  if ((newest === state.newest && Date.now() - state.fetchedAt < REFRESH_IDLE_MS) || selecting()) return;

  const report = await fetchReport(state.query, signal);
  signal.throwIfAborted();
  if (selecting()) return;
  Object.assign(state, { report, newest, fetchedAt: Date.now() });
  drawReport(report, isNewView);
  if (isNewView) {
    byId("report").hidden = false;
    byId("report").ariaBusy = "false";
    showScreen("dashboard");
    drawDecision();
    findSuggestions();
  }
}

function stop() {
  following?.controller.abort();
  following = null;
  forgetSuggestions();
  closeDecision();
  say(byId("problem"), null);
}

function ask(refusal) {
  stop();
  showScreen("sign-in");
  askForCredential(refusal);
}

function fail(error, state) {
  if (error.status === 401) return ask(error);
  if (!state.report) byId("report").hidden = true; // It belongs to another view.
  if (error.status === 400) {
    state.controller.abort();
    showScreen("dashboard");
    return say(byId("problem"), `This page's address has a mistake. ${error.message}`);
  }
  say(
    byId("problem"),
    `${error.message} ${state.report ? "The figures may be out of date. " : ""}Trying again…`,
  );
}

function follow() {
  stop();
  const state = (following = { query: filters(), controller: new AbortController() });
  const { signal } = state.controller;
  byId("report").ariaBusy = "true";
  poll(async () => {
    try {
      await refresh(state, signal);
      say(byId("problem"), null);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) reportError(error);
      fail(error, state);
    }
    document.body.classList.toggle("offline", !byId("problem").hidden);
  }, signal);
}

function navigate() {
  drawRange();
  drawFilters();
  if (JSON.stringify(filters()) !== JSON.stringify(following?.query)) return follow();
  if (following.report) {
    drawDecision();
    drawReport(following.report, false);
  }
}

watchCredential({
  onAsk: ask,
  onChange() {
    showScreen(null);
    drawViewer(null);
    follow();
  },
});
addEventListener("hashchange", navigate);
navigate();
