"""Seeded draws. Each is a hash of (seed, stream, client, index), so none depends on any other being made.

Two schemes therefore get the same conditions, and appending a client does not change the draws of the others.
"""

import zlib

import numpy as np
from numpy.typing import ArrayLike

from eafl_des.model.arrays import Array

type Seed = int | Array  # a column of seeds gives a batch of draws

# As arrays, because NumPy converts a scalar operand in every call, which costs more than hashing a hundred values.
_ONE, _INCREMENT, _FIRST_FACTOR, _SECOND_FACTOR = (
    np.array(value, np.uint64) for value in (1, 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_SHIFTS = {bit_count: np.array(bit_count, np.uint64) for bit_count in (12, 27, 30, 31)}


def _hash_counter(state: Array, counter: ArrayLike) -> Array:
    """Return output number `counter` of the SplitMix64 generator that starts at `state`."""
    value: Array = state + (np.array(counter, np.uint64, ndmin=1) + _ONE) * _INCREMENT
    value ^= value >> _SHIFTS[30]
    value *= _FIRST_FACTOR
    value ^= value >> _SHIFTS[27]
    value *= _SECOND_FACTOR
    value ^= value >> _SHIFTS[31]
    return value


def draw_uniform(states: Array, index: ArrayLike = 0) -> Array:
    """Return uniform value number `index` for each of the `states` from `Stream.get_client_states`."""
    bits = _hash_counter(states, index) >> _SHIFTS[12]
    return np.asarray((bits.view(np.int64) + 0.5) * 2.0**-52)


class Stream:
    """One random quantity under one seed."""

    def __init__(self, seed: Seed, name: str) -> None:
        self._key = _hash_counter(_hash_counter(np.zeros(1, np.uint64), zlib.crc32(name.encode())), seed)

    def get_client_states(self, client: ArrayLike) -> Array:
        """Return each client's generator state. Keeping it halves the cost of repeated draws."""
        return _hash_counter(self._key, client)

    def draw_uniform(self, client: ArrayLike, index: ArrayLike = 0) -> Array:
        """Return uniform values strictly between 0 and 1. The arguments broadcast."""
        return draw_uniform(self.get_client_states(client), index)

    def draw_exponential(self, client: ArrayLike, index: ArrayLike = 0) -> Array:
        """Return exponential values with mean 1. The arguments broadcast."""
        return np.asarray(-np.log(self.draw_uniform(client, index)))

    def draw_permutation(self, count: int) -> Array:
        """Return 0 to count − 1 in random order."""
        return np.argsort(self.draw_uniform(np.arange(count)), axis=-1)
