"""The plan for uncertainty: the least offload time plus expected training time (docs/expectation.md).

Every candidate is judged by the expectation, and the deterministic optimum is always among them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize_scalar

from eafl_des.model.arrays import Array, Mask
from eafl_des.model.schemes import PowerRule
from eafl_des.model.stochastic.blocks import NoFormulaError, TrainingRules
from eafl_des.model.stochastic.training import compute_training_time
from eafl_des.planning.jitter import JitterProblem
from eafl_des.planning.optimum import optimize_offloading
from eafl_des.scenario.clients import Clients
from eafl_des.scenario.cohort import Cohort, build_cohort
from eafl_des.scenario.settings import Settings
from eafl_des.scenario.workload import ClientWorkload, build_training_rules

MAX_GRADIENT_SIZE = 2_000  # clients × segments; a larger problem gets the search over the slowdown alone
MAX_REPORTED_GAP = 1e-2
_SLOWDOWN_RANGE = (1 / 8, 16)


class ExpectedOptimum(NamedTuple):
    bits: Array  # that each client should have offloaded in all
    time: float  # s: the offload phase plus the expected rounds; inf where no formula applies
    gap: float | None


@dataclass(frozen=True, eq=False)
class ExpectedTimeProblem:
    """Arrays have an entry for every client, online or not."""

    settings: Settings
    clients: Clients
    is_online: Mask
    arrived_bits: Array
    completed_rounds: int = 0
    progress: float = 0.0

    @cached_property
    def cohort(self) -> Cohort:
        return build_cohort(self.settings, self.clients, self.is_online, self.completed_rounds, self.progress)

    @property
    def is_random(self) -> bool:
        """Whether the expected time differs from the deterministic one."""
        return bool(self.cohort.clients.jitter.any() or self._rules.churn or (self.cohort.sampled_shares < 1).any())

    @cached_property
    def _rules(self) -> TrainingRules:
        rules = build_training_rules(self.settings)
        # Replanning answers each change of the online clients, so every plan is for those that are online now.
        if rules.churn and not self.settings.plan.replan:
            try:
                self._compute_training_time(self._deterministic_bits, rules, 0.0)
                return rules
            except NoFormulaError:
                pass
        return replace(rules, churn=None)

    def compute_expected_time(self, bits: Array) -> float:
        """Return the time in s to top up to `bits` and to finish training; inf if the run may stall."""
        offload_time = float(self.cohort.compute_offload_time((bits - self.arrived_bits)[self.cohort.client_indices]))
        try:
            return offload_time + self._compute_training_time(bits, self._rules, offload_time)
        except NoFormulaError:
            return math.inf

    def _compute_training_time(self, bits: Array, rules: TrainingRules, offload_time: float) -> float:
        return compute_training_time(self._build_workload(bits), rules, offload_time, self.progress).total.mean

    def _build_workload(self, bits: Array) -> ClientWorkload:
        return ClientWorkload.from_bits(self.settings, self.clients, self.is_online, bits, self.completed_rounds)

    def find_best_plan(self) -> ExpectedOptimum:
        """Return the best plan found.

        Raises:
            SolverError: if the deterministic planner does not converge.
        """
        cohort, rules, candidates = self.cohort, self._rules, []

        def add_candidate(bits: Array) -> float:
            bits = np.minimum(bits, self.clients.data)
            candidates.append(ExpectedOptimum(bits, self.compute_expected_time(bits), None))
            return candidates[-1].time

        def get_best_candidate() -> ExpectedOptimum:
            return min(candidates, key=lambda candidate: candidate.time)

        add_candidate(self._deterministic_bits)
        if not (cohort.clients.data > self.arrived_bits[cohort.client_indices]).any():
            return candidates[0]
        has_jitter = bool(cohort.clients.jitter.any())
        waits_for_all = not (rules.rounds.quorum or self.settings.rounds.deadline or (cohort.sampled_shares < 1).any())
        lower_bound = None
        uses_gradient = has_jitter and waits_for_all and cohort.size * len(cohort.sampled_shares) <= MAX_GRADIENT_SIZE
        if uses_gradient:
            problem = JitterProblem(cohort, self._build_workload(self.arrived_bits))
            bits, lower_bound = problem.minimize_cost(self._plan_for_slower_clients(self._jitter_slowdown))
            add_candidate(bits)
        if rules.churn or not uses_gradient:
            lower_bound = None
            self._search_slowdown(add_candidate)
        if has_jitter and self.settings.get_power_rule(self.clients.cpu) is PowerRule.BALANCED:
            self._offload_smallest_clients(get_best_candidate(), add_candidate)

        best = get_best_candidate()
        if lower_bound is None:
            return best
        gap = max(1 - lower_bound / (best.time - rules.rounds.slot * cohort.segments.rounds.sum()), 1e-9)
        return best._replace(gap=gap if gap <= MAX_REPORTED_GAP else None)

    @cached_property
    def _deterministic_bits(self) -> Array:
        return self._plan_for_slower_clients(1.0)

    @property
    def _jitter_slowdown(self) -> Array:
        """About the factor by which jitter delays the slowest of the clients."""
        return np.asarray(1 + self.cohort.clients.jitter * math.log1p(self.cohort.size))

    def _plan_for_slower_clients(self, slowdown: Array | float) -> Array:
        """Return the deterministic optimum for clients whose training takes `slowdown` times as long."""
        cohort, clients, arrived_bits = self.cohort, self.cohort.clients, self.arrived_bits
        cpu = None if clients.cpu is None else clients.cpu / slowdown
        optimum = optimize_offloading(
            replace(cohort, clients=replace(clients, cpu=cpu, capacitance=clients.capacitance * slowdown**2)),
            arrived_bits[cohort.client_indices],
            float(arrived_bits[~self.is_online].sum()),
        )
        return arrived_bits + (cohort.scatter_values(optimum.bits[0], len(arrived_bits)) if optimum else 0)

    def _search_slowdown(self, add_candidate: Callable[[Array], float]) -> None:
        """Search the deterministic optima for clients that are slower, or faster, by a common factor."""
        slowdown = self._jitter_slowdown
        # Under a deadline, offloading less than the deterministic plan saves time only by giving up updates.
        lowest = 1 / slowdown.min() if self.settings.rounds.deadline else _SLOWDOWN_RANGE[0] / slowdown.max()

        def evaluate_cost(log_factor: float) -> float:
            time = add_candidate(self._plan_for_slower_clients(slowdown * math.exp(log_factor)))
            return min(time, 1e100 * math.exp(-log_factor))  # a run that stalls needs more offloading

        minimize_scalar(evaluate_cost, bounds=np.log([lowest, _SLOWDOWN_RANGE[1]]), options={"xatol": 0.02})

    def _offload_smallest_clients(self, best: ExpectedOptimum, add_candidate: Callable[[Array], float]) -> None:
        """Under balanced power even a few bits take a whole round, and sending them removes one draw of jitter."""
        clients, best_time = self.clients, best.time
        demand = clients.capacitance * (clients.data - best.bits) ** 2
        indices = np.flatnonzero(self.is_online & (demand > 0))
        indices = indices[np.argsort(demand[indices])]
        for count in 2 ** np.arange(len(indices).bit_length()):
            bits = best.bits.copy()
            bits[indices[:count]] = clients.data[indices[:count]]
            if (time := add_candidate(bits)) >= best_time:
                break
            best_time = time
