"""The effect of more edge servers and of a longer cloud interval, over paired seeds, and the map of `roadside`."""

from itertools import product

import numpy as np
import pandas as pd
from common import FIGURES, print_table, save_figure

import eafl_des
from eafl_des.results.statistics import estimate_mean

DRAW_COUNT = 30
SCENARIO = {
    "clients": {
        "count": 72,
        "x": {"uniform": [0, 1000]},
        "y": {"uniform": [0, 1000]},
        "cpu": {"lognormal": ["1 GHz", 0.6]},
        "jitter": 0.2,
    },
    "radio": {"noise": "-100 dBm"},
    "training": {"rounds": 40, "model_size": "40 Mb"},
    "cloud": {"slot": "2 s", "capacity": "10 Mb/s"},
}


def simulate_total_times(scheme, servers_per_side, interval):
    """Return the total time of each seed, with the servers on a square grid."""
    centers = ((np.arange(servers_per_side) + 0.5) * 1000 / servers_per_side).tolist()
    servers = [{"id": f"s{index}", "position": list(point)} for index, point in enumerate(product(centers, repeat=2))]
    overrides = {"scheme": scheme, "servers": servers, "cloud.interval": interval}
    scenarios = (eafl_des.load(SCENARIO, overrides | {"seed": seed}) for seed in range(DRAW_COUNT))
    return np.array([eafl_des.simulate(each, timeline=False).summary["total_time_s"] for each in scenarios])


def format_change(times, reference_times):
    mean, low, high = estimate_mean(100 * (times / reference_times - 1))
    return f"{mean:+.1f}% ({low:+.1f} to {high:+.1f})"


def main():
    rows = []
    for scheme in ("fl", "eafl"):
        times = {key: simulate_total_times(scheme, *key) for key in product((1, 2, 3), (1, 10))}
        rows += [
            {
                "Scheme": scheme,
                "Servers": side**2,
                "Mean time (s), interval 1": times[side, 1].mean(),
                "Against one server": format_change(times[side, 1], times[1, 1]) if side > 1 else "",
                "Interval 10 against 1": format_change(times[side, 10], times[side, 1]),
            }
            for side in (1, 2, 3)
        ]
    print_table(pd.DataFrame(rows))
    save_figure(eafl_des.plot_map(eafl_des.simulate("roadside")), FIGURES / "roadside-map.png")


if __name__ == "__main__":
    main()
