"""Training on the timeline of a finished run."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eafl_des
from eafl_des.api.learning import list_update_batches
from eafl_des.learning.data import ARRAY_NAMES
from eafl_des.learning.splits import split_samples
from eafl_des.model.learner import UpdateBatch
from eafl_des.model.training import TrainingOptions
from tests.learning.support import compute_gradient, get_parameters, make_images, make_network, make_perceptron, torch
from tests.support import load_pair, load_with, run_cli, run_cli_json, simulate_pair

# isort: split

from eafl_des.learning.federation import Federation


def list_trained_samples(run):
    """Return (actor, version, samples) of each round's updates, if A holds samples 0 to 9 and B 10 to 21."""
    client_samples = [np.arange(10), np.arange(10, 22)]
    federation = Federation(None, client_samples, run.scenario.clients.data, 1, TrainingOptions())
    return [
        [("ABS"[actor], version, samples.tolist()) for actor, version, samples in federation.list_updates(batch, 2)]
        for batch in list_update_batches(run)
    ]


@pytest.mark.parametrize("keep_data", [False, True])
def test_only_delivered_updates_are_trained(keep_data):
    run = simulate_pair(outages=[{"client": "B", "start": 5}], server__keep_data=keep_data)
    first, second, _ = list_trained_samples(run)
    assert first == [("A", 0, [4, 5, 6, 7, 8, 9]), ("S", 0, [0, 1, 2, 3, 10, 11])]
    assert second[1] == ("S", 1, [0, 1, 2, 3, 10, 11] if keep_data else [0, 1, 2, 3])


def test_later_offload_moves_samples_from_its_round_on():
    scenario = load_pair(plan__replan=True, outages=[{"client": "B", "end": 6}])
    rounds = list_trained_samples(eafl_des.simulate(scenario, offloading=lambda situation: situation.data / 2))
    assert [len(updates[-1][2]) for updates in rounds] == [5, 11, 11]


def test_each_server_keeps_the_samples_that_it_received():
    federation = Federation(None, [np.arange(10)], np.array([10.0]), 1, TrainingOptions())

    def list_samples(server_index, received_bits):
        first = np.zeros(1, int)
        batch = UpdateBatch(1, 1.0, 1, first, first, first, first, np.array([received_bits]), 0)
        return [update.samples.tolist() for update in federation.list_updates(batch, server_index)]

    assert list_samples(1, 3.0) == [[3, 4, 5, 6, 7, 8, 9], [0, 1, 2]]
    assert list_samples(2, 2.0) == [[5, 6, 7, 8, 9], [3, 4]]
    assert list_samples(1, 4.0) == [[6, 7, 8, 9], [0, 1, 2, 5]]


@pytest.mark.parametrize("seed", range(6))
def test_remark_1_eafl_is_centralized_gradient_descent(seed):
    scenario, arrays = load_with("paper-static", seed=seed, clients__count=7, training__rounds=12), make_images(1200)
    shares = np.random.default_rng(seed).uniform(-0.2, 1.2, 7).clip(0, 1)
    run = eafl_des.simulate(scenario, offloading=lambda situation: shares * situation.data)
    model, split = (make_network, make_perceptron)[seed % 2](), ("iid", "shards", "dirichlet")[seed % 3]
    training = eafl_des.learn(run, arrays, model, batch_size=0, learning_rate=0.3, split=split)
    expected = get_parameters(model)
    for _ in range(12):
        expected -= 0.3 * compute_gradient(model, expected, *arrays[:2])
    assert (get_parameters(training.model) - expected).abs().max() < 1e-10
    assert (get_parameters(model) - expected).abs().max() > 0.01


def test_buffered_updates_start_from_the_stale_model():
    """A delivers at 5 s and 10 s, B at 6 s: B's update is from version 0, and A's second from version 1."""
    run, (x, y, *_) = simulate_pair(scheme="fl", rounds__buffer=1, training__slot=0), make_images()
    samples_a, samples_b = split_samples(y, run.scenario.clients.data, "iid", 1, np.random.default_rng(0))
    versions = [get_parameters(make_network())]
    for samples, version in ((samples_a, 0), (samples_b, 0), (samples_a, 1)):
        gradient = compute_gradient(make_network(), versions[version], x[samples], y[samples])
        versions.append(versions[-1] - 0.5 * gradient)
    trained = eafl_des.learn(run, make_images(), make_network(), batch_size=0, learning_rate=0.5).model
    assert (get_parameters(trained) - versions[-1]).abs().max() < 1e-12


