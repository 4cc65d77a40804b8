"""What policies learn about a finished round."""

from dataclasses import dataclass, field
from functools import cached_property

from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.learner import ClientLosses, Learner


@dataclass(frozen=True, eq=False)
class RoundResult:
    """One round, in SI units. Arrays have one entry per participant; in a buffered round a client can repeat."""

    server: str
    round: int
    end_time: float  # of the aggregation slot
    participants: Indices
    outcomes: Array  # "done", "dropped" or "late"
    durations: Array  # from the start of the participant's work until it delivered or was lost
    energy: Array
    staleness: Indices  # aggregations between the model that it started from and this one
    _learner: Learner = field(repr=False)

    @property
    def delivered(self) -> Mask:
        is_delivered: Mask = self.outcomes == "done"
        return is_delivered

    @cached_property
    def losses(self) -> ClientLosses | None:
        """The participants' losses under the new model, or None without real training. Read it in `observe_round`."""
        return self._learner.compute_client_losses(self.participants)
