"""A primal-dual interior-point method for a batch of problems. It stops on a proved gap, never on a small step."""

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.planning.curved_step import CurvedStep
from eafl_des.planning.kkt import FunctionValues, Iterate, KktSystem, Layout, evaluate_functions
from eafl_des.planning.newton import NewtonSolver
from eafl_des.planning.problem import OffloadProblem, Solution

MAX_GAP = 1e-6  # accepted where rounding error stalls the method, as it does within 1e-7 of a tie
MAX_STALLED_STEPS = 20  # steps within MAX_GAP before it is accepted
MAX_STEPS = 500
MIN_LINEAR_STEP = 0.3  # a shorter linear step is replaced with a curved step
GAP_REDUCTION = 20  # the factor by which each step aims to reduce the gap


def run_interior_point(problem: OffloadProblem, target_gap: float) -> Solution:
    layout, newton_solver = Layout(problem), NewtonSolver(problem)
    iterate, values, barrier = _make_initial_iterate(problem, layout)
    draw_count, constraint_count = iterate.slacks.shape
    solution = Solution(
        np.zeros_like(problem.coefficients.sendable_bits),
        np.full(draw_count, np.inf),
        np.zeros(draw_count),
        *np.zeros((2, draw_count, len(problem.weights))),
    )
    draws, stalled_steps = np.arange(draw_count), np.zeros(draw_count, int)  # of the unsolved draws
    for _ in range(MAX_STEPS):
        kkt = KktSystem(problem, layout, iterate, values)
        cost, lower_bound = values.cost, kkt.compute_lower_bound()
        iterate_gap = 1 - lower_bound / cost
        stalled_steps += iterate_gap <= MAX_GAP
        tolerance = np.where(stalled_steps > MAX_STALLED_STEPS, MAX_GAP, target_gap)
        if (iterate_gap <= 2 * tolerance).any():
            shares = problem.trim_shares(kkt.apply_threshold())
            shares[1 - lower_bound <= tolerance] = 0  # T is not differentiable at x = 0, which costs 1
            gap = problem.compute_gap(shares, lower_bound)
            is_solved = gap <= tolerance
            multipliers = iterate.multipliers[:, layout.clients], iterate.multipliers[:, layout.server]
            for output, result in zip(solution, (shares, gap, lower_bound, *multipliers)):
                output[draws[is_solved]] = result[is_solved]
            if is_solved.all():
                break
            if is_solved.any():
                problem, iterate = problem.select_draws(~is_solved), Iterate(*(array[~is_solved] for array in iterate))
                draws, stalled_steps, barrier, cost, iterate_gap = (
                    array[~is_solved] for array in (draws, stalled_steps, barrier, cost, iterate_gap)
                )
                values = evaluate_functions(problem, layout, iterate.times, iterate.slacks)
                kkt = KktSystem(problem, layout, iterate, values)
        absolute_gap = (np.maximum(iterate_gap, 1e-4 * target_gap) * cost)[:, None]
        barrier = np.minimum(barrier, absolute_gap / (GAP_REDUCTION * constraint_count))
        iterate, values = _advance_iterate(kkt, newton_solver.compute_step(kkt, barrier), barrier)
    return solution


def _make_initial_iterate(problem: OffloadProblem, layout: Layout) -> tuple[Iterate, FunctionValues, Array]:
    """Return a strictly feasible iterate with x = 1/2, its function values and the initial barrier parameter."""
    coefficients, weights = problem.coefficients, problem.weights
    shares = np.full_like(coefficients.sendable_bits, 0.5)
    times = np.zeros((len(shares), len(layout.time_costs)))
    slacks = np.full((len(shares), layout.segment_constraints.stop), 0.5)
    times[:, layout.t] = problem.compute_round_lengths(shares) + 1 / (len(weights) * weights)
    if not problem.is_balanced:
        margins = np.linspace(2, 1, len(weights)) / problem.slowdown[0]
        times[:, layout.z] = problem.compute_client_times(shares) / problem.slowdown + margins
        times[:, layout.t] += 2
        training_times = coefficients.client_work * (1 - coefficients.can_send * shares)
        slacks[:, layout.cpu] = problem.expand_to_clients(times[:, layout.z]) - training_times
    if not problem.radio_link:
        times[:, -1] = 2 * problem.compute_offload_time(shares) + 1
        slacks[:, layout.uplink] = times[:, layout.offload_time] - coefficients.transfer * shares
    values = evaluate_functions(problem, layout, times, slacks)
    slacks[:, layout.segment_constraints] = -values.constraints
    barrier = values.objective[:, None] / slacks.shape[1]
    multipliers = barrier / slacks
    multipliers[:, layout.server] = multipliers[:, layout.clients] = weights / 2
    return Iterate(times, slacks, multipliers), values, barrier


def _advance_iterate(kkt: KktSystem, step: Iterate, barrier: Array) -> tuple[Iterate, FunctionValues]:
    """Take the longest primal and dual steps that stay interior, and backtrack until the merit does not increase."""
    problem, layout, iterate, segment_constraints = kkt.problem, kkt.layout, kkt.iterate, kkt.layout.segment_constraints
    decrease_rates = -step.slacks / iterate.slacks, -step.multipliers / iterate.multipliers
    linear_length, linear_dual_length = length, dual_length = _compute_max_lengths(*decrease_rates)
    curved_step = None
    if not problem.is_balanced and (is_blocked := linear_length < MIN_LINEAR_STEP).any():
        curved_step = CurvedStep(kkt, step, is_blocked)
        curved_step.replace_decrease_rates(*decrease_rates)
        length, dual_length = _compute_max_lengths(*decrease_rates)

    def compute_merit(values: FunctionValues, slacks: Array) -> Array:
        residuals = values.constraints + slacks[:, segment_constraints]
        penalties = iterate.multipliers[:, segment_constraints] * residuals
        penalties += np.abs(step.multipliers[:, segment_constraints] * residuals)
        return np.asarray(values.objective + penalties.sum(-1) - barrier[:, 0] * np.log(slacks).sum(-1))

    merit = compute_merit(kkt.values, iterate.slacks)
    max_merit = merit + 1e-13 * np.abs(merit)
    for _ in range(30):
        times, slacks = iterate.times + length * step.times, iterate.slacks + length * step.slacks
        is_curved = length > linear_length
        multipliers = iterate.multipliers + np.where(is_curved, dual_length, linear_dual_length) * step.multipliers
        if curved_step:
            curved_step.apply_correction(slacks, multipliers, length, is_curved)
        values = evaluate_functions(problem, layout, times, slacks, kkt.values.offload)
        is_accepted = (compute_merit(values, slacks) <= max_merit)[:, None]
        if is_accepted.all():
            break
        length = np.where(is_accepted, length, np.maximum(length / 2, linear_length * is_curved))
    return Iterate(times, slacks, multipliers), values


def _compute_max_lengths(*decrease_rates: Array) -> list[Array]:
    """Return step lengths of at most 1 that reduce no positive variable by more than 99%."""
    return [0.99 / np.maximum(rates.max(-1, keepdims=True), 0.99) for rates in decrease_rates]
