"""Where the approximate offload time (37) holds, and what planning on it costs."""

import numpy as np
import pandas as pd
from common import FIGURES, print_table, save_figure
from matplotlib.figure import Figure

import eafl_des

DRAW_COUNT = 30
BANDWIDTHS = ("20 MHz", "200 kHz", "20 kHz")
NOISE_POWERS = np.logspace(-9, 0, 19)  # W; the paper's is 1e-6


def measure_draw(bandwidth, noise, seed):
    """Return the error and the cost of (37). `noise` sets the spectral efficiency and does not affect computing."""
    scenario = eafl_des.load("paper-static", {"radio.bandwidth": bandwidth, "radio.noise": noise, "seed": seed})
    exact, taylor = (
        eafl_des.simulate(eafl_des.load(scenario, {"plan.method": method}), timeline=False)
        for method in ("exact", "taylor")
    )
    time, bits = taylor.summary["offload_time_s"], taylor.plan.bits
    return {
        "bandwidth": bandwidth,
        "noise": noise,
        "efficiency": bits.max() / (scenario.settings.radio.bandwidth * time) if time else np.nan,
        "ratio": time / (time - taylor.summary["taylor_s"]) if time else np.nan,
        "cost": taylor.summary["total_time_s"] / exact.summary["total_time_s"] - 1,
    }


def main():
    draws = pd.DataFrame(
        measure_draw(bandwidth, noise, seed)
        for bandwidth in BANDWIDTHS
        for noise in NOISE_POWERS
        for seed in range(DRAW_COUNT)
    ).dropna()
    figure = Figure((9, 3.8), layout="constrained")
    error_axes, cost_axes = figure.subplots(1, 2, sharex=True)
    for bandwidth, marker, color in zip(BANDWIDTHS, "os^", ("#0072B2", "#E69F00", "#009E73")):
        medians = draws[draws["bandwidth"] == bandwidth].groupby("noise").median(numeric_only=True)
        error_axes.loglog(
            medians["efficiency"],
            100 * (1 - 1 / medians["ratio"]),
            marker,
            color=color,
            mfc="none",
            label=f"B = {bandwidth}",
        )
        cost_axes.semilogx(medians["efficiency"], 100 * medians["cost"], marker, color=color, mfc="none")
    error_axes.axhline(1, color="gray", linestyle=":", label="1%")
    error_axes.set(ylabel="(37) falls short of the offload time by (%)")
    cost_axes.set(ylabel="planning on (37) lengthens the run by (%)")
    error_axes.legend(frameon=False)
    figure.supxlabel(
        f"spectral efficiency of the busiest client (bit/s/Hz); medians of {DRAW_COUNT} draws", fontsize=10
    )
    save_figure(figure, FIGURES / "approximation.png")

    bins = pd.cut(draws["efficiency"], [0, 0.1, 0.3, 1, 3, 10, np.inf])
    grouped = draws.assign(error=100 * (1 - 1 / draws["ratio"]), cost=100 * draws["cost"]).groupby(bins, observed=True)
    columns = {
        "(37) falls short by, median (%)": ("error", "median"),
        "at worst (%)": ("error", "max"),
        "its plan costs at worst (%)": ("cost", "max"),
    }
    print_table(grouped.agg(**columns).reset_index(names="bit/s/Hz"))
    paper = draws[(draws["bandwidth"] == "20 MHz") & np.isclose(draws["noise"], 1e-6, atol=0)]
    print_table(paper[["efficiency", "ratio", "cost"]].median().to_frame().T)


if __name__ == "__main__":
    main()
