"""Local SGD: the interface, and its implementation for any module."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from eafl_des.learning.state import BufferMean, ModelState, flatten_parameters, load_state
from eafl_des.learning.task import MAX_CHUNK_SIZE, LearningTask, set_torch_seed
from eafl_des.model.arrays import Indices

_BATCH_NORM_LAYERS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


@dataclass(frozen=True)
class SgdSettings:
    """Each step is w ← w − learning_rate·(∇loss + proximal_mu·(w − w_start)); the last term is FedProx's."""

    learning_rate: float
    batch_size: int  # 0: full batches
    proximal_mu: float


class LocalJob(NamedTuple):
    """The training behind one update."""

    start: ModelState
    sample_order: Indices  # (epochs, samples): the training samples, as shuffled for each epoch
    weight: float  # in the aggregation
    seed: int  # for random layers


class AggregateUpdate(NamedTuple):
    """The combined result of several jobs."""

    parameter_change: Tensor  # Σ weight·(trained − start)
    buffers: list[Tensor]  # the weighted mean of the trained values


class LocalTrainer(Protocol):
    """Trains workers from given models. It keeps nothing between calls, so several servers can share one."""

    def train_jobs(self, jobs: Sequence[LocalJob]) -> AggregateUpdate:
        """Run `jobs`, of which there is at least one, each with at least one sample."""


class SequentialTrainer:
    """Trains any module with autograd, one job after another."""

    def __init__(self, task: LearningTask, settings: SgdSettings) -> None:
        self._task, self._settings = task, settings
        self._module = copy.deepcopy(task.module).train()
        self._parameters = [parameter for parameter in self._module.parameters() if parameter.requires_grad]
        self._start_values = [parameter.detach().clone() for parameter in self._parameters]
        batch_norm_layers = [layer for layer in self._module.modules() if isinstance(layer, _BATCH_NORM_LAYERS)]
        for layer in batch_norm_layers:
            layer.register_forward_pre_hook(_select_batch_norm_mode)
        self._has_batch_norm = bool(batch_norm_layers)

    def train_jobs(self, jobs: Sequence[LocalJob]) -> AggregateUpdate:
        total_weight = sum(job.weight for job in jobs)
        change, buffer_mean = torch.zeros_like(jobs[0].start.parameters), BufferMean(jobs[0].start.buffers)
        for job in jobs:
            with set_torch_seed(job.seed, self._task.device):
                change.add_(self._train_job(job), alpha=job.weight)
            buffer_mean.add_values(self._module.buffers(), job.weight / total_weight)
        return AggregateUpdate(change, buffer_mean.get_values())

    def _train_job(self, job: LocalJob) -> Tensor:
        """Return the change of the parameters."""
        load_state(self._module, job.start)
        start = flatten_parameters(self._module.parameters())  # as rounded to the module's precision
        for start_value, parameter in zip(self._start_values, self._parameters):
            start_value.copy_(parameter.detach())
        for batch in self._iterate_batches(job.sample_order):
            self._apply_gradient_step(batch)
        return flatten_parameters(self._module.parameters()).sub_(start)

    def _iterate_batches(self, sample_order: Indices) -> Iterator[Tensor]:
        sample_count = sample_order.shape[1]
        batch_size = self._settings.batch_size or sample_count
        # BatchNorm has no statistics for a last batch of one sample, so that sample joins the batch before it.
        boundaries = np.arange(batch_size, sample_count - (self._has_batch_norm and batch_size > 1), batch_size)
        for epoch_order in torch.tensor(sample_order, device=self._task.device):
            yield from epoch_order.tensor_split(boundaries.tolist())

    def _apply_gradient_step(self, batch: Tensor) -> None:
        task, settings = self._task, self._settings
        # Chunks leave the gradient of a full batch unchanged, unless BatchNorm couples its samples.
        is_chunked = not settings.batch_size and not self._has_batch_norm
        with torch.enable_grad():
            for chunk in batch.split(MAX_CHUNK_SIZE) if is_chunked else [batch]:
                scores = self._module(task.x_train[chunk])
                (nn.functional.cross_entropy(scores, task.y_train[chunk], reduction="sum") / len(batch)).backward()
        with torch.no_grad():
            for parameter, start_value in zip(self._parameters, self._start_values):
                if settings.proximal_mu:
                    parameter.lerp_(start_value, settings.learning_rate * settings.proximal_mu)
                if parameter.grad is not None:
                    parameter.sub_(parameter.grad, alpha=settings.learning_rate)
                    parameter.grad = None


def _select_batch_norm_mode(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """Use the running statistics if the input has one value per channel, as for a client with one sample."""
    layer.train(inputs[0].numel() > inputs[0].shape[1])
