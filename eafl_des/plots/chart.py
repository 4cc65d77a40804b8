"""A Gantt chart as rectangles on lanes, for any drawing library. Lanes with too many bars are summarized."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError
from eafl_des.model.timeline import Activity, TimelineBlock
from eafl_des.plots import bars as bar_builders
from eafl_des.plots.bars import BAR_STYLES, NO_ROW, BarKind, Bars
from eafl_des.plots.lanes import BAND_COUNT, NO_LANE, Lanes, build_lanes, compute_sort_keys, find_clients
from eafl_des.results import timeline
from eafl_des.results.formatting import format_count
from eafl_des.results.run import Results

MAX_BAR_COUNT = 100_000
BIN_COUNT = 600
OFFLINE_OMITTED_NOTE = "Offline time is omitted, because there are too many intervals to draw."
_HEIGHT_BY_KIND = np.array([BAR_STYLES[kind].height for kind in BarKind])

type RoundRange = int | tuple[int, int] | None


class Rectangles(NamedTuple):
    lane: Indices
    start: Array
    end: Array
    kind: Array
    row: Indices  # of the timeline, or NO_ROW
    bottom: Array  # within the lane, from 0 to 1
    top: Array


@dataclass(frozen=True, eq=False)
class GanttChart:
    rows: TimelineBlock  # the whole timeline
    lanes: Lanes
    rectangles: Rectangles
    first_round: int
    last_round: int
    start: float
    end: float
    is_summarized: bool
    notes: list[str]  # what is summarized or omitted


def get_last_round(run: Results) -> int:
    """Return the last round with any work. In a completed buffered run, work after the last aggregation is excluded."""
    if run.summary["status"] == "completed" or run.kept_timeline is None:
        return len(run.rounds)
    return int(run.timeline["round"].to_numpy().max(initial=0))


def resolve_round_range(run: Results, rounds: RoundRange) -> tuple[int, int]:
    """Return the first and the last round of `rounds` that exist. Raises InputError if none does."""
    maximum = get_last_round(run)
    first, last = (0, maximum) if rounds is None else rounds if isinstance(rounds, tuple | list) else (rounds, rounds)
    if not 0 <= first <= min(last, maximum):
        raise InputError(
            f"rounds {first} to {last}: the run has rounds 1 to {maximum}, and 0 is the offloading; choose among them"
        )
    return first, min(last, maximum)


def compute_round_spans(run: Results, rows: TimelineBlock) -> tuple[Array, Array]:
    """Return the start and end times of the view of each round, from round 0 (the first offload).

    A view starts when the previous round ends, so that it includes a wait or a top-up before the round.
    """
    total_time, count = run.summary["total_time_s"], get_last_round(run) + 1
    first_starts = np.full(max(int(rows.round.max(initial=0)) + 1, count, 2), total_time, float)
    np.minimum.at(first_starts, rows.round, rows.start_s)
    ends = np.concatenate([[first_starts[1:].min()], run.rounds["end_s"], np.full(count, total_time)])[:count]
    ends[-1] = total_time
    starts = np.minimum(np.append([first_starts.min()] * 2, ends[1:])[:count], first_starts[:count])
    return starts, ends


def build_chart(
    run: Results,
    rounds: RoundRange = None,
    clients: Sequence[str] | None = None,
    sort: str = "id",
    max_lane_count: float = np.inf,
    lanes: Lanes | None = None,
) -> GanttChart:
    """Return the chart of `rounds` and `clients`. Given `lanes` replace those that the other arguments select."""
    rows = timeline.to_block(run.timeline)
    first, last = resolve_round_range(run, rounds)
    start, end = 0.0, run.summary["total_time_s"]
    if rounds is not None:
        starts, ends = compute_round_spans(run, rows)
        start, end = float(starts[first : last + 1].min()), float(ends[last])
    end = end if end > start else start + 1
    client_indices = find_clients(run, clients)
    is_drawn = ~run.scenario.actors.is_client
    is_drawn[client_indices] = True
    in_view = (rows.end_s > start) & (rows.start_s < end) | (rows.round >= max(first, 1)) & (rows.round <= last)
    activities = bar_builders.build_activity_bars(rows, np.flatnonzero(in_view & is_drawn[rows.actor]))
    chunks = bar_builders.split_bars(activities)
    notes = []
    if offline_bars := bar_builders.build_offline_bars(run, client_indices, start, end):
        chunks += bar_builders.split_bars(offline_bars)
    else:
        notes.append(OFFLINE_OMITTED_NOTE)
    has_too_many_bars = sum(len(bars.actor) for bars in chunks) > MAX_BAR_COUNT
    if lanes is None:
        order = np.argsort(compute_sort_keys(run, sort, rows, last)[client_indices], kind="stable")
        use_bands = len(order) > max_lane_count or (has_too_many_bars and len(order) > 2 * BAND_COUNT)
        lanes = build_lanes(run, client_indices[order], use_bands)
    if (lanes.actor_counts > 1).any():
        notes.append(f"Summarized: {format_count(len(client_indices), 'client')} in bands, sorted by {sort}.")
    is_exact = lanes.actor_counts == 1
    if has_too_many_bars:
        bar_counts = [np.bincount(lanes.lane_by_actor[bars.actor], minlength=len(is_exact)) for bars in chunks]
        is_exact &= np.sum(bar_counts, 0) <= BIN_COUNT
    annotations = bar_builders.build_annotation_bars(run, rows)
    parts = [_to_rectangles(each, lanes, is_exact, start, end) for each in (*chunks, annotations)]
    if is_summarized := not is_exact.all():
        notes.append("In a summarized lane, a color's height is its share of the time.")
        edges = _compute_bin_edges(run, rows, last - first, start, end)
        parts.append(
            _summarize_bars(chunks, lanes.lane_by_actor, np.where(is_exact, np.inf, lanes.actor_counts), edges)
        )
    rectangles = Rectangles(*map(np.concatenate, zip(*parts)))
    return GanttChart(rows, lanes, rectangles, first, last, start, end, is_summarized, notes)


def _to_rectangles(bars: Bars, lanes: Lanes, is_exact: Array, start: float, end: float) -> Rectangles:
    """Return the bars that lie on exact lanes between `start` and `end`."""
    is_kept = (is_exact[lanes.lane_by_actor] & (lanes.lane_by_actor != NO_LANE))[bars.actor]
    is_kept &= (bars.end >= start) & (bars.start <= end)
    actors, starts, ends, kinds, row_indices = (column[is_kept] for column in bars)
    margin = (1 - _HEIGHT_BY_KIND[kinds]) / 2
    lane = lanes.lane_by_actor[actors]
    return Rectangles(lane, starts.clip(start, end), ends.clip(start, end), kinds, row_indices, margin, 1 - margin)


def _compute_bin_edges(run: Results, rows: TimelineBlock, round_count: int, start: float, end: float) -> Array:
    """Return uniform bins, further divided at the rounds and their slots if those are few."""
    boundaries = [rows.start_s[rows.round == 1].min(initial=end)]
    if round_count < BIN_COUNT // 4:
        is_slot = rows.activity == Activity.AGGREGATE
        boundaries += [*rows.start_s[is_slot], *rows.end_s[is_slot], *run.rounds["start_s"]]
    return np.union1d(np.clip(boundaries, start, end), np.linspace(start, end, BIN_COUNT))


def _summarize_bars(chunks: list[Bars], lane_by_actor: Indices, actor_counts: Array, edges: Array) -> Rectangles:
    """For each lane and bin, stack the kinds by their share of the time of the lane's `actor_counts` actors."""
    shape = (len(actor_counts), len(BarKind), len(edges) + 1)
    steps, partial_times = np.zeros((2, int(np.prod(shape))))
    for bars in chunks:
        base = (lane_by_actor[bars.actor].astype(int) * len(BarKind) + bars.kind) * shape[2]
        for times, sign in ((bars.start, 1), (bars.end, -1)):
            times = times.clip(edges[0], edges[-1])
            next_edge = np.searchsorted(edges, times)  # a bar fills the bins from this edge on, and part of one before
            steps += sign * np.bincount(base + next_edge, minlength=len(steps))
            partial_times += sign * np.bincount(base + next_edge, edges[next_edge] - times, len(steps))
    shares = steps.reshape(shape).cumsum(2)[..., :-2] + partial_times.reshape(shape)[..., 1:-1] / np.diff(edges)
    shares = shares[:, ::-1] / actor_counts[:, None, None]  # reversed, so that offline time is on top
    lanes, levels, bins = np.nonzero(shares > 1e-3)
    top = shares.cumsum(1)[lanes, levels, bins]
    kinds, bottom = len(BarKind) - 1 - levels, top - shares[lanes, levels, bins]
    return Rectangles(lanes, edges[bins], edges[bins + 1], kinds, np.full(len(bins), NO_ROW), bottom, top)
