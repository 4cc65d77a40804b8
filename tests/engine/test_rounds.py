"""Small scenarios with their exact event logs."""

import numpy as np
import pytest

import eafl_des
from tests.support import get_events, load_with, simulate_pair


def test_offload_then_rounds():
    run = simulate_pair(training__rounds=2)
    assert get_events(run, "A") == [("offload", 0, 4, "done"), ("train", 4, 7, "done"), ("train", 10, 13, "done")]
    assert get_events(run, "B") == [("offload", 0, 2, "done"), ("train", 4, 9, "done"), ("train", 10, 15, "done")]
    assert get_events(run, "server") == [("train", 4, 6, "done"), ("train", 10, 12, "done")]
    assert get_events(run, "aggregator") == [("aggregate", 9, 10, "done"), ("aggregate", 15, 16, "done")]
    assert run.rounds["held_up_by"].tolist() == ["B", "B"]
    assert run.timeline.groupby("round")["model_version"].max().tolist() == [0, 0, 1]


def test_energy_is_power_times_time():
    computing = 1e-18 * 2e6**2 * 3 * (3 + 5)
    assert simulate_pair().summary["energy_j"] == pytest.approx(0.2 * (4 + 2) + computing, rel=1e-12)
    paper = eafl_des.simulate(load_with("paper-static", scheme="fl")).summary
    assert paper["energy_j"] == pytest.approx(10 * (paper["total_time_s"] - 83 * 0.2))


def test_outage_during_a_slot_drops_no_update():
    run = simulate_pair(outages=[{"client": "B", "start": 9.2, "end": 9.8}])
    assert (run.summary["total_time_s"], run.summary["dropped_updates"]) == (22, 0)


def test_a_client_that_returns_in_mid_round_waits_for_the_next():
    run = simulate_pair(outages=[{"client": "A", "start": 5, "end": 6}])
    assert get_events(run, "A")[1:3] == [("train", 4, 5, "dropped"), ("train", 10, 13, "done")]
    assert run.summary["lost_work_s"] == 1
    assert run.rounds["data_coverage"].tolist() == pytest.approx([16 / 22, 1, 1])


def test_a_departure_at_the_deadline_comes_first():
    run = simulate_pair(outages=[{"client": "B", "start": 8 * (1 + 1e-12)}], rounds__deadline=4)
    assert get_events(run, "B")[1] == ("train", 4, 8, "dropped")


@pytest.mark.parametrize(("error", "outcome"), [(-1e-11, "done"), (1e-11, "done"), (-1e-8, "dropped")])
def test_rounding_error_neither_decides_a_tie_nor_shortens_work(error, outcome):
    run = simulate_pair(outages=[{"client": "B", "start": 9 * (1 + error)}])
    row = run.timeline.query("actor == 'B' and round == 1").iloc[0]
    assert (row["outcome"], row["end_s"] == 9) == (outcome, outcome == "done")


def test_all_updates_that_tie_for_a_quorum_count():
    run = eafl_des.simulate(load_with("paper-static", scheme="fl", rounds__quorum=10))
    assert run.summary["late_updates"] == 0
    assert "all clients finish together" in run.summary["notes"][0]


def test_a_client_without_data_counts_as_an_update_but_not_for_the_quorum():
    run = simulate_pair(clients__offload=[10e6, 2e6], server__cpu=1e9, rounds__quorum=1)
    assert run.rounds["updates"].tolist() == [2, 2, 2]
    assert run.rounds["duration_s"].tolist() == [6, 6, 6]


def test_model_transfers_around_training():
    run = simulate_pair(training__model_size=2e6, clients__downlink=4e6, outages=[{"client": "B", "start": 10}])
    assert get_events(run, "B")[1:] == [
        ("download", 4, 4.5, "done"),
        ("train", 4.5, 9.5, "done"),
        ("upload", 9.5, 10, "dropped"),
    ]
    rows = run.timeline.query("actor == 'B' and round == 1")
    assert rows["delivered"].tolist() == [False] * 3
    assert rows["bits"].tolist() == [2e6, 10e6, 0.5e6]
    assert (run.summary["dropped_updates"], run.summary["lost_work_s"]) == (1, 6)


def test_leaving_between_two_tasks_of_a_chain():
    run = simulate_pair(training__model_size=2e6, outages=[{"client": "B", "start": 6}])
    assert get_events(run, "B")[1:] == [("download", 4, 6, "done"), ("train", 6, 6, "dropped")]


def test_uploads_share_the_power_budget():
    """Each of two sends at P/2 = 3 W, so 1 + p·g = 4."""
    run = simulate_pair(
        scheme="fl",
        clients__uplink=None,
        clients__gain=1,
        power__budget=6,
        radio__bandwidth=1e6,
        training__model_size=4e6,
    )
    assert get_events(run, "A")[:3] == [("download", 0, 2, "done"), ("train", 2, 7, "done"), ("upload", 7, 9, "done")]


