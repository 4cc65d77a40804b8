"""The sentences and the static tables of the page. The template calls these functions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eafl_des.model.timeline import ACTIVITIES
from eafl_des.results.deviation import format_effects
from eafl_des.results.formatting import format_count, format_megabits, format_seconds
from eafl_des.results.run import Results
from eafl_des.results.validation import Term, build_breakdown

_MAX_STRAGGLER_COUNT = 10
_TERM_LABELS = frozendict(
    {
        "formula": ("The paper's formula", "its equations 45 and 77"),
        "taylor": ("Exact offload time", "in place of the paper's second-order approximation"),
        "whole rounds": ("Whole rounds", "the remainder of the last round"),
        "sampling": ("Sampling", "the clients drawn, in place of the average sample"),
        "predicted": ("Closed form", "for ideal conditions"),
        "without effects": ("Without effects", "simulated under ideal conditions"),
        "measured": ("Measured", "from the timeline"),
    }
)


class ShareRow(NamedTuple):
    name: str
    amount: float
    share: float
    is_client: bool = False


class WaterfallRow(NamedTuple):
    term: Term
    left: float  # percent
    width: float
    origin: float  # s at the left end of the axis


def describe_metric(run: Results) -> str:
    """Return what the measured time is the time of."""
    summary, rounds = run.summary, format_count(run.summary["rounds"], "round")
    if summary["status"] != "completed":
        return f"until the run {summary['status']}, after {rounds}"
    if summary.get("source"):
        return f"for {rounds}"
    if summary.get("time_to_target_s") is not None:
        return f"for the {rounds} to the target accuracy"
    if run.scenario.settings.training.rounds:
        return f"for {rounds}; the scenario sets the number"
    return f"for the {rounds} that the convergence bound asks for"


def describe_offloads(run: Results) -> str:
    """Return what was offloaded in the whole run, for comparison with the plan."""
    summary, clients = run.summary, run.clients
    sentences = []
    if (bits := summary["offloaded_bits"]) is not None and (bits or run.plan.bits.any()):
        senders = format_count(int(np.count_nonzero(clients["offloaded_bits"])), "client")
        top_ups = f", including {format_count(summary['top_ups'], 'top-up')}" if summary["top_ups"] else ""
        sentences.append(
            f"In the whole run, {format_megabits(bits)} arrived from {senders} in "
            f"{format_seconds(summary['offload_time_s'])} of offloading{top_ups}."
        )
    if cut_count := summary.get("dropped_offloads"):
        sentences.append(f"Dropouts cut {format_count(cut_count, 'transfer')} short.")
    if sentences and (absent_count := summary["clients"] - summary["online_at_start"]):
        sentences.append(f"The initial plan leaves out {format_count(absent_count, 'client')} offline at the start.")
    return " ".join(sentences)


def build_waterfall(run: Results) -> list[WaterfallRow]:
    """Return each term as a bar from the running sum before it to the sum after it."""
    if run.summary["predicted_time_s"] is None or run.scenario.deployment:
        return []
    steps, total = [], 0.0
    for term in build_breakdown(run.summary, run.validation.effects if run.validation else None):
        assert term.seconds is not None
        before, total = total, term.seconds if term.is_sum else total + term.seconds
        steps.append((_rename_term(run, term), before, total))
    low, high = min(step[2] for step in steps), max(step[2] for step in steps)
    span = max(high - low, 1e-6 * high) or 1.0
    origin = max(low - span / 4, 0)
    scale, rows = 100 / (low + span - origin), []
    for term, before, after in steps:
        left, right = (origin, after) if term.is_sum else sorted((before, after))
        rows.append(WaterfallRow(term, (left - origin) * scale, (right - left) * scale, origin))
    return rows


def _rename_term(run: Results, term: Term) -> Term:
    if term.name in _TERM_LABELS:
        name, remark = _TERM_LABELS[term.name]
    elif term.name == "effects":
        name, remark = "Effects", format_effects(run.summary["effects"])
    else:
        name, remark = format_effects([term.name]).capitalize(), term.remark
    return replace(term, name=name, remark=remark)


def count_ended_rounds(run: Results) -> list[ShareRow]:
    """Return how many rounds each actor ended alone."""
    counts = run.rounds["held_up_by"][run.rounds["tied_with"] == 0].value_counts()
    total, client_ids = len(run.rounds), set(run.scenario.ids)
    rows = [
        ShareRow(name, count, count / total, name in client_ids)
        for name, count in counts[:_MAX_STRAGGLER_COUNT].items()
    ]
    remainders = {"all others": counts[_MAX_STRAGGLER_COUNT:].sum(), "several together": total - counts.sum()}
    return rows + [ShareRow(name, count, count / total) for name, count in remainders.items() if count]


def sum_client_time(run: Results) -> list[ShareRow]:
    clients, total = run.clients, run.summary["total_time_s"]
    working, lost = float(clients[["offload_s", "train_s", "transfer_s"]].to_numpy().sum()), run.summary["lost_work_s"]
    amounts = {"useful work": max(working - lost, 0), "lost work": lost}
    if (windows := run.list_online_windows()) is None:
        return _compute_shares(amounts | {"idle or offline": total * len(clients) - working})
    # Subtract by client, so that one that is always online contributes exactly 0 s offline.
    online_times = np.bincount(windows[0], np.minimum(windows[2], total) - windows[1], len(clients))
    idle, offline = float(online_times.sum()) - working, float((total - online_times).sum())
    return _compute_shares(amounts | {"idle": max(idle, 0), "offline": max(offline, 0)})


def sum_client_energy(run: Results) -> list[ShareRow]:
    if run.kept_timeline is None:
        return _compute_shares({"all": run.summary["energy_j"] or 0})
    table = run.timeline
    is_lost = ~table["delivered"].to_numpy() & (table["round"].to_numpy() > 0)
    sums = np.bincount(np.where(is_lost, len(ACTIVITIES), table["activity"].cat.codes), table["energy_j"].to_numpy())
    return _compute_shares({name: amount for name, amount in zip([*ACTIVITIES, "lost work"], sums.tolist()) if amount})


def _compute_shares(amounts: Mapping[str, float]) -> list[ShareRow]:
    total = sum(amounts.values()) or 1
    return [ShareRow(name, amount, amount / total) for name, amount in amounts.items()]
