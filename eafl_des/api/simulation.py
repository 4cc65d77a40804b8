"""Plan and simulate."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eafl_des.analytic.closed_form import Prediction, predict_delays
from eafl_des.analytic.expectation import compute_expectation
from eafl_des.api import preconditions
from eafl_des.api.garbage_collection import defer_garbage_collection
from eafl_des.api.policies import Functions, PolicyComposer
from eafl_des.api.run import Run
from eafl_des.api.training import RunLearner
from eafl_des.engine.simulation import run_simulation
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.decisions import Decisions
from eafl_des.model.errors import InputError
from eafl_des.model.plan import Plan
from eafl_des.model.timeline import TimelineBlock
from eafl_des.planning.plans import build_plan, make_plan
from eafl_des.policies.adapters import check_offload_bits
from eafl_des.policies.convergence import create_bound_learner
from eafl_des.policies.registry import PolicyDefinition
from eafl_des.results.checks import Check
from eafl_des.results.formatting import format_count
from eafl_des.results.learning import pack_history
from eafl_des.results.metrics import MetricsAccumulator
from eafl_des.results.run_check import RunCheck, get_verdict
from eafl_des.results.summary import add_expectation, summarize_run
from eafl_des.results.summary_schema import Summary
from eafl_des.results.tables import build_client_table, build_round_table
from eafl_des.results.timeline import TimelineBuilder
from eafl_des.results.validation import run_checks
from eafl_des.scenario.inputs import prefix_errors
from eafl_des.scenario.loading import PluginPaths, Source, load
from eafl_des.scenario.scenario import Scenario


@check_argument_types
def plan(scenario: Source, offloading: PolicyDefinition | None = None, *, plugins: PluginPaths = ()) -> Plan:
    """Return what each client sends before training, in bits, and at which power, in W.

    Args:
        scenario: a `Scenario`, a TOML file, a bundled name, or a dict with a file's tables.
        offloading: your own offloading function or class, in place of the scheme's plan.
        plugins: Python files that define the policies which the scenario names.

    Raises:
        InputError: if the scenario or the policy's answer is invalid.
        SolverError: if the planner does not converge.
    """
    scenario = load(scenario, plugins=plugins)
    composer = PolicyComposer(scenario, Functions(offloading), create_bound_learner(scenario), None)
    return _resolve_plan(scenario, composer, None, scenario.effects)


@check_argument_types
def simulate(
    scenario: Source,
    plan: Plan | None = None,
    *,
    offloading: PolicyDefinition | None = None,
    selection: PolicyDefinition | None = None,
    timeline: bool = True,
    plugins: PluginPaths = (),
) -> Run:
    """Simulate a scenario, and return the finished run.

    Args:
        scenario: a `Scenario`, a TOML file, a bundled name, or a dict with a file's tables.
        plan: what the clients send before training. By default it is planned now.
        offloading, selection: your own policies, each a function of a `Situation` or a class.
        timeline: False keeps only the sums, so that memory does not grow with clients × rounds.
        plugins: Python files that define the policies which the scenario names.

    Raises:
        InputError: if the scenario, the plan or a policy's answer is invalid, or the run exceeds a limit.
        SolverError: if the planner does not converge.
    """
    scenario = load(scenario, plugins=plugins)
    if plan is not None and offloading is not None:
        raise InputError("a plan and an offloading function both say what clients send; give one of the two")
    return execute_run(scenario, plan and adapt_plan(plan, scenario), Functions(offloading, selection), timeline)


def repeat_run(run: Run, timeline: bool) -> Run:
    """Simulate a run again from its plan and its recorded decisions, without calling any policy."""
    return execute_run(run.scenario, run.plan, run.functions, timeline, repeated=run)


def execute_run(
    scenario: Scenario,
    plan: Plan | None,
    functions: Functions,
    timeline: bool,
    *,
    repeated: Run | None = None,
    check_deadline: bool = True,
) -> Run:
    """Plan unless `plan` is given, simulate and summarize. The decisions are those of `repeated`, if it is given."""
    result = _measure_run(scenario, plan, functions, timeline, repeated, check_deadline)
    expectation = compute_expectation(scenario, result.plan, result.summary["effects"])
    add_expectation(result.summary, expectation)
    return Run(
        scenario,
        result.plan,
        result.summary,
        build_round_table(result.prediction, expectation, result.round_columns),
        build_client_table(scenario, result.plan, result.metrics),
        result.builder.build_frame() if result.builder else None,
        checks=result.checks,
        history=result.history,
        decisions=result.decisions,
        functions=functions,
    )


def simulate_draw(scenario: Scenario) -> dict[str, Any]:
    """Return the summary and the training history of one draw. It omits the tables and the expected time.

    Raises:
        ArithmeticError: if the run fails its checks.
    """
    result = _measure_run(scenario, None, Functions(), timeline=False, repeated=None, check_deadline=True)
    if result.summary["check"] == "failed":
        raise ArithmeticError("the measured times differ from the predicted ones")
    return result.summary | pack_history(result.history)


class _Measurement(NamedTuple):
    plan: Plan
    prediction: Prediction
    summary: Summary  # without the expected time
    metrics: MetricsAccumulator
    round_columns: dict[str, Any]
    builder: TimelineBuilder | None
    checks: tuple[Check, ...]
    history: pd.DataFrame | None
    decisions: Decisions


def _measure_run(
    scenario: Scenario,
    plan: Plan | None,
    functions: Functions,
    timeline: bool,
    repeated: Run | None,
    check_deadline: bool,
) -> _Measurement:
    names = repeated.summary.get("functions", {}) if repeated else functions.names
    effects = scenario.list_effects(has_selection_function="selection" in names)
    with prefix_errors(scenario.name):
        preconditions.check_size(scenario, effects, timeline)
    run_learner = RunLearner(scenario, repeated)
    composer = PolicyComposer(scenario, functions, run_learner.learner, repeated.decisions if repeated else None)
    plan = _resolve_plan(scenario, composer, plan, effects)
    preconditions.check_fading_steps(scenario, plan, effects)
    if check_deadline:
        preconditions.check_deadline(scenario, plan, effects)
    metrics, builder = MetricsAccumulator(scenario), TimelineBuilder(scenario.actors) if timeline else None
    run_check = RunCheck(scenario, plan.bits, effects, composer.decisions)

    def receive_block(block: TimelineBlock) -> None:
        metrics.add_block(block)
        preconditions.check_rows(metrics.row_count, timeline)
        run_check.add_block(block)
        if builder:
            builder.add_block(block)

    has_foreign_code = names or scenario.settings.policy.names or scenario.settings.learning.data
    with nullcontext() if has_foreign_code else defer_garbage_collection():
        termination = run_simulation(scenario, plan.bits, composer.compose_policies(effects), receive_block)
    prediction = predict_delays(scenario.remove_learning(sum(map(bool, termination.update_counts))), plan)
    rounds, clients = metrics.get_round_columns(termination.update_counts), metrics.get_client_columns()
    summary = summarize_run(scenario, plan, prediction, metrics, termination, rounds, effects)
    history = run_learner.finish_training(summary, termination.update_counts)
    checks = run_check.finish_run(summary)
    if not effects and not (scenario.deployment and summary["status"] == "stalled"):
        checks += run_checks(prediction, summary["total_time_s"], metrics.offload_time, rounds, clients, scenario.ids)
    summary["check"] = get_verdict(checks)
    if names:
        summary["functions"] = names
    if failed_rounds := composer.failed_replan_rounds:
        summary["notes"].append(
            f"The planner did not converge in {format_count(len(failed_rounds), 'replanning')}, first before round "
            f"{failed_rounds[0]:,}, and the current plan was kept."
        )
    return _Measurement(plan, prediction, summary, metrics, rounds, builder, checks, history, composer.decisions)


def _resolve_plan(scenario: Scenario, composer: PolicyComposer, given: Plan | None, effects: list[str]) -> Plan:
    own_bits = composer.plan_first_offload()  # also beside a given plan: a stateful policy must see the start
    if given:
        plan = given
    elif own_bits is not None:
        plan = build_plan(scenario, own_bits, "function")
    else:
        with prefix_errors(scenario.name):
            plan = make_plan(scenario)
    plan = scenario.durations.adapt_plan(plan) if scenario.durations else plan
    # The planner's certificate is for all clients or an average sample, which a selection policy does not pick.
    return replace(plan, gap=None) if "selection" in effects else plan


def adapt_plan(plan: Plan, scenario: Scenario) -> Plan:
    """Return a plan that may be for other conditions. It keeps its method and its gap only if it is for these."""
    if plan.ids is not scenario.ids and list(plan.ids) != list(scenario.ids):
        raise InputError("the plan is for other clients than the scenario's; make it with eafl_des.plan(scenario)")
    if not scenario.settings.preset.is_planned:
        if not np.allclose(plan.bits, (fixed := make_plan(scenario)).bits, rtol=1e-12, atol=0):
            raise InputError(
                f"the scheme {scenario.settings.scheme!r} fixes what clients send, and the plan differs; omit the plan"
            )
        return fixed
    if plan.fingerprint == scenario.compute_fingerprint(plan.bits, plan.power):
        return plan
    return build_plan(scenario, check_offload_bits(plan.bits, scenario, "the plan"), "given")
