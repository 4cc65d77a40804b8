"""The bars of a Gantt chart: the timeline's rows, waits, handovers, and the intervals in which clients were offline."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from eafl_des.model.actors import Role
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock
from eafl_des.results.run import Results
from eafl_des.results.segments import compute_release_times, sort_by_actor_and_time

NO_ROW = -1


class BarKind(IntEnum):
    """In drawing order."""

    OFFLINE, RECONNECT, CLOUD_WAIT, DOWNLOAD, TRAIN, UPLOAD, DROPPED, LATE, CUT = range(9)
    OFFLOAD, CUT_OFFLOAD, AGGREGATE, HANDOVER = range(9, 13)


class BarStyle(NamedTuple):
    label: str
    color: str
    hatch: str = ""
    height: float = 1  # relative to the other bars of the lane
    is_short: bool = False  # usually far shorter than a round, so it needs a minimum width


BAR_STYLES = frozendict(
    {
        BarKind.OFFLINE: BarStyle("offline", "#E4E4E4", "/"),
        BarKind.RECONNECT: BarStyle("server waits for reconnect", "#6A3D9A", height=0.3),
        BarKind.CLOUD_WAIT: BarStyle("wait for the cloud", "#A6761D", height=0.3),
        BarKind.DOWNLOAD: BarStyle("download", "#9AD4F5"),
        BarKind.TRAIN: BarStyle("train", "#0072B2"),
        BarKind.UPLOAD: BarStyle("upload", "#2DB38A"),
        BarKind.DROPPED: BarStyle("lost: dropout", "#D55E00", "x"),
        BarKind.LATE: BarStyle("lost: too late", "#CC79A7", "\\"),
        BarKind.CUT: BarStyle("unfinished at the end", "#8C8C8C", "."),
        BarKind.OFFLOAD: BarStyle("offload", "#E69F00", is_short=True),
        BarKind.CUT_OFFLOAD: BarStyle("offload, cut short", "#9C5F00", "x", is_short=True),
        BarKind.AGGREGATE: BarStyle("aggregation slot", "#000000", is_short=True),
        BarKind.HANDOVER: BarStyle("handover", "#E7007A", height=1.25, is_short=True),
    }
)
_KIND_BY_ACTIVITY = np.array([BarKind[activity.name] for activity in Activity], np.int8)
_LOST_OUTCOMES = (Outcome.DROPPED, Outcome.LATE, Outcome.CUT)


class Bars(NamedTuple):
    actor: Indices
    start: Array
    end: Array
    kind: Array
    row: Indices  # of the timeline; for a wait or a handover the adjacent row, and NO_ROW for offline time


def get_hatch_color(kind: BarKind) -> str:
    return "#9A9A9A" if kind == BarKind.OFFLINE else "white"


def concatenate_bars(*parts: Bars) -> Bars:
    return Bars(*map(np.concatenate, zip(*parts)))


def split_bars(bars: Bars) -> list[Bars]:
    """Return views of at most a million bars each, which bounds the temporary arrays of a computation on them."""
    chunk_count = len(bars.actor) // 1_000_000 + 1
    return [Bars(*columns) for columns in zip(*(np.array_split(column, chunk_count) for column in bars))]


def build_activity_bars(rows: TimelineBlock, row_indices: Indices) -> Bars:
    """Return a bar for each of `row_indices`."""
    columns = rows.actor, rows.start_s, rows.end_s, _classify_rows(rows)
    return Bars(*(column[row_indices] for column in columns), row_indices)  # type: ignore[call-arg]


def build_annotation_bars(run: Results, rows: TimelineBlock) -> Bars:
    """Return the bars that are not activities: waits for a reconnect or for the cloud, and handovers."""

    def create_bars(kind: BarKind, indices: Indices, starts: Array, ends: Array) -> Bars:
        return Bars(rows.actor[indices], starts, ends, np.full(len(indices), kind, np.int8), indices)

    release_times = compute_release_times(run, rows)
    waits = np.flatnonzero(release_times > add_time_tolerance(rows.end_s))
    parts = [create_bars(BarKind.RECONNECT, waits, rows.end_s[waits], release_times[waits])]
    if run.scenario.deployment:
        roles = run.scenario.actors.roles[rows.actor]
        cloud_starts = np.zeros(rows.round.max(initial=0) + 1)
        is_cloud_slot = (roles == Role.CLOUD) & (rows.activity == Activity.AGGREGATE)
        cloud_starts[rows.round[is_cloud_slot]] = rows.start_s[is_cloud_slot]
        slots = np.flatnonzero((roles == Role.AGGREGATOR) & (rows.activity == Activity.AGGREGATE))
        slots = slots[cloud_starts[rows.round[slots]] > add_time_tolerance(rows.end_s[slots])]
        parts.append(create_bars(BarKind.CLOUD_WAIT, slots, rows.end_s[slots], cloud_starts[rows.round[slots]]))
        order = sort_by_actor_and_time(rows, np.flatnonzero(roles == Role.CLIENT))
        handovers = order[1:][(np.diff(rows.actor[order]) == 0) & (np.diff(rows.server[order]) != 0)]
        parts.append(create_bars(BarKind.HANDOVER, handovers, rows.start_s[handovers], rows.start_s[handovers]))
    return concatenate_bars(*parts)


def build_offline_bars(run: Results, client_indices: Indices, start: float, end: float) -> Bars | None:
    """Return the gaps between the clients' online windows that overlap `start` to `end`; None if they are too many."""
    if (windows := run.list_online_windows(client_indices, end)) is None:
        return None
    window_clients, window_starts, window_ends = windows
    clients = np.sort(client_indices)
    first, stop = np.searchsorted(window_clients, clients), np.searchsorted(window_clients, clients, "right")
    starts, ends = np.insert(window_ends, first, 0), np.insert(window_starts, stop, np.inf).clip(max=end)
    is_visible = ends > np.maximum(starts, start)
    kinds = np.full(np.count_nonzero(is_visible), BarKind.OFFLINE, np.int8)
    actors = np.insert(window_clients, stop, clients)[is_visible].astype(np.int32)
    return Bars(actors, starts[is_visible], ends[is_visible], kinds, np.full(len(kinds), NO_ROW))


def _classify_rows(rows: TimelineBlock) -> Array:
    """Return each row's `BarKind`. Every segment of a lost update takes the kind of the job's final outcome."""
    kinds: Array = _KIND_BY_ACTIVITY[rows.activity]
    is_offload = rows.activity == Activity.OFFLOAD
    kinds[is_offload & (rows.outcome == Outcome.DROPPED)] = BarKind.CUT_OFFLOAD
    lost = sort_by_actor_and_time(rows, np.flatnonzero(~rows.delivered & ~is_offload))
    final = np.flatnonzero(np.isin(rows.outcome[lost], _LOST_OUTCOMES))
    outcomes = rows.outcome[lost[final[np.searchsorted(final, np.arange(len(lost)))]]]
    for outcome in _LOST_OUTCOMES:
        kinds[lost[outcomes == outcome]] = BarKind[outcome.name]
    return kinds
