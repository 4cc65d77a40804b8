"""EAFL and other straggler mitigations, compared by time and data coverage in the bundled study `cures`."""

from common import FIGURES, print_table, save_figure
from matplotlib.figure import Figure

import eafl_des
from eafl_des.plots.figures import get_series_style


def main():
    summary = eafl_des.sweep("cures").summary.set_index("scheme")
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for index, (name, row) in enumerate(summary.iterrows()):
        x, y = 100 * row["data_coverage_mean"], row["total_time_s_mean"] / 3600
        errors = 100 * row["data_coverage_high"] - x, row["total_time_s_high"] / 3600 - y
        axes.errorbar(x, y, *errors[::-1], **get_series_style(index), linestyle="", mfc="none", capsize=2, label=name)
    axes.legend(loc="upper left", frameon=False)
    axes.set(xlabel="data coverage (%)", ylabel="time for 60 rounds (h)", xlim=(30, 90), ylim=(0, None))
    axes.set_title(f"Means of {summary['draws'].iloc[0]} draws, with 95% intervals", fontsize=10)
    save_figure(figure, FIGURES / "cures.png")
    summary["±"] = summary["total_time_s_high"] - summary["total_time_s_mean"]
    print_table(
        summary[["completed", "total_time_s_mean", "±", "total_time_s_median", "data_coverage_mean"]].reset_index()
    )


if __name__ == "__main__":
    main()
