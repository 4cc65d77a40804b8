"""The Newton step on the KKT conditions, at a cost that is linear in the clients and in the groups.

The Hessian in x is diagonal apart from a few features per client, so x is eliminated first. That leaves one small
block of unknowns per group. A segment's times are sums over the later groups, and a group's gradient is a sum over
the earlier segments' multipliers. With these running sums as unknowns, each block is coupled to its neighbors only.
"""

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.planning.kkt import Iterate, KktSystem, make_slices
from eafl_des.planning.problem import OffloadProblem
from eafl_des.planning.tridiagonal import solve_bordered_system

# Along a face of tied optima the curvature is lost to rounding, and the Newton matrix is singular without this.
REGULARIZATION = 1e-15

# The indices in a block of the changes in:
(
    CLIENT_SUM,  # the running sum of the clients' work; for fixed frequencies, the multiplier of z_j ≤ z_(j−1)
    CLIENT_MULTIPLIER,
    SERVER_MULTIPLIER,
    ROUND_LENGTH,
    CLIENT_WEIGHT,  # the running sum of the clients' multipliers; for fixed frequencies, z_j
    SERVER_SUM,  # the running sum of the server's work. With keep_data the border starts here
    SERVER_WEIGHT,  # the running sum of the server's multipliers
    OFFLOAD_TIME,  # otherwise the border starts here
    OFFLOAD_MULTIPLIER,  # of dT = ∇T·dx
    RIGHT_SIDE,
) = range(10)
FEATURES = np.array([CLIENT_WEIGHT, SERVER_WEIGHT, OFFLOAD_TIME, OFFLOAD_MULTIPLIER, RIGHT_SIDE])


class NewtonSolver:
    """Holds the entries of the Newton matrix that are the same for all iterates and draws of `problem`."""

    def __init__(self, problem: OffloadProblem) -> None:
        self._group_slices = make_slices(*problem.group_sizes.tolist())
        blocks = np.zeros((len(problem.weights), RIGHT_SIDE + 1, RIGHT_SIDE + 1))
        coupling = np.zeros((OFFLOAD_TIME, OFFLOAD_TIME))
        blocks[:, ROUND_LENGTH, [CLIENT_MULTIPLIER, SERVER_MULTIPLIER]] = -1
        if problem.is_balanced:
            blocks[:, CLIENT_SUM, CLIENT_WEIGHT], coupling[CLIENT_SUM, CLIENT_WEIGHT] = -1, 1
        else:
            blocks[1:, CLIENT_SUM, CLIENT_WEIGHT], coupling[CLIENT_SUM, CLIENT_WEIGHT] = 1, -1
            blocks[:, CLIENT_MULTIPLIER, CLIENT_WEIGHT] = problem.slowdown
            blocks[0, CLIENT_SUM, CLIENT_SUM] = 1  # unused
        if problem.server_keeps_data:
            blocks[:, SERVER_MULTIPLIER, SERVER_SUM], blocks[0, SERVER_SUM, SERVER_WEIGHT] = 1, -1
            coupling = coupling[:SERVER_SUM, :SERVER_SUM]
        else:
            blocks[:, SERVER_MULTIPLIER, SERVER_SUM] = problem.participation
            blocks[:, SERVER_SUM, SERVER_WEIGHT], coupling[SERVER_SUM, SERVER_WEIGHT] = -1, 1
        blocks[0, OFFLOAD_MULTIPLIER, OFFLOAD_TIME if problem.radio_link else OFFLOAD_MULTIPLIER] = -1
        self._constant_blocks, self._coupling = blocks + blocks.mT, coupling

    def compute_step(self, kkt: KktSystem, barrier: Array) -> Iterate:
        """Return the Newton step toward multiplier·slack = `barrier`."""
        problem, layout, (_, slacks, multipliers) = kkt.problem, kkt.layout, kkt.iterate
        central_multipliers = barrier / slacks
        share_gradient, time_gradient = kkt.compute_gradients(central_multipliers)
        bound_gradient = central_multipliers[:, layout.upper] - central_multipliers[:, layout.lower]
        share_gradient += bound_gradient
        inverse_curvature = slacks[:, layout.segment_constraints] / multipliers[:, layout.segment_constraints]
        residuals = kkt.values.constraints + barrier / multipliers[:, layout.segment_constraints]

        blocks, scaled_features = self._eliminate_shares(kkt, share_gradient)
        _add_segment_constraints(blocks, kkt, inverse_curvature, residuals, time_gradient)
        solution = solve_bordered_system(blocks[:, :, :RIGHT_SIDE], self._coupling)

        feature_weights = problem.expand_to_clients(solution[..., FEATURES[:-1]].mT)
        share_step = scaled_features[:, -1] - (scaled_features[:, :-1] * feature_weights).sum(1)
        time_step, slack_step = np.empty_like(time_gradient), np.empty_like(slacks)
        multiplier_step = central_multipliers - multipliers
        centering_step = multiplier_step[:, layout.segment_constraints].copy()
        time_step[:, layout.t], time_step[:, -1] = solution[..., ROUND_LENGTH], solution[:, 0, OFFLOAD_TIME]
        slack_step[:, layout.lower], slack_step[:, layout.upper] = share_step, -share_step
        multiplier_step[:, layout.server] = solution[..., SERVER_MULTIPLIER]
        multiplier_step[:, layout.clients] = solution[..., CLIENT_MULTIPLIER]
        if not problem.is_balanced:
            time_step[:, layout.z] = solution[..., CLIENT_WEIGHT]
            slack_step[:, layout.cpu] = feature_weights[:, 0] - kkt.work_gradient * share_step
            multiplier_step[:, layout.ordering] = solution[:, 1:, CLIENT_SUM]
        if not problem.radio_link:
            slack_step[:, layout.uplink] = time_step[:, -1:] - problem.coefficients.transfer * share_step
        multiplier_step[:, layout.client_constraints] -= (
            kkt.barrier_curvature * slack_step[:, layout.client_constraints]
        )
        slack_step[:, layout.segment_constraints] = inverse_curvature * (
            centering_step - multiplier_step[:, layout.segment_constraints]
        )
        return Iterate(time_step, slack_step, multiplier_step)

    def _eliminate_shares(self, kkt: KktSystem, share_gradient: Array) -> tuple[Array, Array]:
        """Return the blocks with the Schur complement of x, and the features divided by the curvature in x."""
        problem, layout, offload = kkt.problem, kkt.layout, kkt.values.offload
        cpu_curvature = kkt.barrier_curvature[:, layout.cpu]
        bound_curvature = kkt.barrier_curvature[:, layout.lower] + kkt.barrier_curvature[:, layout.upper]
        inverse_diagonal = 1 / (bound_curvature + kkt.work_curvature + kkt.link_curvature)
        efficiency = offload.efficiency if offload else 1.0
        features = np.empty((len(share_gradient), len(FEATURES), share_gradient.shape[1]))
        features[:, 0] = kkt.work_gradient if problem.is_balanced else -cpu_curvature * kkt.work_gradient
        features[:, 1] = problem.coefficients.server_work
        features[:, 2] = -kkt.link_weights * efficiency * problem.coefficients.transfer
        features[:, 3] = offload.gradient if offload else 0
        features[:, 4] = -share_gradient
        scaled_features = features * inverse_diagonal[:, None]
        products = np.empty((len(features), len(self._group_slices), len(FEATURES), len(FEATURES)))
        for index, group in enumerate(self._group_slices):
            products[:, index] = scaled_features[..., group] @ features[..., group].mT

        # A time's diagonal entry is the difference of two huge terms near the optimum. These forms avoid it.
        link_terms = kkt.link_weights * efficiency**2 * (bound_curvature + kkt.work_curvature)
        products[..., 2, 2] = -problem.sum_by_group(link_terms * inverse_diagonal)
        if not problem.is_balanced:
            cpu_terms = cpu_curvature * (bound_curvature + kkt.link_curvature)
            products[..., 0, 0] = -problem.sum_by_group(cpu_terms * inverse_diagonal)
        products *= 1 + REGULARIZATION * np.eye(len(FEATURES))
        blocks = self._constant_blocks[None].repeat(len(features), 0)
        blocks[..., FEATURES[:, None], FEATURES] -= products
        return blocks, scaled_features


