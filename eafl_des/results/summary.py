"""The summary of a run."""

import math
from collections.abc import Mapping
from typing import Any, cast

from eafl_des.analytic.closed_form import Prediction
from eafl_des.analytic.expectation import Expectation
from eafl_des.model.plan import Plan
from eafl_des.model.termination import TerminationInfo
from eafl_des.results.metrics import MetricsAccumulator
from eafl_des.results.notes import list_plan_notes, list_run_notes
from eafl_des.results.run import FORMAT_VERSION
from eafl_des.results.summary_schema import Summary
from eafl_des.scenario.scenario import Scenario


def summarize_run(
    scenario: Scenario,
    plan: Plan,
    prediction: Prediction,
    metrics: MetricsAccumulator,
    termination: TerminationInfo,
    rounds: Mapping[str, Any],
    effects: list[str],
) -> Summary:
    """Return the summary of a finished run, without the expected time and the verdict of its checks."""
    total_time = metrics.end_time if termination.reason.status == "completed" else termination.time
    sums = {name: column.sum().item() for name, column in metrics.get_client_columns().items()}
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "scenario": scenario.name,
        "status": termination.reason.status,
        "scheme": scenario.settings.scheme,
        "seed": scenario.settings.seed,
        "clients": len(scenario.ids),
        "online_at_start": int(scenario.is_initially_online.sum()),
        "total_time_s": total_time,
        "offload_time_s": metrics.offload_time,
        "offloaded_bits": sums["offloaded_bits"],
        "top_ups": termination.top_up_count,
        "dropped_offloads": metrics.dropped_offload_count,
        "rounds": len(termination.update_counts),
        "empty_rounds": termination.update_counts.count(0),
        "dropped_updates": sums["dropped_updates"],
        "late_updates": sums["late_updates"],
        "lost_work_s": sums["lost_s"],
        "energy_j": sums["energy_j"],
        "data_coverage": float(rounds["data_coverage"].sum() / max(len(termination.update_counts), 1)),
        "formula_time_s": prediction.formula_time,
        "taylor_s": prediction.taylor,
        "whole_rounds_s": prediction.whole_rounds,
        "sampling_s": prediction.sampling,
        "predicted_time_s": prediction.total,
        "predicted_offload_s": prediction.offload_time,
        **Expectation().get_summary(),
        "effects_s": total_time - prediction.total if effects else 0.0,
        "effects": effects,
        "check": None,  # the checks read this summary, so their verdict is entered afterwards
        "plan_method": plan.method,
        "plan_gap": plan.gap,
        "plan_cases": list(plan.cases),
    }
    if scenario.deployment:
        summary |= {"servers": len(scenario.cells), "handovers": sums["handovers"]}
    if scenario.durations:
        summary["source"] = "replayed" if scenario.settings.durations.order == "logged" else "calibrated"
    if "staleness" in rounds and termination.update_counts:
        summary["mean_staleness"] = float(rounds["staleness"].mean())
    if trace := scenario.trace:
        summary |= {
            "trace_clients": trace.client_count,
            "trace_windows": trace.window_count,
            "trace_online_share": trace.online_share,
            "trace_used_share": total_time / trace.length if trace.length else 0.0,
        }
    summary["notes"] = list_run_notes(scenario, prediction, termination) + list_plan_notes(scenario, plan, effects)
    return cast(Summary, _replace_non_finite(summary))


def add_expectation(summary: Summary, expectation: Expectation) -> None:
    cast(dict[str, Any], summary).update(_replace_non_finite(expectation.get_summary()))


def _replace_non_finite(entries: dict[str, Any]) -> dict[str, Any]:
    """A link that never carries a bit has no predicted time, and JSON has no infinity."""
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in entries.items()
    }
