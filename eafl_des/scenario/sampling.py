"""The clients that a seed draws for a round."""

from collections.abc import Callable

import numpy as np

from eafl_des.model.arrays import Indices, Mask
from eafl_des.scenario.streams import Seed, Stream


def count_batch_rounds(client_count: int, participant_count: int) -> int:
    """Return how many rounds to process in one array, which may have to cover all clients in each."""
    return max(1, min(2**15 // max(participant_count, 1), 2**21 // client_count))


class Sampler:
    """Uniform samples of the online clients, by rejection, so the cost depends on the size of the sample."""

    def __init__(self, seed: Seed, client_count: int, sample_size: int) -> None:
        self._stream = Stream(seed, "sample")
        self._client_count, self._size = client_count, min(sample_size, client_count)

    def draw_sample(self, round_number: int, is_online: Callable[[Indices], Mask]) -> Indices:
        """Return the sorted sample of one round, or all online clients if there are fewer than the sample size."""
        sample: Indices = self.draw_samples(np.array([round_number]), lambda clients: is_online(clients[0])[None])[0]
        return sample[sample < self._client_count]

    def draw_samples(self, round_numbers: Indices, is_online: Callable[[Indices], Mask]) -> Indices:
        """Return a sorted row for each round, padded with the client count where too few clients are online.

        `is_online` maps a row of clients for each round to a mask. A column of seeds gives each row its own seed.
        """
        size, max_count, counters = self._size, self._client_count // 2, 2 * round_numbers[:, None]
        samples, is_full = np.empty((len(counters), size), int), np.zeros(len(counters), bool)
        count = accepted_count = 0
        while count < max_count >= size > accepted_count:
            # Extrapolate from the lowest acceptance rate. The samples do not depend on this estimate.
            count = min(int(1.1 * size * (count + 1) / (accepted_count + 1)) + 16, max_count)
            candidates = (self._stream.draw_uniform(np.arange(count), counters) * self._client_count).astype(int)
            is_accepted = is_online(candidates) & _mark_first_occurrences(candidates)
            ranks = is_accepted.cumsum(1)
            is_full, accepted_count = ranks[:, -1] >= size, int(ranks[:, -1].min())
            samples[is_full] = candidates[is_accepted & (ranks <= size) & is_full[:, None]].reshape(-1, size)
        if not is_full.all():
            clients = np.broadcast_to(np.arange(self._client_count), (len(counters), self._client_count))
            keys = np.where(is_online(clients), self._stream.draw_uniform(clients[0], counters + 1), np.inf)[~is_full]
            samples[~is_full] = np.where(np.isinf(keys), self._client_count, clients[0])[
                np.arange(len(keys))[:, None], keys.argpartition(size - 1)[:, :size]
            ]
        return np.sort(samples)


def _mark_first_occurrences(values: Indices) -> Mask:
    """Return a mask of the entries that differ from all earlier entries of their row."""
    row_count, width = values.shape
    sorted_values, columns = np.divmod(np.sort(values * width + np.arange(width)), width)
    is_first = np.ones(values.shape, bool)
    is_first[np.arange(row_count)[:, None], columns[:, 1:]] = sorted_values[:, 1:] != sorted_values[:, :-1]
    return is_first
