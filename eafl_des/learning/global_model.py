"""The model that one server or cloud maintains: its versions and its optimizer."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from eafl_des.learning.local_training import AggregateUpdate
from eafl_des.learning.state import BufferMean, ModelState


class ServerOptimizer(Protocol):
    def compute_step(self, change: Tensor) -> Tensor:
        """Return what to add to the parameters, given a round's weighted mean change Δ."""


class ServerSgd:
    """The step η·Δ. With η = 1 this is the paper's (11), or FedAvg."""

    def __init__(self, learning_rate: float = 1.0) -> None:
        self.learning_rate = learning_rate

    def compute_step(self, change: Tensor) -> Tensor:
        return self.learning_rate * change


class ServerAdam:
    """FedAdam, from Algorithm 2 of Reddi et al., "Adaptive Federated Optimization", 2021.

    m ← β1·m + (1 − β1)·Δ and v ← β2·v + (1 − β2)·Δ², from m = 0 and v = τ². The step is η·m/(√v + τ), without bias
    correction.
    """

    BETA_1, BETA_2, TAU = 0.9, 0.99, 1e-3

    def __init__(self, learning_rate: float = 0.01) -> None:
        self.learning_rate = learning_rate
        self._first_moment: Tensor | float = 0.0
        self._second_moment: Tensor | float = self.TAU**2

    def compute_step(self, change: Tensor) -> Tensor:
        self._first_moment = self.BETA_1 * self._first_moment + (1 - self.BETA_1) * change
        self._second_moment = self._second_moment + (1 - self.BETA_2) * self._compute_increment(change**2)
        return self.learning_rate * self._first_moment / (torch.sqrt(self._second_moment) + self.TAU)

    def _compute_increment(self, squared_change: Tensor) -> Tensor:
        return squared_change - self._second_moment


class ServerYogi(ServerAdam):
    """FedYogi: FedAdam with v ← v − (1 − β2)·Δ²·sign(v − Δ²)."""

    def _compute_increment(self, squared_change: Tensor) -> Tensor:
        return squared_change * torch.sign(squared_change - self._second_moment)


def build_server_optimizer(name: str, learning_rate: float | None) -> ServerSgd | ServerAdam:
    optimizer_types: dict[str, type[ServerSgd | ServerAdam]] = {
        "sgd": ServerSgd,
        "adam": ServerAdam,
        "yogi": ServerYogi,
    }
    return optimizer_types[name]() if learning_rate is None else optimizer_types[name](learning_rate)


class GlobalModel:
    """A model's current state, and the earlier versions that pending updates started from."""

    def __init__(self, state: ModelState, optimizer: ServerOptimizer) -> None:
        self.version = 0
        self._states, self._optimizer = {0: state}, optimizer

    @property
    def state(self) -> ModelState:
        return self._states[self.version]

    def get_state(self, version: int) -> ModelState:
        return self._states[version]

    def apply_update(self, update: AggregateUpdate | None) -> None:
        """Create the next version. Without an update, the state and the optimizer stay as they are."""
        state = self.state
        if update is not None:
            state = ModelState(state.parameters + self._optimizer.compute_step(update.parameter_change), update.buffers)
        self._states[self.version + 1] = state
        self.version += 1

    def replace_state(self, state: ModelState) -> None:
        """Replace the current version, as a cloud does."""
        self._states[self.version] = state

    def discard_versions(self, oldest_needed_version: int) -> None:
        oldest_kept = min(oldest_needed_version, self.version)
        self._states = {version: state for version, state in self._states.items() if version >= oldest_kept}


def compute_mean_update(start: ModelState, contributions: Sequence[tuple[ModelState, int]]) -> AggregateUpdate:
    """Return the update from `start` to the mean of the states, which are weighted by their sample counts."""
    total_count = sum(sample_count for _, sample_count in contributions)
    change, buffer_mean = torch.zeros_like(start.parameters), BufferMean(start.buffers)
    for state, sample_count in contributions:
        change.add_(state.parameters - start.parameters, alpha=sample_count / total_count)
        buffer_mean.add_values(state.buffers, sample_count / total_count)
    return AggregateUpdate(change, buffer_mean.get_values())
