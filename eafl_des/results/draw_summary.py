"""The statistics of one scheme's draws, as a row of the summary of a comparison or a study."""

from typing import Any

import numpy as np

from eafl_des.results.statistics import UNKNOWN_ESTIMATE, CensoredSample
from eafl_des.results.verdicts import Draws, Metric, Verdict, extract_cost

STATUSES = ("completed", "stalled", "stopped", "failed")
QUANTILES = frozendict(p10=0.1, p25=0.25, median=0.5, p75=0.75, p90=0.9)
REFERENCE_VERDICT = "reference"
# These accumulate until a run finishes, so they are censored in a run that does not.
_COST_COLUMNS = (
    *("total_time_s", "offload_time_s", "offloaded_bits", "rounds", "empty_rounds", "dropped_updates", "late_updates"),
    *("energy_j", "lost_work_s", "top_ups", "rounds_to_target"),
)


def summarize_draws(draws: Draws, metric: Metric) -> dict[str, Any]:
    """Return the count of each status, and each column's mean with its interval and its median.

    The metric has further quantiles. A statistic that depends on a censored draw is NaN; failed draws are omitted.
    """
    statuses = draws["status"]
    row: dict[str, Any] = {"draws": len(statuses)} | {status: int((statuses == status).sum()) for status in STATUSES}
    row["finished_share"] = float(np.isfinite(extract_cost(draws, metric.column).upper).mean())
    for column in (column for column in draws if column != "status"):
        is_cost = column in (metric.column, *_COST_COLUMNS)
        sample = extract_cost(draws, column) if is_cost else CensoredSample(draws[column], draws[column])
        quantiles = QUANTILES if column == metric.column else {"median": 0.5}
        statistics = sample.estimate_mean()._asdict()
        statistics |= zip(quantiles, sample.compute_quantiles(list(quantiles.values())).tolist())
        row |= {f"{column}_{name}": value for name, value in statistics.items()}
    return row


def summarize_verdict(verdict: Verdict, reference_name: str, is_reference: bool) -> dict[str, Any]:
    """Return the outcome and the paired difference. The difference of a trade-off is NaN, because it is not a gain."""
    difference = UNKNOWN_ESTIMATE if verdict.is_trade_off else verdict.difference
    statistics = difference._asdict() | {"median": np.nan if verdict.is_trade_off else verdict.median_difference}
    return {
        "reference": reference_name,
        "verdict": REFERENCE_VERDICT if is_reference else str(verdict.outcome),
        "pairs": verdict.pair_count,
    } | {f"difference_s_{name}": value for name, value in statistics.items()}
