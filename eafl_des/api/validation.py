"""Check a run against the formulas, and attribute the difference to each effect."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, overload

from eafl_des.analytic.closed_form import predict_delays
from eafl_des.analytic.recurrence import POLICY_EFFECTS
from eafl_des.api.formula_check import Formula, check_formula
from eafl_des.api.policies import Functions
from eafl_des.api.prediction import check_expectation
from eafl_des.api.replay import resolve_functions
from eafl_des.api.run import Run, open_run
from eafl_des.api.simulation import execute_run, repeat_run, simulate
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError
from eafl_des.policies.registry import PolicyDefinition
from eafl_des.results import storage, timeline
from eafl_des.results.checks import Check, CheckAccumulator
from eafl_des.results.expectation import ExpectationCheck
from eafl_des.results.formula import FormulaCheck
from eafl_des.results.invariants import check_invariants
from eafl_des.results.metrics import MetricsAccumulator
from eafl_des.results.run_check import RunCheck
from eafl_des.results.validation import Term, Validation, build_breakdown, run_checks
from eafl_des.scenario.loading import PluginPaths, Source, load


def is_run(source: object) -> bool:
    """Return whether `source` is a run or the directory of a saved run."""
    return isinstance(source, Run) or (isinstance(source, str | PathLike) and storage.is_run(Path(source)))


def resolve_run(source: Any) -> Run:
    """Return `source` if it is a run, open it if it is a saved run, or else simulate it without a timeline."""
    if isinstance(source, Run):
        return source
    return open_run(source) if is_run(source) else simulate(source, timeline=False)


@overload
def validate(
    source: Run | Source,
    *,
    offloading: PolicyDefinition | None = ...,
    selection: PolicyDefinition | None = ...,
    plugins: PluginPaths = ...,
) -> Validation: ...
@overload
def validate(
    source: Run | Source,
    *,
    offloading: PolicyDefinition | None = ...,
    plugins: PluginPaths = ...,
    draws: int,
    tolerance: float | None = ...,
) -> ExpectationCheck: ...
@overload
def validate(
    source: Run | Source,
    formula: Formula,
    *,
    offloading: PolicyDefinition | None = ...,
    selection: PolicyDefinition | None = ...,
    plugins: PluginPaths = ...,
    draws: int = ...,
    tolerance: float = ...,
    judge: str | None = ...,
) -> FormulaCheck: ...
@check_argument_types
def validate(
    source: Any,
    formula: Formula | None = None,
    *,
    offloading: PolicyDefinition | None = None,
    selection: PolicyDefinition | None = None,
    plugins: PluginPaths = (),
    **options: Any,
) -> Validation | ExpectationCheck | FormulaCheck:
    """Check the simulation against the built-in formulas, or `formula` against the simulation.

    Args:
        source: a run, the directory of a saved run, or a scenario, which is simulated.
        formula: your own delay formula, a function of `Parameters`.
        offloading, selection: the policies to simulate a scenario with, or those that a saved run was made with.
        plugins: Python files that define the policies which the scenario names.
        options: with `formula`, `draws` (100), the relative `tolerance` (0.01) and `judge` ("worst" or "bias").
            Without it, `draws` and optionally `tolerance` test the expected time against that many simulations.

    Returns:
        A `FormulaCheck` with `formula`, an `ExpectationCheck` with only `draws`, and otherwise a `Validation`.

    Raises:
        InputError: if a run's policy is missing, or a policy is given that the run was not made with.
    """
    check_draws: Callable[..., ExpectationCheck | FormulaCheck] | None = None
    if formula or "draws" in options:
        check_draws = partial(check_formula, formula=formula) if formula else check_expectation
    if not is_run(source):
        source = load(source, plugins=plugins)
        if check_draws:
            return check_draws(source, offloading=offloading, selection=selection, **options)
        source = simulate(source, offloading=offloading, selection=selection, timeline=False)
    original = resolve_run(source)
    run = replace(original, scenario=load(original.scenario, plugins=plugins)) if plugins else original
    functions = resolve_functions(run, offloading, selection)
    if check_draws:
        return check_draws(run.scenario, offloading=functions.offloading, selection=functions.selection, **options)
    if unused := sorted(functions.names.keys() - run.summary.get("functions", {}).keys()):
        raise InputError(
            f"{unused[0]}={functions.names[unused[0]]}: the run was made without this function; "
            "omit it, or pass run.scenario to validate a new run with it"
        )
    original.validation = check_run(run, functions, **options)
    return original.validation


def check_run(run: Run, functions: Functions) -> Validation:
    """Check the run, then enable its effects one at a time. The result is also stored in `run.validation`."""
    run.scenario.inputs.check_reusable()
    if run.scenario.durations:
        run.validation = _check_replay(run)
        return run.validation
    effects = _sort_effects(run, functions)
    names = list(effects)
    # A policy could not decide again without a second training, so the effects from the first policy on are one term.
    if run.history is not None and (policy_names := [name for name in names if name in POLICY_EFFECTS]):
        index = names.index(policy_names[0])
        names[index:] = [", ".join(names[index:])]
    runs = [_simulate_with_effects(run, effects[:count], functions) for count in range(len(names))] + [run]
    terms = tuple(map(_compute_term, names, runs[:-1], runs[1:], strict=True))
    checks = _compare_with_closed_form(runs[0]) + _check_timeline(run, functions)
    run.validation = Validation(checks, terms, tuple(build_breakdown(run.summary, terms)))
    return run.validation


def _sort_effects(run: Run, functions: Functions) -> list[str]:
    """Return the effects in the order of attribution. A policy may need the round rules, so it follows them."""
    effects = run.summary["effects"]
    if not (run.scenario.settings.policy.names or functions.names):
        return effects
    return sorted(effects, key=lambda effect: effect in POLICY_EFFECTS or effect == "max_time")


def _check_replay(run: Run) -> Validation:
    """Compare the engine's replay of a measured run with its log."""
    if run.summary["source"] != "measured":
        raise InputError(
            f"{run.scenario.name}: the closed form and the recurrence do not cover measured durations; check your "
            "own formula with --formula, or the expectation of a calibrated scenario with --draws"
        )
    replayed, results = simulate(run.scenario, timeline=False), CheckAccumulator("replay")
    results.require_equal("total", run.summary["total_time_s"], replayed.summary["total_time_s"])
    for name, column in (("end of each round", "end_s"), ("updates of each round", "updates")):
        values = run.rounds[column].to_numpy(), replayed.rounds[column].to_numpy()
        results.require_equal(name, *values, 0, lambda index: f"round {index + 1}")
    return Validation(results.checks, (), tuple(build_breakdown(run.summary, ())))


