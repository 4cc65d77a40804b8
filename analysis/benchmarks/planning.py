"""The planner against CVXPY."""

from contextlib import suppress
from functools import partial

import cvxpy
import numpy as np

import eafl_des
from benchmarks.baselines import solve_cvxpy_plan
from benchmarks.measurement import Row, measure_best_times

_DEPARTURES = {"clients.offline_after_round": {"uniform": [1, 80]}, "training.rounds": 83}


def _measure_mean_times(client_count, seed_count, repeat_count, *variants):
    """Return the times of CVXPY, of the planner, and of the planner with each of the overrides in `variants`."""
    times = []
    for seed in range(1, seed_count + 1):
        scenario = eafl_des.load({}, {"clients.count": client_count, "seed": seed})
        reference = partial(solve_cvxpy_plan, scenario.clients.data, scenario.clients.gain)
        plans = [partial(eafl_des.plan, eafl_des.load(scenario, overrides)) for overrides in (None, *variants)]
        with suppress(cvxpy.SolverError):
            times.append(measure_best_times(reference, *plans, repeat_count=repeat_count))
    return np.mean(times, axis=0)


def _make_row(work, target, cvxpy_seconds, seconds):
    return Row(work, target, cvxpy_seconds / seconds, f"{seconds * 1e3:.1f} ms")


def measure_plans():
    yield _make_row("one exact plan, 50 clients", "≥ 2 × CVXPY", *_measure_mean_times(50, 20, 5))
    cvxpy_seconds, seconds, grouped_seconds = _measure_mean_times(10_000, 3, 2, _DEPARTURES)
    yield _make_row("one exact plan, 10,000 clients", "≥ 50 × CVXPY", cvxpy_seconds, seconds)
    yield _make_row("a plan for 10,000 clients in 80 groups", "≥ 1 × CVXPY for one", cvxpy_seconds, grouped_seconds)
