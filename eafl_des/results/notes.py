"""The notes of a summary: messages that qualify a result."""

import math

import numpy as np

from eafl_des.analytic.closed_form import Prediction
from eafl_des.analytic.expectation import COVERED_EFFECTS
from eafl_des.model.plan import Plan
from eafl_des.model.schemes import PowerRule
from eafl_des.model.termination import StopReason, TerminationInfo
from eafl_des.results.formatting import format_count, format_duration
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.sites import NO_SERVER


def list_plan_notes(scenario: Scenario, plan: Plan, effects: list[str]) -> list[str]:
    """Return a note if the plan was optimized without the jitter or the churn of the run."""
    settings, has_churn = scenario.settings, "availability" in effects
    if scenario.durations:
        return scenario.durations.list_notes() + scenario.durations.list_offloading_notes(plan.method)
    has_random_churn = has_churn and bool(settings.availability.mean_online)
    if plan.method == "expected":
        has_listed_churn = len(scenario.availability.sources) > has_random_churn
        ignored = ["outages, traces or vehicles"] * has_listed_churn + [
            effect for effect in effects if effect not in COVERED_EFFECTS | {"replan"}
        ]
        return [f"The plan for the expected time does not account for {', or for '.join(ignored)}."] if ignored else []
    ignored = ["jitter"] * ("jitter" in effects) + ["churn"] * has_churn
    if plan.method not in ("exact", "taylor") or not ignored:
        return []
    if "selection" in effects:  # the plan would not be optimal without `ignored` either
        return [f"The plan does not account for {', '.join(ignored)} or the selection policy."]
    subject = (
        "Each plan is optimal only if the rest of the run is"
        if settings.plan.replan
        else "The plan is optimal only for a run"
    )
    sentences = [f"{subject} without {' or '.join(ignored)}."]
    if has_churn and not (settings.plan.replan or settings.rounds.buffer):
        sentences.append("plan.replan = true adapts it to the clients that are online.")
    if ("jitter" in effects or has_random_churn) and not (settings.rounds.buffer or settings.radio.is_shared):
        sentences.append('plan.method = "expected" minimizes the expected time.')
    return [" ".join(sentences)]


def list_run_notes(scenario: Scenario, prediction: Prediction, termination: TerminationInfo) -> list[str]:
    """Return the notes on a stall, on clients out of range, on a trace's limits and on settings without effect."""
    settings, effects, notes = scenario.settings, scenario.effects, []
    if termination.reason.status == "stalled":
        cause = _describe_stall(scenario, prediction, termination)
        notes.append(f"Stalled after {format_duration(termination.time)}: {cause}.")
    if 0 < (first_arrival := float(scenario.arrivals.min())) <= termination.time:
        tables = [name for name in ("availability", "vehicles") if getattr(settings, name).file]
        remedy = "".join(f" Set {name}.start to begin later." for name in tables)
        notes.append(
            f"No client is online for the first {format_duration(first_arrival)}, and the total time includes that "
            f"wait.{remedy}"
        )
    deployment = scenario.deployment
    if deployment and not deployment.mobility and (unreached_count := (deployment.first_servers == NO_SERVER).sum()):
        notes.append(
            f"No server is in range of {unreached_count:,} of {format_count(len(scenario.ids), 'client')}. They count "
            "as offline, and their data is never trained on. Raise the servers' range to include them."
        )
    trace_end = scenario.trace.remaining_time if scenario.trace else math.inf
    if termination.time > trace_end or (
        trace_end < math.inf and termination.reason in (StopReason.NO_CLIENT_RETURNS, StopReason.NO_CLIENT_DELIVERS)
    ):
        subject = "The run is longer than its trace, which" if termination.time > trace_end else "The trace"
        end = f"{format_duration(trace_end)} after" if trace_end >= 0 else "before"
        remedy = "" if settings.vehicles.file else " Set availability.repeat = true to repeat it."
        notes.append(f"{subject} ends {end} the start and does not repeat; clients keep their last state.{remedy}")
    is_balanced = settings.get_power_rule(scenario.clients.cpu) is PowerRule.BALANCED
    if is_balanced and {"quorum", "deadline"} & set(effects) and not {"jitter", "model_size"} & set(effects):
        notes.append(
            "Under balanced power without jitter all clients finish together, so a quorum or a deadline cuts all "
            "of them or none. Set clients.cpu or clients.jitter to create stragglers."
        )
    return notes + (scenario.topology.notes if scenario.topology else [])


def _describe_stall(scenario: Scenario, prediction: Prediction, termination: TerminationInfo) -> str:
    if termination.reason == StopReason.DEAD_LINK:
        return "a transfer can never finish, because its uplink trace has a rate of 0 throughout"
    settings, details = scenario.settings, []
    empty_limit = settings.stop.max_empty_rounds
    rounds = format_count(len(termination.update_counts), "round")
    cause = {
        StopReason.NO_COMPLETE_OFFLOAD: "no client's data arrived in full",
        StopReason.NO_CLIENT_RETURNS: f"after {rounds} no client is online, and none returns",
        StopReason.NO_CLIENT_DELIVERS: f"after {rounds} no client can deliver again",
        StopReason.EMPTY_ROUNDS: f"no update arrived in the work of {empty_limit:,} consecutive rounds",
    }[termination.reason]
    if termination.reason == StopReason.NO_COMPLETE_OFFLOAD:
        details.append(f"sending it takes {format_duration(prediction.offload_time)}")
    elif len(prediction.round_lengths):
        details.append(f"a round takes {format_duration(float(np.median(prediction.round_lengths)))} by the formulas")
    if online_time := _compute_median_online_time(scenario, termination.time):
        details.append(f"the median time online is {format_duration(online_time)}")
    if settings.rounds.deadline:
        details.append(f"the deadline is {format_duration(settings.rounds.deadline)}")
    if np.isfinite(last_round := scenario.clients.offline_after_round.max()):
        details.append(f"the last client leaves after round {last_round:,.0f}")
    return "; ".join(filter(None, [cause, ", ".join(details)]))


def _compute_median_online_time(scenario: Scenario, end_time: float) -> float | None:
    """Return the median length in s of up to 10,000 online windows of the first 500 clients."""
    client_indices = np.arange(min(len(scenario.ids), 500))
    while (windows := scenario.availability.list_windows(client_indices, end_time, 10_000)) is None:
        end_time /= 10
    _, starts, ends = windows
    lengths = (ends - starts)[np.isfinite(ends - starts)]
    return float(np.median(lengths)) if len(lengths) else None
