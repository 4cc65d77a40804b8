"""The error of the expectation under random churn, and the time that planning for the expected time saves."""

import itertools
import sys

import numpy as np
import pandas as pd
from common import FIGURES, print_table, save_figure
from matplotlib.figure import Figure

import eafl_des
from eafl_des.results.statistics import estimate_mean

DRAW_COUNT, MAP_DRAW_COUNT = 200, 100
PANELS = (("stragglers", "fl"), ("stragglers", "eafl"), ("random-churn", "eafl"))
CLIENT_COUNTS = (2, 5, 10, 30, 100)
MEAN_ONLINE_HOURS = (30, 3, 0.5)  # a client is offline for a sixth of this, as in the bundled scenarios
PLAN_CASES = (
    ("paper-static", {"clients.jitter": 0.3}),
    ("stragglers", {}),
    ("random-churn", {}),
    ("phones", {}),
)


def measure_error(name, overrides, draw_count=DRAW_COUNT):
    """Return the summary of the test against simulation, or {} if no formula applies at any seed."""
    try:
        return eafl_des.validate(eafl_des.load(name, overrides), draws=draw_count).summary
    except eafl_des.InputError:
        return {}


def tabulate_bundled_errors():
    rows = []
    for name, scheme in itertools.product(("random-churn", "stragglers"), ("fl", "eafl")):
        summary = measure_error(name, {"scheme": scheme})
        rows.append(
            {
                "scenario": name,
                "scheme": scheme,
                "expected (s)": summary["expected_time_s"],
                "measured (s)": summary["measured_time_s"],
                "bias": f"{summary['bias']:+.2%} ± {summary['bias_high'] - summary['bias']:.2%}",
                "expected std (s)": summary["expected_time_std_s"],
                "measured std (s)": summary["measured_time_std_s"],
            }
        )
    print_table(pd.DataFrame(rows))


def measure_error_map():
    rows = []
    for (name, scheme), hours, client_count in itertools.product(PANELS, MEAN_ONLINE_HOURS, CLIENT_COUNTS):
        churn = {"availability.mean_online": 3600 * hours, "availability.mean_offline": 600 * hours}
        summary = measure_error(name, {"scheme": scheme, "clients.count": client_count} | churn, MAP_DRAW_COUNT)
        rows.append({"scenario": name, "scheme": scheme, "hours": hours, "clients": client_count} | summary)
    return pd.DataFrame(rows)


def plot_error_map(table):
    table = table.assign(
        bias=100 * table["bias"],
        half_width=100 * (table["bias_high"] - table["bias"]),
        spread=100 * (table["expected_time_std_s"] / table["measured_time_std_s"] - 1),
    )
    figure = Figure((11, 5.2), layout="constrained")
    quantities = (("bias", "error of the mean (%)", 15), ("spread", "error of the standard deviation (%)", 60))
    for row, (column, label, limit) in zip(figure.subplots(2, len(PANELS), sharex=True, sharey=True), quantities):
        for axes, ((name, scheme), panel) in zip(row, table.groupby(["scenario", "scheme"], sort=False)):
            values = panel[column].to_numpy().reshape(len(MEAN_ONLINE_HOURS), -1)
            image = axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
            for (y, x), cell in zip(np.ndindex(values.shape), panel.itertuples()):
                text = f"{cell.bias:+.1f}\n±{cell.half_width:.1f}" if column == "bias" else f"{cell.spread:+.0f}"
                text = "no\nformula" if np.isnan(cell.bias) else text + "*" * bool(cell.skipped_draws)
                color = "white" if abs(values[y, x]) > 0.6 * limit else "black"
                axes.text(x, y, text, ha="center", va="center", fontsize=8.5, color=color)
            axes.set_title(f"{name}, {scheme}", fontsize=10)
            axes.set_xticks(range(len(CLIENT_COUNTS)), CLIENT_COUNTS)
            axes.set_yticks(range(len(MEAN_ONLINE_HOURS)), [f"{1 / hours:.2g}" for hours in MEAN_ONLINE_HOURS])
        figure.colorbar(image, ax=row, label=label, extend="both")
    figure.supxlabel(f"clients ({MAP_DRAW_COUNT} seeds a cell; * no formula applies at some seeds)", fontsize=10)
    figure.supylabel("churn rate (departures per hour online)", fontsize=10)
    save_figure(figure, FIGURES / "expectation.png")


def tabulate_plan_savings():
    rows = []
    for name, overrides in PLAN_CASES:
        exact, expected = (
            np.array(
                [
                    eafl_des.simulate(
                        eafl_des.load(name, overrides | {"seed": seed, "plan.method": method}), timeline=False
                    ).summary["total_time_s"]
                    for seed in range(DRAW_COUNT)
                ]
            )
            for method in ("exact", "expected")
        )
        saving = estimate_mean((exact - expected) / exact.mean())
        rows.append(
            {
                "scenario": f"{name} {overrides or ''}",
                "exact (s)": exact.mean(),
                "expected (s)": expected.mean(),
                "saving": f"{saving.mean:.1%} ± {saving.high - saving.mean:.1%}",
            }
        )
    print_table(pd.DataFrame(rows))


PARTS = {
    "bundled": tabulate_bundled_errors,
    "map": lambda: plot_error_map(measure_error_map()),
    "plans": tabulate_plan_savings,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
