"""The expected time without a simulation, and its test against simulated draws."""

import math

import numpy as np
import pandas as pd

from eafl_des.analytic.closed_form import predict_delays
from eafl_des.analytic.expectation import compute_expectation
from eafl_des.api import simulation
from eafl_des.model import limits
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError, format_value
from eafl_des.model.plan import Plan
from eafl_des.policies.registry import PolicyDefinition
from eafl_des.results.expectation import ExpectationCheck, Forecast
from eafl_des.results.notes import list_plan_notes
from eafl_des.scenario.loading import PluginPaths, Source, load

_DRAW_KEYS = ("seed", "status", "total_time_s", "expected_time_s", "expected_time_std_s", "expected_method")


@check_argument_types
def predict(scenario: Source, plan: Plan | None = None, *, plugins: PluginPaths = ()) -> Forecast:
    """Return the mean and the standard deviation of a run's time, in s, from formulas alone.

    They are taken over jitter, sampling and random churn. Where no formula applies they are None, and
    `summary["expected_reason"]` says why.

    Args:
        scenario: a `Scenario`, a TOML file, a bundled name, or a dict with a file's tables.
        plan: what the clients send before training. By default it is planned now.
        plugins: Python files that define the policies which the scenario names.

    Raises:
        InputError: if the scenario or the plan is invalid.
        SolverError: if the planner does not converge.
    """
    scenario = load(scenario, plugins=plugins)
    plan = simulation.plan(scenario) if plan is None else simulation.adapt_plan(plan, scenario)
    effects = scenario.effects
    expectation, formula_time = (
        compute_expectation(scenario, plan, effects),
        predict_delays(scenario, plan).formula_time,
    )
    summary = {
        "scenario": scenario.name,
        "scheme": scenario.settings.scheme,
        "seed": scenario.settings.seed,
        "clients": len(scenario.ids),
        "formula_time_s": formula_time if math.isfinite(formula_time) else None,
        **expectation.get_summary(),
        "expected_rounds": expectation.round_count,
        "effects": effects,
        "plan_method": plan.method,
        "notes": list_plan_notes(scenario, plan, effects),
    }
    round_count = math.ceil((expectation.round_count or 0) - 1e-6)
    rounds = pd.DataFrame({"round": np.arange(1, round_count + 1)} | expectation.get_round_columns(round_count))
    return Forecast(summary, rounds, plan)


@check_argument_types
def check_expectation(
    source: Source,
    *,
    draws: int,
    tolerance: float | None = None,
    offloading: PolicyDefinition | None = None,
    selection: PolicyDefinition | None = None,
) -> ExpectationCheck:
    """Simulate `draws` seeds from the scenario's on, and compare each total time with that seed's expectation.

    Args:
        tolerance: the relative bias that is accepted beyond the sampling error; by default that of the method.

    Raises:
        InputError: if `draws` or `tolerance` is invalid, or a formula applies at fewer than two seeds.
    """
    if not isinstance(draws, int | np.integer) or draws < 2:
        raise InputError(f"draws = {format_value(draws)}: testing the expectation needs a whole number of at least 2")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InputError(f"tolerance = {format_value(tolerance)} is invalid; give a relative error such as 0.05")
    limits.STUDY_ROWS.check_amount(draws, "draws", "lower it")
    scenario = load(source)
    effects = scenario.list_effects(has_selection_function=selection is not None)
    rows, skipped = [], {}
    for seed in range(scenario.settings.seed, scenario.settings.seed + draws):
        draw = load(scenario, {"seed": seed})
        plan = simulation.plan(draw, offloading)
        if reason := compute_expectation(draw, plan, effects).reason:
            skipped[seed] = reason
        else:
            summary = simulation.simulate(draw, plan, timeline=False).summary
            rows.append([summary.get(key) for key in _DRAW_KEYS])
    if len(rows) < 2:
        raise InputError(
            f"{scenario.name}: no formula for the expected time applies at {len(skipped):,} of {draws:,} seeds: "
            f"{next(iter(skipped.values()))}; omit draws to check a single run"
        )
    return ExpectationCheck(pd.DataFrame(rows, columns=_DRAW_KEYS), skipped, tolerance)
