from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

import eafl_des
from eafl_des import InputError
from eafl_des.model.measured_log import Attempts
from eafl_des.model.timeline import Outcome
from eafl_des.scenario.duration_fit import fit_durations
from tests.measured.support import CUT_AT_SEVEN, THREE_CLIENTS, import_text

TRAINING_TIMES = {"a": (4, 5), "b": (6, 8), "c": (10, 3)}  # of THREE_CLIENTS


def fit_totals(totals, is_cut, client_indices):
    durations = np.outer(totals, [0, 1, 0]).astype(float)
    attempts = Attempts(0 * durations, durations, np.asarray(is_cut) * Outcome.LATE, np.ones(len(totals), int))
    return fit_durations(attempts, np.asarray(client_indices), max(client_indices) + 1)


def write_durations(times, is_late):
    rows = (f"c{k},{r + 1},{times[r, k]},{'late' * int(is_late[r, k])}" for r, k in np.ndindex(times.shape))
    return "\n".join(["client,round,train,outcome", *rows])


def test_weights_equal_scipys_kaplan_meier_estimate():
    generator = np.random.default_rng(0)
    totals, is_cut, clients = generator.integers(1, 20, 90), generator.random(90) < 0.4, np.arange(90) % 3
    cdfs = fit_totals(totals, is_cut, clients).law.compute_cdf(times := np.arange(0.0, 16))
    for client in range(3):
        sample = stats.CensoredData.right_censored(totals[clients == client], is_cut[clients == client])
        np.testing.assert_allclose(cdfs[:, client], stats.ecdf(sample).cdf.evaluate(times), atol=1e-12)


def test_cut_work_is_a_lower_bound_and_never_a_sample():
    fit = fit_totals([2, 3, 7, 7, 7], [False, False, True, True, True], [0, 0, 0, 1, 1])
    assert fit.tail_probabilities.tolist() == pytest.approx([1 / 3, 1])
    assert fit.law.compute_cdf(np.array([3, 7, np.inf])).ravel().tolist() == pytest.approx([2 / 3, 0, 2 / 3, 0, 1, 1])


def test_tail_recovers_the_mean_of_lognormal_times_that_a_deadline_cut():
    clients = np.arange(4000) % 10
    times = np.random.default_rng(1).lognormal(np.linspace(0, 1, 10)[clients], 0.4)
    law = fit_totals(np.minimum(times, 2), times > 2, clients).law
    assert np.minimum(times, 2).mean() < 0.85 * times.mean()
    assert law.values @ law.probabilities / 10 == pytest.approx(times.mean(), rel=0.02)


def test_clients_draw_their_own_durations_by_the_seed(tmp_path):
    eafl_des.calibrate(import_text(tmp_path, THREE_CLIENTS), tmp_path / "out" / "fit.toml")
    (tmp_path / "log.csv").unlink()
    timelines = [
        eafl_des.simulate(eafl_des.load(tmp_path / "out" / "fit.toml", {"training.rounds": 40, "seed": seed})).timeline
        for seed in (0, 0, 1)
    ]
    assert timelines[0].equals(timelines[1]) and not timelines[0].equals(timelines[2])
    for client, times in TRAINING_TIMES.items():
        rows = timelines[0][timelines[0]["actor"] == client]
        assert set(rows["end_s"] - rows["start_s"]) == set(times)


@pytest.mark.parametrize(
    ("overrides", "sample", "rank", "deadline", "shares"),
    [
        ({}, 3, 3, np.inf, (1, 1, 1)),
        ({"rounds.quorum": 2}, 3, 2, np.inf, (1, 1, 1)),
        ({"rounds.sample": 2, "rounds.deadline": 7}, 2, 2, 7, (1, 1, 1)),
        ({"scheme": "eafl", "clients.data": 100, "clients.offload": [0, 50, 25]}, 3, 3, np.inf, (1, 0.5, 0.75)),
    ],
)
def test_expectation_equals_enumeration(tmp_path, overrides, sample, rank, deadline, shares):
    scenario = eafl_des.load(eafl_des.calibrate(import_text(tmp_path, THREE_CLIENTS)).scenario, overrides)
    times = [share * np.array(each) for share, each in zip(shares, TRAINING_TIMES.values())]
    lengths = [
        min(sorted(draw)[rank - 1], deadline) + 1 for group in combinations(times, sample) for draw in product(*group)
    ]
    first_round = eafl_des.predict(scenario).rounds.iloc[0]
    assert first_round["expected_s"] == pytest.approx(np.mean(lengths), rel=1e-5)
    assert first_round["expected_std_s"] == pytest.approx(np.std(lengths), rel=1e-4)


