"""The optimum of the deterministic planning problem."""

from typing import NamedTuple

import numpy as np

from eafl_des.model import limits
from eafl_des.model.arrays import Array
from eafl_des.model.errors import SolverError
from eafl_des.planning.interior_point import MAX_GAP
from eafl_des.planning.problem import OffloadProblem, Solution
from eafl_des.planning.solver import solve_problem
from eafl_des.scenario.cohort import Cohort


class Optimum(NamedTuple):
    problem: OffloadProblem
    solution: Solution

    @property
    def bits(self) -> Array:
        """The bits that remain to be sent, with the shape (draws, clients)."""
        return np.asarray(np.minimum(self.solution.shares, 1) * self.problem.coefficients.sendable_bits)


def optimize_offloading(cohort: Cohort, arrived_bits: Array | None = None, absent_bits: float = 0) -> Optimum | None:
    """Return the optimal plan for `cohort`, or None if no client has bits that it can send.

    Args:
        cohort: the clients and segments to plan for, possibly as a batch of draws.
        arrived_bits: the bits that each client of `cohort` has already offloaded.
        absent_bits: the total bits that clients outside `cohort` have offloaded.

    Raises:
        SolverError: if the optimality gap of a draw cannot be proved.
    """
    clients = cohort.clients
    arrived_bits = np.zeros_like(clients.data) if arrived_bits is None else arrived_bits
    if not ((clients.data > arrived_bits) & (clients.uplink is None or clients.uplink > 0)).any():
        return None
    limits.DEPARTURE_GROUPS.check_amount(
        len(cohort.segments.first), "clients.offline_after_round", "use fewer distinct rounds"
    )
    with np.errstate(all="ignore"):  # overflow or NaN in an iterate cannot pass the gap test
        problem = OffloadProblem.from_cohort(cohort, arrived_bits, absent_bits)
        try:
            solution = solve_problem(problem)
        except np.linalg.LinAlgError:
            solution = None
    if solution is None or not (solution.gap <= MAX_GAP).all():
        raise SolverError(
            f"the planner did not converge to a relative optimality gap of {MAX_GAP:g}; check the settings for a value "
            "that is off by many orders of magnitude, or specify the plan with clients.offload"
        )
    return Optimum(problem, solution)
