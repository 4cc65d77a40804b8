"""Selects the method for an offloading problem, and breaks ties between its optima."""

import numpy as np

from eafl_des.planning.interior_point import run_interior_point
from eafl_des.planning.problem import OffloadProblem, Solution
from eafl_des.planning.scalar_search import run_scalar_search
from eafl_des.planning.water_filling import run_water_filling

TARGET_GAP = 1e-9
TIE_PENALTY = 1e-4  # relative to the optimal cost
# Smaller problems are fast with either method, and only the interior-point method returns exact zeros at a kink.
MIN_SCALAR_SEARCH_CLIENTS = 200


def solve_problem(problem: OffloadProblem) -> Solution:
    solution = _run_solver(problem, TARGET_GAP)
    if problem.is_linear:
        _minimize_tied_bits(problem, solution)
    return solution


def _minimize_tied_bits(problem: OffloadProblem, solution: Solution) -> None:
    """Replace each plan, in place, with an equally fast one that sends fewer bits.

    On a linear program a solver may end anywhere on a face of tied optima. A small penalty on the bits selects
    a vertex of that face, and does not move a unique optimum.
    """
    total_bits = np.vecdot(solution.shares, problem.coefficients.sendable_bits)
    draws = np.flatnonzero(total_bits > 0)
    if not len(draws):
        return
    problem, total_bits, lower_bound = problem.select_draws(draws), total_bits[draws], solution.lower_bound[draws]
    sendable_bits = problem.coefficients.sendable_bits
    penalty = (TIE_PENALTY * lower_bound / total_bits)[:, None] * sendable_bits
    shares = _run_solver(problem.replace_coefficients(penalty=penalty), TARGET_GAP / 100).shares
    gap = problem.compute_gap(shares, lower_bound)
    is_better = gap <= np.maximum(solution.gap[draws], TARGET_GAP)
    is_better &= np.vecdot(shares, sendable_bits) < (1 - 1e-6) * total_bits
    solution.shares[draws[is_better]], solution.gap[draws[is_better]] = shares[is_better], gap[is_better]


def _run_solver(problem: OffloadProblem, target_gap: float) -> Solution:
    """Use a method for one segment where it applies and converges, and otherwise the interior-point method."""
    has_one_segment = len(problem.weights) == 1
    if has_one_segment and not problem.is_balanced and problem.group_sizes[0] >= MIN_SCALAR_SEARCH_CLIENTS:
        return run_scalar_search(problem, target_gap)
    if not (has_one_segment and problem.is_balanced and problem.radio_link):
        return run_interior_point(problem, target_gap)
    solution = run_water_filling(problem, problem.radio_link, target_gap)
    if (is_unsolved := ~(solution.gap <= target_gap)).any():
        for output, result in zip(solution, run_interior_point(problem.select_draws(is_unsolved), target_gap)):
            output[is_unsolved] = result
    return solution
