"""Sources of availability. Each returns a client's first online window that ends after a given time."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
lazy from scipy.special import gammainccinv

from eafl_des.model import limits
from eafl_des.model.arrays import Array, Indices, find_run_starts, make_sort_keys
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.scenario.streams import Seed, Stream, draw_uniform

MAX_FLAT_SEARCH_SIZE = 100_000


class Source(Protocol):
    def find_next_window(self, clients: Array, times: Array | float) -> tuple[Array, Array]:
        """Return the starts and ends, inf where there is no window. A client's `times` must not decrease."""

    def peek_next_window(self, clients: Indices, times: Array) -> tuple[Array, Array]:
        """Return the same as `find_next_window` without advancing, so a client can repeat with several `times`."""

    def create_cursor(self) -> Source:
        """Return the same source, positioned at time 0."""

    def repeat_for_seeds(self, seeds: Array) -> Source:
        """Return the source of a batch of draws, in which client k of draw d has the index d × client count + k."""


def _bisect_ranges(values: Array, low: Indices, high: Indices, times: Array | float) -> Indices:
    """Return the first index from `low` to `high`, inclusive, at which the sorted `values` exceed `times`."""
    for _ in range(int((high - low).max(initial=0)).bit_length()):
        middle = (low + high) >> 1
        is_later = values[middle] > times
        low, high = np.where(is_later, low, middle + 1), np.where(is_later, middle, high)
    return high


def _merge_intervals(row_indices: Array, start: Array, end: Array) -> tuple[Array, Array, Array]:
    """Return the nonempty intervals in sorted order, merging those that overlap or touch."""
    nonempty = np.flatnonzero(end > add_time_tolerance(start))
    order = nonempty[np.lexsort((start[nonempty], row_indices[nonempty]))]
    row_indices, start = row_indices[order], start[order]
    max_end = np.maximum.accumulate(make_sort_keys(row_indices, end[order])).imag
    opens = (np.diff(row_indices, prepend=-1) != 0) | (start > add_time_tolerance(np.roll(max_end, 1)))
    return row_indices[opens], start[opens], max_end[np.roll(opens, -1)]


@dataclass(frozen=True, eq=False)
class Windows:
    """Listed windows, by row of a trace. Every row ends in a sentinel window that is later than any query."""

    keys: Array  # (row, end)
    starts: Array
    row_offsets: Array  # the index at which each row begins, and the total length
    client_rows: Array  # by client
    periods: Array | None = None  # by row

    @classmethod
    def from_intervals(cls, rows: int, row_indices: Array, start: Array, end: Array) -> Self:
        infinity = np.full(rows, np.inf)
        return cls._append_sentinels(*_merge_intervals(row_indices, np.maximum(start, 0), end), infinity, infinity)

    @classmethod
    def from_periodic_intervals(
        cls, row_indices: Array, start: Array, end: Array, periods: Array, offset: float
    ) -> Self:
        period = periods[row_indices]
        start, end = np.minimum(start, period) - offset % period, np.minimum(end, period) - offset % period
        row_indices, start, end = _merge_intervals(
            np.tile(row_indices, 2),
            *(np.clip(np.concatenate([edge, edge + period]), 0, np.tile(period, 2)) for edge in (start, end)),
        )
        first = find_run_starts(row_indices)
        last = np.flatnonzero(np.diff(row_indices, append=-1))
        period = periods[row_indices[first]]
        wraps = (start[first] == 0) & (add_time_tolerance(end[last]) >= period)  # online across two periods
        end[last[wraps]] = np.where(first == last, np.inf, period + end[first])[wraps]
        sentinels = np.full((2, len(periods)), np.inf)
        sentinels[:, row_indices[first]] = start[first] + period, end[first] + period
        return replace(cls._append_sentinels(row_indices, start, end, *sentinels), periods=periods)

    @classmethod
    def from_outages(cls, clients: int, row_indices: Array, start: Array, end: Array) -> Self:
        """Return the windows between the outages."""
        row_indices, start, end = _merge_intervals(row_indices, start, end)
        client_indices = np.arange(clients)
        opens = np.sort(make_sort_keys(np.append(client_indices, row_indices), np.append(np.zeros(clients), end)))
        closes = np.sort(
            make_sort_keys(np.append(row_indices, client_indices), np.append(start, np.full(clients, np.inf)))
        )
        return cls.from_intervals(clients, opens.real.astype(int), opens.imag, closes.imag)

    @classmethod
    def _append_sentinels(
        cls, row_indices: Array, start: Array, end: Array, last_start: Array, last_end: Array
    ) -> Self:
        rows = np.arange(len(last_start))
        indices = np.searchsorted(row_indices, rows, "right")
        keys = np.insert(make_sort_keys(row_indices, end), indices, make_sort_keys(rows, last_end))
        return cls(keys, np.insert(start, indices, last_start), np.append(0, indices + rows + 1), rows)

    def find_next_window(self, clients: Array, times: Array | float) -> tuple[Array, Array]:
        rows = self.client_rows[clients]
        if self.periods is None:
            found = self._search_rows(rows, times)
            return self.starts[found], self.keys.imag[found]
        period = self.periods[rows]
        cycles, phase = np.divmod(times, period)
        found = self._search_rows(rows, phase)
        return self.starts[found] + cycles * period, self.keys.imag[found] + cycles * period

    def _search_rows(self, rows: Array, times: Array | float) -> Array:
        if len(self.keys) < MAX_FLAT_SEARCH_SIZE:
            return self.keys.searchsorted(make_sort_keys(rows, times), "right")
        # A binary search of millions of keys has a cache miss at every step; a search of one row does not.
        return _bisect_ranges(self.keys.imag, self.row_offsets[rows], self.row_offsets[rows + 1] - 1, times)

    def peek_next_window(self, clients: Indices, times: Array) -> tuple[Array, Array]:
        return self.find_next_window(clients, times)

    def repeat_for_seeds(self, seeds: Array) -> Self:
        return replace(self, client_rows=np.tile(self.client_rows, len(seeds)))

    def create_cursor(self) -> Self:
        return self


