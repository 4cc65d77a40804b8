"""Training inside a run, with the table [learning]."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eafl_des
from eafl_des.api import training as training_api
from eafl_des.learning.data import ARRAY_NAMES
from tests.learning.support import compute_gradient, get_parameters, make_images, make_perceptron
from tests.learning.test_data import write_idx_files
from tests.support import load_pair, load_with, run_cli, run_cli_json

CHURN = {"clients__count": 8, "availability__mean_online": "1 h", "learning__data": "synthetic"}
ARRAYS = make_images(600)
FULL_BATCHES = {"data": "synthetic", "batch_size": 0, "learning_rate": 0.3, "split": "shards"}
THREE_SERVERS = {"servers": [{"id": name} for name in "abc"], "clients__count": 7, "clients__server": list("aaaabbc")}
VARIANTS = [
    {},
    {"plan__replan": True, "server__reconnect_timeout": "20 min", "training__model_size": "10 Mb"},
    {"rounds__deadline": "500 s", "server__keep_data": True, "learning__server_optimizer": "yogi"},
    {"rounds__buffer": 3, "learning__staleness_exponent": 0.5, "server__reconnect_timeout": "10 min"},
    {"rounds__buffer": 2, "rounds__concurrency": 4, "rounds__max_staleness": 1, "policy__selection": "oort"},
    {"rounds__sample": 3, "policy__selection": "power-of-choice", "rounds__quorum": 2},
    {"scheme": "edge", "learning__evaluation_interval": 5},
    {"scheme": "fl", "stop__max_time": "2 h", "learning__evaluation_interval": 3},
]


def simulate_with_churn(**keys):
    return eafl_des.simulate(load_with("stragglers", **CHURN | {"training__rounds": 12} | keys))


def disable_training(monkeypatch):
    monkeypatch.setattr(training_api, "start_training", lambda *arguments: pytest.fail("a second training started"))


@pytest.mark.parametrize("index", range(len(VARIANTS)))
def test_learn_and_replay_give_the_history_of_the_run(index, monkeypatch):
    run = simulate_with_churn(seed=index, learning__target_accuracy=0.7, **VARIANTS[index])
    assert run.summary["check"] != "failed"
    assert run.history["rounds"].iloc[-1] == run.summary["rounds"] > 1
    pd.testing.assert_frame_equal(eafl_des.learn(run).history, run.history, check_exact=True)

    disable_training(monkeypatch)
    run.save("run", plots=False)
    repeated = eafl_des.replay("run")
    assert repeated.summary == run.summary
    pd.testing.assert_frame_equal(repeated.history, run.history, check_exact=True)
    pd.testing.assert_frame_equal(repeated.timeline, run.timeline)
    validation = eafl_des.validate("run")
    assert validation.passed
    assert sum(term.seconds for term in validation.effects) == pytest.approx(run.summary["effects_s"], abs=1e-6)


def test_run_ends_in_the_first_round_at_the_target():
    full = simulate_with_churn(training__rounds=30)
    assert (full.summary["status"], full.summary["time_to_target_s"]) == ("completed", None)
    pd.testing.assert_frame_equal(full.timeline, simulate_with_churn(training__rounds=30, learning__data=None).timeline)

    keys = {"scheme": "fl", "training__rounds": 30}
    history = simulate_with_churn(**keys).history
    target = history["accuracy"][:10].max()
    expected = history[history["accuracy"] >= target].iloc[0]
    summary = simulate_with_churn(learning__target_accuracy=target, **keys).summary
    assert (summary["status"], summary["final_accuracy"], summary["check"]) == ("completed", target, "passed")
    assert summary["rounds"] == summary["rounds_to_target"] == expected["rounds"]
    assert summary["total_time_s"] == summary["time_to_target_s"] == expected["time_s"]


def test_missed_target_stops_the_run_at_the_round_limit():
    summary = eafl_des.simulate(load_pair(learning={"data": "synthetic", "target_accuracy": 1})).summary
    assert (summary["status"], summary["rounds"], summary["total_time_s"]) == ("stopped", 3, 22)
    assert (summary["time_to_target_s"], summary["rounds_to_target"], summary["check"]) == (None, None, "passed")
    assert summary["predicted_time_s"] == pytest.approx(22)
    assert "Raise training.rounds" in summary["notes"][-1]


def test_divergence_stops_the_run_and_its_replay():
    keys = {"data": "synthetic", "model": "small", "learning_rate": 1e25}
    run = eafl_des.simulate(load_pair(learning=keys))
    assert (run.summary["status"], run.summary["rounds"], len(run.history)) == ("stopped", 1, 1)
    assert "diverged" in run.summary["notes"][-1]
    assert eafl_des.replay(run).summary == run.summary


def test_planning_horizon_is_that_of_the_bound():
    keys = {"clients__count": 5, "radio__bandwidth": "200 kHz"}
    by_bound, by_rounds = (eafl_des.plan(load_with({}, **keys, training__rounds=count)).bits for count in (None, 3))
    learning = {"data": "synthetic", "target_accuracy": 0.8}
    assert np.array_equal(eafl_des.plan(load_with({}, **keys, training__rounds=3, learning=learning)).bits, by_bound)
    assert not np.allclose(by_bound, by_rounds)


@pytest.fixture
def train_in_float64(monkeypatch):
    """Return a function that simulates with `make_perceptron()` on `ARRAYS`, and returns the run and the training."""
    trainings, start_training = [], training_api.start_training

    def start_float64_training(scenario, data, _, options, inputs):
        trainings.append(start_training(scenario, ARRAYS, make_perceptron(), options))
        return trainings[-1]

    monkeypatch.setattr(training_api, "start_training", start_float64_training)
    return lambda scenario: (eafl_des.simulate(scenario), trainings[-1])


def run_gradient_descent(parameters, samples, step_count):
    for _ in range(step_count):
        parameters = parameters - 0.3 * compute_gradient(
            make_perceptron(), parameters, *(a[samples] for a in ARRAYS[:2])
        )
    return parameters


@pytest.mark.parametrize("keys", [{"clients__count": 7}, THREE_SERVERS])
def test_remark_1_holds_in_the_loop(keys, train_in_float64):
    run, training = train_in_float64(load_with({}, training__rounds=10, learning=FULL_BATCHES, **keys))
    expected = run_gradient_descent(get_parameters(make_perceptron()), slice(None), 10)
    assert run.summary["offloaded_bits"] > 0
    assert (get_parameters(training.get_evaluated_module()) - expected).abs().max() < 1e-10


def test_cloud_averages_the_servers_by_their_samples(train_in_float64):
    scenario = load_with({}, training__rounds=5, cloud__interval=3, learning=FULL_BATCHES, **THREE_SERVERS)
    run, training = train_in_float64(scenario)
    groups = [range(4), (4, 5), (6,)]
    server_samples = [np.concatenate([*map(training.federation.get_client_samples, group)]) for group in groups]
    expected = get_parameters(make_perceptron())
    for step_count in (3, 2):
        expected = sum(len(each) / 600 * run_gradient_descent(expected, each, step_count) for each in server_samples)
    assert (get_parameters(training.get_evaluated_module()) - expected).abs().max() < 1e-10
    assert run.history["rounds"].tolist() == [0, 3, 5]
    assert run.history["time_s"].iloc[-1] == run.summary["total_time_s"]


def test_cloud_keeps_its_interval_beyond_the_horizon_of_the_bound():
    learning = {"data": "synthetic", "target_accuracy": 1, "evaluation_interval": 4}
    keys = {"training__rounds": 14, "training__target_loss": 10, "cloud__interval": 3}
    run = eafl_des.simulate(load_with({}, learning=learning, **keys, **THREE_SERVERS))
    assert (run.summary["status"], run.history["rounds"].tolist()) == ("stopped", [0, 6, 9, 12, 14])
    assert run.summary["check"] != "failed"
    assert eafl_des.replay(run).summary == run.summary
    assert eafl_des.validate(run).passed
    pd.testing.assert_frame_equal(eafl_des.learn(run).history, run.history, check_exact=True)
    with pytest.raises(eafl_des.InputError, match="replay RUN --set"):
        eafl_des.learn(eafl_des.replay(run, {"cloud.slot": 0, "learning": dict.fromkeys(learning)}))


def test_learn_gives_the_history_of_a_run_with_handovers():
    keys = {"training__rounds": 40, "plan__replan": True, "cloud__interval": 3, "learning__data": "synthetic"}
    run = eafl_des.simulate(load_with("roadside", **keys))
    assert run.summary["handovers"] > 0
    pd.testing.assert_frame_equal(eafl_des.learn(run).history, run.history, check_exact=True)


def test_policy_sees_the_losses_behind_the_history():
    mean_losses = []

    def select_all(situation):
        losses = situation.compute_losses([0, 1])
        mean_losses.append(np.average(losses.mean, weights=losses.sample_counts))
        return [0, 1]

    run = eafl_des.simulate(load_pair(learning__data="synthetic"), selection=select_all)
    assert mean_losses == pytest.approx(run.history["loss"][:3], rel=1e-6)


def test_report_and_plots_start_no_training(monkeypatch):
    run = eafl_des.simulate(load_pair(learning={"data": "synthetic", "target_accuracy": 0.6}))
    disable_training(monkeypatch)
    run.save("run")
    assert Path("run/learning.png").exists()


@pytest.mark.parametrize("data", ["data/d.npz", "data/idx"])
def test_data_files_are_inputs_of_the_scenario(data):
    Path("data").mkdir()
    np.savez("data/d.npz", **dict(zip(ARRAY_NAMES, make_images())))
    write_idx_files("data/idx")
    settings = ["--set", f"learning.data={data}", "--set", "learning.model=logistic", "--set", "training.rounds=3"]
    summary = run_cli_json("run", "four-clients", *settings, "--out", "run", "--no-plots")
    scenario = pickle.dumps(eafl_des.load("four-clients", {"learning.data": data, "learning.model": "logistic"}))
    shutil.rmtree("data")
    assert eafl_des.simulate(pickle.loads(scenario)).history["loss"][0] == eafl_des.open_run("run").history["loss"][0]
    assert run_cli_json("learn", "run", "--no-plots")["final_loss"] == summary["final_loss"]
    assert eafl_des.replay("run", {"learning.learning_rate": 0.2}).summary["final_loss"] != summary["final_loss"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["learning.target_accuracy=0.9"], "needs learning.data"),
        (["learning.data=missing.npz"], "learning.data: "),
        (["learning.data=synthetic(1)"], "two numbers"),
        (["learning.data=synthetic", "learning.target_accuracy=90"], "90%"),
        (["learning.data=synthetic", "learning.target_accuracy=1e-9", "clients.data=1e6"], "untrained model"),
        (["learning.data=synthetic", "scheme=coded"], "parity"),
    ],
)
def test_invalid_learning_table_is_rejected(settings, message):
    result = run_cli("run", "paper-static", *(f"--set={setting}" for setting in settings))
    assert (result.exit_code, message in " ".join(result.stderr.split())) == (2, True), result.output
