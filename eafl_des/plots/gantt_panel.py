"""Draws one `GanttChart` into one matplotlib axes."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from eafl_des.model.arrays import Array
from eafl_des.model.timeline import Activity
from eafl_des.plots.bars import BAR_STYLES, NO_ROW, BarKind, get_hatch_color
from eafl_des.plots.chart import GanttChart
from eafl_des.plots.figures import MIN_FONT_SIZE, Style, estimate_text_width, make_number_formatter
from eafl_des.plots.rounds import FORMULA_COLOR, get_formula_label, get_round_series
from eafl_des.results.formatting import format_number, format_seconds
from eafl_des.results.run import Results
from eafl_des.results.segments import list_offload_phases

MAX_DETAILED_ROUND_COUNT = 10
MIN_LABELED_LANE_HEIGHT = 1.15 * MIN_FONT_SIZE / 72  # inches
_BAR_HEIGHT = 0.76  # of a lane
_IDLE_STYLE: Style = {"color": "#B0B0B0", "linewidth": 0.6}
_ROUND_END_STYLE: Style = {"color": "#444444", "linewidth": 0.7}
_FORMULA_STYLE: Style = {"color": FORMULA_COLOR, "linewidth": 1.1, "linestyle": (0, (2, 3))}
_WIDENED_COLOR = "#FFF3C4"


class Phase(NamedTuple):
    start: float
    end: float
    name: str


class TimeScale(NamedTuple):
    """A piecewise linear map from time to x, so that a short phase can be drawn wider than it is."""

    times: Array
    positions: Array
    widened_phases: list[Phase]

    def __call__(self, time: Any) -> Array:
        return np.asarray(np.interp(time, self.times, self.positions))


def is_detailed(chart: GanttChart, width: float) -> bool:
    """Return whether a panel of `width` inches can label every round, offload and slot of `chart`."""
    return chart.last_round - max(chart.first_round, 1) < min(MAX_DETAILED_ROUND_COUNT, 2 * width)


class GanttPanel:
    """`width` and `height` are the approximate size of the axes in inches. `scale` replaces the default time axis."""

    def __init__(
        self, axes: Axes, run: Results, chart: GanttChart, width: float, height: float, scale: TimeScale | None = None
    ) -> None:
        self._axes, self._run, self._chart, self._width = axes, run, chart, width
        self._is_detailed = is_detailed(chart, width)
        self._scale = scale or _build_time_scale(run, chart, 0.16 / width if self._is_detailed else 0)
        self._inches_per_unit = width / np.ptp(self._scale.positions)
        self._font_size = 8 if width > 4 else 7
        # The y coordinate is in inches. Where lanes are too thin for a label, the prominent ones keep their height.
        is_prominent = chart.lanes.is_prominent
        lane_count, prominent_count = len(is_prominent), int(is_prominent.sum())
        prominent_height = max(height / lane_count, min(MIN_LABELED_LANE_HEIGHT, 0.7 * height / prominent_count))
        other_height = (height - prominent_height * prominent_count) / max(lane_count - prominent_count, 1)
        self._lane_heights = np.where(is_prominent, prominent_height, other_height)
        self._lane_centers = self._lane_heights.cumsum() - self._lane_heights / 2
        self.legend: dict[str, Artist] = {}

    def draw_chart(self, lane_labels: list[str] | None) -> None:
        """Draw everything, and fill `legend`. With None for `lane_labels`, the lanes are not labeled."""
        left, right = self._scale.positions[[0, -1]]
        self._draw_bars()
        if self._lane_heights.min() > 0.03:
            self._axes.hlines(self._lane_centers, left, right, zorder=1, **_IDLE_STYLE)
            self.legend["idle"] = Line2D([], [], **_IDLE_STYLE)
        self._mark_rounds()
        self._mark_widened_phases()
        self._set_time_ticks()
        self._set_lane_ticks(lane_labels)
        self._axes.set(xlim=(left, right), ylim=(self._lane_heights.sum() + 0.01, -0.01), xlabel="time (s)")

    def _draw_bars(self) -> None:
        rectangles = self._chart.rectangles
        x0, x1 = self._scale(rectangles.start), self._scale(rectangles.end)
        centers, heights = self._lane_centers[rectangles.lane], _BAR_HEIGHT * self._lane_heights[rectangles.lane]
        y0, y1 = (centers + (0.5 - edge) * heights for edge in (rectangles.bottom, rectangles.top))
        corners = np.stack([x0, y0, x1, y0, x1, y1, x0, y1], -1).reshape(-1, 4, 2)
        for kind, bar_style in BAR_STYLES.items():
            if not len(outlines := corners[rectangles.kind == kind]):
                continue
            style: Style = {"facecolor": bar_style.color, "hatch": bar_style.hatch * 5, "linewidth": 0}
            style |= {"hatchcolor": get_hatch_color(kind), "hatch_linewidth": 0.5}
            self.legend[bar_style.label] = Patch(**style)
            if kind == BarKind.HANDOVER or (bar_style.is_short and not self._is_detailed):
                style |= {"edgecolor": bar_style.color, "linewidth": 0.5}
            style |= {"zorder": 2, "snap": False, "rasterized": len(outlines) > 5000, "gid": bar_style.label}
            for part in np.array_split(outlines, len(outlines) // 4000 + 1):  # a path per bar takes minutes to hatch
                self._axes.add_artist(PathPatch(Path.make_compound_path_from_polys(part), **style))
        # A white line separates consecutive trainings that are wide enough.
        is_wide = (rectangles.kind == BarKind.TRAIN) & (rectangles.row != NO_ROW)
        is_wide &= (x1 - x0) * self._inches_per_unit > 0.06
        self._axes.vlines(x1[is_wide], y0[is_wide], y1[is_wide], color="white", linewidth=0.4, zorder=2)

    def _mark_rounds(self) -> None:
        """Number the rounds, and mark the measured end and the formula's end of each numbered round."""
        rounds, chart, scale = self._run.rounds, self._chart, self._scale
        numbers: Array = np.arange(max(chart.first_round, 1), min(chart.last_round, len(rounds)) + 1)
        if not len(numbers):
            return
        if not self._is_detailed:
            locator = MaxNLocator(min(int(2 * self._width), 9), steps=[1, 2, 5, 10], integer=True)
            numbers = numbers[np.isin(numbers, locator.tick_values(numbers[0], numbers[-1]))]
        all_ends = rounds["end_s"].to_numpy()
        starts = np.maximum(rounds["start_s"].to_numpy(), np.append(0, all_ends[:-1]))[numbers - 1]
        ends = all_ends[numbers - 1]
        occupied_until = -np.inf
        for number, left, right in zip(numbers.tolist(), scale(starts).tolist(), scale(ends).tolist()):
            has_prefix = (right - left) * self._inches_per_unit > 0.75 if self._is_detailed else number == numbers[0]
            label = f"round {number:,}" if has_prefix else f"{number:,}"
            x = (left + right) / 2 if self._is_detailed else right
            half_width = (estimate_text_width(label, self._font_size) / 2 + 0.02) / self._inches_per_unit
            if x - half_width > occupied_until:
                self._add_text(x, 1.005, label, fontsize=self._font_size)
                occupied_until = x + half_width
        self._add_lines("end of round", ends, _ROUND_END_STYLE)
        if get_round_series(self._run).formula is not None:
            self._mark_formula(numbers, starts, ends)

    def _mark_formula(self, numbers: Array, starts: Array, ends: Array) -> None:
        """A detailed panel counts the formula's time from each round's start, and an overview from the run's start."""
        summary, durations = self._run.summary, self._run.rounds["predicted_s"].to_numpy()
        cumulative = (summary["predicted_offload_s"] or 0) + durations.cumsum()
        times = starts + durations[numbers - 1] if self._is_detailed else cumulative[numbers - 1]
        in_view = (times >= self._chart.start) & (times <= self._chart.end * (1 + 1e-9))
        label = get_formula_label(self._run)
        self._add_lines(label, times[in_view], _FORMULA_STYLE)
        if not self._is_detailed and not np.allclose(times, ends):
            style: Style = {"fontsize": MIN_FONT_SIZE, "color": _FORMULA_STYLE["color"], "zorder": 4}
            style["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
            for time in self._select_spaced_times(times[in_view], 0.3):
                self._add_text(self._scale(time).item(), 0.002, f"{numbers[times == time][0]:,}", **style)

    def _mark_widened_phases(self) -> None:
        for start, end, name in self._scale.widened_phases:
            self.legend["not to scale"] = Patch(facecolor=_WIDENED_COLOR)
            left, right = self._scale([start, end]).tolist()
            self._axes.axvspan(left, right, color=_WIDENED_COLOR, linewidth=0, zorder=0)
            label = f"{name} {format_seconds(end - start, 2)}"
            self._add_text((left + right) / 2, 1.005, label, rotation=90, fontsize=self._font_size - 1)

    def _set_time_ticks(self) -> None:
        chart = self._chart
        digit_count = 3 + int(np.log10(chart.end / (chart.end - chart.start)))
        spacing = estimate_text_width(format_number(chart.end * 1.001, digit_count) + "000", self._font_size)
        locator = MaxNLocator(max(int(self._width / max(spacing, 0.6)), 2), steps=[1, 2, 5, 10])
        if self._scale.widened_phases:
            boundaries = [*(phase.end for phase in self._scale.widened_phases), chart.end, chart.start]
            candidates = np.clip([*boundaries, *locator.tick_values(chart.start, chart.end)], chart.start, chart.end)
            ticks = self._select_spaced_times(candidates, spacing)
            self._axes.set_xticks(self._scale(ticks), [format_number(tick, digit_count) for tick in ticks])
        else:
            self._axes.xaxis.set(major_formatter=make_number_formatter(), major_locator=locator)
        self._axes.tick_params("x", labelsize=self._font_size)

    def _set_lane_ticks(self, labels: list[str] | None) -> None:
        """Label as many lanes as fit at the minimum font size, the prominent ones first."""
        labeled: list[int] = []
        for lane in np.argsort(~self._chart.lanes.is_prominent, kind="stable").tolist() if labels else ():
            if (abs(self._lane_centers[labeled] - self._lane_centers[lane]) > 0.99 * MIN_LABELED_LANE_HEIGHT).all():
                labeled.append(lane)
        labeled.sort()
        font_size = np.clip(0.85 * 72 * self._lane_heights.min(), MIN_FONT_SIZE, 9)
        texts = [labels[lane] for lane in labeled] if labels else []
        self._axes.set_yticks(self._lane_centers[labeled], texts, fontsize=font_size, parse_math=False)
        self._axes.tick_params("y", length=0)

    def _select_spaced_times(self, times: Array, spacing: float) -> Array:
        """Return the `times` that are at least `spacing` inches from every earlier selected one."""
        selected: list[float] = []
        for time in times.tolist():
            if (abs(self._scale(selected) - self._scale(time)) * self._inches_per_unit > spacing).all():
                selected.append(time)
        return np.sort(selected)

    def _add_text(self, x: float, y: float, text: str, **style: Any) -> None:
        self._axes.text(x, y, text, ha="center", va="bottom", transform=self._axes.get_xaxis_transform(), **style)

    def _add_lines(self, label: str, times: Array, style: Style) -> None:
        if len(times):
            transform = self._axes.get_xaxis_transform()
            self._axes.vlines(
                self._scale(times), 0, 1, transform=transform, zorder=3, clip_on=False, gid=label, **style
            )
            self.legend[label] = Line2D([], [], **style)


def _build_time_scale(run: Results, chart: GanttChart, min_share: float) -> TimeScale:
    """Widen each slot to `min_share` of the time axis, and each offload phase to twice that."""
    rows, phases = chart.rows, []
    if min_share and not run.scenario.deployment:  # one server's slot overlaps the work of the others
        is_slot = (rows.activity == Activity.AGGREGATE) & (rows.start_s >= chart.start) & (rows.end_s <= chart.end)
        phases = [Phase(each.start_s, each.end_s, "offload") for each in list_offload_phases(run, rows).itertuples()]
        phases += [Phase(*times, "slot") for times in sorted({*zip(rows.start_s[is_slot], rows.end_s[is_slot])})]
    min_widths = {
        name: factor * min_share * (chart.end - chart.start) for name, factor in (("slot", 1), ("offload", 2))
    }
    phases = [
        phase
        for phase in phases
        if chart.start <= phase.start < phase.end <= min(chart.end, phase.start + min_widths[phase.name] / 2)
    ]
    times = np.unique([chart.start, chart.end, *(time for phase in phases for time in (phase.start, phase.end))])
    widths = np.diff(times)
    for phase in phases:
        intervals = slice(*np.searchsorted(times, (phase.start, phase.end)))
        widths[intervals] = np.diff(times)[intervals] * min_widths[phase.name] / (phase.end - phase.start)
    return TimeScale(times, chart.start + np.append(0, widths.cumsum()), phases)
