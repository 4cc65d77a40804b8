"""Work that the coordinator has handed out to clients, and the record of what became of it."""

from collections.abc import Callable, Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from eafl_des.model.arrays import Indices, Mask
from eafl_des.model.timeline import Outcome
lazy from eafl_des.engine.job import JobBatch


class Segment(NamedTuple):
    """A timeline row of a job that is not uniform."""

    job_index: int
    start_time: float
    end_time: float
    outcome: Outcome
    bits: float
    energy: float


class Quorum:
    """Counts the updates that a round still needs. An update of a client without data does not count."""

    def __init__(self, update_count: int, has_data: list[bool]) -> None:
        self.missing_count, self._has_data = update_count, has_data

    def count_update(self, position: int) -> bool:
        """Return whether the quorum is reached with the update of this client."""
        self.missing_count -= self._has_data[position]
        return not self.missing_count


class Assignment:
    """The same sequence of jobs for several clients, all starting at one time.

    The job of batch b and position p has the index b × `client_count` + p.
    """

    __slots__ = (
        "batches",
        "client_count",
        "client_indices",
        "end_times",
        "failures",
        "last_batch",
        "model_version",
        "notify",
        "pending_count",
        "quorum",
        "round_number",
        "segments",
        "server_index",
        "start_time",
    )

    def __init__(
        self,
        client_indices: Indices,
        batches: Sequence[JobBatch],
        start_time: float,
        model_version: int,
        notify: Callable[[Assignment], None],
    ) -> None:
        """`notify` is called when every client has delivered or failed, and when a quorum is reached."""
        self.client_indices, self.batches, self.notify = client_indices, batches, notify
        self.start_time, self.model_version = start_time, model_version
        self.last_batch, self.round_number, self.server_index = batches[-1], 0, 0
        self.client_count = self.pending_count = len(client_indices)
        self.end_times = [nan] * (self.client_count * len(batches))  # by job index
        self.segments: list[Segment] = []
        self.failures: dict[int, Outcome] = {}  # by position
        self.quorum: Quorum | None = None

    @property
    def is_open(self) -> bool:
        """Whether a client is still working and no quorum has been reached."""
        return self.pending_count > 0 and not (self.quorum and self.quorum.missing_count <= 0)

    @property
    def is_cut(self) -> bool:
        return Outcome.CUT in self.failures.values()

    def get_success_mask(self) -> Mask:
        """Return, by position, whether the client has not failed."""
        is_successful = np.empty(self.client_count, bool)
        is_successful.fill(True)
        is_successful.put(list(self.failures), False)
        return is_successful

    def report_failure(self, position: int, last_segment: Segment) -> None:
        self.segments.append(last_segment)
        self.failures[position] = last_segment.outcome
        self.pending_count -= 1
        if not self.pending_count:
            self.notify(self)

    def discard_update(self) -> None:
        """Mark the finished work of a single client as late."""
        if self.failures:
            return
        self.failures[0], last_index = Outcome.LATE, len(self.batches) - 1
        if self.segments and self.segments[-1].job_index == last_index:
            self.segments[-1] = self.segments[-1]._replace(outcome=Outcome.LATE)
        else:
            start_time, end_time = [self.start_time, *self.end_times][-2:]
            bits, power = self.batches[-1].bits.item(), self.batches[-1].power.item()
            energy = power * (end_time - start_time)
            self.segments.append(Segment(last_index, start_time, end_time, Outcome.LATE, bits, energy))
