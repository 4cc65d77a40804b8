import numpy as np
import pytest

import eafl_des
from eafl_des.model.errors import SolverError
from eafl_des.planning import replanning
from tests.support import get_events, load_with

# "fast" does not offload. "slow" takes 40 s per round; with half its data at the server, 20 s.
LATE_JOINER = {
    "outages": [{"client": "slow", "end": 15}],
    "clients": {"id": ["fast", "slow"], "data": [40, 40], "cpu": [4, 1], "uplink": [0.01, 4]},
    "server": {"cpu": 1},
    "training": {"cycles_per_bit": 1, "rounds": 6, "slot": 0},
    "plan": {"replan": True},
}


def test_client_that_joins_late_offloads_in_a_top_up():
    run = eafl_des.simulate(LATE_JOINER)
    assert get_events(run, "slow")[0] == ("offload", 20, pytest.approx(25), "done")
    assert run.summary["total_time_s"] == pytest.approx(2 * 10 + 5 + 4 * 20)
    assert run.summary["top_ups"] == 1
    assert run.summary["offload_time_s"] == pytest.approx(5)
    assert eafl_des.simulate(load_with(LATE_JOINER, plan__replan=False)).summary["total_time_s"] == 2 * 10 + 4 * 40


@pytest.mark.parametrize(("min_gain", "top_ups"), [(0.46, 1), (0.47, 0)])
def test_top_up_requires_the_minimum_gain(min_gain, top_ups):
    """85 s against 160 s is a gain of 46.9%."""
    assert eafl_des.simulate(load_with(LATE_JOINER, plan__replan_gain=min_gain)).summary["top_ups"] == top_ups


def test_replanning_ignores_future_outages():
    scenario = load_with(LATE_JOINER, outages=[*LATE_JOINER["outages"], {"client": "slow", "start": 26}])
    assert get_events(eafl_des.simulate(scenario), "slow")[0] == get_events(eafl_des.simulate(LATE_JOINER), "slow")[0]


def test_announced_departures_cause_no_top_up():
    run = eafl_des.simulate(load_with("paper-dynamic", plan__replan=True, plan__replan_gain=1e-6))
    assert run.summary["total_time_s"] == eafl_des.simulate("paper-dynamic").summary["total_time_s"]


def test_server_trains_on_data_of_vehicles_that_have_left():
    run = eafl_des.simulate("vehicles")
    last_round = run.timeline[(run.timeline["round"] == run.summary["rounds"]) & (run.timeline["activity"] == "train")]
    participant_bits = run.clients.set_index("id")["offloaded_bits"].reindex(last_round["actor"].astype(str)).sum()
    assert run.summary["status"] == "completed"
    assert last_round.set_index("actor")["bits"]["server"] > 2 * participant_bits


@pytest.mark.parametrize(("keep_data", "expected_bits"), [(True, 10), (False, 20)])
def test_replanning_counts_the_data_that_absent_clients_left_at_the_server(keep_data, expected_bits):
    """The first client sends 20 bits and leaves. If the server keeps them, 20 + L = 40 − L; otherwise L = 40 − L."""
    outages = [{"client": "fast", "start": 25}, {"client": "slow", "end": 15}]
    scenario = load_with(LATE_JOINER, outages=outages, clients__cpu=1, clients__uplink=4, server__keep_data=keep_data)
    assert eafl_des.simulate(scenario).clients["offloaded_bits"].tolist() == pytest.approx([20, expected_bits])


def make_replanning_settings(seed):
    """Return settings with churn and round values, among which tied and degenerate optima are frequent."""
    rng = np.random.default_rng(seed)

    def choose_value(*values):
        return values[rng.integers(len(values))]

    client_count = choose_value(1, 2, 3, 5, 8, 20, 50)
    clients = {"count": client_count, "data": choose_value(1e8, 4e8, {"uniform": [1e8, 1e9]})}
    if rng.random() < 0.4:
        clients["cpu"] = choose_value(1e9, {"lognormal": [1e9, 0.6]})
    if rng.random() < 0.4:
        clients["uplink"] = choose_value(1e6, 5e5, 2e7, {"lognormal": [5e6, 1]})
    if rng.random() < 0.3:
        clients["offline_after_round"] = [*rng.integers(1, 8, client_count - 1).tolist(), "never"]
    return {
        "seed": seed,
        "clients": clients,
        "radio": {"fading": choose_value("rayleigh", "none"), "bandwidth": choose_value(2e7, 1e5)},
        "power": {"budget": choose_value(1, 10), "split": choose_value("balanced", "balanced", "equal")},
        "server": {"cpu": choose_value(1e9, 1e10, 1e10), "keep_data": choose_value(False, True)},
        "training": {"rounds": choose_value(2, 4, 8)},
        "rounds": {"sample": (client_count + 1) // 2} if rng.random() < 0.25 else {},
        "availability": {"mean_online": choose_value(600, 3000), "mean_offline": choose_value(100, 600)},
        "stop": {"max_empty_rounds": 20},
        "plan": {"replan": True, "method": choose_value("exact", "exact", "taylor")},
    }


@pytest.fixture
def fail_on_solver_error(monkeypatch):
    """The engine survives a SolverError in replanning, so turn it into a test failure."""
    optimize_offloading = replanning.optimize_offloading

    def optimize_or_fail(*arguments, **options):
        try:
            return optimize_offloading(*arguments, **options)
        except SolverError as error:
            pytest.fail(str(error))

    monkeypatch.setattr(replanning, "optimize_offloading", optimize_or_fail)


@pytest.mark.usefixtures("fail_on_solver_error")
@pytest.mark.parametrize("seed", [*range(30), 72, 136, 251, 377])  # the last four have a singular Newton matrix
def test_replanning_converges_on_random_scenarios(seed):
    run = eafl_des.simulate(make_replanning_settings(seed))
    assert run.summary["plan_gap"] <= 1e-9


@pytest.mark.usefixtures("fail_on_solver_error")
def test_replanning_converges_where_most_clients_are_exactly_at_the_threshold():
    """With equal data sizes, each plan leaves all senders at the threshold of the next one."""
    availability = {"mean_online": "3 h", "mean_offline": "10 min"}
    settings = {"seed": 12, "clients": {"data": "100 Mb"}, "power": {"budget": 1}, "availability": availability}
    scenario = load_with(settings, plan__replan=True, plan__replan_gain=0.001, stop__max_time="3 h")
    assert eafl_des.simulate(scenario).summary["top_ups"] > 0
