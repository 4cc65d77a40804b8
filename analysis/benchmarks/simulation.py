"""The engine against hand-written SimPy."""

from functools import partial
from itertools import product

import numpy as np

import eafl_des
from benchmarks.baselines import run_bare_simpy, run_usual_simpy
from benchmarks.measurement import Row, measure_best_times

CLIENT_ROUND_COUNT = 100_000


def _draw_outages(overrides, client_count):
    """Return one-second outages that drop about a tenth of the updates. With more clients, more hit an idle one."""
    rng, end_time = np.random.default_rng(0), eafl_des.simulate(eafl_des.load({}, overrides)).summary["total_time_s"]
    outage_count = int(CLIENT_ROUND_COUNT // 10 * (1.1 + 0.075 * np.log(client_count)))
    clients, start_times = rng.integers(1, client_count + 1, outage_count), rng.uniform(0, end_time, outage_count)
    return [{"client": f"c{client}", "start": time, "end": time + 1} for client, time in zip(clients, start_times)]


def measure_simulation():
    for has_churn, client_count in product((False, True), (50, 1000, 10_000)):
        round_count = CLIENT_ROUND_COUNT // client_count
        overrides = {"clients.count": client_count, "clients.jitter": 0.1, "training.rounds": round_count}
        if has_churn:
            overrides["outages"] = _draw_outages(overrides, client_count)
        scenario = eafl_des.load({}, overrides)
        simulate = partial(eafl_des.simulate, scenario, eafl_des.plan(scenario))
        seconds, usual_seconds, bare_seconds = measure_best_times(
            simulate, *(partial(run, client_count, round_count) for run in (run_usual_simpy, run_bare_simpy))
        )
        dropped_share = simulate().summary["dropped_updates"] / CLIENT_ROUND_COUNT
        yield Row(
            f"`simulate`, {client_count:,} clients" + f", {dropped_share:.0%} dropped" * has_churn,
            f"≥ {2.5 if has_churn else 3} × usual SimPy",
            usual_seconds / seconds,
            f"{seconds * 1e3:.0f} ms; bare SimPy is {usual_seconds / bare_seconds:.1f} ×",
        )
