// Connects the parts: an action changes the state in the URL, and the page is drawn from that state.

import { listActivityColumns, listRoundColumns } from "#columns";
import { connectControls, showControls } from "#controls";
import { findPlot, getElement } from "#dom";
import { decodeColumns } from "#payload";
import { connectRoundChart, highlightRounds } from "#round_chart";
import { decodeState, encodeState, formatRounds, stepRounds } from "#state";
import { Table } from "#table";
import { Timeline } from "#timeline";
import { computeView } from "#view";

const GESTURE_TIMEOUT = 1000; // ms within which typing or zooming continues one history entry

const data = await decodeColumns(JSON.parse(getElement("data").textContent));
await Promise.all(data.figures.map((figure) => Bokeh.embed.embed_item(figure)));

let state = decodeState(location.hash);
let view = null;
let lastGesture = {};

function update(changes, gesture) {
  const isContinued = gesture && gesture === lastGesture.gesture && performance.now() - lastGesture.time < GESTURE_TIMEOUT;
  const fragment = encodeState({ ...state, ...changes });
  if (fragment !== encodeState(state)) history[isContinued ? "replaceState" : "pushState"](null, "", fragment);
  showState(decodeState(fragment));
  lastGesture = { gesture, time: performance.now() };
}

function updateAndReveal(changes) {
  update({ lanes: null, ...changes });
  getElement("timeline-figure").focus({ preventScroll: true });
  getElement("timeline-figure").scrollIntoView({ block: "nearest" });
  getElement("rounds").scrollIntoView({ block: "nearest" });
}

const actions = {
  update,
  selectRound: (round) => updateAndReveal({ rounds: `${round}`, time: null }),
  filterClients: (clients) => updateAndReveal({ clients }),
  stepRounds: (direction) => update({ rounds: formatRounds(stepRounds(view.rounds, direction, data.lastRound)), time: null }),
  zoomToInterval(start, end) {
    const margin = (end - start) / 10 || 1;
    update({ time: [start - margin, end + margin], lanes: null });
  },
};

function handleZoom(time, lanes) {
  const isUnchanged = (span, previous) => span.every((end, index) => Math.abs(end - previous[index]) <= 1e-6 * (span[1] - span[0]));
  const changes = { time: isUnchanged(time, view.time) ? state.time : time, lanes };
  // The overview and the true bars have different lanes.
  const isSameMode = computeView(data, { ...state, ...changes }).mode === view.mode;
  update({ ...changes, lanes: isSameMode ? lanes : null }, "zoom");
}

const timelinePlot = findPlot("timeline");
const timeline = timelinePlot && new Timeline(timelinePlot, data, { onZoom: handleZoom, onSelect: actions.selectRound });
const roundPlots = ["rounds", "staleness"].map(findPlot).filter(Boolean);
const createTable = (id, columns, key) => new Table(getElement(id), columns, (order) => update({ [key]: order }));
const roundTable = roundPlots.length && createTable("round-table", listRoundColumns(data, timeline && actions.selectRound), "roundOrder");
const activityActions = {
  onSelect: actions.selectRound,
  onFilter: actions.filterClients,
  onZoom(start, end) {
    actions.zoomToInterval(start, end);
    updateAndReveal({});
  },
};
const activityTable = timeline && createTable("activity-table", data.bars ? listActivityColumns(data, activityActions) : [], "activityOrder");

function showState(next) {
  const hasNewRoundOrder = !view || next.roundOrder !== state.roundOrder;
  state = next;
  if (roundTable && hasNewRoundOrder) roundTable.showRows(Int32Array.from(data.rounds.end.keys()), state.roundOrder);
  if (!timeline) return;
  view = computeView(data, state);
  showControls(data, state, view);
  timeline.drawView(view, state.lanes);
  for (const plot of roundPlots) highlightRounds(plot, view.rounds);
  const emptyText = data.bars ? "No activity is in view." : "This file does not hold the activities; timeline.parquet does.";
  activityTable.showRows(view.selected, state.activityOrder, emptyText);
}

if (timeline) {
  connectControls(data, timeline, actions);
  for (const plot of roundPlots) connectRoundChart(plot, actions.selectRound);
}
addEventListener("hashchange", () => {
  lastGesture = {};
  showState(decodeState(location.hash));
});
showState(state);
document.body.dataset.ready = "true";
