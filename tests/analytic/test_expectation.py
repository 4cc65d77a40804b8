"""The expectation against order statistics, SciPy's quadrature and the engine."""

import itertools
import math

import numpy as np
import pytest
from scipy.integrate import quad

import eafl_des
from eafl_des.analytic.expectation import compute_expectation
from eafl_des.model.stochastic.durations import ShiftedExponential
from eafl_des.model.stochastic.participants import Participants
from eafl_des.model.stochastic.rounds import RoundLaw, RoundRules, RoundWork
from tests.support import load_pair, load_with, make_random_settings

CHURN = {"availability__mean_online": 100, "availability__mean_offline": 30}


def load_clients(seconds, **keys):
    """Return plain FL with 20 rounds and a slot of 1 s, for clients that train for `seconds` before jitter."""
    base = {
        "scheme": "fl",
        "clients": {"data": np.multiply(seconds, 1e6), "cpu": 1e6},
        "training": {"cycles_per_bit": 1, "rounds": 20, "slot": 1},
    }
    return load_with(base, **keys)


def get_expectation(scenario):
    return compute_expectation(scenario, eafl_des.plan(scenario), scenario.effects)


def compare_with_engine(scenario, draw_count):
    """Return the measured times, the expected times and their standard deviations, by seed."""
    rows = []
    for seed in range(draw_count):
        run = eafl_des.simulate(eafl_des.load(scenario, {"seed": seed}), timeline=False)
        expectation = compute_expectation(run.scenario, run.plan, run.scenario.effects)
        rows.append((run.summary["total_time_s"], expectation.mean, expectation.std))
    return np.array(rows).T


@pytest.mark.parametrize(
    ("client_count", "quorum", "jitter"),
    [(1, None, 0.3), (8, 5, 0.3), (8, None, 1e-5), (100, 1, 2.0), (1000, 700, 0.1), (20_000, None, 0.1)],
)
def test_equal_clients_follow_exponential_order_statistics(client_count, quorum, jitter):
    spacings = 10 * jitter / np.arange(client_count, client_count - (quorum or client_count), -1)
    expectation = get_expectation(load_clients([10] * client_count, clients__jitter=jitter, rounds__quorum=quorum))
    assert expectation.method == "exact"
    assert expectation.mean == pytest.approx(20 * (11 + spacings.sum()), rel=1e-7)
    assert expectation.std == pytest.approx(math.sqrt(20 * spacings @ spacings), rel=1e-4)


def test_merging_similar_clients_keeps_quadrature_accuracy():
    seconds = np.random.default_rng(0).uniform(9, 10, 5000)
    tail, _ = quad(lambda time: 1 - np.prod(-np.expm1((seconds - time) / (0.2 * seconds))), seconds.max(), 100)
    expectation = get_expectation(load_clients(seconds, clients__jitter=0.2))
    assert expectation.method == "exact"
    assert expectation.mean == pytest.approx(20 * (1 + seconds.max() + tail), rel=1e-6)


def test_sampling_without_jitter_averages_over_all_samples():
    seconds = [3, 5, 5, 8, 13, 21]
    lengths = [sorted(sample)[1] + 1 for sample in itertools.combinations(seconds, 3)]
    expectation = get_expectation(load_clients(seconds, rounds__sample=3, rounds__quorum=2))
    assert expectation.method == "exact"
    assert (expectation.mean, expectation.std) == pytest.approx((20 * np.mean(lengths), 20**0.5 * np.std(lengths)))


def test_empty_rounds_add_a_geometric_number_of_deadlines():
    empty = math.exp(-1 / 3)  # one client of 10 s with a mean delay of 3 s misses a deadline of 11 s
    delay, square = (quad(lambda x, k=k: x**k * math.exp(-x / 3) / 3 / (1 - empty), 0, 1)[0] for k in (1, 2))
    expectation = get_expectation(load_clients([10], clients__jitter=0.3, rounds__deadline=11))
    assert expectation.round_count == pytest.approx(20 / (1 - empty))
    assert expectation.mean == pytest.approx(20 * (11 + delay + 12 * empty / (1 - empty)))
    assert expectation.std == pytest.approx(math.sqrt(20 * (square - delay**2 + 12**2 * empty / (1 - empty) ** 2)))


