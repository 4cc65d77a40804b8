"""Consecutive rounds that are taken to have one distribution, and what produces that distribution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from eafl_des.model.arrays import Array, Mask
from eafl_des.model.formulas import ConvergenceBound
from eafl_des.model.stochastic.participants import Participants
from eafl_des.model.stochastic.rounds import Moments, RoundLaw, RoundRules, RoundWork

MAX_EMPTY_PROBABILITY = 0.05  # of a round, where it rests on the tail of the approximate distribution of the demand


class NoFormulaError(Exception):
    """An assumption of the formulas does not hold. The message gives the reason."""


class Workload(Protocol):
    """The clients of a run after the offload phase. Entry k stands for `multiplicity[k]` of them."""

    @property
    def multiplicity(self) -> Array: ...

    @property
    def is_online(self) -> Mask:
        """Who is online when the offload phase starts."""

    @property
    def last_rounds(self) -> Array:
        """The round after which each client leaves, or inf."""

    def compute_round_work(self, participation: Array) -> RoundWork:
        """Return the work of a round in which each client takes part with the probability `participation`."""

    def select_representatives(self) -> Self:
        """Return a few hundred classes of similar clients."""


@dataclass(frozen=True)
class Churn:
    """Exponential times online and offline, with these means in s."""

    mean_online: float
    mean_offline: float

    @property
    def relaxation_rate(self) -> float:
        return 1 / self.mean_online + 1 / self.mean_offline

    def advance_probability(self, online_probability: Array, seconds: float) -> Array:
        """Return P(online) after a time that does not depend on the client's state."""
        stationary = self.mean_online / (self.mean_online + self.mean_offline)
        change = -math.expm1(-self.relaxation_rate * seconds)
        return np.asarray(online_probability + (stationary - online_probability) * change)


@dataclass(frozen=True)
class TrainingRules:
    rounds: RoundRules
    bound: ConvergenceBound
    max_empty_rounds: int
    churn: Churn | None


def build_round_law(workload: Workload, rules: TrainingRules, online_probability: Array) -> RoundLaw:
    """Return the law of a round at whose start the clients are online independently, given that one of them is."""
    participants = Participants.from_availability(online_probability, workload.multiplicity, rules.rounds.sample_size)
    work = workload.compute_round_work(participants.probability / (1 - participants.absence_probability))
    return RoundLaw(work, participants, rules.rounds, 1 / rules.churn.mean_online if rules.churn else 0.0)


class RoundBlock(NamedTuple):
    length: Moments  # s, the slot included
    empty_probability: float
    empty_length: float  # the mean in s of a round without an update
    progress: Moments  # of a round with an update
    progress_range: tuple[float, float]
    is_exact: bool
    wait_probability: float = 0.0  # that no client is online when the previous round ends
    mean_wait: float = 0.0  # s, exponential
    round_count: float = 0.0  # the mean, empty rounds included

    @classmethod
    def from_law(cls, law: RoundLaw, bound: ConvergenceBound) -> Self:
        updates, slot = law.update_count, law.rules.slot
        if (
            law.rules.deadline < math.inf
            and np.ptp(law.load_nodes[0])
            and law.empty_probability > MAX_EMPTY_PROBABILITY
        ):
            raise NoFormulaError(
                "rounds.deadline leaves many rounds empty, and under a shared power budget "
                "their number depends too strongly on who takes part"
            )
        # Two equally probable counts with the mean and variance of K_r stand for its distribution.
        deviation = math.sqrt(updates.variance)
        low, high = (bound.compute_progress(max(1.0, updates.mean + sign * deviation)) for sign in (-1, 1))
        return cls(
            length=Moments(law.length.mean + slot, law.length.variance),
            empty_probability=min(law.empty_probability, 1 - 1e-15),
            empty_length=law.empty_length + slot,
            progress=Moments((low + high) / 2, ((high - low) / 2) ** 2),
            progress_range=(bound.compute_progress(updates.minimum), bound.compute_progress(updates.maximum)),
            is_exact=law.is_exact,
        )

    @classmethod
    def from_mixture(cls, blocks: Sequence[RoundBlock], weights: Array) -> Self:
        """Return the distribution of a round that is like `blocks[i]` with probability `weights[i]`."""

        def mix_moments(moments: list[Moments], weights: Array) -> Moments:
            means, variances = np.array(moments).T
            mean = float(np.average(means, weights=weights))
            return Moments(mean, float(np.average(variances + (means - mean) ** 2, weights=weights)))

        empty_weights = weights * [block.empty_probability for block in blocks]
        return cls(
            length=mix_moments([block.length for block in blocks], weights),
            empty_probability=min(float(empty_weights.sum()), 1 - 1e-15),
            empty_length=float(np.average([block.empty_length for block in blocks], weights=empty_weights + 1e-200)),
            progress=mix_moments([block.progress for block in blocks], weights - empty_weights + 1e-200),
            progress_range=(0.0, 1.0),
            is_exact=False,
            wait_probability=float(weights @ [block.wait_probability for block in blocks]),
            mean_wait=max(block.mean_wait for block in blocks),
        )

    @property
    def nonempty_count(self) -> float:
        return self.round_count * (1 - self.empty_probability)

    @property
    def time_per_round(self) -> float:
        return self.length.mean + self.wait_probability * self.mean_wait

    def compute_residual_variance(self, credit: float) -> float:
        """Return the variance of the wait and the round's length, minus `credit` seconds if it has an update."""
        empty, waiting = self.empty_probability, self.wait_probability
        covariance = empty * (self.length.mean - self.empty_length)
        variance = self.length.variance - 2 * credit * covariance + credit**2 * empty * (1 - empty)
        return max(variance, 0.0) + self.mean_wait**2 * waiting * (2 - waiting)


class AvailabilityChain(Protocol):
    """Who is online at the starts of rounds. The first two methods are called in turn, once per block."""

    def summarize_rounds(self, is_present: Mask, round_count: float) -> RoundBlock:
        """Return the distribution of the next `round_count` rounds, among the clients that have not departed."""

    def advance_rounds(self, block: RoundBlock) -> None:
        """Move the state past `block`."""

    def sum_covariances(self, credits: Sequence[float]) -> float:
        """Return the sum over all pairs of rounds of the covariance of their residuals, given each block's credit."""


@dataclass(frozen=True)
class ConstantAvailability:
    """Without churn the clients that are present are online, and rounds are independent."""

    workload: Workload
    rules: TrainingRules

    def summarize_rounds(self, is_present: Mask, round_count: float) -> RoundBlock:
        law = build_round_law(self.workload, self.rules, is_present.astype(float))
        return RoundBlock.from_law(law, self.rules.bound)

    def advance_rounds(self, block: RoundBlock) -> None:
        pass

    def sum_covariances(self, credits: Sequence[float]) -> float:
        return 0.0