def _simulate_with_effects(run: Run, enabled: list[str], functions: Functions) -> Run:
    scenario = run.scenario_without_learning.disable_effects(set(run.summary["effects"]) - set(enabled))
    functions = Functions(functions.offloading, functions.selection if "selection" in enabled else None)
    return execute_run(scenario, run.plan, functions, timeline=False, check_deadline=False)


def _compute_term(effect: str, disabled: Run, enabled: Run) -> Term:
    change = enabled.summary["total_time_s"] - disabled.summary["total_time_s"]
    for run, state in ((enabled, "on"), (disabled, "off")):
        if (status := run.summary["status"]) != "completed":
            return Term(effect, change, remark=f"the run is {status} with this {state}")
    return Term(effect, change)


def _compare_with_closed_form(run: Run) -> tuple[Check, ...]:
    """Use the timeline if the run has one, so that the check does not depend on a saved summary."""
    scenario, prediction = run.scenario, predict_delays(run.scenario_without_learning, run.plan)
    if run.kept_timeline is None:
        return run_checks(
            prediction,
            run.summary["total_time_s"],
            run.summary["offload_time_s"],
            run.rounds,
            run.clients,
            scenario.ids,
        )
    metrics = MetricsAccumulator(scenario)
    metrics.add_block(rows := timeline.to_block(run.timeline))
    rounds = metrics.get_round_columns([0] * int(rows.round.max(initial=0)))
    return run_checks(
        prediction, metrics.end_time, metrics.offload_time, rounds, metrics.get_client_columns(), scenario.ids
    )


def _check_timeline(run: Run, functions: Functions) -> tuple[Check, ...]:
    """Check the run itself: against the recurrence where that applies, and otherwise against invariants."""
    run_check = RunCheck(run.scenario, run.plan.bits, run.summary["effects"], run.decisions)
    if run.kept_timeline is not None:
        run_check.add_block(rows := timeline.to_block(run.timeline))
        return run_check.finish_run(run.summary) + (
            () if run_check.has_recurrence else check_invariants(run.scenario, rows)
        )
    if run_check.has_recurrence and run.checks:
        return tuple(check for check in run.checks if check.kind != "closed form")
    repeated = repeat_run(replace(run, functions=functions), timeline=not run_check.has_recurrence)
    results = CheckAccumulator("invariant")
    results.require_equal(
        "total of a repeated simulation", run.summary["total_time_s"], repeated.summary["total_time_s"]
    )
    return _check_timeline(repeated, functions) + results.checks
