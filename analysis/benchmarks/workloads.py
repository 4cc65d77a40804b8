"""One workload for each feature. As a script, it runs in an interpreter that has any release of eafl-des.

Usage: workloads.py NAME MAHIMAHI_TRACE. It prints the CPU time in s and a result of the workload.
"""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import eafl_des

TRACE_KEY = "uplinks.file"
_OWN_CPUS = {"clients.cpu": {"lognormal": ["1 GHz", 0.6]}, "clients.jitter": 0.2}
_CHURN = {"availability.mean_online": "3 h", "availability.mean_offline": "30 min"}
_MODEL = {"training.model_size": "40 Mb"}
_FADING = {"radio.coherence_time": 0.01}
_MAHIMAHI = {TRACE_KEY: None, "uplinks.stagger": True}


def _make_star_network(access_point_count):
    links = [{"a": f"ap{i}", "b": "hub", "capacity": "100 Mb/s", "latency": "2 ms"} for i in range(access_point_count)]
    return {"network.server": "edge", "network.links": [*links, {"a": "hub", "b": "edge", "capacity": "1 Gb/s"}]}


def _select_first_tenth(situation):
    online_indices = situation.online.nonzero()[0]
    return online_indices[: max(1, len(online_indices) // 10)]


def _prepare_simulation(overrides, selection=None):
    scenario = eafl_des.load({}, _OWN_CPUS | overrides)
    return lambda: eafl_des.simulate(scenario, selection=selection).summary["total_time_s"]


def _prepare_selection(overrides):
    return _prepare_simulation(overrides, _select_first_tenth)


def _prepare_plan(overrides):
    scenario = eafl_des.load({}, overrides)
    return lambda: float(eafl_des.plan(scenario).bits.sum())


def _prepare_sweep(overrides):
    study = {"scenario": "paper-static", "draws": 300, "evaluate": "simulate", "set": overrides}
    return lambda: float(eafl_des.sweep(study, workers=1).draws["total_time_s"].mean())


class Workload(NamedTuple):
    target_speedup: float
    client_count: int
    round_count: int
    overrides: dict
    prepare: Callable = _prepare_simulation  # from overrides to the timed function, which returns a result


WORKLOADS = {
    "buffer": Workload(5, 5000, 20, {"rounds.buffer": 1000}),
    "buffer-churn-model": Workload(5, 3000, 20, {"rounds.buffer": 600} | _CHURN | _MODEL),
    "selection-fading": Workload(20, 5000, 20, {"radio.coherence_time": 1} | _CHURN, _prepare_selection),
    "replan-sample": Workload(5, 10_000, 50, {"plan.replan": True, "rounds.sample": 10} | _CHURN),
    "model-fading": Workload(5, 1000, 5, _FADING | _MODEL),
    "model-mahimahi": Workload(10, 500, 5, _MAHIMAHI | _MODEL),
    "network": Workload(3, 3000, 3, _make_star_network(300) | _MODEL),
    "network-fading": Workload(10, 100, 1, _make_star_network(2) | _FADING | _MODEL),
    "network-mahimahi": Workload(30, 10, 1, _make_star_network(2) | _MAHIMAHI | _MODEL),
    "departure-groups": Workload(10, 400, 400, {"clients.offline_after_round": list(range(1, 401))}, _prepare_plan),
    "sweep-by-simulation": Workload(1.5, 50, 20, {}, _prepare_sweep),
}


def run_workload(name, trace_path):
    """Return the CPU time in s and the result of one workload."""
    eafl_des.simulate("four-clients")  # completes the lazy imports
    workload = WORKLOADS[name]
    overrides = {"clients.count": workload.client_count, "training.rounds": workload.round_count} | workload.overrides
    function = workload.prepare(overrides | ({TRACE_KEY: trace_path} if TRACE_KEY in overrides else {}))
    start_time = time.process_time()
    result = function()
    return time.process_time() - start_time, result


if __name__ == "__main__":
    print(*run_workload(*sys.argv[1:]))
