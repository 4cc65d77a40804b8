import numpy as np
import pytest

import eafl_des
from tests.support import get_events, load_with, simulate_pair


def get_updates(run):
    rows = run.timeline.query("activity == 'train' and delivered and actor != 'server'").sort_values(["end_s", "actor"])
    return [(row.actor, row.end_s, row.round, row.model_version) for row in rows.itertuples()]


def test_updates_join_the_buffer_that_is_filling():
    run = simulate_pair(rounds__buffer=2, training__rounds=3, training__slot=0)
    assert get_updates(run) == [
        ("A", 7, 1, 0),
        ("B", 9, 1, 0),
        ("A", 10, 2, 0),
        ("A", 13, 2, 1),
        ("B", 14, 3, 1),
        ("A", 16, 3, 2),
    ]
    assert run.rounds["staleness"].tolist() == [0, 0.5, 0.5]
    assert run.rounds["data_coverage"].tolist() == pytest.approx([1, 12 / 22, 1])  # A counts once in round 2
    assert get_events(run, "B")[-1] == ("train", 14, 16, "cut")


def test_aggregations_queue():
    run = simulate_pair(rounds__buffer=2, training__rounds=4, training__slot=5)
    assert [start for _, start, _, _ in get_events(run, "aggregator")] == [9, 14, 19, 24]
    assert run.summary["total_time_s"] == 29


def test_a_client_starts_again_when_it_returns():
    run = simulate_pair(rounds__buffer=2, outages=[{"client": "B", "start": 6, "end": 8.5}])
    assert get_events(run, "B")[1:3] == [("train", 4, 6, "dropped"), ("train", 8.5, 13.5, "done")]


def test_an_announced_departure_follows_its_slot():
    run = simulate_pair(rounds__buffer=2, clients__offline_after_round=["never", 1])
    assert get_events(run, "B")[1:] == [("train", 4, 9, "done"), ("train", 9, 10, "dropped")]


def test_a_client_with_no_bits_does_not_train():
    run = simulate_pair(rounds__buffer=1, clients__offload=[10e6, 0])
    assert get_events(run, "A") == [("offload", 0, 10, "done")]
    assert not get_events(simulate_pair(rounds__buffer=1, scheme="fl"), "server")


def test_stalls_when_no_client_can_deliver():
    run = simulate_pair(rounds__buffer=2, outages=[{"client": name, "start": 11} for name in "AB"])
    assert (run.summary["status"], run.summary["rounds"], run.summary["total_time_s"]) == ("stalled", 1, 11)


def test_stalls_when_no_client_stays_long_enough():
    keys = {"availability__mean_online": 0.05, "availability__mean_offline": 0.05, "stop__max_empty_rounds": 30}
    assert simulate_pair(rounds__buffer=2, **keys).summary["status"] == "stalled"


def test_max_time():
    run = simulate_pair(rounds__buffer=2, stop__max_time=12)
    assert (run.summary["status"], run.summary["rounds"], run.timeline["end_s"].max()) == ("stopped", 1, 12)


def test_jitter_is_drawn_for_each_job():
    clients = {"count": 2, "data": 1, "cpu": 1, "jitter": 0.5}
    training = {"cycles_per_bit": 1, "rounds": 2000}
    run = eafl_des.simulate({"scheme": "fl", "clients": clients, "training": training, "rounds": {"buffer": 1}})
    rows = run.timeline.query("activity == 'train' and delivered")
    excess = rows["end_s"] - rows["start_s"] - 1
    assert (excess.mean(), excess.std()) == pytest.approx((0.5, 0.5), rel=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_concurrency_bounds_the_working_clients_and_every_client_gets_slots(seed):
    keys = {"seed": seed, "rounds__buffer": 3, "rounds__concurrency": 4, "training__rounds": 150}
    rows = eafl_des.simulate(load_with("stragglers", clients__count=12, scheme="fl", **keys)).timeline
    rows = rows[rows["activity"] == "train"]
    start_times, end_times = rows["start_s"].to_numpy(), rows["end_s"].to_numpy()
    working_counts = ((start_times <= start_times[:, None]) & (end_times > start_times[:, None])).sum(1)
    assert working_counts.max() == np.median(working_counts) == 4
    assert rows["actor"].nunique() == 12


def test_stale_update_is_discarded_and_counts_as_late():
    """B needs 5 s and A 3 s. B's first update is one aggregation old at 9 s, and its second two at 14 s."""
    run = simulate_pair(rounds__buffer=1, rounds__max_staleness=1, training__rounds=5, training__slot=0)
    assert get_events(run, "B")[1:3] == [("train", 4, 9, "done"), ("train", 9, 14, "late")]
    assert (run.summary["late_updates"], run.summary["total_time_s"], run.rounds["staleness"].max()) == (1, 16, 1)
