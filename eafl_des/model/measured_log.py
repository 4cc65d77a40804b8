"""The log of a real system, as the durations of each client in each round."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.timeline import ACTIVITIES, OUTCOMES, Activity, TimelineBlock

STAGES = Activity.DOWNLOAD, Activity.TRAIN, Activity.UPLOAD
TRAINING_STAGE = STAGES.index(Activity.TRAIN)


class Attempts(NamedTuple):
    """An attempt is the work of one client in one round. `delays` and `durations` are in s, with a column per stage."""

    delays: Array  # before the stage starts, from the end of the previous stage or the start of the round
    durations: Array  # of an attempt that was cut, the last stage has a lower bound and later stages have 0
    outcomes: Array
    last_stages: Indices

    @property
    def totals(self) -> Array:
        """The time from the start of the round to the end of each attempt."""
        return np.asarray((self.delays + self.durations).sum(1))

    def select_rows(self, selection: Array | slice) -> Attempts:
        return Attempts(*(column[selection] for column in self))

    def scale_durations(self, factors: Array) -> Attempts:
        """Return the attempts with `factors`, which broadcast against `durations`, applied to the stages."""
        return self._replace(durations=self.durations * factors)


@dataclass(frozen=True, eq=False)
class MeasuredLog:
    """Rounds are numbered from 1. Attempts are sorted by round and client, and times are in s from the first start."""

    ids: Sequence[str]
    rows: TimelineBlock  # the actors are the clients, then the server and the aggregator; bits and energy are NaN
    attempts: Attempts
    client_indices: Indices  # by attempt
    round_numbers: Indices  # by attempt
    stages: tuple[int, ...]  # the indices into STAGES of training and of the transfers that the log has
    round_starts: Array
    server_times: Array  # by round: when the server's training on offloaded data ends, from the round's start
    slots: Array  # by round: from the end of its work to the start of the next round
    drop_waits: Array  # by round with a dropout: the part of the slot before its logged aggregation
    mean_slot: float  # of the rounds whose slot the log shows
    notes: tuple[str, ...]

    @property
    def round_count(self) -> int:
        return len(self.round_starts)

    @property
    def whole_round_count(self) -> int:
        """The number of rounds, without a last one whose slot the log does not show."""
        return self.round_count - bool(self.slots.any() and not self.slots[-1])

    @cached_property
    def round_offsets(self) -> Indices:
        """The index of each round's first attempt, and then the number of attempts."""
        return np.searchsorted(self.round_numbers, np.arange(1, self.round_count + 2))

    @cached_property
    def work_times(self) -> Array:
        """The duration of each round without its slot."""
        return np.maximum(np.maximum.reduceat(self.attempts.totals, self.round_offsets[:-1]), self.server_times)

    @property
    def has_offloading(self) -> bool:
        return bool(self.server_times.any() or (self.rows.activity == Activity.OFFLOAD).any())

    def build_table(self) -> pd.DataFrame:
        """Return a row for each attempt: `client`, `round`, `delay`, `download`, `train`, `upload` and `outcome`."""
        delays, durations, outcomes, _ = self.attempts
        table = {"client": np.array(self.ids)[self.client_indices], "round": self.round_numbers, "delay": delays.sum(1)}
        table |= {ACTIVITIES[stage]: column for stage, column in zip(STAGES, durations.T)}
        return pd.DataFrame(table | {"outcome": np.take(OUTCOMES, outcomes)})

    def get_round_slice(self, round_number: int) -> slice:
        """Return the range of the round's attempts."""
        return slice(*self.round_offsets[round_number - 1 : round_number + 1].tolist())
