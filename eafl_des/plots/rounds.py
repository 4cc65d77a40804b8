"""The duration of each round, against the formula and the expectation."""

from typing import NamedTuple, Unpack

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.arrays import Array
from eafl_des.plots.figures import PALETTE, Canvas, make_number_formatter
from eafl_des.plots.options import FigureOptions
from eafl_des.results.explanation import compute_intervals, has_overlapping_rounds
from eafl_des.results.run import Results

MEASURED_COLOR, EXPECTED_COLOR, FORMULA_COLOR = PALETTE[0], PALETTE[2], "#C00000"
EXPECTED_LABEL = "expected ± 1 standard deviation"


class RoundSeries(NamedTuple):
    """Seconds by round. A series that does not apply to the run is None."""

    label: str
    measured: Array
    formula: Array | None
    expected: Array | None
    expected_std: Array | None


def get_formula_label(run: Results) -> str:
    return "formula, ideal conditions" if run.summary["effects"] else "formula"


def get_round_series(run: Results) -> RoundSeries:
    """Buffered rounds and those of several servers overlap, so their series is the interval between their ends."""
    if has_overlapping_rounds(run):
        return RoundSeries("interval between rounds (s)", compute_intervals(run), None, None, None)
    columns = run.rounds.reindex(columns=["predicted_s", "expected_s", "expected_std_s"]).astype(float)
    references = (column.to_numpy() if np.isfinite(column).any() else None for _, column in columns.items())
    return RoundSeries("round duration (s)", run.rounds["duration_s"].to_numpy(), *references)


def to_steps(round_numbers: Array, *series: Array) -> tuple[Array, ...]:
    """Return x and each y of step lines that are constant over each round."""
    return np.add.outer(round_numbers, (-0.5, 0.5)).ravel(), *(values.repeat(2) for values in series)


@check_argument_types
def plot_rounds(run: Results, **options: Unpack[FigureOptions]) -> Figure:
    """Plot the duration of every round, with the formula and the expectation where the run has them.

    For a buffered run, or one with several servers, it plots the interval between rounds.
    `options` are described in `FigureOptions`.
    """
    canvas, series, numbers = Canvas(options, 8), get_round_series(run), run.rounds["round"].to_numpy()
    [[axes]] = canvas.create_panels(1.3 + 0.3 * canvas.width)
    legend: dict[str, Artist] = {}
    is_dense = len(numbers) > 300
    [legend["measured"]] = axes.plot(
        numbers, series.measured, ".", color=MEASURED_COLOR, markersize=2 if is_dense else 5, rasterized=is_dense
    )
    if series.formula is not None:
        [legend[get_formula_label(run)]] = axes.plot(*to_steps(numbers, series.formula), "--", color=FORMULA_COLOR)
    if series.expected is not None and series.expected_std is not None:
        x, mean, std = to_steps(numbers, series.expected, series.expected_std)
        axes.plot(x, mean, color=EXPECTED_COLOR, linewidth=1)
        legend[EXPECTED_LABEL] = axes.fill_between(x, mean - std, mean + std, color=EXPECTED_COLOR, alpha=0.2, lw=0)
    axes.set(xlabel="round", ylabel=series.label, ylim=(0, 1.06 * max(axes.dataLim.y1, 0) or 1))
    axes.locator_params("x", integer=True, nbins=int(canvas.width) + 1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(make_number_formatter())
    return canvas.finalize_figure(legend)
