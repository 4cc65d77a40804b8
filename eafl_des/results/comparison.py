"""Several schemes under the same conditions, side by side."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from eafl_des.results.draw_summary import summarize_draws, summarize_verdict
from eafl_des.results.learning import LEARNING_MEASURES, unpack_histories
from eafl_des.results.run import Results
from eafl_des.results.summary_table import SummaryTable, build_summary_table
from eafl_des.results.verdicts import Draws, Metric, Outcome, Verdict, collect_draws, extract_cost, judge_draws

_MEASURES = ("total_time_s", "rounds", "dropped_updates", "late_updates", "lost_work_s", "energy_j", "data_coverage")
_TABLE_COLUMNS = ("status", *_MEASURES, "online_at_start", "trace_used_share", *LEARNING_MEASURES)

type _Summary = Mapping[str, Any]


def describe_difference(name: str, summary: _Summary, other_name: str, other: _Summary) -> str:
    """Return one sentence on how a single run compares with another."""
    verdict = judge_draws(collect_draws([summary], _MEASURES), collect_draws([other], _MEASURES), Metric())
    return verdict.describe_outcome(name, other_name)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. `runs` and `table` are of the scenario's own seed, and the rest is of all draws."""

    runs: Mapping[str, Results]
    refused: Mapping[str, str]  # the schemes that could not run, with the reason
    summaries: Mapping[str, Sequence[_Summary]]  # by scheme and draw; a failed draw has `seed`, `status` and `error`
    metric: Metric

    @property
    def table(self) -> pd.DataFrame:
        """One row per run."""
        rows = {
            name: {key: run.summary.get(key) for key in _TABLE_COLUMNS if key in run.summary}
            for name, run in self.runs.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("scheme")

    @property
    def draws(self) -> pd.DataFrame:
        """One row per scheme and seed."""
        rows = [{"error": "", **row, "scheme": name} for name, rows in self.summaries.items() for row in rows]
        return pd.DataFrame(rows, columns=["scheme", "seed", *self._draws_by_scheme[self.reference], "error"])

    @property
    def histories(self) -> pd.DataFrame | None:
        """One row per scheme, seed and evaluation; None without [learning]."""
        rows = [{**row, "scheme": name} for name, rows in self.summaries.items() for row in rows]
        return unpack_histories(pd.DataFrame(rows), ["scheme"])

    @property
    def has_unequal_coverage(self) -> bool:
        """Whether some scheme covers much less data than another, which the metric does not reflect."""
        return any(any(self._judge_pair(*pair).lacks_coverage) for pair in combinations(self.runs, 2))

    @property
    def reference(self) -> str:
        """The scheme that all others are compared with: `fl`, or else the first."""
        return min(self.runs, key=lambda name: name.lower() != "fl")

    @property
    def summary(self) -> pd.DataFrame:
        """One row per scheme, with the columns of a study's summary."""
        return pd.DataFrame(
            {"scheme": name}
            | summarize_draws(draws, self.metric)
            | summarize_verdict(self._judge_pair(name, self.reference), self.reference, name == self.reference)
            for name, draws in self._draws_by_scheme.items()
        )

    @property
    def summary_table(self) -> SummaryTable:
        return build_summary_table(self.summary, [], self.metric)

    @property
    def winner(self) -> str | None:
        """The scheme that is better than every other one, if there is one."""
        for name in self.runs:
            if {self._judge_pair(name, other).outcome for other in self.runs if other != name} == {Outcome.BETTER}:
                return name
        return None

    @property
    def verdict(self) -> list[str]:
        """Sentences on each scheme against the reference, and then on the fastest against each of the others."""
        times = {name: extract_cost(draws, self.metric.column).upper for name, draws in self._draws_by_scheme.items()}
        finished_times = {name: values[np.isfinite(values)] for name, values in times.items()}
        fastest = self.winner or min(times, key=lambda name: (-len(finished_times[name]), finished_times[name].sum()))
        if not len(finished_times[fastest]):
            return ["No run completed."]
        pairs = [(name, self.reference) for name in self.runs if name != self.reference]
        if fastest != self.reference:
            pairs += [(fastest, name) for name in self.runs if name not in (fastest, self.reference)]
        return [self._judge_pair(*pair).describe_outcome(*pair) for pair in pairs]

    @cached_property
    def _draws_by_scheme(self) -> dict[str, Draws]:
        is_trained = any(run.history is not None for run in self.runs.values())
        columns = (self.metric.column, *_MEASURES, *LEARNING_MEASURES * is_trained)
        return {name: collect_draws(rows, columns) for name, rows in self.summaries.items()}

    def _judge_pair(self, name: str, reference_name: str) -> Verdict:
        return judge_draws(self._draws_by_scheme[name], self._draws_by_scheme[reference_name], self.metric)

    def _to_frame(self) -> pd.DataFrame:
        headings, *rows = self.summary_table.rows
        return pd.DataFrame(rows, columns=headings)

    def __repr__(self) -> str:
        return "\n".join([self._to_frame().to_string(index=False), self.summary_table.caption, *self.verdict])

    def _repr_html_(self) -> str:
        paragraphs = (f"<p>{html.escape(line)}</p>" for line in (self.summary_table.caption, *self.verdict))
        return "".join([self._to_frame().to_html(index=False), *paragraphs])
