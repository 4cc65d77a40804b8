"""Who ended each round and why, as numbers and as a sentence."""

from typing import Any

import numpy as np
import pandas as pd

from eafl_des.model.actors import NO_ACTOR
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.arrays import Array, divide_safely
from eafl_des.model.timeline import Activity, Outcome
from eafl_des.results import timeline
from eafl_des.results.critical_path import CriticalPath, compute_critical_path
from eafl_des.results.formatting import format_count, format_number, format_seconds
from eafl_des.results.run import Results

_CAUSE_DESCRIPTIONS = frozendict(
    data="it had more data",
    cpu="its CPU was slower",
    absent="it was absent when the plan was made, so it kept all its data",
    cut_offload="its offload was cut short, so it kept more data than planned",
    jitter="jitter prolonged its training",
    link="its model transfers were slower",
    training="its training took longer",
    delay="it started later",
    outage="the server waited for it to reconnect",
)


@check_argument_types
def explain_rounds(run: Results) -> pd.DataFrame:
    """Return one row per finished round: who ended it, why, and how much sooner it would have ended otherwise.

    Times are in seconds, and `explanation` states the row as a sentence; docs/report.md lists the columns. A buffered
    run has no stragglers, so its rows give the interval between aggregations and the updates' staleness instead.

    Raises:
        InputError: If the run has no timeline.
    """
    if run.is_buffered:
        table = _tabulate_aggregations(run)
        sentences = (_describe_aggregation(row) for row in table.itertuples())
    else:
        path = compute_critical_path(run)
        table = _tabulate_causes(run, path)
        details = run.rounds[["tied_with", "late", "updates"]].assign(is_dropped=path.is_dropped)
        quorum = run.scenario.settings.rounds.quorum
        sentences = (_describe_round(row, quorum) for row in table.join(details).itertuples())
    return table.assign(explanation=pd.array(list(sentences), "string"))


def has_overlapping_rounds(run: Results) -> bool:
    return run.is_buffered or bool(run.scenario.deployment)


def compute_intervals(run: Results) -> Array:
    """Return the time between the ends of consecutive rounds. The first counts from the start of training."""
    return np.asarray(np.diff(run.rounds["end_s"], prepend=run.rounds["start_s"].min()))


def _compute_planned_training_times(run: Results) -> Array:
    """Return the formula's time of each round without its slot. Rounds beyond the formula's last take its value."""
    slot = run.scenario.settings.training.slot * run.scenario.settings.preset.has_client_training
    return np.asarray(run.rounds["predicted_s"].astype(float).ffill().fillna(np.inf) - slot)


def _tabulate_aggregations(run: Results) -> pd.DataFrame:
    rows, round_count = timeline.to_block(run.timeline), len(run.rounds)
    is_update = rows.delivered & (rows.activity == Activity.TRAIN) & (rows.outcome == Outcome.DONE)
    is_update &= run.scenario.actors.is_client[rows.actor] & (rows.round <= round_count)
    max_staleness = np.zeros(round_count, int)
    np.maximum.at(max_staleness, rows.round[is_update] - 1, (rows.round - 1 - rows.model_version)[is_update])
    return run.rounds[["round"]].assign(
        interval_s=compute_intervals(run),
        updates=run.rounds["updates"],
        staleness=run.rounds["staleness"],
        max_staleness=max_staleness,
    )


