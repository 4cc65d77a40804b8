"""Turns the records of finished work into the columns of the timeline."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from struct import Struct

import numpy as np

from eafl_des.engine.assignment import Assignment, Segment
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.timeline import EMPTY_BLOCK, TimelineBlock

type Row = tuple[float, ...]  # in the order of TimelineBlock's columns


def build_block(assignments: Sequence[Assignment], server_rows: Mapping[int, Row] = frozendict()) -> TimelineBlock:
    """Return a row for each uniform job and for each segment of the others, in the order of the jobs.

    The key of a server's row is its index among all jobs.
    """
    job_counts = np.array([len(assignment.end_times) for assignment in assignments])
    offsets = job_counts.cumsum() - job_counts
    block = _build_uniform_rows(assignments, job_counts, offsets) if assignments else EMPTY_BLOCK
    is_client = np.ones(len(block.actor) + len(server_rows), bool)
    if server_rows:
        is_client[list(server_rows)] = False
        block = _merge_rows(is_client, block, _stack_rows(server_rows.values()))
    if not (segments := [segment for assignment in assignments for segment in assignment.segments]):
        return block

    first_rows = np.flatnonzero(is_client)[offsets]
    columns = _stack_rows(segments)
    columns[0] += first_rows.repeat([len(assignment.segments) for assignment in assignments])
    return _apply_segments(block, columns[:, np.argsort(columns[0], kind="stable")])


def _stack_rows(rows: Collection[Row]) -> Array:
    """Return the columns of `rows`."""
    return _concatenate(rows).reshape(len(rows), -1).T


def _concatenate(sequences: Iterable[Sequence[float]]) -> Array:
    """Return the values of all `sequences`. `struct` converts Python numbers much faster than NumPy does."""
    values: list[float] = []
    for sequence in sequences:
        values += sequence
    return np.frombuffer(bytearray(Struct(f"{len(values)}d").pack(*values)))


def _merge_rows(is_client: Mask, client_rows: TimelineBlock, server_columns: Array) -> TimelineBlock:
    block = TimelineBlock(*(np.empty(len(is_client), column.dtype) for column in client_rows))
    server_indices = np.flatnonzero(~is_client)
    for column, client_values, server_values in zip(block, client_rows, server_columns):
        column[is_client], column[server_indices] = client_values, server_values
    return block


def _apply_segments(block: TimelineBlock, segment_columns: Array) -> TimelineBlock:
    """Replace the row of each job that has segments by those, and remove the jobs that never started."""
    segments = Segment(*segment_columns)
    segment_counts = np.bincount(segment_columns[0].astype(int), minlength=len(block.actor))
    row_counts = np.maximum(segment_counts, ~np.isnan(block.end_s))
    if (row_counts != 1).any():
        block = TimelineBlock(*(column.repeat(row_counts) for column in block))
    rows = np.flatnonzero(segment_counts.repeat(row_counts))
    block.start_s[rows], block.end_s[rows] = segments.start_time, segments.end_time
    block.outcome[rows], block.bits[rows], block.energy_j[rows] = segments.outcome, segments.bits, segments.energy
    return block


def _build_uniform_rows(assignments: Sequence[Assignment], job_counts: Indices, offsets: Indices) -> TimelineBlock:
    """Return a row for each job, as if it had run in one segment. A job that never started ends at NaN."""
    batches = [batch for assignment in assignments for batch in assignment.batches]
    client_indices = [assignment.client_indices for assignment in assignments for _ in assignment.batches]
    row_count = int(job_counts.sum())
    end_times = _concatenate([each.end_times for each in assignments])
    start_times = np.array([each.start_time for each in assignments], float).repeat(job_counts)
    if len(batches) > len(assignments):  # a later job starts when the client's previous one ends
        client_counts = np.array([each.client_count for each in assignments]).repeat(job_counts)
        previous_rows = np.arange(row_count) - client_counts
        is_later = previous_rows >= offsets.repeat(job_counts)
        start_times[is_later] = end_times[previous_rows[is_later]]
    is_delivered = np.ones(row_count, bool)
    is_delivered[
        [
            offset + batch_index * each.client_count + position
            for each, offset in zip(assignments, offsets.tolist())
            if each.failures
            for batch_index in range(len(each.batches))
            for position in each.failures
        ]
    ] = False
    return TimelineBlock(
        actor=np.concatenate(client_indices, dtype=np.int32),
        round=np.array([each.round_number for each in assignments], np.int32).repeat(job_counts),
        activity=np.array([batch.activity for batch in batches], np.int8).repeat(list(map(len, client_indices))),
        start_s=start_times,
        end_s=end_times,
        outcome=np.zeros(row_count, np.int8),
        bits=np.concatenate([batch.bits for batch in batches], dtype=float),
        energy_j=np.concatenate([batch.power for batch in batches]) * (end_times - start_times),
        model_version=np.array([each.model_version for each in assignments], np.int32).repeat(job_counts),
        delivered=is_delivered,
        server=np.array([each.server_index for each in assignments], np.int16).repeat(job_counts),
    )
