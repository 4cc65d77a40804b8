"""The rule that decides whether one scheme is better than another, for comparisons, studies and reports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.results.formatting import format_number
from eafl_des.results.learning import find_common_target
from eafl_des.results.statistics import (
    UNKNOWN_ESTIMATE,
    CensoredSample,
    Estimate,
    estimate_mean,
    is_significant_majority,
)
from eafl_des.scenario.settings import Settings

COVERAGE_TOLERANCE = 0.1  # relative to the larger coverage
_TIME_TOLERANCE = 5e-4  # relative to the reference's time

type Draws = Mapping[str, Array]  # keys of a run's summary, each with one entry per seed


@dataclass(frozen=True)
class Metric:
    """A time by which schemes are ranked."""

    column: str = "total_time_s"
    description: str = "time for the scenario's rounds"
    ignores_lost_data: bool = True  # if so, a shorter time on less data is not an improvement


def select_metric(settings: Iterable[Settings]) -> Metric:
    """Return the metric for ranking runs with these `settings`."""
    settings = list(settings)
    if all(each.learning.target_accuracy for each in settings):
        target_text = f"{100 * target:g}%" if (target := find_common_target(settings)) else "the target"
        return Metric("time_to_target_s", f"time to {target_text} accuracy", ignores_lost_data=False)
    match list({each.training.rounds for each in settings}):
        case [None]:
            return Metric(description="time for the rounds that (20) asks for")
        case [round_count]:
            return Metric(description=f"time for {round_count:,} round{'s' * (round_count != 1)}")
    return Metric()


def extract_cost(draws: Draws, column: str) -> CensoredSample:
    """Return a quantity that accumulates until a run finishes, such as its time or its energy.

    A draw that was stopped, or that has no value in `column`, gives a lower bound. A stalled draw never finishes.
    """
    statuses, values = draws["status"], np.asarray(draws[column], float)
    lower = np.where(np.isnan(values), draws["total_time_s"], values)
    lower = np.where(statuses == "stalled", np.inf, lower)
    upper = np.where((statuses == "completed") & ~np.isnan(values), values, np.inf)
    return CensoredSample(*np.where(statuses == "failed", np.nan, [lower, upper]))


class Outcome(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    FASTER_ON_LESS_DATA = "faster on less data"
    SLOWER_ON_MORE_DATA = "slower on more data"
    EQUAL = "equal"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Verdict:
    """A candidate against a reference. Each pair has the candidate's value first."""

    outcome: Outcome
    difference: Estimate  # of the times; unknown if a draw is censored
    median_difference: float
    relative_difference: float  # of the means
    draw_count: int
    pair_count: int  # seeds with which both finished
    finished_counts: tuple[int, int]
    faster_counts: tuple[int, int]
    coverages: tuple[float, float]
    lacks_coverage: tuple[bool, bool]

    @property
    def is_trade_off(self) -> bool:
        return self.outcome in (Outcome.FASTER_ON_LESS_DATA, Outcome.SLOWER_ON_MORE_DATA)

    def describe_outcome(self, name: str, reference_name: str) -> str:
        """Return the verdict as one sentence."""
        no_winner = f"No winner between {name} and {reference_name}"
        coverages = "{:.0%} against {:.0%}".format(*self.coverages)
        if self.is_trade_off:
            return f"{no_winner}: {name} is {self.outcome}, with a data coverage of {coverages}."
        coverage_clause = f"; its data coverage is {coverages}" * any(self.lacks_coverage)
        if self.outcome is Outcome.EQUAL:
            return f"{name} takes as long as {reference_name}{coverage_clause}."
        is_censored = self.pair_count < self.draw_count
        evidence = self._describe_counts(reference_name) if is_censored else self._describe_difference()
        if self.outcome is Outcome.INCONCLUSIVE:
            return f"{no_winner}: for {name}, {evidence}{coverage_clause}."
        is_better = self.outcome is Outcome.BETTER
        claim = f"takes {abs(self.relative_difference):.1%} {'less' if is_better else 'more'} time"
        claim = f"is {'faster' if is_better else 'slower'}" if is_censored else claim
        has_evidence = is_censored or self.difference.low < self.difference.high
        return f"{name} {claim} than {reference_name}{f' ({evidence})' * has_evidence}{coverage_clause}."

    def _describe_difference(self) -> str:
        low, high = (f"{'+' * (bound > 0)}{format_number(bound, 3)}" for bound in self.difference[1:])
        includes_zero = ", which includes 0" * (self.outcome is Outcome.INCONCLUSIVE)
        return f"the difference has a 95% interval of {low} to {high} s{includes_zero}"

    def _describe_counts(self, reference_name: str) -> str:
        (count, reference_count), (faster_count, slower_count) = self.finished_counts, self.faster_counts
        if self.draw_count == 1:
            own, other = ("finished" if is_finished else "did not finish" for is_finished in self.finished_counts)
            return f"the run {own}, and {reference_name} {other}"
        return (
            f"{count:,} of {self.draw_count:,} draws finished, against {reference_count:,} for {reference_name}; "
            f"{faster_count:,} are known to be faster and {slower_count:,} slower"
        )


