"""What replanning gains over planning once, on paired seeds: uv run analysis/replanning.py [SKYPE.avt]"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table

import eafl_des
from eafl_des.results.statistics import estimate_mean

DRAW_COUNT = 50
SCHEMES = ["eafl", "eafl-replan"]
HORIZON = 150_000  # seconds of outages to list


def iter_conditions():
    yield "`random-churn`: balanced power", "random-churn", {}
    yield "`stragglers`: own CPUs", "stragglers", {}
    yield "`phones`: a synthetic trace", "phones", {}
    for trace in sys.argv[1:]:
        skype = {
            "availability.file": Path(trace),
            "availability.match": "random",
            "availability.start": "1 d",
            "clients.count": 150,
        }
        yield "SKYPE.avt, 150 nodes: balanced power", "paper-static", skype
        yield "SKYPE.avt, 150 nodes: own CPUs", "paper-static", skype | {"clients.cpu": {"lognormal": ["1 GHz", 0.6]}}


def remove_initial_outages(scenario):
    """Return `scenario` with the same outages, except that every client is online until its first window ends."""
    clients, starts, ends = scenario.availability.list_windows(np.arange(len(scenario.ids)), HORIZON, 100_000)
    order = np.lexsort((starts, clients))
    outages = [
        {"client": scenario.ids[clients[first]], "start": float(ends[first]), "end": float(starts[second])}
        for first, second in pairwise(order)
        if clients[first] == clients[second]
    ]
    overrides = {"availability.mean_online": None, "availability.mean_offline": None, "outages": outages}
    return eafl_des.load(scenario, overrides)


def simulate_without_initial_outages():
    summaries = []
    for seed in range(DRAW_COUNT):
        scenario = remove_initial_outages(eafl_des.load("stragglers", {"seed": seed}))
        summaries.append(eafl_des.compare(scenario, SCHEMES, draws=1).draws)
    draws = pd.concat(summaries)
    assert draws["total_time_s"].max() < HORIZON
    return draws


def iter_draws():
    for label, scenario, overrides in iter_conditions():
        yield (
            label,
            eafl_des.sweep({"scenario": scenario, "draws": DRAW_COUNT, "schemes": SCHEMES, "set": overrides}).draws,
        )
        if scenario == "stragglers":
            yield "`stragglers`, with all clients online at the start", simulate_without_initial_outages()


def main():
    rows = []
    for label, draws in iter_draws():
        pairs = draws[draws["status"] == "completed"].pivot(index="seed", columns="scheme").dropna()
        times, coverage = pairs["total_time_s"], pairs["data_coverage"].mean()
        gains = 1 - times["eafl-replan"] / times["eafl"]
        rows.append(
            {
                "Conditions": label,
                "Pairs": len(pairs),
                "Planned once (s)": times["eafl"].mean(),
                "Replanned (s)": times["eafl-replan"].mean(),
                "Gain, with its 95% interval": "{:.1%} ({:.1%} to {:.1%})".format(*estimate_mean(gains)),
                "Seeds that lose": int((gains < 0).sum()),
                "Coverage": f"{coverage['eafl']:.1%}, {coverage['eafl-replan']:.1%}",
            }
        )
    print_table(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
