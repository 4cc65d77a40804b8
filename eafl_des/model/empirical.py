"""A discrete distribution for each client."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from eafl_des.model.arrays import Array, Indices, make_sort_keys

_JUMP_COUNT = 256  # the largest jumps, and as many again, are edges of quadrature panels


@dataclass(frozen=True, eq=False)
class DiscreteLaw:
    """Atoms, sorted by client. Every client has one or more, and its probabilities sum to 1."""

    client_indices: Indices
    values: Array
    probabilities: Array

    @cached_property
    def offsets(self) -> Indices:
        """The index of each client's first atom, and then the number of atoms."""
        return np.searchsorted(self.client_indices, np.arange(self.client_indices[-1] + 2))

    def list_atoms(self, client_indices: Indices) -> tuple[Indices, Indices]:
        """Return the indices of these clients' atoms, and for each the position of its client in the argument."""
        counts = np.diff(self.offsets)[client_indices]
        positions = np.arange(len(counts)).repeat(counts)
        return (self.offsets[client_indices] - counts.cumsum() + counts)[positions] + np.arange(
            len(positions)
        ), positions

    def find_atoms(self, client_indices: Indices, quantiles: Array) -> Indices:
        """Return each client's first atom at which the cumulative probability reaches its quantile."""
        firsts, lasts = self.offsets[client_indices], self.offsets[client_indices + 1] - 1
        return np.asarray((self._cumulative.searchsorted(self._cumulative[firsts] + quantiles) - 1).clip(firsts, lasts))

    @cached_property
    def _cumulative(self) -> Array:
        return np.cumulative_sum(self.probabilities, include_initial=True)

    # The members below implement DurationLaw. They need each client's atoms in increasing order: see `sort_atoms`.

    def sort_atoms(self) -> Self:
        order = np.lexsort((self.values, self.client_indices))
        return type(self)(self.client_indices[order], self.values[order], self.probabilities[order])

    @property
    def breakpoints(self) -> Array:
        return self.values

    @property
    def jump_times(self) -> Array:
        distinct = np.unique(self.values)
        return np.append(distinct[:: len(distinct) // _JUMP_COUNT + 1], distinct[-_JUMP_COUNT:])

    @cached_property
    def is_continuous(self) -> bool:
        return len(np.unique(self.values)) == len(np.unique(self._keys))

    @cached_property
    def _keys(self) -> Array:
        return make_sort_keys(self.client_indices, self.values)

    def compute_cdf(self, times: Array, drop_rate: float = 0.0) -> Array:
        clients = np.broadcast_to(np.arange(len(self.offsets) - 1), (len(times), len(self.offsets) - 1))
        stops = self._keys.searchsorted(make_sort_keys(clients, times[:, None]), "right")
        cumulative = self._cumulative
        if drop_rate:
            cumulative = np.cumulative_sum(self.probabilities * np.exp(-drop_rate * self.values), include_initial=True)
        cdf = (cumulative[stops] - cumulative[self.offsets[:-1]]).clip(max=1)
        return np.asarray(cdf) if drop_rate else np.where(stops == self.offsets[1:], 1.0, cdf)

    def compute_upper_bounds(self, tail_probability: float) -> Array:
        clients = np.arange(len(self.offsets) - 1)
        return np.asarray(self.values[self.find_atoms(clients, np.full(len(clients), 1 - tail_probability))])

    def select_clients(self, indices: Indices) -> Self:
        atoms, positions = self.list_atoms(indices)
        return type(self)(positions, self.values[atoms], self.probabilities[atoms])

    def merge_clients(self, multiplicity: Array, tolerance: float = 0.0) -> tuple[Self, Array]:
        """Measured clients all differ, so none are merged."""
        return self, multiplicity
