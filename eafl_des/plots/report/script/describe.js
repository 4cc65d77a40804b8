// The texts that depend on the view.

import { formatCount, formatNumber, formatSeconds } from "#format";
import { formatRounds } from "#state";

export function describePhase({ phases }, index) {
  const amount = `${formatNumber(phases.bits[index] / 1e6, 4)} Mb from ${formatCount(phases.clients[index], "client")}`;
  return `${amount} in ${formatSeconds(phases.end[index] - phases.start[index])}, starting at ${formatSeconds(phases.start[index], 6)}`;
}

/** Return what happened in the selected rounds. */
export function describeSelection(data, range, time) {
  const { rounds, phases } = data;
  const inView = [...phases.start.keys()].filter((index) => phases.end[index] > time[0] && phases.start[index] < time[1]);
  if (range?.[1] === 0) {
    return inView.length ? `Offloading: ${describePhase(data, inView[0])}.` : "Nothing was offloaded before round 1.";
  }
  const [first, last] = [Math.max(range?.[0] ?? 1, 1), Math.min(range?.[1] ?? Infinity, rounds.end.length)];
  if (first > last) return range ? `Round ${formatNumber(first)} did not finish.` : "No round finished.";
  const offloading = range && inView.length === 1 ? ` Offloading in view: ${describePhase(data, inView[0])}.` : "";
  const noun = data.isBuffered ? "Aggregation" : "Round";
  const describeRound = (index) => rounds.explanation?.[index] ?? "";
  if (first === last) {
    const suffix = data.roundsOverlap && first > 1 ? " after the previous one" : "";
    const duration = data.isBuffered ? "." : `: ${formatSeconds(rounds.duration[first - 1], 6)}${suffix}.`;
    return `${noun} ${formatNumber(first)}${duration} ${describeRound(first - 1)}${offloading}`;
  }
  const durations = rounds.duration.subarray(first - 1, last);
  const longest = first - 1 + durations.indexOf(durations.reduce((a, b) => Math.max(a, b)));
  const mean = formatSeconds(durations.reduce((a, b) => a + b) / durations.length);
  const heading = `${noun}s ${formatNumber(first)} to ${formatNumber(last)}: ${mean}`;
  if (durations.every((duration) => duration > rounds.duration[longest] * (1 - 1e-9))) return `${heading} each.`;
  const superlative = data.isBuffered
    ? `The longest interval preceded aggregation ${formatNumber(longest + 1)}.`
    : `The longest was round ${formatNumber(longest + 1)}, with ${formatSeconds(rounds.duration[longest])}.`;
  return `${heading} on average. ${superlative} ${describeRound(longest)}`;
}

export function formatTitle(data, view) {
  const [first, last] = view.rounds?.map((round) => formatNumber(round)) ?? [];
  return [
    data.title,
    view.rounds && (first === last ? `round ${first}` : `rounds ${first} to ${last}`),
    view.indices && `${formatCount(view.indices.length, "client")} selected`,
    view.mode === "overview" && "summarized: a color's height is its share of the time",
    view.mode === "bars" && view.drawn.some(view.isFaded) && "faded: work for other rounds",
  ].filter(Boolean).join("; ");
}

/** Return the tooltip of a rectangle as [name, value] pairs. */
export function describeRectangle(data, view, index) {
  const bars = view.rectangles;
  const label = data.kinds[bars.kind[index]].label;
  const fields = { who: view.lanes.labels[view.getLane(index)], what: label };
  if (view.mode === "overview") {
    fields.share = `${Math.round(100 * (bars.top[index] - bars.bottom[index]))}% of the time`;
  } else {
    fields.what = describeActivity(data, index);
    if (bars.round[index] > 0) fields.round = formatNumber(bars.round[index]);
    if (bars.server?.[index] >= 0) fields.server = data.servers[bars.server[index]];
  }
  fields.start = formatSeconds(bars.start[index], 9);
  fields.end = formatSeconds(bars.end[index], 9);
  fields.duration = formatSeconds(bars.end[index] - bars.start[index], 6);
  if (bars.bits?.[index] > 0) fields.data = `${formatNumber(bars.bits[index] / 1e6)} Mb`;
  if (bars.energy?.[index] > 0) fields.energy = `${formatNumber(bars.energy[index])} J`;
  if (bars.staleness?.[index] >= 0) fields.staleness = formatNumber(bars.staleness[index]);
  return Object.entries(fields);
}

export function describeActivity(data, bar) {
  const { name, label } = data.kinds[data.bars.kind[bar]];
  const text = ["dropped", "late", "cut"].includes(name) ? `${data.activities[data.bars.activity[bar]]}, ${label}` : label;
  return data.outcomes[data.bars.outcome[bar]] === "paused" ? `${text} (paused)` : text;
}

/** Return the command that draws the view as a static figure, and a note if it cannot name every client. */
export function formatCommand(data, view, sort, location) {
  const path = decodeURIComponent(location.pathname).replace(/^\/(?=[A-Za-z]:)/, "");
  const isInRunDirectory = location.protocol === "file:" && path.endsWith("/report.html");
  const words = ["eafl-des", "gantt", isInRunDirectory ? path.slice(0, -"/report.html".length) : "RUN"];
  if (view.rounds) words.push(`--rounds=${formatRounds(view.rounds)}`);
  const ids = view.indices ? view.clientOrder.slice(0, data.limits.staticLaneCount).map((index) => data.actors.id[index]) : [];
  const isPlain = ids.every((id) => /^[\w.-]+$/.test(id));
  for (const group of isPlain && ids.length ? [ids.join(",")] : ids) words.push(`--clients=${group}`);
  if (sort !== "id") words.push(`--sort=${sort}`);
  const limit = data.limits.staticLaneCount;
  const note = view.indices ? `It names the first ${limit} of the selected clients.` : `Select at most ${limit} clients for a lane each.`;
  return { command: [...words, "--out=view.pdf"].map(quoteArgument).join(" "), note: view.clientOrder.length > limit ? note : "" };
}

const quoteArgument = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);
