"""Who is online at the starts of rounds under random churn.

A round's start is a stopping time: a slow client is offline at it more often than its share of time suggests, because
rounds are short while it is offline. Both classes follow the Markov chain that is embedded at those starts.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eafl_des.model.arrays import Array, Mask
from eafl_des.model.stochastic.blocks import (
    Churn,
    NoFormulaError,
    RoundBlock,
    TrainingRules,
    Workload,
    build_round_law,
)
from eafl_des.model.stochastic.participants import ALMOST_ONE
from eafl_des.model.stochastic.transitions import Transition, compute_transition

MAX_JOINT_CLIENT_COUNT = 4  # the joint chain evaluates one round for each subset of the clients
MAX_ABSENCE_PROBABILITY = 0.02  # of no client online; above it the clients' states are far from independent


class _ClientChains(NamedTuple):
    """A two-state chain per client."""

    transition: Transition
    mixing: Array  # 1 − ρ for the autocorrelation ρ of its state

    def sum_autocorrelations(self, round_count: float) -> tuple[Array, Array]:
        """Return G(n) = Σ ρ^i over i < n, and Σ G(i) over i < n."""
        first = np.expm1(round_count * np.log1p(-self.mixing)) / -self.mixing
        return first, np.maximum(round_count - first, 0) / self.mixing

    def advance_probability(self, online: Array, round_count: float) -> tuple[Array, Array]:
        """Return P(online) after `round_count` rounds, and its mean over those rounds."""
        first, second = self.sum_autocorrelations(round_count)
        drift = (1 - online) * self.transition.return_probability - online * (1 - self.transition.stay_probability)
        last, mean = (online + drift * np.array([first, second / round_count])).clip(0, 1)
        return last, mean


class MeanFieldChain:
    """Each client has its own chain, for which the other clients are independent draws from theirs."""

    def __init__(self, workload: Workload, rules: TrainingRules, churn: Churn, online_probability: Array) -> None:
        self._workload, self._rules, self._churn = workload, rules, churn
        self._online = online_probability
        self._history: list[tuple[_ClientChains, float, Array]] = []  # by block, with its rounds and state variances

    def summarize_rounds(self, is_present: Mask, round_count: float) -> RoundBlock:
        online = self._online
        if self._history:  # the previous block's chains predict the mean state in this one
            online = self._history[-1][0].advance_probability(online, round_count)[1]
        self._is_present = is_present
        self._law = law = build_round_law(self._workload, self._rules, online * is_present)
        if (absence := law.participants.absence_probability) > MAX_ABSENCE_PROBABILITY:
            raise NoFormulaError(
                f"no client is online after {absence:.0%} of the rounds, and the approximation for churn among more "
                f"than {MAX_JOINT_CLIENT_COUNT} clients needs at most {MAX_ABSENCE_PROBABILITY:.0%}"
            )
        mean_wait = self._churn.mean_offline / float(self._workload.multiplicity @ is_present)
        return RoundBlock.from_law(law, self._rules.bound)._replace(wait_probability=absence, mean_wait=mean_wait)

    def advance_rounds(self, block: RoundBlock) -> None:
        transition = compute_transition(self._law, self._churn)
        # If all other clients are offline too, the next round waits for a return, which may be this client's.
        participants = self._law.participants
        offline = 1 - ALMOST_ONE * participants.probability / participants.sampled_share
        first_return = np.minimum(block.wait_probability / offline, 1) * block.mean_wait / self._churn.mean_offline
        transition = transition._replace(return_probability=np.minimum(transition.return_probability + first_return, 1))
        mixing = (1 - transition.stay_probability + transition.return_probability).clip(1e-9, ALMOST_ONE)
        chains = _ClientChains(transition, mixing)
        self._online, mean = chains.advance_probability(self._online, block.round_count)
        state_variance = self._workload.multiplicity * mean * (1 - mean) * self._is_present
        self._history.append((chains, block.round_count, state_variance))

    def sum_covariances(self, credits: Sequence[float]) -> float:
        total, covariance = 0.0, np.zeros(1)  # of the residuals so far with each client's current state
        for credit, (chains, round_count, state_variance) in zip(credits, self._history):
            influence = chains.transition.time_influence - credit * chains.transition.update_influence
            first, second = chains.sum_autocorrelations(round_count)
            increment = (1 - chains.mixing) * state_variance * influence
            total += 2 * float(influence @ (covariance * first + increment * second))
            covariance = covariance + (increment - chains.mixing * covariance) * first
        return total


class JointChain:
    """One chain over all subsets of a few clients. State i has client k online if bit k of i is set."""

    def __init__(self, workload: Workload, rules: TrainingRules, churn: Churn, online_probability: Array) -> None:
        self._workload, self._rules, self._churn = workload, rules, churn
        client_count = len(online_probability)
        self._states = (np.arange(2**client_count)[:, None] >> np.arange(client_count) & 1).astype(bool)
        self._distribution = self._compute_distribution(online_probability)
        self._is_present = np.zeros(client_count, bool)
        self._history: list[tuple[list[RoundBlock], Array, Array, int]] = []

    def _compute_distribution(self, online_probability: Array) -> Array:
        return np.asarray(np.where(self._states, online_probability, 1 - online_probability).prod(-1))

    def _evaluate_states(self, is_present: Mask) -> tuple[list[RoundBlock], Array]:
        """Return each state's round and the transition matrix."""
        present_bits, rounds, rows = int(is_present @ 2 ** np.arange(len(is_present))), {}, {}
        for index, state in enumerate(self._states):
            if index and index & present_bits == index:
                law = build_round_law(self._workload, self._rules, state.astype(float))
                transition = compute_transition(law, self._churn)
                rounds[index] = RoundBlock.from_law(law, self._rules.bound)
                rows[index] = self._compute_distribution(
                    np.where(state, transition.stay_probability, transition.return_probability)
                )
        # With no client online, the round waits for the first to return, and has that client alone.
        singles = [index for index in rounds if index.bit_count() == 1]
        rounds[0] = RoundBlock.from_mixture(
            [rounds[index] for index in singles], np.full(len(singles), 1 / len(singles))
        )._replace(wait_probability=1.0, mean_wait=self._churn.mean_offline / len(singles))
        rows[0] = np.mean([rows[index] for index in singles], 0)
        indices = [index & present_bits for index in range(len(self._states))]
        return [rounds[index] for index in indices], np.array([rows[index] for index in indices])

    def summarize_rounds(self, is_present: Mask, round_count: float) -> RoundBlock:
        if (is_present != self._is_present).any():
            self._is_present, (self._rounds, self._matrix) = is_present, self._evaluate_states(is_present)
        return RoundBlock.from_mixture(self._rounds, self._advance_distribution(math.ceil(round_count))[1])

    def _advance_distribution(self, round_count: int) -> tuple[Array, Array]:
        """Return the distribution after `round_count` rounds, and its mean over those rounds."""
        identity = np.eye(len(self._matrix))
        step = np.block([[self._matrix, identity], [0 * identity, identity]])
        last, total = np.split(self._distribution @ np.linalg.matrix_power(step, round_count)[: len(identity)], 2)
        return last, total / total.sum()

    def advance_rounds(self, block: RoundBlock) -> None:
        round_count, first = math.ceil(block.round_count), self._distribution
        self._distribution, mean = self._advance_distribution(round_count)
        self._history.append((self._rounds, self._matrix, np.array([first, mean]), round_count))

    def sum_covariances(self, credits: Sequence[float]) -> float:
        size = len(self._states)
        vector = np.zeros(2 * size + 1)  # P(state), E[sum of the residuals so far; state], and the sum of products
        for credit, (rounds, matrix, (first, mean), round_count) in zip(credits, self._history):
            residuals = np.array([each.time_per_round - credit * (1 - each.empty_probability) for each in rounds])
            residuals -= residuals @ mean
            step = np.eye(2 * size + 1)
            step[:size, :size] = step[size:-1, size:-1] = matrix
            step[:size, size:-1], step[size:-1, -1] = residuals[:, None] * matrix, residuals
            vector[:size] = first
            vector = vector @ np.linalg.matrix_power(step, round_count)
        return 2 * float(vector[-1])