def test_without_randomness_the_expectation_is_the_simulated_time():
    for seed in range(60):
        scheme = ("eafl", "fl", "coded", "edge")[seed % 4]
        settings = make_random_settings(seed)
        quorum = max(1, len(settings["clients"]["data"]) // 2) if seed % 3 == 0 else None
        model_size = 1e7 if seed % 5 == 0 else None
        scenario = load_with(settings, scheme=scheme, rounds__quorum=quorum, training__model_size=model_size)
        run = eafl_des.simulate(scenario, timeline=False)
        expectation = compute_expectation(scenario, run.plan, scenario.effects)
        assert (expectation.method, expectation.mean) == ("exact", pytest.approx(run.summary["total_time_s"])), seed
        assert expectation.std <= 1e-9 * expectation.mean
        columns = expectation.get_round_columns(len(run.rounds))
        assert columns["expected_s"] == pytest.approx(run.rounds["duration_s"].to_numpy(), rel=1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        {"clients__jitter": [0.0, 0.3, 1.0, 0.1], "rounds__quorum": 3, "rounds__deadline": 9},
        {"rounds__sample": 3, "rounds__quorum": 2, "training__model_size": 2e6, "clients__uplink": [1e6, 2e6] * 2},
        {"rounds__sample": 1, "rounds__deadline": 8},
        {"scheme": "eafl", "clients__offload": [5e6, 2e6, 2e6, 2e6], "server__cpu": 1.3e6, "rounds__quorum": 2},
        {"clients__cpu": None, "clients__capacitance": 1e-12, "clients__offline_after_round": [1000, "never"] * 2},
        {"scheme": "coded", "server__cpu": 1e6},
    ],
    ids=["quorum-deadline", "sample-transfers", "empty-rounds", "client-without-data", "departures", "coded"],
)
def test_exact_moments_of_rounds_lie_within_the_sampling_error(keys):
    run = eafl_des.simulate(load_clients([5, 7, 8, 10], **{"clients__jitter": 0.3, "training__rounds": 2000} | keys))
    expectation = compute_expectation(run.scenario, run.plan, run.scenario.effects)
    assert expectation.method == "exact"
    assert abs(run.summary["total_time_s"] - expectation.mean) < 3.5 * expectation.std
    columns = expectation.get_round_columns(len(run.rounds))
    squares = ((run.rounds["duration_s"] - columns["expected_s"]) / columns["expected_std_s"]) ** 2
    assert abs(squares.mean() - 1) < 3.5 * squares.sem()


@pytest.mark.parametrize("scheme", ["fl", "eafl"])
@pytest.mark.parametrize("name", ["random-churn", "stragglers"])
def test_mean_and_spread_under_churn_match_the_engine(name, scheme):
    measured, expected, std = compare_with_engine(eafl_des.load(name, {"scheme": scheme}), 40)
    assert expected.mean() == pytest.approx(measured.mean(), rel=0.03)
    assert 0.7 < np.std((measured - expected) / std) < 1.4


def test_one_client_under_churn_follows_renewal_theory():
    # Each update needs a geometric number of attempts, and each failed one is followed by a time offline.
    scenario = load_clients([50], training__slot=0, training__rounds=1000, **CHURN)
    expectation = get_expectation(scenario)
    assert expectation.mean - scenario.arrivals.min() == pytest.approx(1000 * 130 * math.expm1(0.5), rel=2e-3)


