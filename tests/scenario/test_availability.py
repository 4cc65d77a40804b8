import json
import os
import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import gamma

import eafl_des
from eafl_des.scenario import windows
from eafl_des.scenario.availability import AvailabilityIndex
from tests.support import load_with, simulate_pair

FEDSCALE = {
    "7": {"active": [0, 50, 70], "inactive": [10, 50, 100], "finish_time": 100},
    "3": {"active": [5], "inactive": [6], "finish_time": 60},
}


def list_online_windows(scenario, until=200):
    client_indices, start, end = scenario.availability.list_windows(np.arange(len(scenario.ids)), until)
    return {
        name: list(zip(start[client_indices == k].tolist(), end[client_indices == k].tolist()))
        for k, name in enumerate(scenario.ids)
    }


def load_with_trace(name, content, clients=None, **keys):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return eafl_des.load({"availability": {"file": name, **keys}, "clients": clients})


def test_the_formats_agree():
    expected = {"a": [(0, 10), (20, 30)], "b": [(5, 30)]}
    assert (
        list_online_windows(load_with_trace("w.csv", "client,start,end\na,20,30\nb,5,12\na,0,10\nb,12,30\nb,6,7\n"))
        == expected
    )
    assert list_online_windows(load_with_trace("t.avt", "# two nodes\na\t2\t 0 10 20 30\nb 1 5 30\n")) == expected
    events = "time,client,event\n10,a,offline\n5,b,Online\n20,a,online\n21,a,online\n30,a,off\n30,b,0\n"
    assert list_online_windows(load_with_trace("e.csv", events)) == expected


def test_the_last_event_holds_and_the_summary_notes_it():
    run = eafl_des.simulate(load_with_trace("e.csv", "client,time,state\na,0,online\nb,0,online\nb,9,offline\n"))
    assert run.summary["status"] == "completed"
    assert "longer than its trace" in run.summary["notes"][0]


def test_an_exhausted_trace_stalls_the_run_with_a_note():
    run = eafl_des.simulate(load_with_trace("w.csv", "client,start,end\na,0,100\n"))
    assert run.summary["status"] == "stalled"
    assert "availability.repeat = true" in run.summary["notes"][1]


@pytest.mark.parametrize("protocol", [None, 0, 2, 3, 5])
def test_fedscale_repeats_with_each_clients_own_period(protocol):
    records = OrderedDict(
        (np.int64(key), record | {"finish_time": np.float64(record["finish_time"])}) for key, record in FEDSCALE.items()
    )
    content = json.dumps(FEDSCALE) if protocol is None else pickle.dumps(records, protocol)
    assert list_online_windows(load_with_trace("client_behave_trace", content)) == {
        "7": [(0, 10), (70, 110), (170, 210)],
        "3": [(5, 6), (65, 66), (125, 126), (185, 186)],
    }


def test_the_order_of_fedscales_keys_changes_nothing():
    for keys in (["10", "9", "2"], ["2", "10", "9"]):
        assert load_with_trace("t.json", json.dumps(dict.fromkeys(keys, FEDSCALE["7"]))).ids == ["2", "9", "10"]


class DirectoryCreator:
    def __reduce__(self):
        return os.mkdir, ("side_effect",)


@pytest.mark.parametrize(
    ("payload", "protocol", "name"),
    [(DirectoryCreator(), 5, "mkdir"), (np.arange(3), 4, "_reconstruct"), (np.arange(3), 5, "_frombuffer")],
)
def test_a_pickle_with_another_global_is_rejected_by_name(payload, protocol, name):
    with pytest.raises(eafl_des.InputError, match=name):
        load_with_trace("t.pkl", pickle.dumps({1: payload}, protocol))
    assert not Path("side_effect").exists()


@pytest.mark.parametrize("seed", range(30))
def test_combined_sources_match_brute_force(seed, monkeypatch):
    monkeypatch.setattr(windows, "MAX_FLAT_SEARCH_SIZE", 1000 * (seed % 2))
    rng = np.random.default_rng(seed)
    rows = [(f"c{k}", start, start + rng.integers(0, 15)) for k in (1, 2, 3) for start in rng.integers(0, 40, 4)]
    outages = [
        {"client": f"c{rng.integers(1, 4)}", "start": start, "end": start + rng.integers(0, 20)}
        for start in rng.integers(0, 150, 6).tolist()
    ]
    offset, repeat = int(rng.integers(0, 20)), bool(seed % 3)
    text = "client,start,end\n" + "".join(f"{name},{start},{end}\n" for name, start, end in rows)
    scenario = load_with(load_with_trace("w.csv", text, start=offset, repeat=repeat), outages=outages)
    period, actual = max(end for *_, end in rows) if repeat else np.inf, list_online_windows(scenario)
    for name in scenario.ids:
        for time in np.arange(0, 200, 0.5):
            is_listed = any(client == name and start <= (time + offset) % period < end for client, start, end in rows)
            in_outage = any(each["client"] == name and each["start"] <= time < each["end"] for each in outages)
            assert any(start <= time < end for start, end in actual[name]) == (is_listed and not in_outage)
        assert all(before[1] < after[0] for before, after in zip(actual[name], actual[name][1:]))


