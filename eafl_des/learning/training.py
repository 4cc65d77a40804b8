"""One training from its initial model to its last evaluation."""

import math
from dataclasses import replace
from typing import override

import numpy as np
import torch
from torch import nn

from eafl_des.learning.batched_training import BatchedTrainer
from eafl_des.learning.data import Dataset
from eafl_des.learning.evaluation import EvaluatedTraining
from eafl_des.learning.federation import Federation
from eafl_des.learning.global_model import GlobalModel, ServerSgd, build_server_optimizer, compute_mean_update
from eafl_des.learning.local_training import LocalTrainer, SequentialTrainer, SgdSettings
from eafl_des.learning.models import Perceptron
from eafl_des.learning.splits import split_samples
from eafl_des.learning.state import load_state, read_state
from eafl_des.learning.task import LearningTask, build_task
from eafl_des.model.actors import ActorTable, Role
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.learner import ClientLosses, UpdateBatch
from eafl_des.model.training import TrainingOptions


class ServerTraining:
    """One server's model, trained by the batches of that server."""

    def __init__(self, task: LearningTask, federation: Federation, model: GlobalModel, actor_index: int) -> None:
        self._task, self._federation, self.model, self._actor_index = task, federation, model, actor_index
        self.sample_count = 0  # behind its updates since the cloud last aggregated

    def aggregate_updates(self, batch: UpdateBatch) -> None:
        updates = self._federation.list_updates(batch, self._actor_index)
        self.model.apply_update(self._federation.train_updates(updates, self.model, batch.round_number))
        self.model.discard_versions(batch.oldest_needed_version)
        self.sample_count += sum(len(update.samples) for update in updates)

    def compute_client_losses(self, client_indices: Indices) -> ClientLosses:
        """Return the losses of all samples of each client, offloaded ones included; 0 for a client without samples."""
        counts = self._federation.sample_counts[client_indices]
        samples = np.concatenate([np.empty(0, int), *map(self._federation.get_client_samples, client_indices)])
        losses = self._task.compute_sample_losses(self.model.state, samples) if len(samples) else np.empty(0)
        sample_clients = np.arange(len(counts)).repeat(counts)
        mean, mean_square = (
            np.bincount(sample_clients, losses**power, len(counts)) / counts.clip(1) for power in (1, 2)
        )
        return ClientLosses(counts, mean, np.sqrt(mean_square))


class FederatedTraining(EvaluatedTraining):
    """Trains a global model: that of the only server, or that of a cloud above several.

    Args:
        model: the name of a built-in model, or a module, which is copied.
        data_sizes: D_k of each client, in bits.
        epoch_count: τ, the epochs of one update.
        actors: the clients, the servers and the cloud, if there is one.
    """

    servers: list[ServerTraining]

    def __init__(
        self,
        model: str | nn.Module,
        dataset: Dataset,
        data_sizes: Array,
        epoch_count: int,
        actors: ActorTable,
        options: TrainingOptions,
    ) -> None:
        self.task = task = build_task(model, dataset, options.seed, options.device)
        trainer = select_trainer(task, SgdSettings(options.learning_rate, options.batch_size, options.proximal_mu))
        client_samples = _assign_samples(dataset, data_sizes, options)
        self.federation = Federation(trainer, client_samples, data_sizes, epoch_count, options)
        optimizer = build_server_optimizer(options.server_optimizer, options.server_learning_rate)
        self.model = GlobalModel(state := read_state(task.module), optimizer)
        has_cloud = Role.CLOUD in actors.roles  # it runs the optimizer, and the servers below it only average
        self.servers = [
            ServerTraining(task, self.federation, GlobalModel(state, ServerSgd()) if has_cloud else self.model, index)
            for index in actors.get_indices(Role.SERVER).tolist()
        ]
        self.options = replace(  # with the defaults resolved
            options,
            split=options.split or (None if dataset.client_samples else "iid"),
            server_learning_rate=optimizer.learning_rate,
            device=str(task.device),
        )
        self._evaluated_state = state
        super().__init__(options.evaluation_interval)

    @override
    def aggregate_servers(self, round_count: int, end_time: float) -> None:
        """Average the servers' models by the samples behind them, and send the result back to each."""
        if contributions := [(each.model.state, each.sample_count) for each in self.servers if each.sample_count]:
            self.model.apply_update(compute_mean_update(self.model.state, contributions))
            self.model.discard_versions(self.model.version)
        for server in self.servers:
            server.model.replace_state(self.model.state)
            server.sample_count = 0
        super().aggregate_servers(round_count, end_time)

    def get_evaluated_module(self) -> nn.Module:
        """Return the module with the state of the last entry in `evaluations`."""
        load_state(self.task.module, self._evaluated_state)
        return self.task.module.to(memory_format=torch.contiguous_format)  # `parameters_to_vector` needs this layout

    @override
    def _compute_loss_and_accuracy(self) -> tuple[float, float]:
        state = self.model.state
        loss, accuracy = float(self.task.compute_sample_losses(state).mean()), self.task.compute_accuracy(state)
        if math.isfinite(loss):
            self._evaluated_state = state
        return loss, accuracy


def select_trainer(task: LearningTask, settings: SgdSettings) -> LocalTrainer:
    """Return the fastest trainer for the task's model."""
    # Only the sequential trainer handles frozen layers and half precision.
    is_batchable = isinstance(task.module, Perceptron) and all(
        parameter.requires_grad and parameter.element_size() >= 4 for parameter in task.module.parameters()
    )
    return (BatchedTrainer if is_batchable else SequentialTrainer)(task, settings)


def _assign_samples(dataset: Dataset, data_sizes: Array, options: TrainingOptions) -> list[Indices]:
    if options.split is None and dataset.client_samples:
        return dataset.client_samples
    rng = np.random.default_rng(options.seed)
    return split_samples(dataset.y_train, data_sizes, options.split or "iid", options.concentration, rng)
