"""The interface between the simulated clock and the progress of learning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from eafl_des.model.arrays import Array, Indices


@dataclass(slots=True, eq=False)
class UpdateBatch:
    """The updates that one aggregation combines. A model's version is the number of aggregations behind it."""

    round_number: int
    end_time: float  # of the aggregation slot, s
    update_count: int  # K_r of (20)
    client_indices: Indices  # one entry per delivered update; in a buffered round a client can repeat
    client_versions: list[int]  # the version that each of those updates started from
    server_versions: list[int]  # the same for the server's updates: none or one, or in a buffered round any number
    donor_indices: Indices  # the clients whose offloaded data the server trained on
    offloaded_bits: Array  # by client: what the server has received from it
    oldest_needed_version: int  # no later batch refers to an older version


class ClientLosses(NamedTuple):
    """Of the samples that each client holds."""

    sample_counts: Indices
    mean: Array
    root_mean_square: Array


class Progress(Protocol):
    """Measures the progress of training: by the bound (20), or by training a model."""

    @property
    def progress(self) -> float:
        """The fraction of training that is done, from 0 to 1."""

    @property
    def is_converged(self) -> bool:
        """Whether training has reached its target."""

    @property
    def is_exhausted(self) -> bool:
        """Whether training must end although it has not converged: at its round limit, or after diverging."""

    def estimate_remaining_rounds(self, update_count: int) -> int:
        """Return the number of rounds to the target, if each has `update_count` client updates."""


class Learner(Progress, Protocol):
    """The model of one server."""

    def aggregate_updates(self, batch: UpdateBatch) -> None:
        """Apply one round's updates. It is called for every round, an empty one included."""

    def compute_client_losses(self, client_indices: Indices) -> ClientLosses | None:
        """Return these clients' losses under the current model, or None if there is no model."""


@runtime_checkable
class CloudLearner(Progress, Protocol):
    """The model of a cloud. Its progress is the run's, and changes only when it aggregates."""

    @property
    def server_learners(self) -> Sequence[Learner]:
        """One for each server."""

    def aggregate_servers(self, end_time: float, update_counts: Sequence[int]) -> None:
        """Combine the servers' models after an interval whose rounds had these K_r, summed over the servers."""
