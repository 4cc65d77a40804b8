// Derives what the timeline shows from the state. Nothing here touches the page.

import { matchClients } from "#clients";
import { formatCount, formatNumber } from "#format";
import { findRoundsInSpan, findUpperBound, getTimeSpan } from "#rounds";
import { parseRounds } from "#state";

const MIN_OVERVIEW_BIN_COUNT = 20; // a narrower part of the overview would be flat stripes

/**
 * `mode` is "bars" for true bars, "overview" for the summary, or "none" if the file does not hold the view.
 * `rectangles` are the columns to draw from, `drawn` indexes them, and `selected` indexes the bars of the table.
 */
export function computeView(data, state) {
  const requested = parseRounds(state.rounds, data.lastRound);
  const time = state.time ?? getTimeSpan(data, requested.range);
  const rounds = state.time ? findRoundsInSpan(data, time) : requested.range;
  const clients = matchClients(state.clients, data.actors);
  const view = { time, rounds, roundsError: state.time ? "" : requested.error, ...clients, selected: [] };
  const order = sortClients(data, clients.indices, state.sort, requested.range?.[1] ?? data.lastRound);
  view.clientOrder = order;
  const binCount = ((time[1] - time[0]) / data.totalTime) * data.limits.binCount;
  const canSummarize = data.overview && !clients.indices && binCount >= MIN_OVERVIEW_BIN_COUNT;
  if (!data.bars) {
    const notice = "The run has too many activities for this file to hold. The command below the chart draws this view.";
    if (canSummarize) return { ...view, ...selectOverview(data, notice) };
    return { ...view, mode: "none", lanes: buildLanes([], []), drawn: [], notice };
  }

  const { actor, start, end, round } = data.bars;
  const isChosen = Uint8Array.from(data.actors.isClient, (isClient) => !isClient);
  for (const client of order) isChosen[client] = 1;
  const ownRounds = state.time ? null : rounds;
  const isOwn = (bar) => ownRounds && round[bar] >= Math.max(ownRounds[0], 1) && round[bar] <= ownRounds[1];
  const chosen = filterIndices(actor.length, (bar) => isChosen[actor[bar]]);
  const visible = chosen.filter((bar) => (end[bar] > time[0] && start[bar] < time[1]) || isOwn(bar));
  // With a buffer or several servers, work for other rounds overlaps the selected ones.
  view.isFaded = (bar) => ownRounds && round[bar] > 0 && !isOwn(bar) && data.roundsOverlap;
  view.selected = visible.filter((bar) => !view.isFaded(bar));
  if (visible.length > data.limits.barCount && canSummarize) {
    return { ...view, ...selectOverview(data, "Select fewer rounds or some clients to see each activity.") };
  }

  const drawnOrder = limitClients(data, order, visible);
  const laneActors = [...filterIndices(isChosen.length, (index) => !data.actors.isClient[index]), ...drawnOrder];
  laneActors.sort((a, b) => data.actors.group[a] - data.actors.group[b]);
  const laneByActor = new Int32Array(isChosen.length).fill(-1);
  laneActors.forEach((index, lane) => (laneByActor[index] = lane));
  // Bars outside the time span are drawn too if they fit, so that panning reveals them at once.
  const drawn = (chosen.length <= data.limits.barCount ? chosen : visible).filter((bar) => laneByActor[actor[bar]] >= 0);
  const omission = `Only the first ${formatNumber(drawnOrder.length)} of ${formatCount(order.length, "client")} are drawn. Select fewer rounds to see all.`;
  return {
    ...view,
    mode: "bars",
    rectangles: data.bars,
    drawn,
    laneByActor,
    getLane: (bar) => laneByActor[actor[bar]],
    lanes: buildLanes(laneActors.map((index) => data.actors.id[index]), laneActors.map((index) => !data.actors.isClient[index])),
    notice: `${drawnOrder.length < order.length ? omission : ""} ${data.bars.note}`.trim(),
  };
}

