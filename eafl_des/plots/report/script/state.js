// The view's state, and its form in the URL's fragment. Every control and chart is derived from this state.

export const DEFAULT_STATE = Object.freeze({
  rounds: "", // as typed: "5" or "5:9"
  clients: "", // as typed
  sort: "id",
  time: null, // [start, end] in seconds after a zoom or a pan; it takes precedence over `rounds`
  lanes: null, // [top, bottom] on the lane axis after a zoom or a pan
  roundOrder: "round", // a column of the table; a leading "-" means descending
  activityOrder: "start",
});

export function encodeState(state) {
  const changed = Object.entries(state).filter(([key, value]) => value !== DEFAULT_STATE[key]);
  const parameters = new URLSearchParams(changed.map(([key, value]) => [key, Array.isArray(value) ? value.join(":") : value]));
  return `#${parameters}`.replaceAll("%3A", ":").replaceAll("%2C", ",");
}

export function decodeState(fragment) {
  const parameters = new URLSearchParams(fragment.replace(/^#/, ""));
  const state = Object.fromEntries(Object.entries(DEFAULT_STATE).map(([key, value]) => [key, parameters.get(key) ?? value]));
  const sort = ["finish", "share"].includes(state.sort) ? state.sort : "id";
  return { ...state, sort, time: parseInterval(state.time), lanes: parseInterval(state.lanes) };
}

function parseInterval(text) {
  const ends = text?.split(":").map(Number) ?? [];
  return ends.length === 2 && ends.every(Number.isFinite) && ends[0] < ends[1] ? ends : null;
}

/** Return {range, error}. The range is [first, last], or null for the whole run. */
export function parseRounds(text, lastRound) {
  if (!text.trim()) return { range: null, error: "" };
  const match = /^(\d*)(?:([:–-])(\d*))?$/.exec(text.replace(/\s*([:–-])\s*/, "$1").trim());
  if (!match || text.trim().startsWith("-")) {
    return { range: null, error: `“${text}” is not a round. Enter a number such as 5, or a range such as 5:9.` };
  }
  const first = Number(match[1]);
  const last = match[2] ? Number(match[3] || lastRound) : first;
  if (first > lastRound) {
    return { range: null, error: `There is no round ${first}. The last round is ${lastRound}, and round 0 is the offloading.` };
  }
  if (first > last) return { range: null, error: `The range ${text} is empty. Enter the earlier round first.` };
  return { range: [first, Math.min(last, lastRound)], error: "" };
}

export const formatRounds = ([first, last]) => (first === last ? `${first}` : `${first}:${last}`);

/** Move a range by its own length, keeping it within the run. From the whole run, go to the first or the last round. */
export function stepRounds(range, direction, lastRound) {
  if (!range) return Array(2).fill(direction > 0 ? Math.min(1, lastRound) : lastRound);
  const [first, last] = range;
  const offset = Math.min(Math.max(direction * (last - first + 1), -first), lastRound - last);
  return [first + offset, last + offset];
}
