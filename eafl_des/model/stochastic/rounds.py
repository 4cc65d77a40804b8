"""The distribution of one round: its length, and its number of updates."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eafl_des.model.arrays import Array, Mask
from eafl_des.model.stochastic.durations import DurationLaw
from eafl_des.model.stochastic.participants import ALMOST_ONE, NORMAL_NODES, Participants
from eafl_des.model.stochastic.quadrature import SurvivalTable, tabulate_survival
from eafl_des.model.time_tolerance import add_time_tolerance

_MAX_BLOCK_SIZE = 1 << 15  # (time, client) pairs that are evaluated at once
_MAX_UNMERGED_COUNT = 2_000
_MERGE_TOLERANCE = 0.01  # the error is of second order: about 4e-6 of the spread of one client's duration


class Accuracy(NamedTuple):
    tolerance: float  # of the quadrature, relative to the spread
    tail_probability: float  # at which the integral is truncated
    breakpoint_count: int  # the largest breakpoints are panel edges; adaptive splitting finds the others


EXACT = Accuracy(1e-6, 1e-13, 256)
APPROXIMATE = Accuracy(5e-3, 1e-4, 8)


@dataclass(frozen=True)
class RoundRules:
    slot: float
    deadline: float  # inf for none
    quorum: int | None
    sample_size: int | None


@dataclass(frozen=True, eq=False)
class RoundWork:
    """A round's work for the average set of participants, and what each client adds to it."""

    durations: DurationLaw
    server_time: float
    server_load: Array  # s that a participant adds to the server's time
    power_demand: Array  # all durations grow with the square root of its sum over the participants; 0 for own CPUs
    counts_toward_quorum: Mask


class Moments(NamedTuple):
    mean: float
    variance: float


class UpdateCount(NamedTuple):
    """K_r, given that it is positive. It lies outside [minimum, maximum] with a probability below 1e-9."""

    mean: float
    variance: float
    minimum: int
    maximum: int