function selectOverview({ overview }, advice) {
  return {
    mode: "overview",
    rectangles: overview,
    drawn: filterIndices(overview.lane.length, () => true),
    getLane: (index) => overview.lane[index],
    lanes: buildLanes(overview.labels, overview.isProminent),
    notice: `${overview.note} ${advice}`,
  };
}

function filterIndices(count, predicate) {
  return Int32Array.from({ length: count }, (_, index) => index).filter(predicate);
}

function sortClients(data, indices, sort, roundNumber) {
  const { isClient, sortKeys } = data.actors;
  const clients = indices ?? [...filterIndices(isClient.length, (index) => isClient[index])];
  let keys = sortKeys[sort];
  if (sort === "finish") {
    keys = new Float64Array(isClient.length).fill(NaN); // a client without work in the round sorts last
    data.bars?.round.forEach((round, bar) => {
      const actor = data.bars.actor[bar];
      if (round === roundNumber && !(keys[actor] > data.bars.end[bar])) keys[actor] = data.bars.end[bar];
    });
  }
  return clients.toSorted((a, b) => Number.isNaN(keys[a]) - Number.isNaN(keys[b]) || keys[a] - keys[b] || a - b);
}

/** Return the longest prefix of `order` whose `visible` bars are few enough to draw, and at least one client. */
function limitClients(data, order, visible) {
  if (!data.overview) return order;
  const barCounts = new Int32Array(data.actors.id.length);
  for (const bar of visible) barCounts[data.bars.actor[bar]] += 1;
  let total = 0;
  return order.filter((client, position) => (total += barCounts[client]) <= data.limits.barCount || position === 0);
}

/** A lane is 1 high. Among many lanes a prominent one is higher, so that the server remains visible. */
function buildLanes(labels, isProminent) {
  const prominentCount = labels.filter((_, lane) => isProminent[lane]).length;
  const prominentHeight = Math.max(1, (labels.length - prominentCount) / Math.max(35, 3 * prominentCount));
  const edges = new Float64Array(labels.length + 1);
  labels.forEach((_, lane) => (edges[lane + 1] = edges[lane] + (isProminent[lane] ? prominentHeight : 1)));
  return { labels, isProminent, edges };
}

/** Return the upper and lower y of a rectangle. The lane axis points down. */
export function getVerticalExtent(data, view, index) {
  const { rectangles, lanes } = view;
  const lane = view.getLane(index);
  const margin = (1 - data.kinds[rectangles.kind[index]].height) / 2;
  const [bottom, top] = view.mode === "overview" ? [rectangles.bottom[index], rectangles.top[index]] : [margin, 1 - margin];
  const height = lanes.edges[lane + 1] - lanes.edges[lane];
  const padding = lanes.labels.length > 200 && !lanes.isProminent[lane] ? 0 : 0.1; // thin gaps would alias
  const toY = (share) => lanes.edges[lane] + height * (1 - padding - (1 - 2 * padding) * share);
  return [toY(top), toY(bottom)];
}

/** Return the rectangle at a point, or -1. One narrower than `tolerance` seconds wins from that distance. */
export function findRectangleAt(data, view, time, y, tolerance) {
  const lane = findUpperBound(view.lanes.edges, y) - 1;
  let best = { index: -1, score: Infinity };
  for (const index of view.drawn) {
    if (view.getLane(index) !== lane) continue;
    const [start, end, kind] = ["start", "end", "kind"].map((column) => view.rectangles[column][index]);
    const distance = Math.max(start - time, time - end, 0) / tolerance;
    if (distance > 1) continue;
    const [top, bottom] = getVerticalExtent(data, view, index);
    const isPreferred = data.kinds[kind].is_short && end - start < tolerance;
    const isBackground = data.kinds[kind].name === "offline";
    const score = distance - 2 * isPreferred + 0.01 * isBackground + 0.5 * (y < top || y > bottom);
    if (score < best.score) best = { index, score };
  }
  return best.index;
}
