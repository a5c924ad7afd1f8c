// Keeps the page in step with its address, the credential and the ledger.

import { askForCredential, drawViewer, watchCredential } from "./access.js";
import { address, filters, requestSelection, runSelection } from "./address.js";
import { clearAdvice, refreshAdvice } from "./advice.js";
import { ApiError, fetchJson } from "./api.js";
import { drawBreakdowns } from "./breakdowns.js";
import { drawChart } from "./chart.js";
import { chooseUnit, drawControls, drawUnits } from "./controls.js";
import { byId } from "./dom.js";
import { drawFailures } from "./failures.js";
import { closePanel, showRequestPanel } from "./panel.js";
import { isSelecting, poll, setPaused, setProblem, warnIfSlow } from "./polling.js";
import { fetchOverview, fetchRequests, fetchStatus } from "./queries.js";
import { drawRequestControls, drawRequests, listedEvent } from "./requests.js";
import { showCallPanel } from "./run-call.js";
import { drawRuns, fetchRuns } from "./runs.js";
import { drawBudget, drawFigures } from "./totals.js";
import { drawWaste } from "./wasted-spend.js";
import { drawSnippet, drawWelcome } from "./welcome.js";

/** A range such as "24 hours" moves on even when no request arrives. */
const REFRESH_IDLE_MS = 60_000;
/** A search that went through more requests than this is repeated only when the user asks. */
const MOST_SEARCHED_AGAIN = 1000;

/** The view that is being polled: what the address asked for, its latest `data`, and the means to stop. */
let current = null;
let hasShownData = false;

const viewFromAddress = () => ({ query: filters(), requests: requestSelection(), runs: runSelection() });
const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function showScreens(...ids) {
  for (const screen of ["sign-in", "welcome", "dashboard"]) byId(screen).hidden = !ids.includes(screen);
  byId("liveness").hidden = !ids.includes("dashboard");
  byId("locked").hidden = ids.includes("sign-in");
}

function drawOverview({ totals, groups, bypassed }) {
  const unit = chooseUnit(totals);
  drawUnits(unit, totals);
  drawFigures(totals, unit);
  drawChart(totals, unit);
  drawBreakdowns(groups, unit);
  drawWaste(groups.outcome, bypassed, totals, unit);
}

function drawPanel({ viewer, runs, data }) {
  const opened = address();
  if (runs && opened.call) showCallPanel(opened, data);
  else if (opened.decision && viewer.signedIn)
    showRequestPanel(opened, runs ? null : listedEvent(opened.event), viewer);
  else closePanel();
}

function draw(view, data) {
  const isNewView = !view.data;
  view.data = data;
  hasShownData = true;
  if (view.runs) drawRuns(data);
  else drawRequests(data, isNewView);
  if (!view.runs && !view.requests) drawOverview(data);
  if (isNewView) {
    byId("report").hidden = false;
    byId("report").ariaBusy = "false";
    showScreens(...view.screens);
    drawPanel(view);
  }
}

function fetchData(view, signal) {
  const { viewer, query, requests, runs, data } = view;
  if (runs) return warnIfSlow(fetchRuns(runs, signal));
  if (!requests) return warnIfSlow(fetchOverview(viewer, query, signal));
  // What a first search has found is shown while it goes on.
  return fetchRequests({ ...query, ...requests }, signal, (page) => data || draw(view, page));
}

async function refresh(view, signal) {
  if (!view.viewer) {
    view.viewer = await warnIfSlow(fetchJson("whoami", {}, { signal }));
    if (!view.viewer.signedIn) view.requests = view.runs = null;
    drawViewer(view.viewer);
    drawSnippet(view.viewer);
    showSections(view);
  }
  const isOverview = !view.requests && !view.runs;
  // Read before the data, so that an event which the data misses is noticed at the next step.
  const status = await warnIfSlow(fetchStatus(view.viewer, view.query, signal));
  const { version } = status;
  setProblem(null);
  drawBudget(status.budget);
  drawWelcome(version !== null, drawFailures(status.failures, version !== null, view.viewer));
  if (version === null && !view.runs) return showScreens("welcome");
  view.screens = status.isFirstRequest && isOverview ? ["welcome", "dashboard"] : ["dashboard"];
  if (view.data) showScreens(...view.screens);

  const isFresh =
    version === view.version && Date.now() - view.fetchedAt < REFRESH_IDLE_MS && !view.data.isOpen;
  const isLongSearch = view.version !== undefined && view.data.searched > MOST_SEARCHED_AGAIN;
  setPaused("a long search is shown", isLongSearch);
  const isHeld = () => view.data && isSelecting();
  if (!isFresh && !isLongSearch && !isHeld()) {
    const data = await fetchData(view, signal);
    signal.throwIfAborted();
    if (isHeld() && !view.data.searching) return;
    Object.assign(view, { version, fetchedAt: Date.now() });
    draw(view, data);
  }
  if (isOverview && view.viewer.signedIn) refreshAdvice(view.data.totals.misses);
}

function showSections({ requests, runs }) {
  byId("overview").hidden = byId("units").hidden = Boolean(requests || runs);
  byId("runs").hidden = !runs;
  byId("requests").hidden = byId("range-controls").hidden = Boolean(runs);
}

function stopPolling() {
  current?.controller.abort();
  current = null;
  clearAdvice();
  closePanel();
  setProblem(null);
}

function showSignIn(refusal) {
  stopPolling();
  // A credential that has stopped working must not leave its data in the page. The reload is refused too.
  if (refusal && hasShownData) return location.reload();
  showScreens("sign-in");
  byId("failures").hidden = byId("budget").hidden = true;
  askForCredential(refusal);
}

function showError(error, view) {
  if (error.status === 401) return showSignIn(error);
  if (!view.data) byId("report").hidden = true; // It belongs to another view.
  if (error.status === 400 || error.status === 404) {
    view.controller.abort();
    showScreens("dashboard");
    return setProblem(`This page's address has a mistake. ${error.message}`);
  }
  setProblem(`${error.message} ${view.data ? "The figures may be out of date. " : ""}Trying again…`);
}

function startPolling() {
  stopPolling();
  const view = (current = {
    ...viewFromAddress(),
    asked: viewFromAddress(),
    controller: new AbortController(),
  });
  const { signal } = view.controller;
  byId("report").ariaBusy = "true";
  showSections(view);
  poll(async () => {
    try {
      await refresh(view, signal);
      setProblem(null);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) reportError(error);
      showError(error, view);
    }
  }, signal);
}

function navigate() {
  const { asked, data } = current ?? {};
  drawControls();
  drawRequestControls();
  if (!isSame([requestSelection(), runSelection()], [asked?.requests, asked?.runs])) scrollTo(0, 0);
  if (!isSame(viewFromAddress(), asked)) return startPolling();
  if (data) {
    drawPanel(current);
    draw(current, data);
  }
}

watchCredential({ onAsk: showSignIn, onResume: startPolling });
addEventListener("hashchange", navigate);
addEventListener("outdated", () => delete current?.version);
navigate();
