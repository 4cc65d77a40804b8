"""The random factors 1 + X on training work, by client and by the number of its round or job."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from eafl_des.model.arrays import Array, Indices
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.streams import Stream

_BLOCK_SIZE = 1 << 14  # factors that are drawn in one call, since a call costs as much as a thousand draws


class Jitter:
    def __init__(self, scenario: Scenario) -> None:
        self._means = scenario.clients.jitter
        self._stream = Stream(scenario.settings.seed, "jitter")
        self._block_round_count = _BLOCK_SIZE // len(self._means)
        self._block_start, self._block = 0, np.empty((0, 0))

    def _draw_factors(self, client_indices: Indices, numbers: Indices | int) -> Array:
        return np.asarray(1 + self._means[client_indices] * self._stream.draw_exponential(client_indices, numbers))

    def iter_round_work(self, client_indices: Indices, work: Array, round_number: int) -> Iterator[Sequence[float]]:
        """Yield the clients' `work` times their factors, for each round from `round_number` on.

        The number of rounds per array starts at 1, because other participants may replace these after any round.
        """
        round_count, client_count = 1, len(client_indices)
        while True:
            factors = self.draw_round_factors(client_indices, round_number, round_count)
            values = (factors * work).ravel().data  # a view that yields Python floats
            for start in range(0, len(values), client_count):
                yield values[start : start + client_count]
            round_number, round_count = round_number + len(factors), min(4 * round_count, _BLOCK_SIZE)

    def draw_round_factors(self, client_indices: Indices, round_number: int, max_round_count: int) -> Array:
        """Return a row of factors for each of one or more rounds. Rounds are asked for in increasing order."""
        if self._block_round_count < 4:
            return self._draw_factors(client_indices, round_number)[None]
        if round_number >= self._block_start + len(self._block):
            self._block_start = round_number
            round_numbers = round_number + np.arange(self._block_round_count)
            self._block = self._draw_factors(np.arange(len(self._means)), round_numbers[:, None])
        first_row = round_number - self._block_start
        return self._block[first_row : first_row + max_round_count].take(client_indices, 1)

    def iter_job_factors(self, client_indices: Indices) -> list[Iterator[float]]:
        """Return for each client the factors of its successive jobs in a buffered run."""
        first_count = 8
        first_factors = self._draw_factors(client_indices[:, None], 1 + np.arange(first_count))

        def iter_factors(position: int) -> Iterator[float]:
            yield from first_factors[position].tolist()
            for start in count(1 + first_count, 64):
                yield from self._draw_factors(client_indices[position : position + 1], start + np.arange(64)).tolist()

        return list(map(iter_factors, range(len(client_indices))))
