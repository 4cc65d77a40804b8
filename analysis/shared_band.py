"""How much of EAFL's gain over plain FL remains on a shared band, on paired seeds: uv run analysis/shared_band.py"""

import pandas as pd
from common import print_table

import eafl_des
from eafl_des.results.statistics import estimate_mean

DRAW_COUNT = 200
ACCESS_LABELS = {"dedicated": "Dedicated", "tdma": "TDMA", "fdma": "FDMA"}
BANDWIDTHS = ["20 MHz", "2 MHz", "200 kHz", "50 kHz", "20 kHz"]
NOISE_DENSITY = 1e-6 / 20e6  # W/Hz: the paper's noise power over its bandwidth


def compute_gains(access, bandwidth):
    """Return, by seed, the percentage of plain FL's time that EAFL saves."""
    overrides = {"radio.access": access, "radio.bandwidth": bandwidth, "radio.noise_density": NOISE_DENSITY}
    study = {"scenario": "paper-static", "draws": DRAW_COUNT, "schemes": ["eafl", "fl"], "evaluate": "formula"}
    draws = eafl_des.sweep(study | {"set": overrides}, workers=1).draws
    times = draws.pivot(index="seed", columns="scheme", values="total_time_s")
    return 100 * (1 - times["eafl"] / times["fl"])


def format_estimate(values):
    return "{:.1f} ({:.1f} to {:.1f})".format(*estimate_mean(values))


def main():
    paper_gains, rows = compute_gains("dedicated", BANDWIDTHS[0]), []
    for bandwidth in BANDWIDTHS:
        row = {"Bandwidth": bandwidth}
        for access, label in ACCESS_LABELS.items():
            gains = compute_gains(access, bandwidth)
            row[f"{label}: gain (%)"] = format_estimate(gains)
            if access != "dedicated":
                row[f"{label}: retained (%)"] = format_estimate(100 * gains / paper_gains)
        rows.append(row)
    print_table(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
