"""What must hold in every run, over random scenarios with every effect."""

import numpy as np
import pandas as pd
import pytest

import eafl_des
from tests.support import load_with, make_random_settings, make_random_sources

TOLERANCE = 1e-8


@pytest.mark.parametrize("seed", range(120))
def test_the_simulated_time_equals_the_prediction(seed):
    keys = {"scheme": ("eafl", "fl", "edge", "coded")[seed % 4], "rounds__sample": 2 if seed % 5 == 0 else None}
    run = eafl_des.simulate(
        load_with(make_random_settings(seed, 3), plan__method="taylor" if seed % 3 else "exact", **keys)
    )
    assert run.summary["total_time_s"] == pytest.approx(run.summary["predicted_time_s"], rel=1e-9)
    assert eafl_des.validate(run).passed


def make_scenario_tables(seed):
    """Times are small whole numbers in half of the scenarios, which produces many ties."""
    rng, draw_values, draw_optional = make_random_sources(seed)
    count, is_integral = int(rng.integers(2, 7)), seed % 2
    ids, data = [f"c{k}" for k in rng.permutation(count)], draw_values(4, 13, count)
    starts = draw_values(0, 80, 3 * count)
    outages = [
        {"client": ids[k % count], "start": start, "end": start + draw_values(1, 12)} for k, start in enumerate(starts)
    ]
    own = is_integral or rng.random() < 0.3
    clients = {
        "id": ids,
        "data": data,
        "offload": np.floor(data * rng.random(count)),
        "gain": draw_values(1, 4, count),
        "capacitance": draw_values(1, 3, count),
        "cpu": 2.0 ** rng.integers(0, 3, count) if own else None,
        "uplink": 2.0 ** rng.integers(0, 2, count) if own else None,
        "offline_after_round": [draw_optional(0.2, int(rng.integers(1, 8))) or "never" for _ in ids],
        "access_point": rng.choice(["left", "right"], count),
    }
    links = [
        {"a": a, "b": b, "capacity": draw_values(1, 4), "latency": draw_values(0, 2)}
        for a, b in (("left", "right"), ("right", "edge"))
    ]
    policy = draw_optional(0.25, {"buffer": int(rng.integers(1, 4))}) or {
        "quorum": draw_optional(0.3, 2),
        "deadline": draw_optional(0.3, draw_values(15, 20)),
    }
    return {
        "scheme": str(rng.choice(["eafl", "eafl", "eafl", "fl", "edge", "coded"])),
        "outages": outages,
        "clients": clients,
        "radio": {"bandwidth": 1},
        "server": {"cpu": 4, "keep_data": bool(rng.random() < 0.5)},
        "training": {"cycles_per_bit": 1, "rounds": 8, "slot": draw_values(0, 2), "model_size": draw_optional(0.3, 1)},
        "rounds": policy,
        "network": draw_optional(0.3, {"server": "edge", "links": links}),
        "stop": {"max_time": draw_optional(0.2, draw_values(1, 60)), "max_empty_rounds": 20},
    }


def compute_peak_power(rows):
    rows = rows[rows["end_s"] > rows["start_s"] + TOLERANCE]
    power = (rows["energy_j"] / (rows["end_s"] - rows["start_s"])).to_numpy()
    moments = rows["start_s"].to_numpy()[:, None] + TOLERANCE
    return (((rows["start_s"].to_numpy() <= moments) & (rows["end_s"].to_numpy() > moments)) @ power).max(initial=0)


@pytest.mark.parametrize("seed", range(200))
def test_invariants(seed):
    tables = make_scenario_tables(seed)
    replans = tables["scheme"] == "eafl" and "buffer" not in tables["rounds"] and seed % 3 == 0
    run = eafl_des.simulate(load_with(tables, plan__replan=replans, clients__jitter=0.3 * (seed % 4 == 0)))
    timeline, clients = run.timeline, run.clients.set_index("id")
    for outage in tables["outages"]:  # no client works while offline
        own = timeline[timeline["actor"] == outage["client"]]
        assert not ((own["start_s"] < outage["end"] - TOLERANCE) & (own["end_s"] > outage["start"] + TOLERANCE)).any()
    for _, own in timeline.sort_values(["start_s", "end_s"]).groupby(
        "actor", observed=True
    ):  # a client has one activity at a time
        assert (own["start_s"].to_numpy()[1:] >= own["end_s"].to_numpy()[:-1]).all()
    assert (timeline["end_s"] >= timeline["start_s"]).all()

    offloads, trained = (timeline[timeline["activity"] == name] for name in ("offload", "train"))
    assert offloads["bits"].sum() == pytest.approx(run.summary["offloaded_bits"])
    if tables["scheme"] != "coded":  # every bit is with its client or with the server
        for row in trained[trained["actor"] != "server"].itertuples():
            sent = offloads[(offloads["actor"] == row.actor) & (offloads["end_s"] <= row.start_s)]["bits"].sum()
            assert row.bits + sent == pytest.approx(clients["data_bits"][row.actor])
        assert (trained[trained["actor"] == "server"]["bits"] <= offloads["bits"].sum() + TOLERANCE).all()
    assert run.rounds["data_coverage"].between(0, 1 + TOLERANCE).all()
    if tables["clients"]["cpu"] is None:
        assert compute_peak_power(trained) <= 10 * (1 + TOLERANCE)
        assert compute_peak_power(timeline[timeline["activity"].isin(["offload", "upload"])]) <= 10 * (1 + TOLERANCE)
    assert run.summary["lost_work_s"] >= 0
    assert eafl_des.validate(run).passed


