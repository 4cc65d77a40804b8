"""Oort's selection of participants: Lai, Zhu, Madhyastha and Chowdhury, OSDI 2021."""

import math

import numpy as np

from eafl_des.model.arrays import Array, Indices, divide_safely
from eafl_des.model.errors import InputError
from eafl_des.model.round_result import RoundResult
from eafl_des.policies.situation import Situation

_CLIP_QUANTILE = 0.98
_CUTOFF_SHARE = 0.7
_PACER_PERIOD, _PACER_STEP, _PACER_TOLERANCE = 20, 5, 0.1


class Oort:
    """Prefers clients with a high statistical utility and a short duration, and explores untried ones.

    Args:
        exploration: the initial share of a selection that goes to untried clients.
        exploration_decay: the factor on that share after each round.
        min_exploration: the share below which it does not decay.
        duration_percentile: the initial percentile of the durations above which a client is penalized.
        penalty: the exponent of that penalty.
    """

    def __init__(
        self,
        exploration: float = 0.9,
        exploration_decay: float = 0.95,
        min_exploration: float = 0.2,
        duration_percentile: float = 10,
        penalty: float = 2,
    ) -> None:
        for name, value, maximum in (
            ("exploration", exploration, 1),
            ("exploration_decay", exploration_decay, 1),
            ("min_exploration", min_exploration, 1),
            ("duration_percentile", duration_percentile, 100),
            ("penalty", penalty, 100),
        ):
            if not isinstance(value, int | float) or not 0 <= value <= maximum:
                raise InputError(f"policy.options.{name} = {value!r}: give a number from 0 to {maximum}")
        self.exploration, self.duration_percentile = exploration, duration_percentile
        self._decay, self._min_exploration = exploration_decay, min(min_exploration, exploration)
        self._penalty = penalty
        # By client; they get their size from the first situation.
        self._data = self._utility = self._duration = self._last_round = np.empty(0)
        self._exploited_indices: set[int] = set()
        self._exploited_utility: list[float] = []  # the mean of each round

    def select_clients(self, situation: Situation) -> Indices:
        if not len(self._utility):
            self._utility, self._duration, self._last_round = np.zeros((3, len(situation.data)))
        self._data = situation.data - situation.offloaded
        is_tried = self._last_round > 0
        tried, untried = np.flatnonzero(situation.online & is_tried), np.flatnonzero(situation.online & ~is_tried)
        size = min(situation.selection_size, len(tried) + len(untried))
        # Rounding at random keeps the share right for small selections, such as one free slot of a buffered run.
        explored_count = math.floor(self.exploration * size + situation.rng.random())
        explored_count = min(max(explored_count, size - len(tried)), len(untried))
        explored = situation.rng.choice(untried, explored_count, replace=False)
        exploited = self._draw_by_score(tried, size - explored_count, situation)
        self._exploited_indices.update(exploited.tolist())
        return np.append(exploited, explored)

    def compute_scores(self, client_indices: Indices, round_number: int) -> Array:
        """Return the scores of clients that have been tried, relative to each other."""
        utility, duration = self._utility[client_indices], self._duration[client_indices]
        utility = np.minimum(utility, np.quantile(utility, _CLIP_QUANTILE))
        scores = divide_safely(utility - utility.min(), np.ptp(utility, keepdims=True))
        scores += np.sqrt(0.1 * math.log(round_number) / self._last_round[client_indices])
        preferred_duration = np.percentile(self._duration[self._last_round > 0], self.duration_percentile)
        is_slow = duration > preferred_duration
        scores[is_slow] *= (preferred_duration / duration[is_slow]) ** self._penalty
        return scores

    def _draw_by_score(self, candidates: Indices, count: int, situation: Situation) -> Indices:
        if not count:
            return candidates[:0]
        scores = self.compute_scores(candidates, situation.round) + 1e-300
        is_eligible = scores >= _CUTOFF_SHARE * np.sort(scores)[-count]
        # The smallest exponential keys are a draw without replacement in proportion to the scores.
        keys = np.log(situation.rng.exponential(size=is_eligible.sum())) - np.log(scores[is_eligible])
        return np.asarray(candidates[is_eligible][np.argsort(keys)[:count]])

    def observe_round(self, result: RoundResult) -> None:
        participants, losses = result.participants, result.losses
        utility = self._data[participants] if losses is None else losses.sample_counts * losses.root_mean_square
        self._utility[participants[result.delivered]] = utility[result.delivered]
        # The duration of lost work is only a lower bound.
        lower_bounds = np.maximum(result.durations, self._duration[participants])
        self._duration[participants] = np.where(result.delivered, result.durations, lower_bounds)
        self._last_round[participants] = result.round
        self.exploration = max(self.exploration * self._decay, self._min_exploration)

        exploited_utility = utility[result.delivered & np.isin(participants, list(self._exploited_indices))]
        self._exploited_indices.difference_update(participants.tolist())
        self._exploited_utility.append(float(exploited_utility.mean()) if len(exploited_utility) else 0.0)
        self._update_pacer(len(self._exploited_utility))

    def _update_pacer(self, round_number: int) -> None:
        """Accept slower clients once the exploited utility has stopped changing."""
        if round_number >= 2 * _PACER_PERIOD and round_number % _PACER_PERIOD == 0:
            earlier, recent = np.reshape(self._exploited_utility[-2 * _PACER_PERIOD :], (2, -1)).sum(1)
            if abs(recent - earlier) <= _PACER_TOLERANCE * earlier:
                self.duration_percentile = min(self.duration_percentile + _PACER_STEP, 100)
