"""The random set of a round's participants, and the number of them for which an event occurs."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist
from typing import Self

import numpy as np
lazy from scipy.special import betainc

from eafl_des.model.arrays import Array, divide_safely

MAX_ENUMERATED_COUNT = 128  # the exact distribution of a count costs the square of the client count per time
ALMOST_ONE = 1 - 2**-53


@dataclass(frozen=True, eq=False)
class Participants:
    """Entry k stands for `multiplicity[k]` identical clients, each a participant with `probability[k]`."""

    probability: Array
    multiplicity: Array
    sampled_share: float = 1.0  # of the clients that are online
    size_rigidity: float = 0.0  # 0 if clients take part independently, 1 if the sample fixes their number
    absence_probability: float = 0.0  # that no client is online
    is_availability_certain: bool = True

    @classmethod
    def from_availability(cls, online_probability: Array, multiplicity: Array, sample_size: int | None) -> Self:
        """Return the participants if clients are online independently, and at most `sample_size` of them are drawn."""
        mean = float(online_probability @ multiplicity)
        variance = float(online_probability * (1 - online_probability) @ multiplicity)
        absence = math.exp(np.log1p(-ALMOST_ONE * online_probability) @ multiplicity) if variance else 0.0
        share, rigidity = 1.0, 0.0
        if sample_size and sample_size < (mean + 4 * math.sqrt(variance)):
            counts = np.clip(mean + math.sqrt(variance) * NORMAL_NODES, 0, None)
            sizes = np.minimum(counts, sample_size)
            share = float(sizes.mean() / counts.mean())
            independent_variance = share * (1 - share) * mean + share**2 * variance
            rigidity = max(0.0, 1 - float(sizes.var()) / independent_variance) if share < 1 else 0.0
        return cls(share * online_probability, multiplicity, share, rigidity, absence, not variance)

    @cached_property
    def mean_count(self) -> float:
        return float(self.probability @ self.multiplicity)

    @property
    def is_enumerated(self) -> bool:
        """Whether `compute_count_cdf` evaluates the exact distribution, not a binomial with its mean and variance."""
        return self.is_availability_certain and self.mean_count / self.sampled_share < MAX_ENUMERATED_COUNT + 0.5

    def compute_sum_covariance(self, first: Array, second: Array) -> Array:
        """Return the covariance of the sums of two per-client values over the participants."""
        weights = self.multiplicity * self.probability * (1 - self.probability)
        covariance = (first * second) @ weights
        if self.size_rigidity:  # a fixed size removes the part that the number of participants explains
            covariance = covariance - self.size_rigidity * (first @ weights) * (second @ weights) / weights.sum()
            covariance = covariance * (1 + self.size_rigidity / max(self.multiplicity.sum() - 1, 1))
        return np.asarray(covariance)

    def compute_net_influence(self, influence: Array) -> Array:
        """Return the effect of a client's being online, given the effect of adding it to the participants."""
        if self.sampled_share == 1:
            return influence
        replaced = influence @ (self.probability * self.multiplicity) / self.mean_count
        return np.asarray(self.sampled_share * (influence - self.size_rigidity * replaced[..., None]))

    def compute_count_moments(self, event_probability: Array) -> tuple[Array, Array]:
        """Return the mean and variance of the number of participants whose independent event occurs."""
        weights = self.multiplicity * self.probability
        variance = (event_probability * (1 - event_probability)) @ weights
        variance = variance + self.compute_sum_covariance(event_probability, event_probability)
        return event_probability @ weights, np.maximum(variance, 0)

    def compute_count_cdf(self, count: int, event_probability: Array) -> Array:
        """Return P(the event occurs for at most `count` participants), for probabilities of shape (times, clients)."""
        if count == 0 and self.sampled_share == 1:
            return np.asarray(
                np.exp(np.log1p(event_probability * (-ALMOST_ONE * self.probability)) @ self.multiplicity)
            )
        if self.is_enumerated:
            repeats = np.where(self.probability > 0, self.multiplicity, 0).astype(int)
            pmf = _compute_poisson_binomial_pmf(event_probability.T.repeat(repeats, 0))
            if self.sampled_share == 1:
                return np.asarray(pmf[: count + 1].sum(0))
            return np.asarray(_compute_hypergeometric_cdfs(len(pmf) - 1, round(self.mean_count), count) @ pmf)
        mean, variance = self.compute_count_moments(event_probability)
        success = np.clip(1 - divide_safely(variance, mean), 1e-9, 1)
        failure_count = mean / success - count
        cdf: Array = betainc(np.maximum(failure_count, 1e-9), count + 1, 1 - success)
        return np.where(failure_count > 1e-9, cdf, 1.0)


def _compute_poisson_binomial_pmf(event_probability: Array) -> Array:
    """Return P(m events occur), as (m, times), for probabilities of shape (clients, times)."""
    pmf = np.zeros((len(event_probability) + 1, event_probability.shape[1]))
    pmf[0] = 1
    for count, probability in enumerate(np.ascontiguousarray(event_probability), 1):
        occurred = pmf[:count] * probability
        pmf[:count] -= occurred
        pmf[1 : count + 1] += occurred
    return pmf


@cache
def _compute_hypergeometric_cdfs(client_count: int, sample_size: int, count: int) -> Array:
    """Return, for each number m of marked clients, P(a uniform sample has at most `count` of them)."""
    hits = range(min(count, sample_size) + 1)
    sample_counts = (
        sum(math.comb(marked, hit) * math.comb(client_count - marked, sample_size - hit) for hit in hits)
        for marked in range(client_count + 1)
    )
    return np.array([each / math.comb(client_count, sample_size) for each in sample_counts])


def _make_normal_nodes(count: int) -> Array:
    """Return equally probable nodes with the mean and variance of the standard normal distribution."""
    quantiles = np.array([NormalDist().inv_cdf((index + 0.5) / count) for index in range(count)])
    return np.asarray(quantiles / quantiles.std())


NORMAL_NODES = _make_normal_nodes(16)