@pytest.mark.parametrize("seed", range(120))
def test_the_order_of_the_clients_changes_nothing(seed):
    tables = make_scenario_tables(seed)
    backwards = {key: None if column is None else column[::-1] for key, column in tables["clients"].items()}
    runs = [eafl_des.simulate(each) for each in (tables, tables | {"clients": backwards})]
    first, second = (
        run.timeline.astype({"actor": str}).sort_values(["actor", "round", "activity", "start_s"], ignore_index=True)
        for run in runs
    )
    pd.testing.assert_frame_equal(first, second, rtol=1e-9, atol=1e-9)
    pd.testing.assert_frame_equal(runs[0].rounds, runs[1].rounds, rtol=1e-9, atol=1e-9)


def compute_rounds_by_loop(tables):
    """Synchronous rounds with clients' own CPUs and uplinks, as a plain loop: the rounds' ends and updates."""
    clients, policy, keep = tables["clients"], tables["rounds"], tables["server"]["keep_data"]
    all_clients = range(len(clients["id"]))
    outage_intervals = [
        [(o["start"], o["end"]) for o in tables["outages"] if o["client"] == name] for name in clients["id"]
    ]
    last = [np.inf if each == "never" else each for each in clients["offline_after_round"]]

    def find_online_clients(time, number):
        for start_time in sorted({time, *(end for spans in outage_intervals for _, end in spans if end > time)}):
            if online := [
                k
                for k in all_clients
                if last[k] >= number and not any(a <= start_time < b for a, b in outage_intervals[k])
            ]:
                return start_time, {
                    k: min((a for a, _ in outage_intervals[k] if a > start_time), default=np.inf) for k in online
                }
        return time, {}

    now, online = find_online_clients(0, 1)
    sent = [
        min(clients["offload"][k], (online[k] - now) * clients["uplink"][k]) if k in online else 0 for k in all_clients
    ]
    now += max(sent[k] / clients["uplink"][k] for k in all_clients)
    rounds = []
    while sum(updates > 0 for _, updates in rounds) < 8:
        now, offline_times = find_online_clients(now, len(rounds) + 1)
        if not offline_times:
            break
        finish = {k: now + (clients["data"][k] - sent[k]) / clients["cpu"][k] for k in offline_times}
        stop = {k: min(offline_times[k], now + (policy["deadline"] or np.inf)) for k in offline_times}
        arrivals = sorted(finish[k] for k in offline_times if finish[k] <= stop[k])
        close = max(min(finish[k], stop[k]) for k in offline_times)
        if policy["quorum"] and len(arrivals) >= policy["quorum"]:
            close = arrivals[policy["quorum"] - 1]
        close = max(close, now + sum(sent[k] for k in (all_clients if keep else offline_times)) / 4)
        now = close + tables["training"]["slot"]
        rounds.append((now, sum(arrival <= close for arrival in arrivals)))
    return rounds


def test_rounds_agree_with_a_reference_loop():
    compared = 0
    for seed in range(400):
        tables = make_scenario_tables(seed) | {"scheme": "eafl", "network": None, "stop": None}
        tables["training"]["model_size"] = None
        if tables["clients"]["cpu"] is not None and "buffer" not in tables["rounds"]:
            deadline = tables["rounds"]["deadline"] and max(
                min((tables["clients"]["data"]) / tables["clients"]["cpu"]), 4
            )
            tables["rounds"]["deadline"] = deadline
            tables["clients"]["offline_after_round"] = (
                ["never"] * len(tables["clients"]["id"]) if deadline else tables["clients"]["offline_after_round"]
            )
            measured = eafl_des.simulate(tables).rounds[["end_s", "updates"]].to_numpy()
            assert measured == pytest.approx(np.reshape(compute_rounds_by_loop(tables), (-1, 2)), rel=1e-9), seed
            compared += 1
    assert compared > 150


@pytest.mark.parametrize("seed", range(10))
def test_coverage_is_exactly_1_when_nothing_is_lost(seed):
    run = eafl_des.simulate(eafl_des.load({"seed": seed, "training": {"rounds": 7}}))
    assert run.summary["data_coverage"] == run.rounds["data_coverage"].min() == run.rounds["data_coverage"].max() == 1


@pytest.mark.parametrize("seed", range(100))
def test_held_up_rounds_counts_only_finished_rounds(seed, monkeypatch):
    monkeypatch.setattr("eafl_des.engine.recorder.BLOCK_ROW_COUNT", 5)
    run = eafl_des.simulate(make_scenario_tables(seed))
    by_clients = ~run.rounds["held_up_by"].isin(["server", "deadline"])
    alone = by_clients & (run.rounds["tied_with"] == 0)
    assert alone.sum() - 1e-9 <= run.clients["held_up_rounds"].sum() <= by_clients.sum() + 1e-9