def test_learn_command_writes_a_history_that_fit_reads():
    np.savez("d.npz", **dict(zip(ARRAY_NAMES, make_images())))
    for epochs in (1, 3):
        simulate_pair(training__epochs=epochs, training__rounds=6).save(f"tau{epochs}", plots=False)
    assert run_cli_json("learn", "tau3", "--data", "d.npz", "--no-plots")["final_accuracy"] > 0.95
    summaries = run_cli_json("learn", "tau1", "tau3", "--data", "d.npz", "--model", "small", "--out", "out")
    history = pd.read_csv("out/history.csv").query("run == 'tau1'")
    assert history["time_s"].tolist() == [0, 10, 16, 22, 28, 34, 40]
    assert summaries["tau1"]["time_to_target_s"] == history.query("accuracy >= 0.9")["time_s"].min()
    assert Path("out/learning.png").exists()
    assert len(eafl_des.fit("out/history.csv").history) == 12
    assert run_cli("learn", "tau1", "--data", "d.npz", "--learning-rate", "1e30", "--no-plots").exit_code == 1


def test_keyboard_interrupt_keeps_finished_rounds():
    def interrupt_second_round(round_number):
        if round_number == 2:
            raise KeyboardInterrupt

    complete, interrupted = (
        eafl_des.learn(simulate_pair(), make_images(), "small", on_round) for on_round in (int, interrupt_second_round)
    )
    assert interrupted.summary["status"] == "interrupted"
    pd.testing.assert_frame_equal(interrupted.history, complete.history[:3])


def test_learn_leaves_the_module_and_the_global_generator_unchanged():
    model = make_network(torch.nn.Dropout())
    original, generator_state = copy.deepcopy(model), torch.get_rng_state()
    eafl_des.learn(simulate_pair(), make_images(), model)
    assert torch.equal(get_parameters(model), get_parameters(original))
    assert torch.equal(torch.get_rng_state(), generator_state)


def test_empty_rounds_do_not_change_a_fit():
    def compute_history(epochs, outages):
        run = simulate_pair(scheme="fl", training__epochs=epochs, training__rounds=4, outages=outages)
        return eafl_des.learn(run, make_images(), make_network(), batch_size=0, learning_rate=0.5).history

    outages = [{"client": name, "start": time, "end": time + 0.5} for name in "AB" for time in (1, 3, 5)]
    expected, actual = ([compute_history(epochs, each) for epochs in (1, 3)] for each in ([], outages))
    assert actual[0]["empty_rounds"].tolist() == [0, 1, 2, 3, 3, 3, 3, 3]
    assert eafl_des.fit(*actual).alpha == pytest.approx(eafl_des.fit(*expected).alpha, rel=1e-9)


def test_clients_without_samples_are_reported():
    run = simulate_pair(scheme="fl", clients__data=[1e3, 1e7], clients__offload=None)
    summary = eafl_des.learn(run, make_images(), "logistic").summary
    assert (summary["clients_without_samples"], summary["notes"][0][:14]) == (1, "1 of 2 clients")
    assert eafl_des.learn(simulate_pair(), make_images(), "logistic").summary["notes"] == []


@pytest.mark.parametrize(
    "option", [{"split": "shard"}, {"batch_size": 2.5}, {"learning_rate": np.nan}, {"target": 90}, {"device": "tpu9"}]
)
def test_invalid_option_is_named(option):
    with pytest.raises(eafl_des.InputError, match=f"{next(iter(option))} = "):
        eafl_des.learn(simulate_pair(), make_images(), "small", **option)


def test_existing_history_is_not_replaced():
    simulate_pair().save("run", plots=False)
    Path("history.csv").write_text("mine")
    assert "history.csv" in run_cli("learn", "run", "--data", "d.npz", "--out", ".").stderr
    assert Path("history.csv").read_text() == "mine"
