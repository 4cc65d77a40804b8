"""Several edge servers under a cloud."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eafl_des
from eafl_des.plots.report.sections import sum_client_time
from tests.golden.scenarios import make_scenario
from tests.support import get_events, load_pair, load_with, make_random_settings

TWO_SERVERS = {
    "servers": [{"id": "west", "position": [0, 0], "range": 60}, {"id": "east", "position": [100, 0], "range": 60}],
    "clients": {"data": 8, "cpu": 1, "uplink": 1},
    "server": {"cpu": 100},
    "training": {"cycles_per_bit": 1, "slot": 1, "rounds": 6},
    "cloud": {"slot": 0},
    "scheme": "fl",
}


def write_tracks(positions_by_id):
    """Each vehicle's x at each second."""
    rows = [(time, name, x, 0) for name, track in positions_by_id.items() for time, x in enumerate(track)]
    pd.DataFrame(rows, columns=["time", "id", "x", "y"]).to_csv("road.csv", index=False)
    return {"vehicles__file": Path("road.csv")}


@pytest.mark.parametrize("seed", range(100))
def test_one_server_under_a_cloud_without_delay_gives_the_same_timeline(seed, tmp_path):
    tables, functions = make_scenario(seed, tmp_path)
    keys = {"network": None, "rounds__buffer": None, "server__reconnect_timeout": seed % 3}
    flat = load_with(tables, scheme="fl" if tables["scheme"] == "fl" else "eafl", **keys)
    hierarchical = load_with(flat, servers=[{"id": "server"}], cloud__slot=0, cloud__interval=1 + seed % 5)
    expected, run = (eafl_des.simulate(scenario, **functions) for scenario in (flat, hierarchical))
    timeline = run.timeline.drop(columns="server").astype({"actor": str}).replace("server/aggregator", "aggregator")
    pd.testing.assert_frame_equal(timeline, expected.timeline.astype({"actor": str}), rtol=1e-12)
    assert run.summary["status"] == expected.summary["status"]
    for key in ("rounds", "total_time_s", "offload_time_s", "data_coverage"):
        assert run.summary[key] == pytest.approx(expected.summary[key], rel=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_simulation_equals_the_closed_form(seed):
    tables = make_random_settings(seed, 1)
    servers = [{"id": f"s{index}", "cpu": 1e9 * (1 + index), "position": [300 * index, 0]} for index in range(3)]
    cloud = {"interval": 1 + seed % 4, "latency": seed % 2}
    run = eafl_des.simulate(load_with(tables, servers=servers, cloud=cloud, rounds__sample=2 if seed % 3 else None))
    assert (run.summary["check"], eafl_des.validate(run).passed) == ("passed", True)


def test_models_travel_to_the_cloud_and_back():
    """With the model's transfers, A's round takes 2 + 5 + 2 + 1 s and B's 2 + 6 + 2 + 1 s."""
    keys = {"servers": [{"id": "a"}, {"id": "b"}], "clients__server": ["a", "b"], "training__model_size": 2e6}
    cloud = {"slot": 3, "capacity": 1e6, "latency": 0.5}
    run = eafl_des.simulate(load_pair(scheme="fl", cloud=cloud, training__rounds=1, **keys))
    assert get_events(run, "a/aggregator")[1:] == [("upload", 10, 12.5, "done"), ("download", 16.5, 19, "done")]
    assert get_events(run, "cloud") == [("aggregate", 13.5, 16.5, "done")]
    assert (run.summary["total_time_s"], run.rounds["held_up_by"][0]) == (19, "B")
    assert run.timeline.groupby("actor")["server"].first()[["A", "B", "cloud"]].tolist() == ["a", "b", "cloud"]


def test_time_limit_cuts_an_upload_to_the_cloud_with_the_bits_that_arrived():
    """Server a uploads 2 Mb from 10 to 12 s, and b from 11 to 13 s."""
    keys = {"servers": [{"id": "a"}, {"id": "b"}], "clients__server": ["a", "b"], "training__model_size": 2e6}
    scenario = load_pair(scheme="fl", cloud__capacity=1e6, training__rounds=1, stop__max_time=11.5, **keys)
    rows = eafl_des.simulate(scenario).timeline.query("outcome == 'cut'")
    assert rows[["actor", "activity", "start_s", "end_s", "bits", "delivered"]].to_numpy().tolist() == [
        ["a/aggregator", "upload", 10, 11.5, 1.5e6, False],
        ["b/aggregator", "upload", 11, 11.5, 0.5e6, False],
    ]


def test_jitter_follows_the_round_number_after_a_server_had_empty_rounds():
    keys = {"servers": [{"id": "a"}, {"id": "b"}], "clients__server": ["a", "b"], "training__rounds": 40}
    steady, interrupted = (
        eafl_des.simulate(load_pair(scheme="fl", clients__jitter=0.5, outages=outages, **keys))
        .timeline.query("actor == 'A' and outcome == 'done'")
        .set_index("round")
        .eval("end_s - start_s")
        for outages in ([], [{"client": "A", "start": 20, "end": 40}])
    )
    assert interrupted.index.diff().max() > 2
    assert interrupted.tolist() == pytest.approx(steady[interrupted.index].tolist())


def test_vehicle_finishes_with_its_server_and_is_then_handed_over():
    """It is nearer to east from 3 s, and leaves west's range at 14 s. Round 2 starts at 9 s."""
    run = eafl_des.simulate(load_with(TWO_SERVERS, **write_tracks({"v": [40] * 3 + [55] * 11 + [90] * 60})))
    rows = run.timeline.query("actor == 'v'")
    assert rows[["server", "start_s", "outcome"]].to_numpy().tolist()[:2] == [["west", 0, "done"], ["east", 9, "done"]]
    assert (run.summary["handovers"], run.summary["dropped_updates"]) == (1, 0)


def test_leaving_the_range_drops_the_update_and_offloaded_data_stays():
    keys = write_tracks({"v": [0] * 5 + [90] * 60})
    run = eafl_des.simulate(load_with(TWO_SERVERS, scheme="eafl", clients__offload=2, **keys))
    assert get_events(run, "v")[:3] == [("offload", 0, 2, "done"), ("train", 2, 5, "dropped"), ("train", 6, 12, "done")]
    assert not get_events(run, "east")


@pytest.mark.parametrize("seed", range(25))
def test_no_vehicle_works_for_two_servers_at_once_and_bits_are_conserved(seed):
    rng = np.random.default_rng(seed)
    tracks = {
        f"v{index}": 50 + 130 * np.sin(rng.uniform(0, 6) + np.arange(300) / rng.uniform(3, 20)) for index in range(6)
    }
    keys = write_tracks(tracks) | {"cloud__interval": 1 + seed % 4, "server__reconnect_timeout": 4 * (seed % 3)}
    radio = {"clients__uplink": None, "radio__bandwidth": 1, "radio__noise": 1e-8} if seed % 2 else {}
    scenario = load_with(
        TWO_SERVERS, scheme="eafl", server__cpu=4, plan__replan=True, clients__jitter=0.2, **keys, **radio
    )
    run = eafl_des.simulate(scenario)
    rows = run.timeline[run.timeline["actor"].isin(tracks)].sort_values(["actor", "start_s", "end_s"])
    for _, own in rows.groupby("actor", observed=True):
        assert (own["start_s"].to_numpy()[1:] >= own["end_s"].to_numpy()[:-1]).all()
        is_training = own["activity"] == "train"
        assert (own["bits"] + own["bits"].where(~is_training, 0).cumsum())[is_training].to_numpy() == pytest.approx(8)
    assert run.summary["handovers"] > 0
    assert run.rounds["data_coverage"].max() <= 1
    assert eafl_des.validate(run).passed
    run.save("run", plots=False)
    assert eafl_des.replay("run").timeline.equals(eafl_des.open_run("run").timeline)


def test_each_server_gets_its_own_policy_instance():
    servers_by_instance = {}

    class Selector:
        def select_clients(self, situation):
            return situation.online

        def observe_round(self, result):
            servers_by_instance.setdefault(self, set()).add((result.server, *result.participants))

    eafl_des.simulate(load_pair(servers=[{"id": "a"}, {"id": "b"}], clients__server=["b", "a"]), selection=Selector)
    assert sorted(servers_by_instance.values(), key=str) == [{("a", 1)}, {("b", 0)}]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rounds__buffer": 1}, "rounds.buffer is not supported"),
        ({"scheme": "coded"}, "'coded' is not supported"),
        ({"clients__server": "wst"}, "did you mean 'west'"),
        ({"clients__id": ["west"]}, "'west' names more than one"),
        ({"servers": [{"id": "a"}, {"id": "b"}]}, "no position"),
        ({"clients__x": 1}, "give them x and y"),
        ({"clients__latitude": 1, "clients__longitude": 1}, "both in degrees"),
        ({"servers": None, "cloud__interval": 2}, r"\[cloud\] needs"),
    ],
)
def test_unsupported_combination_is_refused_by_name(keys, message):
    with pytest.raises(eafl_des.InputError, match=message):
        load_with(TWO_SERVERS, **keys)


def test_client_out_of_every_range_is_named_in_a_note_and_counts_as_offline():
    run = eafl_des.simulate(load_with(TWO_SERVERS, clients__x=[1, 99, 500], clients__y=0))
    [note] = run.summary["notes"]
    assert note.startswith("No server is in range of 1 of 3 clients.")
    # Six rounds of 8 s of training and a slot of 1 s.
    assert [row.amount for row in sum_client_time(run)] == [2 * 6 * 8, 0, 2 * 6, 6 * 9]
    assert "for each server" in eafl_des.validate(run).terms[0].remark
