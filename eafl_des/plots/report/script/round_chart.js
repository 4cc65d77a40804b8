// A Bokeh chart with one point per round: it shows the selected rounds, and a click selects one.

import { findModel, handleEvent } from "#dom";

const SNAP_DISTANCE = 8; // pixels

export function connectRoundChart(plot, onSelect) {
  const points = findModel(plot, `${plot.name}-points`).data;
  handleEvent(plot, "tap", ({ x, y }) => {
    const { x_range: xRange, y_range: yRange } = plot;
    if (x < xRange.start || x > xRange.end || y < yRange.start || y > yRange.end) return;
    const pixelsPerUnit = [plot.inner_width / (xRange.end - xRange.start), plot.inner_height / (yRange.end - yRange.start)];
    onSelect(findNearestRound(points, x, y, pixelsPerUnit));
  });
}

/** Return the round of the nearest point within a few pixels, so that an outlier among thousands can be hit; else the round at `x`. */
export function findNearestRound(points, x, y, [xScale, yScale]) {
  let best = { round: Math.min(Math.max(Math.round(x), 1), points.round.at(-1)), distance: SNAP_DISTANCE };
  points.round.forEach((round, index) => {
    const distance = Math.hypot((round - x) * xScale, (points.value[index] - y) * yScale);
    if (distance < best.distance) best = { round, distance };
  });
  return best.round;
}

export function highlightRounds(plot, range) {
  const extent = range ? { left: range[0] - 0.5, right: range[1] + 0.5 } : {};
  findModel(plot, `${plot.name}-selection`).setv({ visible: Boolean(range), ...extent });
}