@pytest.mark.parametrize("shape", [1, 0.5, 2])
def test_the_on_off_process_is_stationary_with_weibull_durations(shape):
    keys = {"mean_online": 30, "mean_offline": 10, "online_shape": shape, "offline_shape": shape}
    scenario = eafl_des.load({"clients": {"count": 20_000}, "availability": keys})
    index = AvailabilityIndex(scenario.availability)
    assert [index.is_online(np.arange(20_000), time).mean() for time in (0, 3, 20, 200)] == pytest.approx(
        [0.75] * 4, abs=0.012
    )
    _, start, end = scenario.availability.list_windows(np.arange(1), 100_000)
    assert stats.kstest((end - start)[1:], stats.weibull_min(shape, scale=30 / gamma(1 + 1 / shape)).cdf).pvalue > 0.001


def test_intervals_do_not_depend_on_the_query_order():
    availability = eafl_des.load("random-churn").availability
    client_indices, start, end = availability.list_windows(np.arange(50), 5e6)
    index = AvailabilityIndex(availability)
    assert (
        index.is_online(np.arange(50), 4e6).nonzero()[0].tolist()
        == client_indices[(start <= 4e6) & (end > 4e6)].tolist()
    )
    assert np.isin(index.closes, end).all()


THREE_CLIENTS = "client,start,end\nx,0,1\ny,0,2\nz,0,3\n"


def test_row_to_client_mapping():
    assert list_online_windows(load_with_trace("t.csv", THREE_CLIENTS, {"count": 2})) == {"x": [(0, 1)], "y": [(0, 2)]}
    assert list_online_windows(load_with_trace("t.csv", THREE_CLIENTS, {"id": ["z", "x"]})) == {
        "z": [(0, 3)],
        "x": [(0, 1)],
    }
    assert list_online_windows(load_with_trace("t.csv", THREE_CLIENTS, {"id": ["z", "x"]}, match="order")) == {
        "z": [(0, 1)],
        "x": [(0, 2)],
    }
    assert sorted(list_online_windows(load_with_trace("t.csv", THREE_CLIENTS, match="random")).values()) == [
        [(0, 1)],
        [(0, 2)],
        [(0, 3)],
    ]
    assert list_online_windows(load_with_trace("t.csv", THREE_CLIENTS, {"count": 4}, reuse=True))["x#2"] == [(0, 1)]
    with pytest.raises(eafl_des.InputError, match=r"availability\.reuse = true"):
        load_with_trace("t.csv", THREE_CLIENTS, {"count": 4})
    with pytest.raises(eafl_des.InputError, match=r"no rows for 1 of the clients.*'w'"):
        load_with_trace("t.csv", THREE_CLIENTS, {"id": ["x", "w"]})


def test_the_summary_describes_the_trace():
    Path("t.csv").write_text("client,start,end\nA,0,100\nB,0,20\nB,10,50\n")
    summary = simulate_pair(availability__file="t.csv").summary
    assert [summary[f"trace_{key}"] for key in ("clients", "windows", "online_share", "used_share")] == [
        2,
        3,
        0.75,
        0.22,
    ]


def test_devices():
    """A sample takes 3 × 50 ms to train, so 1,000 samples take 150 s."""
    Path("d.json").write_text(json.dumps({"1": {"computation": 50.0, "communication": 2000}}))
    tables = {
        "scheme": "fl",
        "clients": {"count": 1, "data": 6272e3},
        "devices": {"file": "d.json", "sample_size": "6272 b"},
    }
    run = eafl_des.simulate(tables)
    assert (run.rounds["duration_s"][0], run.clients["uplink_bps"][0]) == (pytest.approx(150.2), 2e6)


def test_repeat_does_not_omit_a_client_that_joins_last():
    trace = "client,start,end\nA,0,100\nB,100,\n"
    with pytest.raises(eafl_des.InputError, match=r"'B' first comes online.*set availability\.period"):
        load_with_trace("t.csv", trace, repeat=True)
    assert list_online_windows(load_with_trace("t.csv", trace, repeat=True, period=150))["B"] == [(100, 150)]


def test_notes_on_a_traces_start_and_end():
    def get_notes(rows, **keys):
        return " ".join(
            eafl_des.simulate(load_with_trace("t.csv", f"client,start,end\n{rows}", **keys)).summary["notes"]
        )

    assert "No client is online for the first 28,800 s" in get_notes("A,08:00,20:00")
    assert get_notes("A,08:00,20:00", start="8 h").startswith("The plan is optimal only for a run without churn.")
    assert "ends before the start" in get_notes("A,300,", start=400)
    assert "The trace ends 300 s after" in get_notes("A,0,100\nA,300,300")
