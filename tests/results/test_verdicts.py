import math

import numpy as np
import pytest
from scipy import stats

from eafl_des.results.draw_summary import summarize_draws
from eafl_des.results.statistics import CensoredSample, estimate_mean, is_significant_majority
from eafl_des.results.verdicts import Metric, judge_draws

TIMES = np.array([100.0, 150, 210, 320, 400, 470, 530, 600])


def build_draws(times, coverage=1.0, status="completed", max_time=math.inf, **columns):
    times = np.asarray(times, float)
    return {
        "status": np.where(times > max_time, "stopped", status),
        "total_time_s": np.minimum(times, max_time),
        "data_coverage": np.full(len(times), coverage),
    } | columns


@pytest.mark.parametrize(
    ("candidate", "expected", "expected_reverse"),
    [
        (build_draws(0.9 * TIMES, 0.8), "better", "worse"),
        (build_draws(0.9 * TIMES, 1.0), "better", "worse"),
        (build_draws(0.9 * TIMES, 0.72), "better", "worse"),
        (build_draws(0.9 * TIMES, 0.71), "faster on less data", "slower on more data"),
        (build_draws(TIMES + np.tile([-30, 20], 4), 0.8), "inconclusive", "inconclusive"),
        (build_draws(TIMES * (1 + 1e-6), 0.8), "equal", "equal"),
        (build_draws(TIMES / 100, 1.0, "stalled"), "worse", "better"),
        (build_draws(2 * TIMES, 0.8, max_time=700), "worse", "better"),
        (build_draws(TIMES / 2, 0.8, max_time=110), "inconclusive", "inconclusive"),
        (build_draws(TIMES / 2, 0.8, np.tile(["completed", "failed"], 4)), "inconclusive", "inconclusive"),
    ],
)
def test_outcome_follows_from_time_and_coverage(candidate, expected, expected_reverse):
    reference = build_draws(TIMES, 0.8)
    assert judge_draws(candidate, reference, Metric()).outcome == expected
    assert judge_draws(reference, candidate, Metric()).outcome == expected_reverse


def test_verdict_agrees_with_the_paired_t_test():
    rng, outcomes = np.random.default_rng(0), set()
    for shift in np.linspace(-20, 20, 200):
        times = TIMES + shift + rng.normal(0, 10, len(TIMES))
        verdict, test = judge_draws(build_draws(times), build_draws(TIMES), Metric()), stats.ttest_rel(times, TIMES)
        assert verdict.difference[1:] == pytest.approx(test.confidence_interval())
        assert (verdict.outcome == "inconclusive") == (test.pvalue > 0.05)
        outcomes.add(verdict.outcome)
    assert outcomes == {"better", "worse", "inconclusive"}


def test_sign_test_agrees_with_scipy():
    for count in range(21):
        assert is_significant_majority(count, 20) == (stats.binomtest(count, 20).proportion_ci().low > 0.5)


def test_equal_values_have_an_interval_of_width_zero():
    assert estimate_mean([0.1] * 20) == (0.1, 0.1, 0.1)


def test_identical_censored_draws_decide_without_a_majority():
    finished, stopped = build_draws([5, 5]), build_draws([9, 9], max_time=7)
    assert judge_draws(finished, stopped, Metric()).outcome == "better"


def test_reported_quantiles_are_those_of_the_uncensored_values():
    rng, shares, known_count = np.random.default_rng(1), np.linspace(0, 1, 11), 0
    for size in range(1, 60):
        values = rng.exponential(size=size)
        limits = rng.uniform(0.5, 2, size)
        sample = CensoredSample(np.minimum(values, limits), np.where(values > limits, np.inf, values))
        quantiles = sample.compute_quantiles(shares)
        is_known = ~np.isnan(quantiles)
        assert quantiles[is_known] == pytest.approx(np.quantile(values, shares)[is_known])
        known_count += is_known.sum()
    assert 200 < known_count < 500


def test_stalled_draws_count_as_never_finishing():
    row = summarize_draws(build_draws([1, 2, 3, 0, 0], status=["completed"] * 3 + ["stalled"] * 2), Metric())
    assert (row["total_time_s_median"], row["finished_share"]) == (3, 0.6)
    assert np.isnan([row["total_time_s_mean"], row["total_time_s_p75"], row["total_time_s_p90"]]).all()


def test_metric_may_be_missing_in_a_draw_and_may_account_for_coverage():
    metric = Metric("time_to_target_s", "time to the target", ignores_lost_data=False)
    candidate = build_draws(TIMES, 0.1, time_to_target_s=TIMES / 2)
    reference = build_draws(TIMES, 1.0, time_to_target_s=np.where(TIMES < 300, TIMES, np.nan))
    verdict = judge_draws(candidate, reference, metric)
    assert (verdict.outcome, verdict.finished_counts) == ("better", (8, 3))
    assert math.isnan(summarize_draws(reference, metric)["time_to_target_s_mean"])
