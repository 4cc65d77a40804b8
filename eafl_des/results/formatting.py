"""Formatting of numbers, summaries and plans as text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eafl_des.model.plan import Plan
from eafl_des.results.summary_schema import Summary


def format_number(value: float, digits: int = 4) -> str:
    """Return `value` with at least `digits` significant digits, and an exponent only outside 1e-4 to 1e15."""
    if abs(value) >= 1e15 or 0 < abs(value) < 1e-4:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:,.{digits}g}"


def format_seconds(value: float | None, digits: int = 4) -> str:
    return "never" if value is None else f"{format_number(value, digits)} s"


def format_duration(value: float) -> str:
    """Return `value` in seconds, and from 2 h also in hours or days."""
    for unit, size in (("d", 86400), ("h", 3600)):
        if value >= 2 * size:
            return f"{format_seconds(value)} ({format_number(value / size, 3)} {unit})"
    return format_seconds(value)


def format_megabits(bits: float) -> str:
    return f"{format_number(bits / 1e6)} Mb"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_headline(summary: Summary) -> str:
    """Return a one-line description of the run."""
    outcome = "in" if summary["status"] == "completed" else f"and {summary['status']} after"
    source = summary.get("source")  # only with measured durations; a log does not name its scheme
    label = source if source == "measured" else " ".join(filter(None, [source, summary["scheme"]]))
    return (
        f"{label}, {format_count(summary['clients'], 'client')}, "
        f"{format_count(summary['rounds'], 'round')} {outcome} {format_duration(summary['total_time_s'])}"
    )


def format_expected_time(summary: Mapping[str, Any]) -> str:
    """Return the expected time with its spread and method, or the reason why there is none."""
    if summary["expected_time_s"] is None:
        return f"no formula applies: {summary['expected_reason']}"
    mean, std = format_duration(summary["expected_time_s"]), format_seconds(summary["expected_time_std_s"])
    return f"{mean}, standard deviation {std}; {summary['expected_method']}"


def format_term(value: float | None, is_sum: bool) -> str:
    """Return a term of the breakdown in s, with an explicit sign unless it is a sum."""
    return "never" if value is None else f"{value:{'' if is_sum else '+'},.3f} s"


_SOURCES = {
    "given": "The plan was given",
    "function": "The plan is that of your own function",
    "fl": "Plain FL offloads nothing",
    "edge": "Edge learning sends all data",
    "coded": "Coded rounds send parity",
    "exact": "The plan is optimal for the exact offload time (33)",
    "taylor": "The plan is optimal for the approximate offload time (37)",
    "expected": "The plan is the best one found for the expected time",
}


def describe_plan(plan: Plan) -> str:
    if plan.method == "measured":
        return "The log has no plan."
    source = _SOURCES[plan.method]
    if plan.gap is not None:
        source += f", certified to {plan.gap:.0e}"
    elif plan.method in ("exact", "taylor"):
        source = "The plan was made without regard to the selection policy or the spread of measured durations"
    senders = f"{np.count_nonzero(plan.bits):,} of {format_count(len(plan.ids), 'client')}"
    share = plan.bits.sum() / plan.data.sum()
    amount = format_megabits(plan.bits.sum()) + ("" if np.isnan(share) else f", {share:.1%} of all data")
    return f"{source}: {senders} send {amount}."
