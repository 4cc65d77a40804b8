"""A measured and a simulated run on one time axis, with the distributions of their round times."""

from dataclasses import replace
from typing import Unpack

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError, format_value
from eafl_des.plots.chart import build_chart
from eafl_des.plots.figures import PALETTE, Canvas, make_number_formatter, truncate_label
from eafl_des.plots.gantt_panel import GanttPanel, TimeScale
from eafl_des.plots.options import FigureOptions
from eafl_des.results.formatting import format_headline, format_seconds
from eafl_des.results.run import Results
from eafl_des.scenario.durations import LoggedDurations

_MAX_LANE_COUNT = 30


@check_argument_types
def plot_side_by_side(
    measured: Results, simulated: Results, round_count: int = 5, **options: Unpack[FigureOptions]
) -> Figure:
    """Draw the first rounds of two runs as Gantt charts on one axis, above the distributions of all round times.

    Args:
        measured, simulated: Any two runs with a timeline and a finished round.
        round_count: The axis is as long as the slower run needs for this many rounds.
        options: See `FigureOptions`.

    Raises:
        InputError: If a run has no timeline or no round, or an option is invalid.
    """
    runs = measured, simulated
    if round_count < 1:
        raise InputError(f"the number of rounds to draw is {format_value(round_count)}; give a whole number from 1")
    for run in runs:
        if not len(run.rounds):
            raise InputError(f"{run.summary['scenario']} has no finished round to compare; give another run")
    canvas, end_time = Canvas(options, 10), max(run.rounds["end_s"][:round_count].iloc[-1] for run in runs) or 1.0
    charts = []
    for run in runs:
        finished_count = int(run.rounds["end_s"].searchsorted(end_time, "right"))
        chart = build_chart(run, (0, finished_count + 1), max_lane_count=_MAX_LANE_COUNT)
        charts.append(replace(chart, last_round=finished_count, start=0.0, end=end_time))
    heights = [min(0.17 * len(chart.lanes.labels), 3.0) for chart in charts]
    panels = canvas.create_panels(sum(heights) + 4.6, 3, height_ratios=(*heights, 1.5))[:, 0]
    limits = np.array([0.0, end_time])
    linear_scale = TimeScale(limits, limits, [])  # no phase is widened, so equal times are aligned between the panels
    legend: dict[str, Artist] = {}
    for axes, run, chart, height in zip(panels, runs, charts, heights):
        panel = GanttPanel(axes, run, chart, canvas.width - 0.9, height, linear_scale)
        panel.draw_chart([truncate_label(canvas.get_label(label), 20) for label in chart.lanes.labels])
        axes.set_title(f"{truncate_label(run.summary['scenario'], 30)}: {format_headline(run.summary)}", pad=14)
        legend |= panel.legend
    for run, position, color, style in zip(runs, ("upper", "lower"), (PALETTE[6], PALETTE[3]), ("-", "--")):
        times = _compute_round_times(run)
        label = f"{position} run: mean round {format_seconds(float(times.mean()), 3)}"
        legend[label] = panels[2].ecdf(times, color=color, linestyle=style)
    panels[2].set(xlabel="round time (s)", ylabel="share of rounds\nup to that time", ylim=(0, 1.03))
    panels[2].xaxis.set_major_formatter(make_number_formatter())
    return canvas.finalize_figure(legend, notes=[note for chart in charts for note in chart.notes])


def _compute_round_times(run: Results) -> Array:
    """Return the time between the ends of rounds, without a last round whose slot the log lacks."""
    times: Array = run.rounds["end_s"].diff().fillna(run.rounds["duration_s"]).to_numpy()
    durations = run.scenario.durations
    return times[: durations.log.whole_round_count] if isinstance(durations, LoggedDurations) else times
