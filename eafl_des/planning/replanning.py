"""Replanning during a run, for the clients that are online and the remaining rounds."""

from dataclasses import replace

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.planning.expected import ExpectedTimeProblem
from eafl_des.planning.optimum import optimize_offloading
from eafl_des.policies.situation import Situation
from eafl_des.scenario.cohort import build_cohort
from eafl_des.scenario.scenario import Scenario


def replan_offloading(scenario: Scenario, situation: Situation) -> Array:
    """Return the total bits that each client should have offloaded.

    The result is `situation.offloaded` unless a top-up shortens the predicted remaining time by `plan.replan_gain`.

    Raises:
        SolverError: if the planner does not converge.
    """
    settings, online, offloaded_bits = scenario.settings, situation.online, situation.offloaded
    clients = replace(scenario.clients, gain=situation.gain, data=situation.data)
    if settings.plan.method == "expected":
        random_problem = ExpectedTimeProblem(
            settings, clients, online, offloaded_bits, situation.round - 1, situation.progress
        )
        if random_problem.is_random:
            best, time_without_top_up = (
                random_problem.find_best_plan(),
                random_problem.compute_expected_time(offloaded_bits),
            )
            return best.bits if best.time < (1 - settings.plan.replan_gain) * time_without_top_up else offloaded_bits
    cohort = build_cohort(settings, clients, online, situation.round - 1, situation.progress)
    optimum = optimize_offloading(cohort, offloaded_bits[cohort.client_indices], float(offloaded_bits[~online].sum()))
    if optimum is None:
        return offloaded_bits
    problem, solution = optimum
    current_time, slot_time = (
        problem.coefficients.time_unit[0, 0],
        settings.training.slot * cohort.segments.rounds.sum(),
    )
    bits = optimum.bits[0]
    training_time = current_time * (problem.compute_round_lengths(solution.shares)[0] @ problem.weights)
    saved_time = current_time - training_time - cohort.compute_offload_time(bits)
    if saved_time <= settings.plan.replan_gain * (current_time + slot_time):
        return offloaded_bits
    return np.asarray(offloaded_bits + cohort.scatter_values(bits, len(situation.ids)))