def _add_segment_constraints(
    blocks: Array, kkt: KktSystem, inverse_curvature: Array, residuals: Array, time_gradient: Array
) -> None:
    """Add the linearized segment constraints and the gradient in the times to `blocks`, in place."""
    problem, layout, segment_count = kkt.problem, kkt.layout, blocks.shape[1]
    server, clients, ordering = make_slices(segment_count, segment_count, segment_count - 1)
    for row, constraints in ((SERVER_MULTIPLIER, server), (CLIENT_MULTIPLIER, clients)):
        blocks[..., row, row] = -inverse_curvature[:, constraints]
        blocks[..., row, RIGHT_SIDE] = -residuals[:, constraints]
    blocks[..., ROUND_LENGTH, RIGHT_SIDE] = -time_gradient[:, layout.t]
    blocks[:, 0, OFFLOAD_TIME, RIGHT_SIDE] -= time_gradient[:, -1]
    if problem.is_balanced:
        scale = problem.participation / kkt.values.client_times
        blocks[..., CLIENT_SUM, CLIENT_MULTIPLIER] = blocks[..., CLIENT_MULTIPLIER, CLIENT_SUM] = scale
        blocks[..., CLIENT_SUM, CLIENT_SUM] = -kkt.norm_curvature * scale**2  # a norm is linear along its gradient
    else:
        blocks[:, 1:, CLIENT_SUM, CLIENT_SUM] = -inverse_curvature[:, ordering]
        blocks[:, 1:, CLIENT_SUM, RIGHT_SIDE] = -residuals[:, ordering]
        blocks[..., CLIENT_WEIGHT, RIGHT_SIDE] -= time_gradient[:, layout.z]
