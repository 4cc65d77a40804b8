"""Statistics of independent draws, some of which may be censored."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import bdtrc, stdtrit

from eafl_des.model.arrays import Array

_TAIL_PROBABILITY = 0.025  # on each side of a 95% interval
_UNBOUNDED = 1e300  # replaces inf in quantiles, because interpolation with inf gives NaN


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


UNKNOWN_ESTIMATE = Estimate(math.nan, math.nan, math.nan)


def estimate_mean(values: ArrayLike) -> Estimate:
    """Return the mean and Student's 95% interval. Its bounds are NaN for one value, and the mean for equal values."""
    sample = np.asarray(values, float)
    if len(sample) < 2:
        return UNKNOWN_ESTIMATE._replace(mean=sample.item()) if len(sample) else UNKNOWN_ESTIMATE
    if (sample == sample[0]).all():
        return Estimate(*[sample.item(0)] * 3)
    mean, standard_error = float(sample.mean()), sample.std(ddof=1) / math.sqrt(len(sample))
    half_width = float(stdtrit(len(sample) - 1, 1 - _TAIL_PROBABILITY) * standard_error)
    return Estimate(mean, mean - half_width, mean + half_width)


def is_significant_majority(success_count: int, trial_count: int) -> bool:
    """Return whether the exact 95% interval of the success probability lies above 1/2 (the sign test)."""
    return bool(success_count and bdtrc(success_count - 1, trial_count, 0.5) < _TAIL_PROBABILITY)


class CensoredSample(NamedTuple):
    """Bounds on each draw's value. They are equal if it was observed, and NaN if the draw is missing."""

    lower: Array
    upper: Array

    def estimate_mean(self) -> Estimate:
        """Return the estimate of the mean, which is unknown if any draw is censored."""
        return UNKNOWN_ESTIMATE if np.isinf(self.upper).any() else estimate_mean(self.upper[~np.isnan(self.upper)])

    def compute_quantiles(self, probabilities: Sequence[float]) -> Array:
        """Return the sample quantiles, with NaN for each one that depends on the value of a censored draw."""
        bounds = np.minimum(np.array(self)[:, ~np.isnan(self.upper)], _UNBOUNDED)
        if not bounds.size:
            return np.full(len(probabilities), np.nan)
        lower, upper = np.quantile(bounds, probabilities, axis=1).T
        is_known = (lower == upper) & (upper <= bounds[bounds < _UNBOUNDED].max(initial=-np.inf))
        return np.asarray(np.where(is_known, upper, np.nan))
