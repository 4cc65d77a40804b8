"""Real training behind the protocols `Learner` and `CloudLearner`. This module does not import PyTorch.

Each class wraps `bound`, the learner of (20), which gives planners their horizon and ends a run without a target.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from eafl_des.learning.evaluation import EvaluatedTraining, ServerModel
from eafl_des.model.arrays import Indices
from eafl_des.model.learner import ClientLosses, CloudLearner, Learner, Progress, UpdateBatch


@dataclass
class _AccuracyProgress[Bound: Progress]:
    """Converges at a target accuracy, and is exhausted at the round limit or on divergence."""

    training: EvaluatedTraining
    bound: Bound
    target_accuracy: float | None
    remaining_round_count: int  # with a client update, until the target counts as missed

    @property
    def progress(self) -> float:
        return min(self.bound.progress, 1.0)

    @property
    def is_converged(self) -> bool:
        if self.target_accuracy is None:
            return self.bound.is_converged and not self.training.has_diverged
        return self.training.evaluations[-1].accuracy >= self.target_accuracy

    @property
    def is_exhausted(self) -> bool:
        return self.training.has_diverged or (self.target_accuracy is not None and self.remaining_round_count <= 0)

    def _count_rounds(self, update_counts: Sequence[int]) -> None:
        self.remaining_round_count -= sum(map(bool, update_counts))
        if self.is_exhausted or self.is_converged:  # the last evaluation may still change the outcome
            self.training.evaluate_model()


class TrainingLearner(_AccuracyProgress[Learner]):
    """The learner of a run with one server."""

    def aggregate_updates(self, batch: UpdateBatch) -> None:
        self.bound.aggregate_updates(batch)
        self.training.aggregate_updates(batch)
        self._count_rounds([batch.update_count])

    def estimate_remaining_rounds(self, update_count: int) -> int:
        return self.bound.estimate_remaining_rounds(update_count)

    def compute_client_losses(self, client_indices: Indices) -> ClientLosses | None:
        return self.training.servers[0].compute_client_losses(client_indices)


class CloudTrainingLearner(_AccuracyProgress[CloudLearner]):
    """The learner of several servers under a cloud."""

    @property
    def server_learners(self) -> list[Learner]:
        return [_EdgeLearner(*pair) for pair in zip(self.training.servers, self.bound.server_learners)]

    def aggregate_servers(self, end_time: float, update_counts: Sequence[int]) -> None:
        self.bound.aggregate_servers(end_time, update_counts)
        self.training.aggregate_servers(len(update_counts), end_time)
        self._count_rounds(update_counts)

    def estimate_remaining_rounds(self, update_count: int) -> int:
        """With a target, return the round limit: the cloud shortens its interval to this number."""
        if self.target_accuracy is None:
            return self.bound.estimate_remaining_rounds(update_count)
        return self.remaining_round_count


@dataclass(frozen=True)
class _EdgeLearner:
    """One server's learner under a cloud, which alone ends the run."""

    model: ServerModel
    bound: Learner
    is_converged = is_exhausted = False

    @property
    def progress(self) -> float:
        return min(self.bound.progress, 1.0)

    def aggregate_updates(self, batch: UpdateBatch) -> None:
        self.bound.aggregate_updates(batch)
        self.model.aggregate_updates(batch)

    def estimate_remaining_rounds(self, update_count: int) -> int:
        return self.bound.estimate_remaining_rounds(update_count)

    def compute_client_losses(self, client_indices: Indices) -> ClientLosses | None:
        return self.model.compute_client_losses(client_indices)