@dataclass(frozen=True)
class DurationDistribution:
    """Weibull lengths; shape 1 is the exponential distribution."""

    mean: float
    shape: float

    def compute_quantile(self, uniform: Array) -> Array:
        """Return the lengths, in s, that are exceeded with the probabilities `uniform`."""
        return self._transform_exponential(-np.log(uniform))

    def compute_residual_quantile(self, uniform: Array) -> Array:
        """Return the residual life of an interval at a random time. Starting with it makes the process stationary."""
        if self.shape == 1:
            return self.compute_quantile(uniform)
        return self._transform_exponential(gammainccinv(1 / self.shape, uniform))

    def _transform_exponential(self, unit: Array) -> Array:
        return np.asarray(self.mean / math.gamma(1 + 1 / self.shape) * unit ** (1 / self.shape))


class OnOff:
    """Alternating random online and offline intervals, generated into a buffer as a client's time advances."""

    def __init__(
        self, seed: Seed, client_count: int, online: DurationDistribution, offline: DurationDistribution
    ) -> None:
        self._seed, self._client_count, self._online, self._offline = seed, client_count, online, offline
        self._states = Stream(seed, "availability").get_client_states(np.arange(client_count)).ravel()
        buffer_size = min(max(2**16 // len(self._states), 4), 128)
        self._starts, self._ends = np.zeros((2, len(self._states), buffer_size))
        self._drawn_counts = np.zeros(len(self._states), int)
        self._total_count = 0

    def create_cursor(self) -> OnOff:
        return OnOff(self._seed, self._client_count, self._online, self._offline)

    def repeat_for_seeds(self, seeds: Array) -> OnOff:
        return OnOff(seeds[:, None], self._client_count, self._online, self._offline)

    def find_next_window(self, clients: Array, times: Array | float) -> tuple[Array, Array]:
        while len(exhausted := clients[self._ends[clients, -1] <= times]):
            self._refill_buffer(exhausted)
        found = (times < self._ends[clients].T).argmax(0)
        return self._starts[clients, found], self._ends[clients, found]

    def peek_next_window(self, clients: Indices, times: Array) -> tuple[Array, Array]:
        distinct, rows = np.unique(clients, return_inverse=True)
        cursor, buffer_size = self._copy_clients(distinct), self._ends.shape[1]
        starts, ends = np.empty((2, len(clients)))
        pending = np.arange(len(clients))
        while True:
            is_buffered = cursor._ends[rows[pending], -1] > times[pending]
            ready, pending = pending[is_buffered], pending[~is_buffered]
            first = rows[ready] * buffer_size
            found = _bisect_ranges(cursor._ends.ravel(), first, first + buffer_size - 1, times[ready])
            starts[ready], ends[ready] = cursor._starts.take(found), cursor._ends.take(found)
            if not len(pending):
                return starts, ends
            cursor._refill_buffer(np.unique(rows[pending]))

    def _copy_clients(self, clients: Indices) -> OnOff:
        cursor = copy.copy(self)
        cursor._states, cursor._drawn_counts = self._states[clients], self._drawn_counts[clients]
        cursor._starts, cursor._ends = self._starts[clients], self._ends[clients]
        return cursor

    def _refill_buffer(self, clients: Array) -> None:
        buffer_size = self._ends.shape[1]
        self._total_count += len(clients) * buffer_size + 500  # a call costs as much as hundreds of intervals
        limits.AVAILABILITY_INTERVALS.check_amount(
            self._total_count / np.size(self._seed), "availability.mean_online", "raise it or shorten the run"
        )
        drawn_counts = self._drawn_counts[clients]
        uniform = draw_uniform(self._states[clients, None], 1 + 2 * drawn_counts[:, None] + np.arange(2 * buffer_size))
        lengths = np.empty_like(uniform)
        lengths[:, ::2], lengths[:, 1::2] = (
            self._offline.compute_quantile(uniform[:, ::2]),
            self._online.compute_quantile(uniform[:, 1::2]),
        )
        if (new := drawn_counts == 0).any():
            on, off = self._online, self._offline
            starts_online = draw_uniform(self._states[clients[new]]) < on.mean / (on.mean + off.mean)
            lengths[new, 0] = np.where(starts_online, 0, off.compute_residual_quantile(uniform[new, 0]))
            lengths[new, 1] = np.where(starts_online, on.compute_residual_quantile(uniform[new, 1]), lengths[new, 1])
        lengths[:, 0] += self._ends[clients, -1]
        edges = lengths.cumsum(1)
        self._starts[clients], self._ends[clients] = edges[:, ::2], edges[:, 1::2]
        self._drawn_counts[clients] = drawn_counts + buffer_size