def test_coded_rounds_with_a_parity_that_was_cut():
    """A trains on all its 10 Mb. The server replaces c = 4.4 Mb of B's 12 Mb, as it is fast enough."""
    run = simulate_pair(scheme="coded", outages=[{"client": "A", "start": 1, "end": 2}])
    trained = run.timeline.query("round == 1 and activity == 'train'").set_index("actor")["bits"]
    assert trained.to_dict() == pytest.approx({"A": 10e6, "B": 7.6e6, "server": 4.4e6})


@pytest.mark.parametrize(
    ("max_time", "status", "rounds", "last"),
    [(3, "stopped", 0, "cut"), (9.5, "stopped", 0, "cut"), (10, "stopped", 1, "done"), (22, "completed", 3, "done")],
)
def test_max_time(max_time, status, rounds, last):
    run = simulate_pair(stop__max_time=max_time)
    assert (run.summary["status"], run.summary["rounds"], run.summary["total_time_s"]) == (status, rounds, max_time)
    assert run.timeline.sort_values("end_s")["outcome"].iloc[-1] == last


def test_max_time_stops_the_run_while_all_clients_are_offline():
    run = simulate_pair(outages=[{"client": name, "start": 10, "end": 99} for name in "AB"], stop__max_time=50)
    assert (run.summary["status"], run.summary["total_time_s"], run.timeline["end_s"].max()) == ("stopped", 50, 10)


def test_run_stalls_with_a_note_if_every_update_is_dropped():
    run = simulate_pair(availability__mean_online=0.05, availability__mean_offline=0.05, stop__max_empty_rounds=20)
    assert (run.summary["status"], run.summary["empty_rounds"]) == ("stalled", 20)
    assert "median time online is 0.03" in run.summary["notes"][0]


def test_run_stalls_if_no_client_is_ever_online():
    run = simulate_pair(outages=[{"client": "A"}, {"client": "B"}], clients__offload=None)
    assert (run.summary["status"], run.summary["total_time_s"], len(run.timeline)) == ("stalled", 0, 0)


@pytest.mark.parametrize(
    "keys",
    [
        {"rounds__deadline": 2.9},
        {"rounds__deadline": 4, "training__model_size": 1e6},
        {"clients__cpu": None, "rounds__deadline": 1e-3},
    ],
)
def test_infeasible_deadline_is_rejected(keys):
    with pytest.raises(eafl_des.InputError, match="no client can deliver"):
        simulate_pair(**keys)


def test_deadline_that_is_feasible_after_departures_is_accepted():
    keys = {"clients__cpu": None, "clients__offline_after_round": ["never", 1], "rounds__deadline": 0.003}
    assert simulate_pair(**keys).rounds["updates"].tolist() == [0, 1, 1, 1]


def test_the_mean_round_is_the_harmonic_number():
    """The largest of n exponentials has mean H_n and variance Σ 1/i²."""
    count, rounds, jitter = 20, 4000, 0.5
    clients = {"count": count, "data": 1, "cpu": 1, "jitter": jitter}
    run = eafl_des.simulate(
        {"scheme": "fl", "clients": clients, "training": {"cycles_per_bit": 1, "rounds": rounds, "slot": 0}}
    )
    ranks = np.arange(1, count + 1)
    error = jitter * np.sqrt((1 / ranks**2).sum() / rounds)
    assert run.rounds["duration_s"].mean() == pytest.approx(1 + jitter * (1 / ranks).sum(), abs=3 * error)
    assert run.rounds["duration_s"].sem() == pytest.approx(error, rel=0.1)


def test_samples_are_uniform_among_those_online():
    offline_clients = [{"client": f"c{number}"} for number in range(1, 101)]
    run = eafl_des.simulate(
        load_with(
            "paper-static",
            scheme="fl",
            clients__count=300,
            rounds__sample=10,
            training__rounds=2000,
            outages=offline_clients,
        )
    )
    selection_counts = run.clients["rounds"].to_numpy()
    assert (run.rounds["participants"] == 10).all()
    assert not selection_counts[:100].any()
    assert 140 < ((selection_counts[100:] - 100) ** 2 / 95).sum() < 260  # χ² with 199 degrees of freedom


def test_download_uses_no_transmit_energy():
    energy = simulate_pair(training__model_size=2e6, training__rounds=1).timeline.groupby("activity")["energy_j"].sum()
    assert energy[["download", "upload"]].tolist() == pytest.approx([0, 2 * 0.2 * 2])


def test_top_up_powers_follow_the_present_gains():
    """With the current gains, (33) makes both transfers end together. Earlier gains would not."""
    tables = {"clients": {"count": 3, "data": 1e6}, "radio": {"coherence_time": 1000}, "plan": {"replan": True}}
    scenario = load_with(tables, training__slot=1000, training__rounds=2, clients__offline_after_round=[1, 9, 9])
    run = eafl_des.simulate(scenario, offloading=lambda situation: 1e5 * (situation.round - 1))
    first, second = run.timeline.query("activity == 'offload'").eval("end_s - start_s")
    assert first == pytest.approx(second, rel=1e-6)
