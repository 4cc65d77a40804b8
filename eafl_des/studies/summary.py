"""One row per cell of a study: its statistics, and how it compares with other cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eafl_des.model.arrays import Array
from eafl_des.results.draw_summary import summarize_draws, summarize_verdict
from eafl_des.results.verdicts import Draws, Metric, Outcome, Verdict, judge_draws
from eafl_des.studies.evaluation import list_measures
from eafl_des.studies.study import Study

_TOLERANCE = 1e-9  # for rounding errors, as in a coverage of 1


def summarize_study(study: Study, table: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Return the statistics of each cell's rows in `table`, and its verdict against the first scheme at its point."""
    columns = {"status": table["status"].to_numpy()} | {
        name: table[name].to_numpy(float) for name in list_measures(study)
    }
    draws: list[Draws] = [
        {name: values[first : first + study.draws] for name, values in columns.items()}
        for first in range(0, len(table), study.draws)
    ]
    rows = [cell.labels | summarize_draws(each, metric) for cell, each in zip(study.cells, draws)]
    coverages, times = (np.array([row[f"{name}_mean"] for row in rows]) for name in ("data_coverage", metric.column))
    for indices in _group_cells(study, study.keys):
        for index in indices:
            verdict = judge_draws(draws[index], draws[indices[0]], metric)
            rows[index] |= summarize_verdict(verdict, rows[indices[0]]["scheme"], index == indices[0])
            rows[index]["trades_data"] = _is_apparent_gain(verdict)
    # Along the first key, such as a deadline, a scheme can also become faster than itself by using less data.
    for indices in _group_cells(study, ["scheme", *study.keys[1:]]):
        highest_coverage_draws = draws[indices[np.nan_to_num(coverages[indices]).argmax()]]
        for index in indices:
            rows[index]["trades_data"] |= _is_apparent_gain(judge_draws(draws[index], highest_coverage_draws, metric))
    for indices in _group_cells(study, study.keys[1:]):
        for index in indices:
            rows[index]["pareto"] = _is_pareto_optimal(
                times[index], coverages[index], times[indices], coverages[indices]
            )
    return pd.DataFrame(rows)


def _group_cells(study: Study, label_names: Sequence[str]) -> list[list[int]]:
    """Return the indices of the cells that share these labels. With `evaluate = "both"`, each method has its groups."""
    groups: dict[tuple[str, ...], list[int]] = {}
    points = {tuple(str(cell.labels[name]) for name in ("scheme", *study.keys)) for cell in study.cells}
    label_names = [*label_names, *["evaluate"] * (len(points) < len(study.cells))]
    for index, cell in enumerate(study.cells):
        groups.setdefault(tuple(str(cell.labels[name]) for name in label_names), []).append(index)
    return list(groups.values())


def _is_apparent_gain(verdict: Verdict) -> bool:
    """Return whether the candidate's time may look like a gain although it covers less data."""
    return verdict.lacks_coverage[0] and verdict.outcome is not Outcome.WORSE


def _is_pareto_optimal(time: float, coverage: float, times: Array, coverages: Array) -> bool:
    """Return whether `time` is known, and no other point is as good on both counts and better on one."""
    is_as_good = (times <= time * (1 + _TOLERANCE)) & (coverages >= coverage - _TOLERANCE)
    is_better = (times < time * (1 - _TOLERANCE)) | (coverages > coverage + _TOLERANCE)
    return not (np.isnan(time) or (is_as_good & is_better).any())
