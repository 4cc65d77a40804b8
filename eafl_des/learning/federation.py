"""The workers of a training: which samples each one holds, and the updates that they compute."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from eafl_des.learning.global_model import GlobalModel
from eafl_des.learning.local_training import AggregateUpdate, LocalJob, LocalTrainer
from eafl_des.model.arrays import Array, Indices, divide_safely
from eafl_des.model.learner import UpdateBatch
from eafl_des.model.training import TrainingOptions


class Update(NamedTuple):
    actor_index: int
    version: int  # of the model that it starts from
    samples: Indices


class Federation:
    """Trains a batch's updates from any global model. A client offloads from the front of its samples."""

    def __init__(
        self,
        trainer: LocalTrainer,
        client_samples: list[Indices],
        data_sizes: Array,
        epoch_count: int,
        options: TrainingOptions,
    ) -> None:
        self.sample_counts = np.array([len(samples) for samples in client_samples])
        self._trainer, self._client_samples, self._data_sizes = trainer, client_samples, data_sizes
        self._epoch_count, self._options = epoch_count, options
        self._sent_counts = np.zeros_like(self.sample_counts)  # by client, to any server
        self._received_counts: dict[int, Array] = {}  # by server and client
        self._sample_servers = np.full(self.sample_counts.sum(), -1)  # by offloaded sample: its server's actor index

    def get_client_samples(self, client_index: int) -> Indices:
        """Return all samples of a client, including those that it has offloaded."""
        return self._client_samples[client_index]

    def list_updates(self, batch: UpdateBatch, server_index: int) -> list[Update]:
        """Return the updates of the server with this actor index, in an order that does not depend on `batch`'s."""
        self._move_samples(batch.offloaded_bits, server_index)
        updates = [
            Update(index, version, self._client_samples[index][self._sent_counts[index] :])
            for index, version in sorted(zip(batch.client_indices.tolist(), batch.client_versions))
        ]
        sent = [self._client_samples[index][: self._sent_counts[index]] for index in np.unique(batch.donor_indices)]
        samples = np.concatenate([np.empty(0, int), *sent])
        samples = samples[self._sample_servers[samples] == server_index]
        updates += [Update(server_index, version, samples) for version in sorted(batch.server_versions)]
        return [update for update in updates if len(update.samples)]

    def train_updates(self, updates: list[Update], model: GlobalModel, round_number: int) -> AggregateUpdate | None:
        """Train `updates` from their versions of `model`, and return their aggregate if there is any.

        This is (11), written as a weighted sum of changes, so that a stale update keeps the progress made since its
        version. An update's weight is its share of the samples times (1 + staleness)^−staleness_exponent.
        """
        total_count = sum(len(update.samples) for update in updates)
        jobs, occurrences = [], Counter[int]()
        for actor_index, version, samples in updates:
            rng = np.random.default_rng([self._options.seed, round_number, actor_index, occurrences[actor_index]])
            occurrences[actor_index] += 1
            sample_order = np.array([rng.permutation(samples) for _ in range(self._epoch_count)])
            discount = (1 + model.version - version) ** -self._options.staleness_exponent
            if weight := discount * len(samples) / total_count:
                jobs.append(LocalJob(model.get_state(version), sample_order, weight, int(rng.integers(2**62))))
        return self._trainer.train_jobs(jobs) if jobs else None

    def _move_samples(self, received_bits: Array, server_index: int) -> None:
        """Give the server the samples for the bits that have arrived since its last batch."""
        counts = np.round(self.sample_counts * divide_safely(received_bits, self._data_sizes)).astype(int)
        increments = counts - self._received_counts.get(server_index, 0)
        self._received_counts[server_index] = counts
        for index in np.flatnonzero(increments > 0):
            samples = self._client_samples[index][self._sent_counts[index] :][: increments[index]]
            self._sample_servers[samples] = server_index
            self._sent_counts[index] += len(samples)
