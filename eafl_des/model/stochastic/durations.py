"""The distribution of the time that a client needs for one round."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from eafl_des.model.arrays import Array, Indices, make_sort_keys


class DurationLaw(Protocol):
    """One distribution per client, of the seconds from a round's start to its delivery. Draws are independent."""

    @property
    def breakpoints(self) -> Array:
        """The times at which a client's distribution function has a jump or a kink."""

    @property
    def jump_times(self) -> Array:
        """Further panel edges for a law with many equal jumps, whose errors can cancel in the quadrature's estimate."""

    @property
    def is_continuous(self) -> bool:
        """Whether two clients deliver at the same time with probability 0."""

    def compute_cdf(self, times: Array, drop_rate: float = 0.0) -> Array:
        """Return P(delivered by t), as (times, clients), if a client also goes offline at `drop_rate` per second."""

    def compute_upper_bounds(self, tail_probability: float) -> Array:
        """Return each client's least duration that is exceeded with at most `tail_probability`."""

    def select_clients(self, indices: Indices) -> Self:
        """Return the distributions of the clients at `indices`."""

    def merge_clients(self, multiplicity: Array, tolerance: float = 0.0) -> tuple[Self, Array]:
        """Return the distinct distributions, and the sum of `multiplicity` over the clients of each.

        Distributions that differ by less than `tolerance` times their spread may be replaced by their average.
        """


@dataclass(frozen=True, eq=False)
class ShiftedExponential:
    """A constant plus an exponential delay: transfer + train·(1 + X) for an exponential jitter X."""

    minimum: Array  # s
    mean_delay: Array  # s; 0 for a client without jitter

    @property
    def breakpoints(self) -> Array:
        return self.minimum

    @property
    def jump_times(self) -> Array:
        return np.empty(0)

    @property
    def is_continuous(self) -> bool:
        return bool(self.mean_delay.all())

    def compute_cdf(self, times: Array, drop_rate: float = 0.0) -> Array:
        # The floor turns a delay of 0 into a step without a division by zero.
        decay_rate = 1 / np.maximum(self.mean_delay, 1e-100) + drop_rate
        cdf = self.minimum - times[:, None]
        np.minimum(cdf, 0, out=cdf)
        cdf *= decay_rate
        np.expm1(cdf, out=cdf)
        cdf *= -np.exp(-drop_rate * self.minimum) / (1 + drop_rate * self.mean_delay)
        return np.asarray(cdf)

    def compute_upper_bounds(self, tail_probability: float) -> Array:
        return np.asarray(self.minimum - np.log(tail_probability) * self.mean_delay)

    def select_clients(self, indices: Indices) -> Self:
        return type(self)(self.minimum[indices], self.mean_delay[indices])

    def merge_clients(self, multiplicity: Array, tolerance: float = 0.0) -> tuple[Self, Array]:
        keys = make_sort_keys(self.minimum, self.mean_delay)
        if tolerance:
            # The upper tail spans about ten mean delays, so the delay needs ten times the resolution of the minimum.
            delay_bins = np.round(np.log(np.maximum(self.mean_delay, 1e-100)) * 10 / tolerance)
            keys = make_sort_keys(np.round(self.minimum / tolerance / np.exp(delay_bins * tolerance / 10)), delay_bins)
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(groups, multiplicity)
        minimum, mean_delay = (
            values[firsts] + np.bincount(groups, multiplicity * (values - values[firsts][groups])) / totals
            for values in (self.minimum, self.mean_delay)
        )
        return type(self)(minimum, mean_delay), totals
