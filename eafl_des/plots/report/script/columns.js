// The columns of the two tables. A row is an index into the payload's rounds or bars.

import { describeActivity } from "#describe";

export function listRoundColumns({ rounds, roundsOverlap }, onSelect) {
  const createColumn = (key, title, digitCount) => rounds[key] && { key, title, digitCount, getValue: (row) => rounds[key][row] };
  return [
    { key: "round", title: "round", digitCount: 9, getValue: (row) => row + 1, onClick: onSelect && ((row) => onSelect(row + 1)) },
    createColumn("duration", roundsOverlap ? "interval (s)" : "duration (s)", 5),
    createColumn("updates", "updates", 9),
    createColumn("lost", "lost", 9),
    createColumn("staleness", "mean staleness", 3),
    createColumn("maxStaleness", "maximum staleness", 9),
    createColumn("endedBy", "ended by"),
    createColumn("cause", "cause"),
    createColumn("saving", "sooner without it (s)", 4),
  ].filter(Boolean);
}

export function listActivityColumns(data, { onSelect, onFilter, onZoom }) {
  const { bars, actors } = data;
  const getId = (row) => actors.id[bars.actor[row]];
  return [
    {
      key: "who",
      title: "who",
      getValue: getId,
      getSortKey: (row) => actors.sortKeys.id[bars.actor[row]] ?? bars.actor[row] - actors.id.length,
      onClick: (row) => onFilter(actors.isClient[bars.actor[row]] ? getId(row) : ""),
    },
    {
      key: "activity",
      title: "activity",
      getValue: (row) => describeActivity(data, row),
      getSortKey: (row) => bars.kind[row],
      onClick: (row) => onZoom(bars.start[row], bars.end[row]),
    },
    {
      key: "round",
      title: "round",
      digitCount: 9,
      getValue: (row) => (bars.round[row] > 0 ? bars.round[row] : NaN),
      onClick: (row) => onSelect(Math.min(bars.round[row], data.lastRound)),
    },
    { key: "start", title: "start (s)", digitCount: 8, getValue: (row) => bars.start[row] },
    { key: "end", title: "end (s)", digitCount: 8, getValue: (row) => bars.end[row] },
    { key: "duration", title: "duration (s)", digitCount: 5, getValue: (row) => bars.end[row] - bars.start[row] },
    { key: "data", title: "data (Mb)", digitCount: 5, getValue: (row) => bars.bits[row] / 1e6 },
    { key: "energy", title: "energy (J)", digitCount: 5, getValue: (row) => bars.energy[row] },
    bars.server && { key: "server", title: "server", getValue: (row) => data.servers[bars.server[row]] ?? "" },
    bars.staleness && { key: "staleness", title: "staleness", digitCount: 9, getValue: (row) => bars.staleness[row] },
  ].filter(Boolean);
}
