"""Why a run's measured time differs from the paper's formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eafl_des.model.actors import NO_ACTOR
from eafl_des.model.arrays import Array
from eafl_des.results.critical_path import compute_critical_path
from eafl_des.results.formatting import format_count, format_seconds
from eafl_des.results.run import Results

EFFECT_NAMES = frozendict(
    availability="churn",
    reconnect="reconnecting",
    model_size="model transfers",
    varying_links="varying link rates",
    network="the backhaul",
    selection="client selection",
    replan="replanning",
    deadline="the deadline",
    quorum="the quorum",
    buffer="buffered aggregation",
    max_time="the time limit",
)
_DESCRIPTIONS = frozendict(
    taylor="the formula approximates the offload time",
    whole_rounds="the formula counts a fraction of the last round",
    sampling="the sampled clients differed from the average sample",
    offload="offloading took another time than planned",
    top_ups="replanning added top-up offloads",
    waiting="at times no client was online",
    round_count="the number of rounds changed with the number of updates",
    absent="clients that were absent when the plan was made kept all their data",
    cut_offload="offloads were cut short",
    jitter="jitter prolonged the last client's training",
    link="the model had to be downloaded and uploaded",
    outage="the server waited for clients to reconnect",
    deadline="rounds lasted until the deadline",
    quorum="the quorum ended rounds early",
    server="the server trained on another amount of data than planned",
    newcomers="rounds waited for clients that were offline at the start, which the formula leaves out",
    participants="the participants and their loads differed from the plan",
)


def format_effects(effects: list[str]) -> str:
    """Return the summary's `effects` as an English list."""
    return _join_phrases([EFFECT_NAMES.get(effect, effect.replace("_", " ")) for effect in effects])


def _get_closed_form_terms(summary: Mapping[str, Any]) -> dict[str, float]:
    return {name: summary[f"{name}_s"] for name in ("taylor", "whole_rounds", "sampling")}


def compute_deviation(run: Results) -> dict[str, float]:
    """Split `total_time_s` − `formula_time_s` of a completed synchronous run into seconds by cause.

    A round's difference goes to the parts of the job that ended it. The terms add up exactly.
    """
    summary, rounds, path = run.summary, run.rounds, compute_critical_path(run)
    durations, predicted = rounds["duration_s"].to_numpy(), rounds["predicted_s"].to_numpy()
    is_predicted = ~np.isnan(predicted)
    offload_name = "top_ups" if summary["top_ups"] else "offload"
    predicted_time, predicted_offload_time = summary["predicted_time_s"], summary["predicted_offload_s"]
    assert predicted_time is not None and predicted_offload_time is not None
    terms = _get_closed_form_terms(summary)
    terms[offload_name] = summary["offload_time_s"] - predicted_offload_time
    terms["waiting"] = summary["total_time_s"] - summary["offload_time_s"] - durations.sum()
    unused_time = predicted_time - predicted_offload_time - predicted[is_predicted].sum()
    terms["round_count"] = durations[~is_predicted].sum() - unused_time
    # Jitter, transfers and outages count only as far as they made the round longer than the formula's.
    remainder: Array = np.where(is_predicted, durations - predicted, 0)
    for name in ("outage", "link", "jitter"):
        part = np.clip(remainder, 0, getattr(path.job, name))
        terms[name], remainder = part.sum(), remainder - part
    is_longer, is_tie = remainder > 0, rounds["tied_with"].to_numpy() > 0
    shares_power = run.scenario.clients.cpu is None  # then any client's extra data slows all of them
    conditions = {
        "deadline": path.actor == NO_ACTOR,
        "cut_offload": is_longer & path.is_cut,
        "absent": is_longer & (path.is_absent | (path.absent_count > 0) & (is_tie | shares_power)),
        "newcomers": is_longer & np.isin(path.actor, np.flatnonzero(~run.clients["online_at_start"])) & ~is_tie,
        "quorum": ~is_longer & (rounds["late"].to_numpy() > 0),
        "server": ~path.is_client & ~is_tie,
    }
    conditions["cut_offload"] |= is_longer & (path.cut_count > path.absent_count) & (is_tie | shares_power)
    causes = np.select(list(conditions.values()), list(conditions), "participants")
    terms |= {name: remainder[causes == name].sum() for name in (*conditions, "participants")}
    return {name: float(seconds) for name, seconds in terms.items()}


def describe_deviation(run: Results) -> str:
    """Return one sentence on why the run's measured time differs from the paper's formula."""
    summary = run.summary
    total, formula = summary["total_time_s"], summary["formula_time_s"]
    if source := summary.get("source"):
        return f"This {source} run takes its durations from a log, so the paper's formula does not apply."
    if run.scenario.deployment:
        return "The paper's formula describes one server, and does not apply to several servers under a cloud."
    if summary["status"] != "completed":
        rounds = format_count(summary["rounds"], "round")
        return f"The run {summary['status']} after {rounds}, so its time is not comparable with the formula's."
    if run.is_buffered:
        return "The paper's formula describes synchronous rounds, and does not apply to buffered aggregation."
    if formula is None or summary["predicted_time_s"] is None:
        return "The paper's formula gives no finite time for this run."
    if abs(total - formula) <= 1e-9 * total:
        return "The run took exactly as long as the paper's formula says."
    comparison = f"{format_seconds(abs(total - formula))} {'more' if total > formula else 'less'}"
    opening = f"The run took {comparison} than the paper's formula says"
    if not summary["effects"]:
        terms = _get_closed_form_terms(summary)
    elif run.kept_timeline is None:
        return f"{opening}, which ignores {format_effects(summary['effects'])}."
    else:
        terms = compute_deviation(run)
    largest = sorted(terms.items(), key=lambda term: -abs(term[1]))[:3]
    reasons = [
        f"{_DESCRIPTIONS[name]} ({'+' if seconds > 0 else '−'}{format_seconds(abs(seconds))})"
        for name, seconds in largest
        if abs(seconds) >= 0.05 * abs(largest[0][1])
    ]
    return f"{opening}, mainly because {_join_phrases(reasons)}."


def _join_phrases(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
