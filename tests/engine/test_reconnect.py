"""Jobs that pause while their client is offline. Without outages, A trains from 4 to 7 s and B from 4 to 9 s."""

from pathlib import Path

import numpy as np
import pytest

import eafl_des
from tests.golden.scenarios import make_scenario
from tests.support import get_events, simulate_pair


def simulate_outages(*intervals, client="B", timeout=3, **keys):
    outages = [{"client": client, "start": start, "end": end} for start, end in intervals]
    return simulate_pair(outages=outages, server__reconnect_timeout=timeout, **({"training__rounds": 1} | keys))


def test_training_resumes_with_its_remaining_work():
    run = simulate_outages((5, 7), (8, 11), clients__capacitance=1e-12)
    assert get_events(run, "B")[1:] == [("train", 4, 5, "paused"), ("train", 7, 8, "paused"), ("train", 11, 14, "done")]
    client = run.clients.set_index("id").loc["B"]
    assert client[["rounds", "train_s", "lost_s"]].tolist() == [1, 5, 0]
    assert client["energy_j"] == pytest.approx(0.2 * 2 + 4 * 5)
    assert run.rounds[["participants", "updates", "data_coverage"]].to_numpy().tolist() == [[2, 2, 1]]


def test_server_waits_until_the_timeout_expires():
    run = simulate_outages((5, 6), (7, 99), timeout=4)
    assert get_events(run, "B")[1:] == [("train", 4, 5, "paused"), ("train", 6, 7, "dropped")]
    assert get_events(run, "aggregator") == [("aggregate", 11, 12, "done")]
    assert (run.summary["dropped_updates"], run.summary["lost_work_s"], run.rounds["held_up_by"][0]) == (1, 2, "B")


@pytest.mark.parametrize(
    ("keys", "outcome", "last_actor"),
    [
        ({"rounds__deadline": 3.5}, "late", "deadline"),
        ({"rounds__deadline": 4}, "dropped", "B"),  # the timeout expires in the same instant, and comes first
        ({"rounds__quorum": 1}, "late", "A"),
    ],
)
def test_round_closes_while_a_client_is_paused(keys, outcome, last_actor):
    run = simulate_outages((5, 99), **keys)
    assert (get_events(run, "B")[1:], run.rounds["held_up_by"][0]) == ([("train", 4, 5, outcome)], last_actor)


def test_time_limit_cuts_a_paused_job():
    run = simulate_outages((5, 99), stop__max_time=7.5)
    assert (get_events(run, "B")[-1], run.summary["total_time_s"]) == (("train", 4, 5, "cut"), 7.5)


def test_every_activity_pauses():
    run = simulate_outages((1, 2), (5, 6), (9, 10), (14, 15), training__model_size=2e6)
    rows = run.timeline.query("actor == 'B'")
    assert rows["outcome"].tolist() == ["paused", "done"] * 4
    assert rows["end_s"].tolist() == [1, 3, 5, 7, 9, 13, 14, 16]
    assert rows["bits"].tolist() == [1e6, 1e6, 1e6, 1e6, 10e6, 10e6, 1e6, 1e6]


def test_offload_phase_includes_the_wait_for_a_dropped_transfer():
    run = simulate_outages((1, 2), (3, 99), client="A")
    assert (run.summary["offload_time_s"], run.summary["dropped_offloads"]) == (6, 1)
    assert run.clients["offloaded_bits"].tolist() == [2e6, 2e6]


def test_buffered_update_keeps_its_model_version_across_a_pause():
    run = simulate_outages((5, 8), rounds__buffer=1, training__rounds=3, training__slot=0)
    rows = run.timeline.query("actor == 'B' and round == 3")
    assert rows[["start_s", "end_s", "model_version"]].to_numpy().tolist() == [[4, 5, 0], [8, 12, 0]]
    assert run.rounds["staleness"].tolist() == [0, 0, 2]


def test_announced_departure_is_not_waited_for():
    keys = {"rounds__buffer": 1, "training__rounds": 3, "clients__offline_after_round": ["never", 1]}
    assert get_events(simulate_outages((5, 9), timeout=50, **keys), "B")[1:] == [("train", 4, 5, "dropped")]


def test_paused_transfer_frees_its_share_and_waits_for_the_latency_once():
    """From 1 s each gets 0.5 Mb/s. A has the link alone from 2 to 4 s, and B needs 3 s more for its last 1.5 Mb."""
    links = [{"a": "ap", "b": "edge", "capacity": 1e6, "latency": 1}]
    run = simulate_outages((2, 4), network__server="edge", network__links=links)
    assert get_events(run, "B")[:2] == [("offload", 0, 2, "paused"), ("offload", 4, 7, "done")]
    assert get_events(run, "A")[0] == ("offload", 0, 7, "done")


def test_transfer_resumes_on_a_varying_link():
    """The trace carries 1 Mb/s in the first and the third second of every three."""
    Path("up.txt").write_text("0 9\n1 1\n2 0\n3 1\n")
    run = simulate_outages((0.5, 2.5), clients__uplink=None, uplinks__file="up.txt")
    assert get_events(run, "B")[:2] == [("offload", 0, 0.5, "paused"), ("offload", 2.5, 4, "done")]


@pytest.mark.parametrize("seed", range(100))
def test_segments_conserve_work_and_avoid_outages(seed, tmp_path):
    tables, functions = make_scenario(seed, tmp_path)
    run = eafl_des.simulate(eafl_des.load(tables, {"server.reconnect_timeout": 2 + seed % 9}), **functions)
    rows = run.timeline[run.timeline["actor"].isin(run.scenario.ids)]
    for outage in tables["outages"]:
        own = rows[rows["actor"] == outage["client"]]
        assert not ((own["start_s"] < outage["end"] - 1e-8) & (own["end_s"] > outage["start"] + 1e-8)).any()
    is_paused = (rows["outcome"] == "paused").to_numpy()
    jobs = rows.groupby(np.cumsum(~is_paused) - ~is_paused).agg(
        actors=("actor", "nunique"), activity=("activity", "last"), outcome=("outcome", "last"), bits=("bits", "sum")
    )
    assert (jobs["actors"] == 1).all()
    assert jobs.query("activity in ('download', 'upload') and outcome == 'done'")["bits"].to_numpy() == pytest.approx(1)
    assert run.summary["dropped_updates"] == len(jobs.query("activity != 'offload' and outcome == 'dropped'"))
