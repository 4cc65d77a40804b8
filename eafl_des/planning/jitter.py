"""The convex problem under jitter alone: minimize T(L) + Σ_j N_j·E[max(server, slowest client) in segment j].

Each client's time is convex in L for every draw of its jitter, and so is the expectation of their maximum. A gradient
therefore gives a linear lower bound, whose minimum over 0 ≤ L ≤ D proves the optimality gap, up to quadrature.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import Bounds, minimize

from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Mask
from eafl_des.model.schemes import PowerRule
from eafl_des.model.stochastic.durations import ShiftedExponential
from eafl_des.model.stochastic.participants import Participants
from eafl_des.model.stochastic.rounds import RoundLaw, RoundRules
from eafl_des.planning.offload_time import ExactLink, differentiate_offload_time
from eafl_des.scenario.cohort import Cohort
from eafl_des.scenario.workload import ClientWorkload

MIN_JITTER = 1e-3  # a smaller jitter is raised to this, which makes the cost differentiable
TARGET_GAP = 1e-5
_MARGIN = 1e-10  # from the bounds on the shares, at which T and the balanced power have kinks
_WAIT_FOR_ALL = RoundRules(slot=0.0, deadline=math.inf, quorum=None, sample_size=None)


class JitterSolution(NamedTuple):
    bits: Array  # that each client has offloaded in all
    lower_bound: float | None  # on the offload time plus the expected rounds without their slots, in s


class _Converged(Exception):
    pass


class JitterProblem:
    """The variables are the shares of their remaining data that the clients of `cohort` send."""

    def __init__(self, cohort: Cohort, workload: ClientWorkload) -> None:
        clients, indices = cohort.clients, cohort.client_indices
        self._cohort, self._jitter = cohort, np.maximum(workload.clients.jitter, MIN_JITTER)
        self._workload = replace(workload, clients=replace(workload.clients, jitter=self._jitter))
        self._sendable_bits = workload.kept_bits[indices] * (clients.uplink is None or clients.uplink > 0)
        self._is_balanced = cohort.settings.get_power_rule(clients.cpu) is PowerRule.BALANCED

    def minimize_cost(self, start_bits: Array) -> JitterSolution:
        """Return the best plan that L-BFGS-B finds from `start_bits`, with a lower bound where one is proved."""
        cohort, arrived_bits = self._cohort, self._workload.received_bits
        shares = (start_bits - arrived_bits)[cohort.client_indices] / np.maximum(self._sendable_bits, 1e-100)
        shares = shares.clip(_MARGIN, 1 - _MARGIN)
        unit = self._evaluate_rounds(shares)[0] + float(cohort.compute_offload_time(shares * self._sendable_bits))
        best_cost, best_shares, lower_bound = math.inf, shares, 0.0

        def evaluate_cost(shares: Array, smoothing: float) -> tuple[float, Array]:
            nonlocal best_cost, best_shares, lower_bound
            rounds, round_gradient = self._evaluate_rounds(shares)
            offload, smoothed_offload, offload_gradient = self._evaluate_offload(shares, smoothing * unit)
            gradient = round_gradient + offload_gradient
            lower_bound = max(lower_bound, rounds - round_gradient @ shares + np.minimum(gradient, 0).sum())
            if rounds + offload < best_cost:
                best_cost, best_shares = rounds + offload, shares.copy()
            if lower_bound >= (1 - TARGET_GAP) * best_cost:
                raise _Converged
            return (rounds + smoothed_offload) / unit, gradient / unit

        with suppress(_Converged):
            for smoothing in (0.0,) if cohort.clients.uplink is None else (1e-3, 1e-4, 1e-5, 1e-6):
                options = {"ftol": 1e-14, "gtol": 0, "maxfun": 400, "maxcor": 30}
                bounds = Bounds(_MARGIN, 1 - _MARGIN)
                minimize(evaluate_cost, best_shares, (smoothing,), "L-BFGS-B", jac=True, bounds=bounds, options=options)

        shares = np.select([best_shares <= _MARGIN, best_shares >= 1 - _MARGIN], [0, 1], best_shares)
        bits = arrived_bits + cohort.scatter_values(shares * self._sendable_bits, len(arrived_bits))
        if self._is_balanced:  # a client that sends everything draws no jitter, so the cost jumps down at L = D
            return JitterSolution(bits, None)
        # Raising the jitter of n clients to MIN_JITTER lengthens a round by a factor of at most 1 + MIN_JITTER·H_n.
        raised_count = np.count_nonzero(cohort.clients.jitter < MIN_JITTER)
        return JitterSolution(bits, lower_bound / (1 + MIN_JITTER * (1 / np.arange(1, raised_count + 1)).sum()))

    def _evaluate_offload(self, shares: Array, smoothing: float) -> tuple[float, float, Array]:
        """Return T, a differentiable T, and the gradient g of that, for which T(y) ≥ g·y at every y."""
        clients, settings = self._cohort.clients, self._cohort.settings
        if clients.uplink is None:
            nats = self._sendable_bits * formulas.LN2 / settings.radio.bandwidth
            link = ExactLink(settings.power.budget)
            offload = differentiate_offload_time(link, nats[None], clients.gain[None], shares[None])
            return offload.time.item(), offload.time.item(), offload.gradient[0]
        full_times = self._sendable_bits / np.maximum(clients.uplink, 1e-100)
        longest = float((full_times * shares).max())
        weights = np.exp((full_times * shares - longest) / smoothing)
        return longest, longest + smoothing * math.log(weights.sum()), full_times * weights / weights.sum()

    def _evaluate_rounds(self, shares: Array) -> tuple[float, Array]:
        """Return the expected time of all rounds without their slots, and its gradient."""
        cohort, workload = self._cohort, self._workload
        sent_bits = cohort.scatter_values(shares * self._sendable_bits, len(workload.kept_bits))
        workload = replace(
            workload, kept_bits=workload.kept_bits - sent_bits, received_bits=workload.received_bits + sent_bits
        )
        total, gradient = 0.0, np.zeros(len(sent_bits))
        for first, round_count in zip(cohort.segments.first, cohort.segments.rounds):
            is_present = np.zeros(len(sent_bits), bool)
            is_present[cohort.client_indices[first:]] = True
            length, length_gradient = self._differentiate_round(workload, is_present)
            total, gradient = total + round_count * length, gradient + round_count * length_gradient
        return total, gradient[cohort.client_indices] * self._sendable_bits

    def _differentiate_round(self, workload: ClientWorkload, is_present: Mask) -> tuple[float, Array]:
        """Return E[max(server, slowest client)] and its derivatives by the bits that each client sends."""
        settings, presence = workload.settings, is_present.astype(float)
        work = workload.compute_round_work(presence)
        law = RoundLaw(work, Participants(presence, workload.multiplicity), _WAIT_FOR_ALL)
        indices = np.flatnonzero(is_present & (workload.kept_bits > 0))
        durations, table = work.durations.select_clients(indices), law.table
        assert isinstance(durations, ShiftedExponential)

        # The derivative by the logarithm of k's training time is E[that time with its jitter; k ends the round].
        is_counted = (table.times > work.server_time) & (table.values < 1)
        times, closed_masses = table.times[is_counted], (table.weights * (1 - table.values))[is_counted]
        cdf = np.maximum(durations.compute_cdf(times), 1e-100)
        relative_training = (times[:, None] - durations.minimum) / durations.mean_delay + 1 / self._jitter[indices]
        elasticities = closed_masses @ ((1 - cdf) / cdf * relative_training * (cdf > 1e-100))
        if self._is_balanced:
            demand = work.power_demand[indices]
            elasticities = elasticities.sum() * demand / demand.sum()
        server_probability = float(work.durations.compute_cdf(np.array([work.server_time]))[0, is_present].prod())
        server_gradient = server_probability * settings.training.cycles / settings.server.cpu
        gradient = server_gradient * np.maximum(presence, settings.server_keeps_data)
        gradient[indices] -= elasticities / workload.kept_bits[indices]
        return law.length.mean, gradient