def judge_draws(candidate: Draws, reference: Draws, metric: Metric) -> Verdict:
    """Compare two schemes over draws that are paired by seed.

    If all draws finished, one scheme is faster if the 95% interval of the mean difference excludes 0. Otherwise it must
    be known to be faster in a significant majority of all draws. Draws that are all identical, or a single one, have no
    sampling error. The faster scheme is better unless its data coverage is lower by more than `COVERAGE_TOLERANCE`.
    """
    own, other = extract_cost(candidate, metric.column), extract_cost(reference, metric.column)
    draw_count = len(own.lower)
    finished_counts = int(np.isfinite(own.upper).sum()), int(np.isfinite(other.upper).sum())
    faster_counts = int((own.upper < other.lower).sum()), int((other.upper < own.lower).sum())
    pair_count = int(np.isfinite(own.upper + other.upper).sum())
    difference, median_difference, reference_time = UNKNOWN_ESTIMATE, np.nan, other.estimate_mean().mean
    if pair_count == draw_count:
        differences = own.upper - other.upper
        difference, median_difference = estimate_mean(differences), float(np.median(differences))
        low, high = difference[1:] if draw_count > 1 else (difference.mean, difference.mean)
        is_equal = max(-low, high) <= _TIME_TOLERANCE * reference_time
        is_faster, is_slower = high < 0, low > 0
    else:
        is_constant = all((bounds == bounds[0]).all() for bounds in (*own, *other))
        is_equal = False
        is_faster, is_slower = (
            count > 0 if is_constant else is_significant_majority(count, draw_count) for count in faster_counts
        )

    coverages = _average_coverages(candidate, reference, np.isfinite(own.lower + other.lower))
    threshold = (1 - COVERAGE_TOLERANCE) * max(coverages) - 1e-9 if metric.ignores_lost_data else 0
    lacks_coverage = coverages[0] < threshold, coverages[1] < threshold
    if is_equal:
        outcome = Outcome.EQUAL
    elif is_faster:
        outcome = Outcome.FASTER_ON_LESS_DATA if lacks_coverage[0] else Outcome.BETTER
    elif is_slower:
        outcome = Outcome.SLOWER_ON_MORE_DATA if lacks_coverage[1] else Outcome.WORSE
    else:
        outcome = Outcome.INCONCLUSIVE
    return Verdict(
        outcome=outcome,
        difference=difference,
        median_difference=median_difference,
        relative_difference=difference.mean / reference_time if reference_time else np.inf,
        draw_count=draw_count,
        pair_count=pair_count,
        finished_counts=finished_counts,
        faster_counts=faster_counts,
        coverages=coverages,
        lacks_coverage=lacks_coverage,
    )


def _average_coverages(candidate: Draws, reference: Draws, is_included: Array) -> tuple[float, float]:
    own, other = (estimate_mean(draws["data_coverage"][is_included]).mean for draws in (candidate, reference))
    return own, other


def collect_draws(summaries: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> Draws:
    """Return the `status` and the numeric `columns` of runs' summaries. A missing value is NaN."""
    summaries = list(summaries)
    numbers = {column: np.array([summary.get(column) for summary in summaries], float) for column in columns}
    return {"status": np.array([summary["status"] for summary in summaries])} | numbers