@dataclass(frozen=True, eq=False)
class RoundLaw:
    """A round for which at least one client is online. C is the time at which its clients stop holding it open."""

    work: RoundWork
    participants: Participants
    rules: RoundRules
    drop_rate: float = 0.0  # 1 / availability.mean_online

    @cached_property
    def is_exact(self) -> bool:
        """Whether the moments hold up to quadrature."""
        participants, is_sampled = self.participants, self.participants.sampled_share < 1
        if self.drop_rate or len(self.load_nodes[0]) > 1:
            return False
        if self.quorum and is_sampled and not self._counts_all_participants:
            return False
        return (
            not (self.quorum or is_sampled)
            or participants.is_enumerated
            or (
                self._counts_all_participants
                and len(self.work.durations.merge_clients(participants.multiplicity)[1]) == 1
            )
        )

    @cached_property
    def length(self) -> Moments:
        """The round's length in s, without the slot."""
        scales, server_times = self.load_nodes
        means, variances = self.table.compute_clipped_moments(server_times / scales, self.rules.deadline / scales)
        return Moments(float(np.mean(scales * means)), float(np.mean(scales**2 * variances) + np.var(scales * means)))

    @cached_property
    def load_nodes(self) -> tuple[Array, Array]:
        """Equally probable pairs of a factor on C and a server time, which both depend on who takes part.

        The summed demand is taken as gamma distributed (Wilson-Hilferty), and the server time as normal.
        """
        participants, work = self.participants, self.work
        values, presence = np.stack([work.power_demand, work.server_load]), 1 - participants.absence_probability
        means = values @ (participants.probability * participants.multiplicity)
        values /= np.where(means > 0, means, np.inf)[:, None]
        covariance = participants.compute_sum_covariance(values[:, None], values) * presence
        covariance -= (1 - presence) * np.outer(means > 0, means > 0)  # given that a client is online
        demand_variation, load_variation = np.sqrt(np.maximum(covariance.diagonal(), 0))
        if max(demand_variation, load_variation) < 1e-7:
            return np.ones(1), np.array([work.server_time])
        correlation = np.clip(covariance[0, 1] / (demand_variation * load_variation + 1e-14), -1, 1)
        first, second = NORMAL_NODES[:, None], NORMAL_NODES
        demands = np.maximum(1 - demand_variation**2 / 9 + first * demand_variation / 3, 0.01) ** 3
        loads = np.maximum(1 + load_variation * (correlation * first + math.sqrt(1 - correlation**2) * second), 0)
        return np.sqrt(demands / demands.mean()).repeat(len(second)), (work.server_time * loads / loads.mean()).ravel()

    @cached_property
    def table(self) -> SurvivalTable:
        """P(C > t), before the deadline and the factor of `load_nodes` apply."""
        accuracy = EXACT if self.is_exact else APPROXIMATE
        law = self._remove_redundant_clients(accuracy.tail_probability)
        durations, client_count = law.work.durations, len(law.participants.multiplicity)
        end = durations.compute_upper_bounds(accuracy.tail_probability / law.participants.multiplicity.sum()).max()
        end = max(min(end, self.rules.deadline / self.load_nodes[0].min()), 1e-200)
        breakpoints = np.unique(durations.breakpoints)
        is_certain = not (self.drop_rate or self.quorum or self.participants.sampled_share < 1)
        edges = np.concatenate(
            [
                [0, self.work.server_time, breakpoints[0], end],
                durations.jump_times,
                breakpoints[-1 if is_certain else -accuracy.breakpoint_count :],
                breakpoints[-1] + (end - breakpoints[-1]) * np.array([0.125, 0.25, 0.5]),
            ]
        )

        def evaluate_in_blocks(times: Array) -> Array:
            step = max(1, _MAX_BLOCK_SIZE // client_count)
            blocks = [law._compute_survival(times[i : i + step], self.quorum) for i in range(0, len(times), step)]
            return np.asarray(np.concatenate(blocks) / (1 - self.participants.absence_probability)).clip(0, 1)

        return tabulate_survival(evaluate_in_blocks, np.unique(np.minimum(edges, end)), accuracy.tolerance)

    def compute_working_probability(self, times: Array) -> Array:
        """Return S_k(t) = P(a participant has neither delivered nor dropped), as (times, clients)."""
        survival = 1 - self.work.durations.compute_cdf(times)
        return np.asarray(survival * np.exp(-self.drop_rate * times)[:, None] if self.drop_rate else survival)

    def compute_holding_probability(self, times: Array) -> Array:
        """Return P(client k alone holds the round open at t | k is online at the start), as (times, clients)."""
        participants, working = self.participants, self.compute_working_probability(times)
        all_idle = participants.compute_count_cdf(0, working)
        others_idle = np.minimum(all_idle[:, None] / (1 - ALMOST_ONE * participants.probability * working), 1)
        holding = working * others_idle
        if self.quorum:
            holding *= self._compute_idle_shortfall(self.quorum, self._compute_quorum_share(times), working)[:, None]
        return np.asarray(participants.sampled_share * holding)

    def compute_closing_probability(self, times: Array, survival: Array) -> Array:
        """Return P(only k's update has completed the quorum by t | k is online at the start), given P(C > t)."""
        assert self.quorum
        survival = survival * (1 - self.participants.absence_probability)
        pivotal = (
            np.maximum(survival - self._compute_survival(times, self.quorum - 1), 0) if self.quorum > 1 else survival
        )
        return self.participants.compute_net_influence(self._compute_quorum_share(times) * pivotal[:, None])

    def _compute_quorum_share(self, times: Array) -> Array:
        """Return P(a participant has added an update to the quorum by t), as (times, clients)."""
        return np.asarray(self.work.durations.compute_cdf(times, self.drop_rate) * self.work.counts_toward_quorum)

    def _compute_idle_shortfall(self, quorum: int, delivered: Array, working: Array) -> Array:
        """Return P(fewer than `quorum` updates by t | no participant is working at t)."""
        participants = self.participants
        idle = 1 - working * participants.probability
        if participants.sampled_share < 1:  # the sample is taken as drawn from the clients that are not working
            weights = participants.probability * participants.multiplicity
            delivered, idle = (np.outer(each @ weights, np.ones(len(weights))) for each in (delivered, 1 - working))
        return participants.compute_count_cdf(quorum - 1, delivered / np.maximum(idle, delivered + 1e-200))

    def _compute_survival(self, times: Array, quorum: int | None) -> Array:
        """Return P(some participant is working at t, and fewer than `quorum` updates have arrived)."""
        participants = self.participants
        if not quorum:
            return 1 - participants.compute_count_cdf(0, self.compute_working_probability(times))
        delivered = self._compute_quorum_share(times)
        shortfall = participants.compute_count_cdf(quorum - 1, delivered)
        if not self.drop_rate and (self._counts_all_participants or participants.sampled_share == 1):
            return shortfall
        working = self.compute_working_probability(times)
        all_idle = participants.compute_count_cdf(0, working)
        return np.asarray(shortfall - all_idle * self._compute_idle_shortfall(quorum, delivered, working))

    def _remove_redundant_clients(self, tail_probability: float) -> RoundLaw:
        """Return the same law with identical clients merged, and without clients that never finish last."""
        participants, durations = self.participants, self.work.durations
        if not participants.is_availability_certain or self.drop_rate or not self._counts_all_participants:
            return self
        is_needed, tolerance = participants.probability > 0, 0.0
        if not self.quorum and participants.sampled_share == 1:
            earliest_end = durations.compute_upper_bounds(1)[is_needed].max()
            is_needed &= durations.compute_upper_bounds(tail_probability / participants.mean_count) >= earliest_end
            tolerance = _MERGE_TOLERANCE if is_needed.sum() > _MAX_UNMERGED_COUNT else 0.0
        indices = np.flatnonzero(is_needed)
        durations, multiplicity = durations.select_clients(indices).merge_clients(
            participants.multiplicity[indices], tolerance
        )
        probability = np.full(len(multiplicity), participants.sampled_share)
        return replace(
            self,
            work=replace(self.work, durations=durations, counts_toward_quorum=probability > 0),
            participants=replace(participants, probability=probability, multiplicity=multiplicity),
        )

    @cached_property
    def _counts_all_participants(self) -> bool:
        return not self.quorum or bool(self.work.counts_toward_quorum[self.participants.probability > 0].all())

    @cached_property
    def quorum(self) -> int | None:
        """The quorum, or None where the round waits for every participant."""
        participants, quorum = self.participants, self.rules.quorum
        if not quorum or quorum == self.rules.sample_size:
            return None
        if self.drop_rate:
            return quorum
        counted = participants.multiplicity @ (self.work.counts_toward_quorum & (participants.probability > 0))
        return quorum if quorum <= counted and quorum < round(participants.mean_count) else None

    @cached_property
    def delivery_probability(self) -> Array:
        """P(a participant delivers by the deadline), as (distinct factors of `load_nodes`, clients)."""
        deadline = add_time_tolerance(self.rules.deadline)
        times = deadline / np.unique(self.load_nodes[0]) if deadline < math.inf else np.array([math.inf])
        return self.work.durations.compute_cdf(times, self.drop_rate)

    @cached_property
    def empty_probability(self) -> float:
        """P(no update arrives)."""
        if not self.drop_rate and self.rules.deadline == math.inf:
            return 0.0
        absence = self.participants.absence_probability
        no_delivery = float(self.participants.compute_count_cdf(0, self.delivery_probability).mean())
        return max(0.0, (no_delivery - absence) / (1 - absence)) if no_delivery > 1e-15 else 0.0

    @cached_property
    def empty_length(self) -> float:
        """The mean length in s of a round without an update, without the slot."""
        if not self.drop_rate or self.empty_probability < 1e-6:
            return max(self.work.server_time, min(self.rules.deadline, float(self.table.cell_edges[-1])))
        participants, times = self.participants, self.table.times
        unfinished = self.compute_working_probability(times) + self.work.durations.compute_cdf(times, self.drop_rate)
        closed = participants.compute_count_cdf(0, np.minimum(unfinished, 1)) - participants.absence_probability
        closed /= self.empty_probability * (1 - participants.absence_probability)
        is_inside = (times > self.work.server_time) & (times < self.rules.deadline)
        return self.work.server_time + float(np.clip(1 - closed, 0, 1) @ (self.table.weights * is_inside))

    @cached_property
    def update_count(self) -> UpdateCount:
        participants, durations = self.participants, self.work.durations
        count = self._count_deliveries(self.delivery_probability)
        if not (quorum := self.quorum) or count.mean <= quorum:
            return count._replace(minimum=min(count.minimum, quorum or count.minimum))
        # Updates beyond the quorum arrive while the server is working, or at the same time as the last one needed.
        close = max(self.work.server_time, 0 if durations.is_continuous else self.table.median)
        times = np.array([add_time_tolerance(min(close, self.rules.deadline))])
        early = self._count_deliveries(durations.compute_cdf(times, self.drop_rate))
        minimum = min(count.minimum, quorum)
        if early.mean >= quorum:
            return early if not self.length.variance else early._replace(minimum=minimum, maximum=count.maximum)
        is_closed_by_quorum = (
            durations.is_continuous and close <= self.table.lower_bound and self._counts_all_participants
        )
        uncounted = float(participants.probability * ~self.work.counts_toward_quorum @ participants.multiplicity)
        return UpdateCount(quorum + uncounted, 0.0, minimum, quorum if is_closed_by_quorum else count.maximum)

    def _count_deliveries(self, delivery_probability: Array) -> UpdateCount:
        means, variances = self.participants.compute_count_moments(delivery_probability)
        mean, variance = float(means.mean()), float(variances.mean() + means.var())
        if variance < 1e-9:
            return UpdateCount(round(mean), 0.0, max(1, round(mean)), max(1, round(mean)))
        margin = 7 + math.sqrt(49 + 42 * variance)  # Bernstein's inequality at exp(-21)
        maximum = min(math.ceil(mean + margin), round(self.participants.multiplicity.sum()))
        nonempty = max((1 - self.empty_probability) * (1 - self.participants.absence_probability), 1e-300)
        positive_mean = min(max(1.0, mean / nonempty), maximum)
        positive_variance = max(0.0, (variance + mean**2) / nonempty - positive_mean**2)
        return UpdateCount(positive_mean, positive_variance, max(1, math.floor(mean - margin)), maximum)
