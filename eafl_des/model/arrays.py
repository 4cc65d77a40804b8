"""Array type aliases, and NumPy functions that several packages share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]  # quantities
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.integer[Any]]


def divide_safely(numerator: ArrayLike, denominator: Array) -> Array:
    """Return numerator / denominator for a non-negative denominator, with 0 / 0 = 0: zero work takes zero time."""
    return np.asarray(np.divide(numerator, np.maximum(denominator, 1e-300)))


def make_sort_keys(group: ArrayLike, value: ArrayLike) -> Array:
    """Return complex keys that sort by group, then by value, so that one binary search covers many groups."""
    keys = np.array(group, complex)
    keys.imag = value
    return keys


def find_run_starts(*columns: Array) -> Indices:
    """Return the first index of each run of consecutive rows that are equal in all `columns`."""
    is_start = np.zeros(len(columns[0]), bool)
    is_start[:1] = True
    for column in columns:
        is_start[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_start)


def compute_fraction(part: Array, total: Array | float) -> Array:
    """Return part / total, and exactly 1 where the two differ only by summation order."""
    fraction = part / total
    return np.where(np.abs(fraction - 1) < 1e-11, 1.0, fraction)
