"""How time and memory grow with the size of a run."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import eafl_des
from benchmarks.measurement import Row, measure_best_times, measure_command

_LARGE_POPULATION = {"clients__count": 10_000, "clients__jitter": 0.1}


def _write_trace(path, client_count, window_count, duration=6 * 86400):
    edges = np.sort(np.random.default_rng(0).uniform(0, duration, (client_count, 2 * window_count))).round(1)
    clients = np.repeat(np.arange(client_count), window_count)
    table = pd.DataFrame({"client": clients, "start": edges[:, ::2].ravel(), "end": edges[:, 1::2].ravel()})
    table.to_csv(path, index=False)
    return path


def _compare_tenfold(quantity, small, large):
    detail = f"{small.seconds:.1f} s to {large.seconds:.1f} s"
    yield Row(f"ten times the {quantity}: time", "≤ 15 ×", large.seconds / small.seconds, detail)
    detail = f"{small.peak_megabytes:.0f} MB to {large.peak_megabytes:,.0f} MB"
    yield Row(f"ten times the {quantity}: memory", "≤ 12 ×", large.peak_megabytes / small.peak_megabytes, detail)


def measure_client_growth():
    usages = (measure_command("run", "stragglers", clients__count=count) for count in (10_000, 100_000))
    yield from _compare_tenfold("clients (to 100,000)", *usages)


def measure_round_growth():
    usages = (measure_command("run", "random-churn", training__rounds=count) for count in (5000, 50_000))
    yield from _compare_tenfold("rounds (to 50,000)", *usages)


def measure_trace_growth():
    with tempfile.TemporaryDirectory() as directory:
        paths = [_write_trace(Path(directory, f"{count}.csv"), 2000, count, count * 50_000) for count in (150, 1500)]
        usages = (measure_command("run", "paper-static", clients__count=2000, availability__file=p) for p in paths)
        yield from _compare_tenfold("trace rows (to 3 million)", *usages)


def _write_log(path, round_count, client_count=1000):
    rounds = np.arange(round_count).repeat(client_count)
    ends = 100 * rounds + np.random.default_rng(0).uniform(10, 90, len(rounds)).round(3)
    clients = np.tile(np.arange(client_count), round_count)
    table = {"client": clients, "round": rounds + 1, "activity": "train", "start": 100 * rounds, "end": ends}
    pd.DataFrame(table).to_csv(path, index=False)
    return path


def measure_log_growth():
    with tempfile.TemporaryDirectory() as directory:
        paths = [_write_log(Path(directory, f"{count}.csv"), count) for count in (100, 1000)]
        usages = (measure_command("import", path, "--no-plots") for path in paths)
        yield from _compare_tenfold("rows of an imported log (to 1 million)", *usages)


def measure_sampling():
    round_times, round_count = [], 2000
    with tempfile.TemporaryDirectory() as directory:
        for client_count in (1000, 100_000):
            path = _write_trace(Path(directory, f"{client_count}.csv"), client_count, 10)
            tables = {"availability": {"file": path, "start": "3 d", "repeat": True}, "rounds": {"sample": 100}}
            scenario = eafl_des.load(tables, {"clients.jitter": 0.1, "training.rounds": round_count})
            simulate = partial(eafl_des.simulate, scenario, eafl_des.plan(scenario))
            round_times.append(measure_best_times(simulate, repeat_count=3).item() / round_count)
    small, large = round_times
    yield Row("a round of 100 among 100,000, against 1,000", "≤ 3 ×", large / small, f"{large * 1e6:,.0f} µs")


def measure_backhaul_growth():
    links = [{"a": f"ap{index}", "b": "hub", "capacity": "200 Mb/s", "latency": index / 1000} for index in range(10)]
    tables = {
        "network": {"server": "edge", "links": [*links, {"a": "hub", "b": "edge", "capacity": "1 Gb/s"}]},
        "clients": {"uplink": {"lognormal": ["1 Mb/s", 1]}, "jitter": 0.1},
        "training": {"rounds": 2, "model_size": "40 Mb"},
    }
    scenarios = [eafl_des.load(tables, {"clients.count": count}) for count in (1000, 10_000)]
    small, large = measure_best_times(*(partial(eafl_des.simulate, each) for each in scenarios), repeat_count=2)
    yield Row("10,000 clients on a shared backhaul, against 1,000", "≤ 20 ×", large / small, f"{large:.1f} s")


def _compare_scenarios(work, small_scenario, large_scenario):
    functions = (partial(eafl_des.simulate, each) for each in (small_scenario, large_scenario))
    small, large = measure_best_times(*functions, repeat_count=3)
    return Row(work, "≤ 15 ×", large / small, f"{small:.2f} s to {large:.2f} s")


def measure_server_growth():
    scenarios = [
        eafl_des.load(
            {"servers": [{"id": f"s{index}", "position": [1000 * index, 0]} for index in range(count)]},
            {"clients.count": 100 * count, "clients.jitter": 0.1, "radio.noise": "-100 dBm", "training.rounds": 20},
        )
        for count in (10, 100)
    ]
    yield _compare_scenarios("ten times the servers and their clients (to 100 and 10,000)", *scenarios)


def measure_tdma_growth():
    scenarios = [
        eafl_des.load("shared-cell", {"clients.count": count, "clients.jitter": 0.1}) for count in (1000, 10_000)
    ]
    yield _compare_scenarios("ten times the clients on one TDMA band (to 10,000)", *scenarios)


def measure_timeline_memory():
    usage = measure_command("run", "paper-static", training__rounds=1000, **_LARGE_POPULATION)
    yield Row("10 million rows, saved and drawn: GB", "< 1.5", usage.peak_megabytes / 1000, f"{usage.seconds:.0f} s")


def measure_summary_memory():
    command = "run", "random-churn", "--summary-only", "--no-plots"
    small, large = (
        measure_command(*command, training__rounds=count, **_LARGE_POPULATION).peak_megabytes for count in (100, 1000)
    )
    yield Row("`--summary-only`, ten times the rounds: memory", "1 ×", large / small, f"{large:.0f} MB")
