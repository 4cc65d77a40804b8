"""Intervals that are derived from the timeline: waits for a client to reconnect, and offload phases."""

import numpy as np
import pandas as pd

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock
from eafl_des.results.run import Results


def sort_by_actor_and_time(rows: TimelineBlock, indices: Indices) -> Indices:
    return indices[np.lexsort([column[indices] for column in (rows.activity, rows.end_s, rows.start_s, rows.actor)])]


def compute_release_times(run: Results, rows: TimelineBlock) -> Array:
    """Return when the server stopped waiting for each row. That is after its end if the client went offline.

    A paused row is released when it resumes, a dropped one after the timeout, and a late one when its round closes.
    """
    settings, total_time = run.scenario.settings, run.summary["total_time_s"]
    if not settings.server.reconnect_timeout:
        return rows.end_s
    times = rows.end_s.copy()
    paused, dropped, late, cut = (
        np.flatnonzero(rows.outcome == outcome)
        for outcome in (Outcome.PAUSED, Outcome.DROPPED, Outcome.LATE, Outcome.CUT)
    )
    times[paused], times[cut] = rows.start_s[paused + 1], total_time
    round_ends = np.append(run.rounds["end_s"], np.inf)  # an announced departure is never waited for
    last_rounds = np.minimum(run.scenario.clients.offline_after_round[rows.actor[dropped]], len(round_ends))
    departure_times = round_ends[last_rounds.astype(int) - 1] if run.is_buffered else np.inf
    times[dropped] = np.minimum(rows.end_s[dropped] + settings.server.reconnect_timeout, departure_times)
    if len(late) and not run.is_buffered:
        slot_starts = np.where(rows.activity == Activity.AGGREGATE, rows.start_s, np.inf)
        close_times = np.minimum(slot_starts, rows.start_s + (settings.rounds.deadline or np.inf))
        times[late] = pd.Series(close_times).groupby([rows.round, rows.server]).transform("min").to_numpy()[late]
    return np.maximum(times.clip(max=total_time), rows.end_s)


def list_offload_phases(run: Results, rows: TimelineBlock) -> pd.DataFrame:
    """Return `start_s`, `end_s`, `clients` and the arrived `bits` of the first offload and of each top-up."""
    indices = np.flatnonzero(rows.activity == Activity.OFFLOAD)
    indices = indices[np.argsort(rows.start_s[indices], kind="stable")]
    starts, ends = rows.start_s[indices], compute_release_times(run, rows)[indices]
    is_first = (starts >= np.append(-np.inf, np.maximum.accumulate(ends))[:-1]) & (np.diff(starts, prepend=-np.inf) > 0)
    is_first &= rows.outcome[indices - 1] != Outcome.PAUSED
    table = pd.DataFrame({"start_s": starts, "end_s": ends, "clients": rows.actor[indices], "bits": rows.bits[indices]})
    sums = {"start_s": "min", "end_s": "max", "clients": "nunique", "bits": "sum"}
    return table.groupby(is_first.cumsum()).agg(sums).reset_index(drop=True)
