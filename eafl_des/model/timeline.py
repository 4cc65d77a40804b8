"""The schema of the timeline, and the selection of its rows."""

from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from eafl_des.model.arrays import Array, Indices, Mask


class Activity(IntEnum):
    OFFLOAD = 0
    DOWNLOAD = 1
    TRAIN = 2
    UPLOAD = 3
    AGGREGATE = 4


class Outcome(IntEnum):
    DONE = 0
    DROPPED = 1
    LATE = 2
    CUT = 3
    PAUSED = 4  # a segment of work that is resumed in a later row


ACTIVITIES = [activity.name.lower() for activity in Activity]
OUTCOMES = [outcome.name.lower() for outcome in Outcome]


class TimelineBlock(NamedTuple):
    """A block of the timeline, in columns. `actor` indexes the scenario's `ActorTable`."""

    actor: Array
    round: Array
    activity: Array
    start_s: Array
    end_s: Array
    outcome: Array
    bits: Array
    energy_j: Array
    model_version: Array
    delivered: Array  # whether the update that the row worked towards arrived
    server: Array  # an index into `ActorTable.server_ids`


EMPTY_BLOCK = TimelineBlock(
    *(np.empty(0, kind) for kind in ("i4", "i4", "i1", "f8", "f8", "i1", "f8", "f8", "i4", "?", "i2"))
)


def split_by_server(rows: TimelineBlock, server_count: int) -> list[TimelineBlock]:
    """Return the rows of each server."""
    if server_count == 1:
        return [rows]
    order = np.argsort(rows.server, kind="stable")
    boundaries = rows.server[order].searchsorted(np.arange(server_count + 1))
    return [select_rows(rows, order[start:end]) for start, end in pairwise(boundaries.tolist())]


def select_rows(rows: TimelineBlock, selection: Mask | Indices | slice) -> TimelineBlock:
    """Return the rows that `selection` indexes."""
    return TimelineBlock(*(column[selection] for column in rows))
