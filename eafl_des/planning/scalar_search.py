"""The solver for one segment with fixed frequencies, where the plan depends on a single variable.

Given a bound z on the clients' training time, each client sends just enough to meet it. The cost is convex in z, and
the tangents at the two ends of an interval that contains the optimum intersect at a lower bound.
"""

import numpy as np

from eafl_des.model.arrays import Array, divide_safely
from eafl_des.planning.offload_time import differentiate_offload_time
from eafl_des.planning.problem import OffloadProblem, Solution

MAX_ITERATIONS = 100


def run_scalar_search(problem: OffloadProblem, target_gap: float) -> Solution:
    slowdown = problem.slowdown[0]
    lower_z = _compute_min_bound(problem)
    upper_z = np.maximum(lower_z, problem.coefficients.client_work.max(-1))  # at which no client sends
    lower = np.array([lower_z, *_evaluate_cost(problem, lower_z)])
    upper = np.array([upper_z, slowdown * upper_z, np.full_like(upper_z, slowdown)])
    upper = np.where(lower[2] >= 0, lower, upper)
    for _ in range(MAX_ITERATIONS):
        (lower_z, lower_cost, lower_slope), (upper_z, upper_cost, upper_slope) = lower, upper
        width = upper_z - lower_z
        offset = np.clip(
            divide_safely(lower_cost - upper_cost + upper_slope * width, upper_slope - lower_slope), 0, width
        )
        lower_bound = np.minimum(lower_cost + lower_slope * offset, upper_cost - upper_slope * (width - offset))
        is_open = 1 - lower_bound / np.minimum(lower_cost, upper_cost) > target_gap / 2
        if not is_open.any():
            break
        point = np.array([lower_z + offset, *_evaluate_cost(problem, lower_z + offset)])
        lower, upper = (
            np.where(is_open & (point[2] < 0), point, lower),
            np.where(is_open & (point[2] >= 0), point, upper),
        )
    shares, _ = _compute_shares(problem, np.where(lower[1] < upper[1], lower[0], upper[0]))
    no_multipliers = np.full((len(shares), 1), np.nan)
    return Solution(shares, problem.compute_gap(shares, lower_bound), lower_bound, no_multipliers, no_multipliers)


def _compute_shares(problem: OffloadProblem, z: Array) -> tuple[Array, Array]:
    """Return the smallest shares that meet the bound `z`, and their right derivatives in `z`."""
    work = problem.coefficients.client_work
    inverse_work = divide_safely(problem.coefficients.can_send * (work > z[:, None]), work)
    return np.maximum(work - z[:, None], 0) * inverse_work, -inverse_work


def _compute_min_bound(problem: OffloadProblem) -> Array:
    """Return the z below which the server, or a client that cannot send, determines the round length."""
    coefficients, slowdown = problem.coefficients, problem.slowdown[0]
    z = (coefficients.client_work * (1 - coefficients.can_send)).max(-1)
    # The server's time is convex and piecewise linear in z, so Newton's method reaches the crossing from the left.
    for _ in range(MAX_ITERATIONS):
        shares, derivatives = _compute_shares(problem, z)
        excess = np.maximum(problem.compute_server_times(shares)[:, 0] - slowdown * z, 0)
        step = excess / (slowdown - problem.sum_over_server_data(coefficients.server_work * derivatives)[:, 0])
        z = z + step
        if (step <= 1e-14 * z).all():
            break
    return np.asarray(z)


def _evaluate_cost(problem: OffloadProblem, z: Array) -> tuple[Array, Array]:
    """Return the cost and a subgradient at a `z` for which the clients determine the round length."""
    coefficients, slowdown = problem.coefficients, problem.slowdown[0]
    shares, derivatives = _compute_shares(problem, z)
    if problem.radio_link:
        offload = differentiate_offload_time(problem.radio_link, coefficients.transfer, coefficients.gain, shares)
        gradient = np.where(offload.time > 0, offload.gradient, 0)
    else:
        slowest_indices = (coefficients.transfer * shares).argmax(-1, keepdims=True)
        gradient = coefficients.transfer * (np.arange(shares.shape[1]) == slowest_indices)
    gradient = gradient + coefficients.penalty
    # T is homogeneous of degree 1, so it equals ∇T·x.
    return slowdown * z + np.vecdot(gradient, shares), slowdown + np.vecdot(gradient, derivatives)
