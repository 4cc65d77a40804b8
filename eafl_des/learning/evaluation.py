"""When a training is evaluated, and the replay of its evaluations. This module does not import PyTorch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol, override

from eafl_des.model.arrays import Indices
from eafl_des.model.learner import ClientLosses, UpdateBatch
from eafl_des.model.training import Evaluation


class ServerModel(Protocol):
    def aggregate_updates(self, batch: UpdateBatch) -> None: ...

    def compute_client_losses(self, client_indices: Indices) -> ClientLosses | None: ...


class EvaluatedTraining(ABC):
    """A training whose global model is evaluated after every `evaluation_interval` rounds, and on request."""

    servers: Sequence[ServerModel]

    def __init__(self, evaluation_interval: int) -> None:
        self._evaluation_interval, self._round_number, self._time = evaluation_interval, 0, 0.0
        self.evaluations = [Evaluation(0, 0.0, *self._compute_loss_and_accuracy())]
        self.has_diverged = False

    def aggregate_updates(self, batch: UpdateBatch) -> None:
        """Train one round of the only server."""
        self.servers[0].aggregate_updates(batch)
        self._finish_rounds(1, batch.end_time)

    def aggregate_servers(self, round_count: int, end_time: float) -> None:
        """Aggregate in the cloud, after each of `servers` has trained `round_count` rounds."""
        self._finish_rounds(round_count, end_time)

    def evaluate_model(self) -> None:
        """Append the latest round to `evaluations`, once, or set `has_diverged` if its loss is not finite."""
        if self.evaluations[-1].round_number < self._round_number and not self.has_diverged:
            loss, accuracy = self._compute_loss_and_accuracy()
            self.has_diverged = not math.isfinite(loss)
            if not self.has_diverged:
                self.evaluations.append(Evaluation(self._round_number, self._time, loss, accuracy))

    def _finish_rounds(self, round_count: int, end_time: float) -> None:
        self._round_number, self._time = self._round_number + round_count, end_time
        if self._round_number % self._evaluation_interval < round_count:
            self.evaluate_model()

    @abstractmethod
    def _compute_loss_and_accuracy(self) -> tuple[float, float]: ...


class RecordedTraining(EvaluatedTraining):
    """Repeats the evaluations of an earlier training, so that a replay trains nothing."""

    def __init__(self, evaluations: Sequence[Evaluation], evaluation_interval: int, server_count: int) -> None:
        self._recorded = {each.round_number: (each.loss, each.accuracy) for each in evaluations}
        self.servers = [_RecordedServer()] * server_count
        super().__init__(evaluation_interval)

    @override
    def _compute_loss_and_accuracy(self) -> tuple[float, float]:
        return self._recorded.get(self._round_number, (math.nan, math.nan))  # divergence leaves no record


class _RecordedServer:
    def aggregate_updates(self, batch: UpdateBatch) -> None:
        pass

    def compute_client_losses(self, client_indices: Indices) -> None:
        return None
