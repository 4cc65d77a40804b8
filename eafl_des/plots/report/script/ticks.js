// Chooses the labels of the lane axis and of the round axis.

import { formatNumber, truncateLabel } from "#format";
import { findRoundAt } from "#rounds";

const LABEL_HEIGHT = 10; // pixels

/** Label as many lanes as fit into `height` pixels: the prominent and the `preferred` ones first. */
export function selectLaneTicks(lanes, [top, bottom], height, preferred = []) {
  const spacing = (LABEL_HEIGHT * (bottom - top)) / height;
  const all = [...lanes.labels.keys()];
  const ticks = [];
  for (const lane of [...all.filter((each) => lanes.isProminent[each]), ...preferred, ...all]) {
    const tick = (lanes.edges[lane] + lanes.edges[lane + 1]) / 2;
    if (tick >= top && tick <= bottom && ticks.every((other) => Math.abs(other.tick - tick) >= spacing)) {
      ticks.push({ tick, label: truncateLabel(lanes.labels[lane]) });
    }
  }
  return ticks.sort((a, b) => a.tick - b.tick);
}

/** Label the visible part of every round, or of every 2nd, 5th, 10th and so on, within `width` pixels. */
export function selectRoundTicks(data, [start, end], width) {
  const [first, last] = [Math.max(findRoundAt(data, start), 1), findRoundAt(data, end)];
  const labelWidth = 7 * formatNumber(last).length + 10;
  const minStride = ((last - first + 1) * labelWidth) / width;
  const magnitude = 10 ** Math.max(Math.floor(Math.log10(minStride)), 0);
  const stride = magnitude * [1, 2, 5, 10].find((factor) => magnitude * factor >= minStride);
  const ticks = [];
  let occupiedUntil = -Infinity;
  for (let round = Math.ceil(first / stride) * stride; round <= last; round += stride) {
    const [left, right] = [Math.max(data.views.end[round - 1], start), Math.min(data.views.end[round], end)];
    const label = `${ticks.length ? "" : "round "}${formatNumber(round)}`;
    const [tick, halfWidth] = [(left + right) / 2, ((3.5 * label.length + 4) * (end - start)) / width];
    if (right > left && tick - halfWidth > occupiedUntil) {
      ticks.push({ tick, label });
      occupiedUntil = tick + halfWidth;
    }
  }
  return ticks;
}