def _tabulate_causes(run: Results, path: CriticalPath) -> pd.DataFrame:
    """Split the lead of the critical client over the mean of its peers into additive parts, and name the largest."""
    job, peers = path.job, path.peer_mean
    nominal_excess = job.nominal - peers.nominal
    unplanned = np.clip(job.nominal - _compute_planned_training_times(run), 0, np.maximum(nominal_excess, 0))
    unplanned *= path.is_absent | path.is_cut
    # The rest of the excess in bits × seconds per bit is split symmetrically between the two factors.
    peer_time_per_bit = divide_safely(peers.nominal * (peers.bits > 0), peers.bits)
    time_per_bit = np.where(job.bits > 0, divide_safely(job.nominal * (job.bits > 0), job.bits), peer_time_per_bit)
    data = (
        (job.bits - divide_safely(unplanned * (time_per_bit > 0), time_per_bit) - peers.bits)
        * (time_per_bit + peer_time_per_bit)
        / 2
    )
    parts = {"data": data, "cpu": nominal_excess - unplanned - data, "unplanned": unplanned}
    # Under balanced power, data and CPU cancel. So the three compete with the other parts only as their sum.
    nominal_cause = np.array(list(parts))[np.argmax(list(parts.values()), 0)]
    nominal_cause = np.where(
        nominal_cause == "unplanned", np.where(path.is_cut, "cut_offload", "absent"), nominal_cause
    )
    if "source" in run.summary:  # a log does not say why a training took as long as it did
        parts, nominal_cause = {"training": nominal_excess}, np.array("training")
    others = {name: getattr(job, name) - getattr(peers, name) for name in ("jitter", "link", "outage", "delay")}
    largest = np.argmax([nominal_excess, *others.values()], 0)
    cause = np.select(
        [path.actor == NO_ACTOR, run.rounds["tied_with"] > 0, ~path.is_client, path.peer_count == 0, largest == 0],
        ["deadline", "tie", "server", "only_client", nominal_cause],
        np.array(["", *others])[largest],
    )
    is_compared = path.is_client & (path.peer_count > 0)
    return run.rounds[["round", "duration_s"]].assign(
        ended_by=run.rounds["held_up_by"],
        cause=pd.array(cause, "string"),
        saving_s=np.where(run.rounds["tied_with"] > 0, 0, path.saving),
        **{f"{name}_s": np.where(is_compared, values, np.nan) for name, values in (parts | others).items()},
        absent_clients=path.absent_count,
        cut_clients=path.cut_count,
    )


def _describe_aggregation(row: Any) -> str:
    previous = "the previous aggregation" if row.round > 1 else "training began"
    return (
        f"Aggregated {format_count(row.updates, 'update')} {format_seconds(row.interval_s)} after {previous}. "
        f"Their staleness was {format_number(row.staleness, 3)} on average and {row.max_staleness:,} at most."
    )


def _describe_round(row: Any, quorum: int | None) -> str:
    if row.cause == "deadline" and not row.late:
        return "No server had a participant."
    if row.cause == "deadline":
        return f"The deadline ended the round, with {format_count(row.late, 'late update')}."
    if row.cause == "tie":
        sentence = f"{row.ended_by} and {format_count(row.tied_with, 'other')} ended last together."
        counts = {"absent when the plan was made": row.absent_clients, "with an offload cut short": row.cut_clients}
        reasons = [f"{format_count(count, 'client')} {reason}" for reason, count in counts.items() if count]
        return sentence + f" The round included {' and '.join(reasons)}." * bool(reasons)
    saving = f"the round would have ended {format_seconds(row.saving_s)} sooner."
    if row.cause == "server":
        name = "The server" if row.ended_by == "server" else f"The server {row.ended_by}"
        is_alone = row.saving_s >= row.duration_s * (1 - 1e-9)
        return f"{name} trained alone." if is_alone else f"{name} finished training last. Without it, {saving}"
    if row.is_dropped:
        event, condition = "was the last client still working, and dropped out", "Without it"
    elif quorum and row.updates >= quorum and row.late:
        event, condition = "completed the quorum", "Had it delivered at once"
    else:
        event, condition = "finished last", "Without it"
    if row.cause == "only_client":
        reason = "No other client delivered an update."
    else:
        seconds = row.unplanned_s if row.cause in ("absent", "cut_offload") else getattr(row, f"{row.cause}_s")
        difference = f"{'+' * (seconds >= 0)}{format_seconds(seconds)} against the mean of the clients that delivered"
        reason = f"Main cause: {_CAUSE_DESCRIPTIONS[row.cause]} ({difference})."
    return f"{row.ended_by} {event}. {reason} {condition}, {saving}"