def test_slow_clients_are_offline_at_the_start_of_most_rounds():
    # Two slow clients are both offline for 1/16 of the time, which holds most of the fast client's short rounds.
    keys = {"availability__mean_online": 3000, "availability__mean_offline": 1000, "training__rounds": 1000}
    measured, expected, std = compare_with_engine(load_clients([2, 100, 100], **keys), 12)
    assert expected.mean() < 0.5 * 1000 * 100 * (1 - 1 / 16)
    assert abs((measured - expected).mean()) < 3 * std.mean() / math.sqrt(12)


@pytest.mark.parametrize(
    "keys",
    [
        {"clients__count": 1000, "training__rounds": 12},
        {"rounds__sample": 26, "rounds__quorum": 20, "scheme": "fl"},
        {"rounds__sample": 5, "rounds__quorum": 5, "scheme": "fl", "training__rounds": 200},
        {"rounds__deadline": 400, "training__rounds": None, "training__alpha": 100},
        {"clients__cpu": None, "rounds__sample": 10},
        {"scheme": "edge"},
    ],
    ids=["classes", "over-selection", "quorum-of-whole-sample", "random-progress", "random-load", "edge"],
)
def test_approximations_are_within_five_percent_of_the_engine(keys):
    scenario = load_with("stragglers", **keys)
    assert get_expectation(scenario).method == "approximate"
    measured, expected, _ = compare_with_engine(scenario, 16)
    assert expected.mean() == pytest.approx(measured.mean(), rel=0.05)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"rounds__buffer": 1}, "does not cover buffer"),
        ({"outages": [{"client": "A", "start": 5, "end": 6}], **CHURN}, "not outages"),
        ({"availability__online_shape": 2, **CHURN}, "online_shape"),
        ({"stop__max_time": 23, "clients__jitter": 0.1}, "stop.max_time = 23"),
        ({"clients__offline_after_round": 2}, "may have left"),
        ({"clients__offline_after_round": 4, "clients__jitter": 1, "rounds__deadline": 6}, "may have left"),
        ({"clients__jitter": 1, "rounds__deadline": 3.001}, "stop.max_empty_rounds"),
        ({"availability__mean_online": 10, "availability__mean_offline": 1e-3}, "cuts 0.51 offload transfers"),
        ({"scheme": "coded", "rounds__sample": 1}, "coded rounds"),
    ],
)
def test_unmet_assumptions_give_a_reason_and_no_number(keys, reason):
    expectation = get_expectation(load_pair(**keys))
    assert reason in expectation.reason
    assert expectation.mean is expectation.std is expectation.method is None
    assert np.isnan(expectation.get_round_columns(3)["expected_s"]).all()


def test_an_unknown_effect_has_no_formula():
    scenario = load_pair()
    assert "interference" in compute_expectation(scenario, eafl_des.plan(scenario), ["jitter", "interference"]).reason


def test_round_law_accepts_another_duration_law():
    class Uniform:
        """Between 0 and 1 s for each client."""

        breakpoints, jump_times, is_continuous = np.array([1.0]), np.empty(0), True
        compute_upper_bounds = staticmethod(lambda tail_probability: np.array([1 - tail_probability]))
        compute_cdf = staticmethod(lambda times, drop_rate=0: times.clip(0, 1)[:, None])

        def select_clients(self, indices):
            return self

        def merge_clients(self, multiplicity, tolerance=0):
            return self, multiplicity

    def compute_length(durations):
        work = RoundWork(durations, 0.0, np.zeros(1), np.zeros(1), np.ones(1, bool))
        return RoundLaw(work, Participants(np.ones(1), np.array([9.0])), RoundRules(0, math.inf, 3, None)).length

    assert compute_length(Uniform()) == pytest.approx((3 / 10, 3 * 7 / (10**2 * 11)))  # Beta(3, 7)
    assert compute_length(ShiftedExponential(np.zeros(1), np.ones(1))).mean == pytest.approx(1 / 9 + 1 / 8 + 1 / 7)
