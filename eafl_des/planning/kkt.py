"""The Karush-Kuhn-Tucker conditions of the problem at one iterate, and the lower bound that they prove.

Beside the shares x there are time variables: the round lengths t_j, the offload time, and for fixed frequencies a
bound z_j on the slowest client of segment j. Every constraint is written as g + slack = 0 and has a multiplier:

- Client constraints: the bounds on x_k, its training time against z, its own uplink against the offload time.
- Segment constraints: the server's and the clients' time against t_j, and the ordering z_j ≤ z_(j−1).
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.planning.offload_time import OffloadTime, differentiate_offload_time
from eafl_des.planning.problem import OffloadProblem


class Layout:
    """The slices of each kind of constraint and of time variable within an iterate's arrays."""

    def __init__(self, problem: OffloadProblem) -> None:
        client_count, segment_count = int(problem.group_sizes.sum()), len(problem.weights)
        has_cpu_bounds, has_uplinks = not problem.is_balanced, problem.radio_link is None
        self.lower, self.upper, self.cpu, self.uplink, self.server, self.clients, self.ordering = make_slices(
            *(client_count, client_count, client_count * has_cpu_bounds, client_count * has_uplinks),
            *(segment_count, segment_count, (segment_count - 1) * has_cpu_bounds),
        )
        self.client_constraints = slice(0, self.uplink.stop)
        self.segment_constraints = slice(self.server.start, self.ordering.stop)
        self.t, self.z, self.offload_time = make_slices(segment_count, segment_count * has_cpu_bounds, 1)
        self.time_costs = np.zeros(self.offload_time.stop)
        self.time_costs[self.t], self.time_costs[-1] = problem.weights, has_uplinks
        self.max_times = np.append(np.resize(1 / problem.weights, self.z.stop), 1)  # at a cost of 1


def make_slices(*lengths: int) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


class Iterate(NamedTuple):
    """A primal-dual iterate, or a step from one. The slack of x ≥ 0 is x itself."""

    times: Array
    slacks: Array
    multipliers: Array


class FunctionValues(NamedTuple):
    """The problem's functions at an iterate."""

    offload: OffloadTime | None  # None with own uplinks
    client_times: Array
    constraints: Array  # g of the segment constraints
    objective: Array
    cost: Array  # the objective with the round lengths of x in place of their bounds t


def evaluate_functions(
    problem: OffloadProblem, layout: Layout, times: Array, slacks: Array, previous: OffloadTime | None = None
) -> FunctionValues:
    coefficients, shares, t = problem.coefficients, slacks[:, layout.lower], times[:, layout.t]
    server_times, client_times = problem.compute_server_times(shares), problem.compute_client_times(shares)
    if problem.is_balanced:
        constraints = np.concatenate([server_times - t, client_times - t], 1)
    else:
        z = times[:, layout.z]
        constraints = np.concatenate([server_times - t, z * problem.slowdown - t, z[:, 1:] - z[:, :-1]], 1)
    objective = times @ layout.time_costs + np.vecdot(coefficients.penalty, shares)
    offload = None
    if problem.radio_link:
        offload = differentiate_offload_time(
            problem.radio_link, coefficients.transfer, coefficients.gain, shares, previous
        )
        objective += offload.time[:, 0]
    cost = objective + (np.maximum(client_times, server_times) - t) @ problem.weights
    return FunctionValues(offload, client_times, constraints, objective, cost)


@dataclass
class KktSystem:
    """The Lagrangian's gradient and diagonal curvature at `iterate`, without the bounds on x."""

    problem: OffloadProblem
    layout: Layout
    iterate: Iterate
    values: FunctionValues

    def __post_init__(self) -> None:
        problem, layout, offload = self.problem, self.layout, self.values.offload
        coefficients, (_, slacks, multipliers) = problem.coefficients, self.iterate
        server_multipliers, client_multipliers = multipliers[:, layout.server], multipliers[:, layout.clients]
        self.shares = slacks[:, layout.lower]
        self.barrier_curvature = multipliers[:, layout.client_constraints] / slacks[:, layout.client_constraints]
        server_weights = problem.accumulate_server_weights(server_multipliers)
        self._base_share_gradient = coefficients.penalty + coefficients.server_work * server_weights
        self._base_time_gradient = np.tile(layout.time_costs, (len(slacks), 1))
        self._base_time_gradient[:, layout.t] -= server_multipliers + client_multipliers
        work = coefficients.client_work * coefficients.can_send
        if problem.is_balanced:
            self.norm_curvature = client_multipliers / self.values.client_times
            client_weights = problem.accumulate_participant_weights(self.norm_curvature)
            self.work_gradient = -work * slacks[:, layout.upper]
            self.work_curvature = client_weights * work
            self._base_share_gradient += client_weights * self.work_gradient
        else:
            self.work_gradient = -work
            self.work_curvature = self.barrier_curvature[:, layout.cpu] * work**2
            z_gradient = self._base_time_gradient[:, layout.z]
            z_gradient += client_multipliers * problem.slowdown
            z_gradient[:, 1:] += multipliers[:, layout.ordering]
            z_gradient[:, :-1] -= multipliers[:, layout.ordering]
        if offload:
            self._base_share_gradient += offload.gradient
        self.link_weights = offload.curvature if offload else self.barrier_curvature[:, layout.uplink]
        self.link_curvature = self.link_weights * coefficients.transfer**2
        self.share_gradient, self.time_gradient = self.compute_gradients(multipliers)

    def compute_gradients(self, multipliers: Array) -> tuple[Array, Array]:
        """Return the gradients in x and in the times, with `multipliers` on the clients' CPUs and uplinks."""
        problem, layout = self.problem, self.layout
        share_gradient, time_gradient = self._base_share_gradient.copy(), self._base_time_gradient.copy()
        if not problem.is_balanced:
            share_gradient += multipliers[:, layout.cpu] * self.work_gradient
            time_gradient[:, layout.z] -= problem.sum_by_group(multipliers[:, layout.cpu])
        if not problem.radio_link:
            share_gradient += multipliers[:, layout.uplink] * problem.coefficients.transfer
            time_gradient[:, -1] -= multipliers[:, layout.uplink].sum(-1)
        return share_gradient, time_gradient

    def compute_lower_bound(self) -> Array:
        """Return a lower bound on the optimal cost: the minimum of the convex Lagrangian's tangent over the box."""
        layout, values, (times, slacks, multipliers) = self.layout, self.values, self.iterate
        cpu_and_uplink = slice(layout.cpu.start, layout.uplink.stop)
        bound = values.objective + np.vecdot(multipliers[:, layout.segment_constraints], values.constraints)
        bound -= np.vecdot(multipliers[:, cpu_and_uplink], slacks[:, cpu_and_uplink])
        upper_terms = -self.share_gradient * slacks[:, layout.upper]
        bound -= np.maximum(self.share_gradient * self.shares, upper_terms).sum(-1)
        bound -= np.vecdot(self.time_gradient, times)
        return np.asarray(bound + np.minimum(self.time_gradient, 0) @ layout.max_times * values.cost)

    def apply_threshold(self) -> Array:
        """Return x with exact zeros wherever the extrapolated gradient at x_k = 0 is not negative."""
        is_zero = self.share_gradient >= (self.work_curvature + self.link_curvature) * self.shares
        return np.where(is_zero, 0, self.shares)
