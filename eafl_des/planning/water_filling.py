"""A fast solver for one segment under balanced power, where the server and the clients end together (case 3).

Let c and s be the clients' and the server's time, ρ and δ their multipliers, and level = c·δ/ρ. A client that sends has

    work·(1 − x) = (c + level)·∂T/∂x + level·∂s/∂x.

With ∂T/∂x linear in x, this is the paper's threshold form: x = max(intercept − level·slope, 0). Newton's method finds
the level at which c = s, and ∂T/∂x is linearized again. That converges quickly if T is a small part of the cost.
"""

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.planning.offload_time import RadioLink, differentiate_offload_time
from eafl_des.planning.problem import OffloadProblem, Solution

MAX_GRADIENT_UPDATES = 12
MAX_LEVEL_STEPS = 20


def run_water_filling(problem: OffloadProblem, link: RadioLink, target_gap: float) -> Solution:
    """Return a solution with its proved gap, which exceeds `target_gap` for the draws that did not converge."""
    coefficients, participation = problem.coefficients, problem.participation[0]
    work = coefficients.client_work * participation
    server_gradient = coefficients.server_work * (1 if problem.server_keeps_data else participation)
    offload, level, gap = None, np.zeros((len(work), 1)), np.full(len(work), np.inf)
    numerators, denominators = work, work  # of the intercepts, at first for T = 0
    for _ in range(MAX_GRADIENT_UPDATES):
        intercepts, slopes = np.where(coefficients.can_send, [numerators, server_gradient] / denominators, 0)
        level, shares, client_time, server_time = _find_level(problem, level, intercepts, slopes, work, server_gradient)
        offload = differentiate_offload_time(link, coefficients.transfer, coefficients.gain, shares, offload)
        rho = client_time / (client_time + level)
        # As in KktSystem.compute_lower_bound: the minimum of the Lagrangian's tangent over 0 ≤ x ≤ 1.
        gradient = offload.gradient + (1 - rho) * server_gradient
        gradient -= rho / client_time * work * (coefficients.can_send - shares)
        lower_bound = (offload.time + rho * client_time + (1 - rho) * server_time)[:, 0]
        lower_bound += np.minimum(gradient, 0).sum(-1) - np.vecdot(gradient, shares)
        previous_gap, gap = gap, 1 - lower_bound / (offload.time + np.maximum(client_time, server_time))[:, 0]
        if not ((gap > target_gap) & (gap < previous_gap)).any():
            break
        curvature = (client_time + level) * offload.curvature * coefficients.transfer**2
        numerators = work - (client_time + level) * offload.gradient + curvature * shares
        denominators = work + curvature
    gap[lower_bound >= 1 - target_gap] = np.inf  # sending nothing is equally fast, and is preferred
    return Solution(shares, np.maximum(gap, 0), lower_bound, rho, 1 - rho)


def _find_level(
    problem: OffloadProblem, level: Array, intercepts: Array, slopes: Array, work: Array, server_gradient: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the level at which the shares max(intercepts − level·slopes, 0) give c = s, the shares, c and s."""
    for _ in range(MAX_LEVEL_STEPS):
        shares = np.maximum(intercepts - level * slopes, 0)
        kept_work = work * (1 - shares)
        client_time = np.sqrt(np.vecdot(kept_work, 1 - shares) + 1e-200)[:, None]
        server_time = problem.coefficients.server_base_time + np.vecdot(server_gradient, shares)[:, None]
        excess = server_time - client_time
        derivative = np.vecdot(kept_work / client_time + server_gradient, slopes * (shares > 0))[:, None]
        next_level = np.maximum(level + excess / derivative, 0)
        if not np.count_nonzero((abs(excess) > 1e-11 * client_time) & (next_level != level)):
            break
        level = next_level
    return level, shares, client_time, server_time
