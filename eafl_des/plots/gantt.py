"""Static Gantt charts."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Unpack

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError
from eafl_des.plots.chart import GanttChart, RoundRange, build_chart, resolve_round_range
from eafl_des.plots.figures import Canvas, truncate_label
from eafl_des.plots.gantt_panel import MAX_DETAILED_ROUND_COUNT, MIN_LABELED_LANE_HEIGHT, GanttPanel, is_detailed
from eafl_des.plots.options import FigureOptions
from eafl_des.results.formatting import format_headline
from eafl_des.results.run import Results

MAX_LANE_COUNT = 120
MAX_PANEL_COUNT = 24
_LANE_LABEL_WIDTH = 0.9  # inches


@check_argument_types
def gantt(
    run: Results,
    rounds: RoundRange = None,
    clients: Sequence[str] | None = None,
    sort: str = "id",
    **options: Unpack[FigureOptions],
) -> Figure:
    """Draw a Gantt chart with one lane per client.

    Args:
        run: A run with a timeline.
        rounds: One round, or the first and the last. Round 0 is the offloading. Default: the whole run.
        clients: The ids of the clients to draw. Default: all.
        sort: The order of the lanes: "id", "finish" (in the last round drawn) or offloaded "share".
        options: See `FigureOptions`.

    Returns:
        The figure. A wide figure of many rounds has a second panel with the first two rounds in detail.

    Raises:
        InputError: If the run has no timeline, or a round, a client or an option is invalid.
    """
    canvas, chart = Canvas(options, 10), build_chart(run, rounds, clients, sort, MAX_LANE_COUNT)
    labels, width = _get_lane_labels(canvas, chart), canvas.width - _LANE_LABEL_WIDTH
    has_inset = chart.last_round - max(chart.first_round, 1) >= MAX_DETAILED_ROUND_COUNT
    has_inset &= not canvas.is_narrow and not options.get("ax")
    margin = _estimate_margin(canvas, chart, has_inset or is_detailed(chart, width))
    if canvas.height:
        height = max(canvas.height - margin, canvas.height / 4)
    elif canvas.width < 7.5:
        labeled_height = 1.02 * MIN_LABELED_LANE_HEIGHT * len(labels)
        height = max(min(0.2 * len(labels), 2.4), labeled_height if labeled_height < 3.4 else 0)
    else:
        height = len(labels) * float(np.clip(5.2 / len(labels), MIN_LABELED_LANE_HEIGHT, 0.36))
    if not has_inset:
        panel = GanttPanel(canvas.create_panels(margin + height)[0, 0], run, chart, width, height)
        panel.draw_chart(labels)
        return canvas.finalize_figure(panel.legend, _format_title(canvas, run), chart.notes)
    first_rounds = chart.first_round, max(chart.first_round, 1) + 1
    inset_chart = build_chart(run, first_rounds, clients, sort, lanes=chart.lanes)
    [[left_axes, right_axes]] = canvas.create_panels(margin + height, 1, 2, width_ratios=(3, 7))
    inset = GanttPanel(left_axes, run, inset_chart, 0.29 * width, height)
    overview = GanttPanel(right_axes, run, chart, 0.68 * width, height)
    inset.draw_chart(labels)
    overview.draw_chart(None)
    return canvas.finalize_figure(overview.legend | inset.legend, _format_title(canvas, run), chart.notes)


@check_argument_types
def gantt_rounds(
    run: Results,
    rounds: RoundRange = None,
    clients: Sequence[str] | None = None,
    sort: str = "id",
    **options: Unpack[FigureOptions],
) -> Figure:
    """Draw one Gantt panel per round, up to 24. The arguments are those of `gantt`.

    Without `rounds`, up to twelve rounds spread over the run are drawn, or four in a narrow figure.
    """
    canvas, round_numbers = Canvas(options, 12), list(_list_round_numbers(run, rounds))
    if rounds is None:
        evenly_spaced = np.linspace(round_numbers[0], round_numbers[-1], 4 if canvas.is_narrow else 12)
        round_numbers = np.unique(evenly_spaced.round().astype(int)).tolist()
    elif len(round_numbers) > MAX_PANEL_COUNT:
        raise InputError(
            f"{len(round_numbers)} rounds are too many for one figure; choose at most {MAX_PANEL_COUNT}, or write a PDF"
        )
    charts = [build_chart(run, number, clients, sort, MAX_LANE_COUNT) for number in round_numbers]
    column_count = min(len(charts), 2 if canvas.is_narrow else 4)
    row_count, lane_count = ceil(len(charts) / column_count), len(charts[0].lanes.labels)
    margin = _estimate_margin(canvas, charts[0], has_phase_labels=False) - 0.6
    height = min(0.2 * lane_count, max(MIN_LABELED_LANE_HEIGHT * lane_count, 2.6) if canvas.width > 7.5 else 1.3)
    if canvas.height:
        height = max((canvas.height - margin) / row_count - 1.1, canvas.height / row_count / 4)
    panels = canvas.create_panels(margin + row_count * (1.1 + height), row_count, column_count)
    for axes in panels.flat[len(charts) :]:
        axes.set_visible(False)
    label_width = _LANE_LABEL_WIDTH * (column_count if sort == "finish" else 1)
    width = max((canvas.width - label_width) / column_count - 0.15, 0.5)
    legend: dict[str, Artist] = {}
    for index, (axes, chart) in enumerate(zip(panels.flat, charts)):
        panel = GanttPanel(axes, run, chart, width, height)
        panel.draw_chart(_get_lane_labels(canvas, chart) if sort == "finish" or not index % column_count else None)
        legend |= panel.legend
    return canvas.finalize_figure(legend, _format_title(canvas, run), charts[0].notes)


def iter_gantt_pages(
    run: Results,
    rounds: RoundRange = None,
    clients: Sequence[str] | None = None,
    sort: str = "id",
    **options: Unpack[FigureOptions],
) -> Iterator[Figure]:
    """Yield one figure per round. The arguments are those of `gantt`."""
    return (gantt(run, number, clients, sort, **options) for number in _list_round_numbers(run, rounds))


def _list_round_numbers(run: Results, rounds: RoundRange) -> range:
    first, last = resolve_round_range(run, rounds)
    return range(min(max(first, 1), last), last + 1)


def _get_lane_labels(canvas: Canvas, chart: GanttChart) -> list[str]:
    return [truncate_label(canvas.get_label(label), 20 if canvas.is_narrow else 28) for label in chart.lanes.labels]


def _estimate_margin(canvas: Canvas, chart: GanttChart, has_phase_labels: bool) -> float:
    """Return the height in inches of everything above and below the lanes."""
    return 1.45 + 0.5 * has_phase_labels + (0.25 if canvas.is_narrow else 0.1) * (len(chart.notes) + canvas.is_narrow)


def _format_title(canvas: Canvas, run: Results) -> str:
    separator = "\n" if canvas.is_narrow else ": "
    return truncate_label(run.summary["scenario"], 40) + separator + format_headline(run.summary)
