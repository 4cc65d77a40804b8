"""Write the synthetic log that `eafl-des import testbed-log` reads, and its figure in the manual."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import FIGURES, save_figure

import eafl_des

PATH = Path(__file__).parents[1] / "eafl_des" / "bundled" / "data" / "testbed-log.csv"
# The median seconds of a download, of training and of an upload.
DEVICES = {"jetson": (0.4, 3, 0.8), "pi4": (0.6, 9, 1.2), "pi3": (0.9, 17, 2.0), "phone": (1.2, 6, 3.0)}
ROUND_COUNT, SAMPLE, DEADLINE = 40, 4, 22.0


def generate_rows(generator):
    """Two devices of each kind. The server samples four a round, and cuts them at the deadline."""
    clients, now = [(f"{kind}-{number}", DEVICES[kind]) for kind in DEVICES for number in (1, 2)], 0.0
    for round_number in range(1, ROUND_COUNT + 1):
        deadline, close = now + DEADLINE, now
        for position, index in enumerate(generator.choice(len(clients), SAMPLE, replace=False)):
            (name, medians), start = clients[index], now + 0.1 * position
            for activity, median, spread in zip(("download", "train", "upload"), medians, (0.3, 0.12, 0.4)):
                end = min(start + median * generator.lognormal(0, spread), deadline)
                yield name, round_number, activity, start, end, "late" if end == deadline else "done"
                start, close = end, max(close, end)
                if end == deadline:
                    break
        now = close + generator.uniform(0.8, 1.2)
        yield "server", round_number, "aggregate", close, now, "done"


if __name__ == "__main__":
    columns = ["client", "round", "activity", "start", "end", "outcome"]
    table = pd.DataFrame(generate_rows(np.random.default_rng(1)), columns=columns)
    for name in ("start", "end"):
        times = pd.Timestamp("2026-03-02 09:00") + pd.to_timedelta(table[name].round(3), "s").dt.round("ms")
        table[name] = times.dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"
    table.to_csv(PATH, index=False)

    measured = eafl_des.import_timeline(PATH)
    simulated = eafl_des.simulate(eafl_des.calibrate(measured).scenario)
    save_figure(eafl_des.plot_side_by_side(measured, simulated), FIGURES / "side-by-side.png")
