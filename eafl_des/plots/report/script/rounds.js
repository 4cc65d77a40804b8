// Spans of time, and the rounds that they contain.

/** Return the index of the first of the ascending `values` that exceeds `value`, or their count. */
export function findUpperBound(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

export const findRoundAt = (data, time) => Math.min(findUpperBound(data.views.end, time), data.lastRound);

export function getTimeSpan(data, range) {
  if (!range) return [0, data.totalTime];
  const start = data.views.start.subarray(range[0], range[1] + 1).reduce((a, b) => Math.min(a, b));
  const end = data.views.end[range[1]];
  return [start, end > start ? end : start + 1];
}

/** Return the rounds that a time span shows, or null for the whole run. Slivers at its ends do not count. */
export function findRoundsInSpan(data, [start, end]) {
  if (start <= 0 && end >= data.totalTime) return null;
  const sliver = 0.002 * (end - start);
  return [findRoundAt(data, start + sliver), findRoundAt(data, end - sliver)];
}

/** Shift a span by `offset` times its length, and scale it about its center. */
export function moveSpan([start, end], offset, factor) {
  const center = (start + end) / 2 + offset * (end - start);
  return [center - (factor * (end - start)) / 2, center + (factor * (end - start)) / 2];
}
