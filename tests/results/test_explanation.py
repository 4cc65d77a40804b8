"""Why each round ended when it did. In PAIR, A trains for 3 s, B for 5 s and the server for 2 s."""

import numpy as np
import pytest

import eafl_des
from eafl_des.results.deviation import compute_deviation, describe_deviation
from eafl_des.results.explanation import explain_rounds
from tests.support import load_with, simulate_pair

B_IS_OFFLINE = [{"client": "B", "start": 5, "end": 8}]
EQUAL_DATA = {"clients__offload": 0, "clients__data": 10e6}


@pytest.mark.parametrize(
    ("overrides", "ended_by", "cause", "saving", "parts"),
    [
        ({}, "B", "data", 2, {"data_s": 2, "cpu_s": 0}),
        (EQUAL_DATA | {"clients__cpu": [1e6, 2e6]}, "A", "cpu", 5, {"data_s": 0, "cpu_s": 5}),
        (EQUAL_DATA | {"training__model_size": 4e6, "clients__uplink": [4e6, 1e6]}, "B", "link", 6, {"link_s": 6}),
        ({"server__reconnect_timeout": 4, "outages": B_IS_OFFLINE}, "B", "outage", 5, {"outage_s": 3, "data_s": 2}),
        ({"server__reconnect_timeout": 2.5, "outages": B_IS_OFFLINE}, "B", "outage", 0.5, {"outage_s": 2.5}),
        ({"server__cpu": 1e6}, "server", "server", 1, {}),
        ({"server__cpu": 1e6, "rounds__quorum": 1}, "server", "server", 3, {}),
        ({"rounds__quorum": 1}, "A", "only_client", 1, {}),
        ({"rounds__deadline": 4, "clients__id": ["A", "deadline"]}, "deadline", "deadline", np.nan, {}),
        (EQUAL_DATA, "A", "tie", 0, {}),
        (
            {"clients__offload": [4e6, 4e6], "outages": [{"client": "B", "start": 1, "end": 2}]},
            *("B", "cut_offload", 2.5, {"unplanned_s": 1.5, "data_s": 1}),
        ),
    ],
)
def test_the_first_round_is_attributed(overrides, ended_by, cause, saving, parts):
    row = explain_rounds(simulate_pair(**overrides)).iloc[0]
    assert (row["ended_by"], row["cause"]) == (ended_by, cause)
    assert row[["saving_s", *parts]].tolist() == pytest.approx([saving, *parts.values()], nan_ok=True)


def test_a_client_that_was_absent_at_planning_is_named():
    outages = [{"client": "c2", "start": 0, "end": 50}]
    run = eafl_des.simulate(load_with({}, clients__data=[1e8, 1e8], clients__cpu=1e8, outages=outages))
    row = explain_rounds(run).iloc[-1]
    assert (row["ended_by"], row["cause"], row["absent_clients"]) == ("c2", "absent", 1)
    assert "mainly because clients that were absent" in describe_deviation(run)


@pytest.mark.parametrize("overrides", [{}, {"clients__cpu": None}])
def test_jitter_is_the_training_time_beyond_that_of_a_run_without_it(overrides):
    overrides |= {"clients__capacitance": 1e-12, "training__rounds": 1}
    nominal = simulate_pair(**overrides).clients["train_s"]
    run = simulate_pair(clients__jitter=[30, 0], **overrides)
    row = explain_rounds(run).iloc[0]
    assert (row["ended_by"], row["cause"]) == ("A", "jitter")
    assert row["jitter_s"] == pytest.approx(run.clients["train_s"][0] - nominal[0])


@pytest.mark.parametrize("seed", range(8))
def test_the_saving_equals_a_simulation_in_which_the_client_takes_no_time(seed):
    rng = np.random.default_rng(seed)
    cpu, overrides = rng.uniform(1e6, 4e6, 6), {"seed": seed, "training__rounds": 1, "clients__jitter": 0.3}
    overrides |= {"clients__id": list("abcdef"), "clients__data": 1e7, "clients__offload": 1e5}
    overrides |= {"rounds__quorum": int(rng.integers(2, 6)) if seed % 2 else None}
    run = simulate_pair(clients__cpu=cpu.tolist(), **overrides)
    row = explain_rounds(run).iloc[0]
    cpu["abcdef".index(row["ended_by"])] = 1e20
    faster = simulate_pair(clients__cpu=cpu.tolist(), **overrides)
    assert row["saving_s"] == pytest.approx(run.summary["total_time_s"] - faster.summary["total_time_s"])


def test_another_server_limits_the_saving():
    servers = [{"id": "N", "position": [0, 0]}, {"id": "S", "position": [90, 0]}]
    row = explain_rounds(simulate_pair(servers=servers, clients__server=["S", "N"], clients__offload=0)).iloc[0]
    assert (row["ended_by"], row["cause"], row["saving_s"]) == ("B", "data", 1)


def test_measured_run_attributes_no_round_to_a_cpu(tmp_path):
    (tmp_path / "log.csv").write_text(
        "client,round,activity,start,end\na,1,train,0,4\nb,1,train,0,6\na,2,train,7,9\nb,2,train,12,15\n"
    )
    table = explain_rounds(eafl_des.import_timeline("log.csv"))
    assert table[["cause", "saving_s", "training_s", "delay_s"]].to_numpy().tolist() == [
        ["training", 2, 2, 0],
        ["delay", 6, 1, 5],
    ]


def test_the_intervals_of_a_buffered_run_add_up_to_its_time():
    run = simulate_pair(rounds__buffer=1)  # A delivers at 7 s and 10 s, and B at 9 s; each slot takes 1 s
    table = explain_rounds(run)
    assert table[["interval_s", "updates", "max_staleness"]].to_numpy().tolist() == [[4, 1, 0], [2, 1, 1], [1, 1, 2]]
    assert table["interval_s"].sum() + run.summary["offload_time_s"] == run.summary["total_time_s"]


def test_the_deviation_names_each_cause_with_its_seconds():
    run = simulate_pair(training__model_size=1e6, server__reconnect_timeout=4, outages=B_IS_OFFLINE)
    assert {name: seconds for name, seconds in compute_deviation(run).items() if seconds} == {"link": 6, "outage": 3}
    assert describe_deviation(run) == (
        "The run took 9 s more than the paper's formula says, mainly because the model had to be downloaded and "
        "uploaded (+6 s) and the server waited for clients to reconnect (+3 s)."
    )


@pytest.mark.parametrize("name", ["vehicles", "random-churn", "backhaul"])
def test_the_deviations_terms_add_up(name):
    summary = (run := eafl_des.simulate(name)).summary
    assert sum(compute_deviation(run).values()) == pytest.approx(summary["total_time_s"] - summary["formula_time_s"])