def test_expectation_of_a_long_log_equals_the_sum_over_its_steps(tmp_path):
    times = np.random.default_rng(3).lognormal(np.linspace(0, 1, 10), 0.5, (300, 10))
    scenario = eafl_des.calibrate(import_text(tmp_path, write_durations(times, times < 0))).scenario
    steps = np.sort(times, axis=None)
    cdf = np.prod([np.sort(column).searchsorted(steps, "right") / 300 for column in times.T], axis=0)
    expected = steps @ np.diff(cdf, prepend=0)
    assert eafl_des.predict(scenario).rounds["expected_s"].iloc[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "overrides", [{}, {"clients.count": 20, "availability.mean_online": 300, "availability.mean_offline": 60}]
)
def test_expectation_agrees_with_the_engine(overrides):
    scenario = eafl_des.calibrate(eafl_des.import_timeline("testbed-log")).scenario
    summary = eafl_des.simulate(eafl_des.load(scenario, overrides | {"training.rounds": 800}), timeline=False).summary
    assert summary["formula_time_s"] is None
    assert abs(summary["total_time_s"] - summary["expected_time_s"]) < 4 * summary["expected_time_std_s"]


@pytest.mark.parametrize("rules", [{}, {"quorum": 4}, {"deadline": 9.0}, {"quorum": 4, "deadline": 7.0}])
def test_calibration_infers_the_rules_that_cut_the_log(tmp_path, rules):
    times = np.random.default_rng(2).lognormal(np.linspace(1, 2.2, 6), 0.3, (30, 6))
    closes = np.minimum(np.sort(times)[:, [rules.get("quorum", 6) - 1]], rules.get("deadline", np.inf))
    summary = eafl_des.calibrate(
        import_text(tmp_path, write_durations(np.minimum(times, closes), times > closes))
    ).summary
    assert {key: summary[key] for key in ("sample", "quorum", "deadline") if summary[key]} == rules


def test_held_out_error_uses_only_earlier_rounds(tmp_path):
    text = "client,round,train\na,1,2\nb,2,6\na,3,2\nb,4,6\na,5,2\nb,6,6\na,7,3\nb,8,6\n"
    calibration = eafl_des.calibrate(import_text(tmp_path, text))
    assert calibration.held_out.values == pytest.approx(np.array([[7, 3, 2, 4], [8, 6, 6, 4]]))
    errors = [calibration.summary[f"{name}_error"] for name in ("round", "mean", "constant_round", "constant_mean")]
    assert errors == pytest.approx([0.5 / 4.5, -0.5 / 4.5, 1.5 / 4.5, -0.5 / 4.5])


def test_short_log_reports_no_error_and_its_extrapolation(tmp_path):
    summary = eafl_des.calibrate(import_text(tmp_path, CUT_AT_SEVEN)).summary
    assert summary["round_error"] is None and summary["deadline"] == 7
    assert "33.3% of the durations are extrapolated" in summary["notes"][0]


def test_fedcs_selects_by_the_measured_transfer_times(tmp_path):
    scenario = eafl_des.calibrate(import_text(tmp_path, "client,round,train,upload\na,1,1,9\nb,1,3,1\n")).scenario
    run = eafl_des.simulate(eafl_des.load(scenario, {"policy.selection": "fedcs", "rounds.deadline": 5}))
    assert run.clients["rounds"].tolist() == [0, 1]


@pytest.mark.parametrize("outage_start", [1, 6])
def test_outage_pauses_the_dispatch_delay_and_the_work_alike(tmp_path, outage_start):
    text = "client,round,activity,start,end\na,1,train,0,1\nb,1,train,5,8\n"
    overrides = {"outages": [{"client": "b", "start": outage_start, "end": outage_start + 2}]}
    scenario = eafl_des.load(eafl_des.calibrate(import_text(tmp_path, text)).scenario, overrides)
    run = eafl_des.simulate(eafl_des.load(scenario, {"server.reconnect_timeout": 2}))
    assert (run.summary["total_time_s"], run.clients["train_s"].tolist()) == (10, [1, 3])


def test_only_a_measured_run_can_be_calibrated():
    with pytest.raises(InputError, match="is not a measured run"):
        eafl_des.calibrate(eafl_des.simulate("four-clients"))
