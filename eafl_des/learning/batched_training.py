"""Local SGD for the built-in perceptrons, with many jobs in each matrix product.

Such a model's step is so short that autograd's overhead dominates it. Here the backward pass is explicit, and a
weight's gradient and update are one in-place product. That also shortens the server's long chain of steps.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from eafl_des.learning.local_training import AggregateUpdate, LocalJob, SgdSettings
from eafl_des.learning.task import LearningTask
from eafl_des.model.arrays import Indices

MAX_GROUP_ELEMENTS = 1_000_000  # the parameters and inputs of the jobs in one product; they should fit in the cache
_PADDING = -1  # instead of a sample index


class BatchedTrainer:
    """Gives the results of `SequentialTrainer` for a `Perceptron`, up to rounding."""

    def __init__(self, task: LearningTask, settings: SgdSettings) -> None:
        self._x, self._y, self._settings = task.x_train.flatten(1), task.y_train, settings
        self._shapes = [parameter.shape for parameter in task.module.parameters()]

    def train_jobs(self, jobs: Sequence[LocalJob]) -> AggregateUpdate:
        change = torch.zeros_like(jobs[0].start.parameters)
        pending_jobs = sorted(jobs, key=lambda job: -job.sample_order.size)
        while pending_jobs:
            largest_count = pending_jobs[0].sample_order.shape[1]
            batch_size = min(self._settings.batch_size or largest_count, largest_count)
            group_size = max(1, MAX_GROUP_ELEMENTS // (len(change) + batch_size * self._x.shape[1]))
            self._train_group(pending_jobs[:group_size], batch_size, change)
            del pending_jobs[:group_size]
        return AggregateUpdate(change, [])

    def _train_group(self, jobs: list[LocalJob], batch_size: int, change: Tensor) -> None:
        """Add the weighted changes of `jobs`, which are sorted by decreasing length, to `change`."""
        sizes = [shape.numel() for shape in self._shapes]
        start_values = [  # by parameter: (jobs, outputs, inputs) for a weight and (jobs, 1, outputs) for a bias
            torch.stack(values).view(len(jobs), -1, shape[-1])
            for shape, values in zip(self._shapes, zip(*(job.start.parameters.split(sizes) for job in jobs)))
        ]
        values = [value.clone() for value in start_values]
        with torch.inference_mode():
            for job_count, batches in groupby(self._iterate_batches(jobs, batch_size), lambda batch: len(batch[1])):
                active_values, active_starts = ([each[:job_count] for each in part] for part in (values, start_values))
                for batch in batches:
                    self._apply_gradient_step(active_values, active_starts, *batch)
        weights = change.new_tensor([job.weight for job in jobs])
        for part, value, start_value in zip(change.split(sizes), values, start_values):
            part.addmv_(value.sub_(start_value).flatten(1).T, weights)

    def _iterate_batches(self, jobs: list[LocalJob], batch_size: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield each step's sample indices, labels and step sizes, for the leading jobs that have not finished."""
        job_batches = [_pad_batches(job.sample_order, batch_size) for job in jobs]
        step_indices = np.concatenate([np.arange(len(batches)) for batches in job_batches])
        sample_indices = np.concatenate(job_batches)[np.argsort(step_indices, kind="stable")]
        is_sample = sample_indices != _PADDING
        step_sizes = self._x.new_tensor(self._settings.learning_rate * is_sample / is_sample.sum(1, keepdims=True))
        rows = self._y.new_tensor(np.where(is_sample, sample_indices, sample_indices[:, :1]))
        job_counts = np.bincount(step_indices).tolist()
        return zip(*(column.split(job_counts) for column in (rows, self._y[rows][..., None], step_sizes[..., None])))

    def _apply_gradient_step(
        self, values: list[Tensor], start_values: list[Tensor], rows: Tensor, labels: Tensor, step_sizes: Tensor
    ) -> None:
        weights, biases = values[::2], values[1::2]
        activations = [self._x.index_select(0, rows.view(-1)).view(*rows.shape, -1)]
        for weight, bias in zip(weights[:-1], biases):
            activations.append(torch.baddbmm(bias, activations[-1], weight.mT).relu_())
        probabilities = torch.baddbmm(biases[-1], activations[-1], weights[-1].mT).softmax(2)
        # −learning_rate × the gradient with respect to each layer's output, from the last layer to the first.
        deltas = [probabilities.mul_(step_sizes).neg_().scatter_add_(2, labels, step_sizes)]
        for weight, activation in zip(weights[:0:-1], activations[:0:-1]):
            deltas.append(torch.bmm(deltas[-1], weight).mul_(activation.sign()))
        if self._settings.proximal_mu:
            for value, start_value in zip(values, start_values):
                value.lerp_(start_value, self._settings.learning_rate * self._settings.proximal_mu)
        for weight, bias, activation, delta in zip(weights, biases, activations, reversed(deltas)):
            weight.baddbmm_(delta.mT, activation)
            bias.add_(delta.sum(1, keepdim=True))


def _pad_batches(sample_order: Indices, batch_size: int) -> Indices:
    """Return one row of `batch_size` indices for each step, with the last batch of each epoch padded."""
    epoch_count, sample_count = sample_order.shape
    padding = np.full((epoch_count, -sample_count % batch_size), _PADDING)
    return np.concatenate([sample_order, padding], axis=1).reshape(-1, batch_size)
