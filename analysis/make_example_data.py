"""Write the synthetic traces that the bundled scenarios `phones` and `vehicles` read."""

from pathlib import Path

import numpy as np
import pandas as pd

DATA_DIRECTORY = Path(__file__).parents[1] / "eafl_des" / "bundled" / "data"
HOUR, DAY = 3600, 86400


def write_phone_tables(rng, client_count=40):
    """Write the clients and their windows. Each phone is online overnight, and once or twice during the day."""
    ids = [f"phone-{number:02}" for number in range(1, client_count + 1)]
    clients = {
        "id": ids,
        "data (Mb)": rng.integers(100, 600, client_count),
        "cpu (GHz)": rng.choice([0.4, 0.8, 1.5, 2.5], client_count, p=[0.15, 0.3, 0.35, 0.2]),
        "uplink (Mb/s)": rng.lognormal(np.log(8), 0.5, client_count).round(1),
    }
    windows = []
    for name in ids:
        windows += [(name, 0, rng.normal(7, 1) * HOUR), (name, min(rng.normal(21, 1.5), 23.8) * HOUR, DAY)]
        windows += [
            (name, start, start + rng.uniform(0.3, 1.5) * HOUR)
            for start in rng.uniform(9, 17, rng.integers(1, 3)) * HOUR
        ]
    pd.DataFrame(clients).to_csv(DATA_DIRECTORY / "phones.csv", index=False)
    table = pd.DataFrame(windows, columns=["client", "start", "end"]).astype({"start": int, "end": int})
    table.sort_values(["client", "start"]).to_csv(DATA_DIRECTORY / "phones-online.csv", index=False)


def write_road_tracks(rng, client_count=30, length=1000, step=2):
    """Write tracks on a straight road with one lane in each direction, as SUMO's floating car data."""
    rows = []
    for number, entry_time in enumerate(np.append(0, rng.exponential(9, client_count - 1).cumsum()), 1):
        speed, is_eastbound = rng.uniform(9, 15), rng.random() < 0.5
        for time in np.arange(np.ceil(entry_time / step) * step, entry_time + length / speed, step):
            distance = speed * (time - entry_time)
            rows.append(
                (
                    int(time),
                    f"car-{number:02}",
                    round(distance if is_eastbound else length - distance),
                    2 if is_eastbound else 6,
                )
            )
    table = pd.DataFrame(sorted(rows), columns=["timestep_time", "vehicle_id", "vehicle_x", "vehicle_y"])
    table.to_csv(DATA_DIRECTORY / "road.csv", sep=";", index=False)


if __name__ == "__main__":
    write_phone_tables(np.random.default_rng(1))
    write_road_tracks(np.random.default_rng(2))
