"""The report's Bokeh figures. The page's script finds their models by name, and fills the timeline with data."""

from typing import Any

import numpy as np
from bokeh import models
from bokeh.plotting import figure

from eafl_des.model.arrays import Array, Indices
from eafl_des.plots import rounds as round_plots
from eafl_des.plots.bars import BAR_STYLES, BarKind, get_hatch_color
from eafl_des.plots.figures import PALETTE, Style
from eafl_des.plots.rounds import EXPECTED_COLOR, EXPECTED_LABEL, FORMULA_COLOR, MEASURED_COLOR, to_steps
from eafl_des.results.run import Results

MAX_POINT_COUNT = 20_000
_BAR_COLUMNS = ("left", "right", "bottom", "top", "alpha")


def build_figures(run: Results, bar_kinds: Array) -> dict[str, Any]:
    """Return the figures that apply to the run, by name. The timeline's legend lists `bar_kinds`."""
    figures = {}
    if run.kept_timeline is not None:
        figures["timeline"] = _build_timeline_figure(run, bar_kinds)
    if len(run.rounds):
        figures["rounds"] = _build_rounds_figure(run)
    if run.is_buffered and len(run.rounds):
        figures["staleness"] = _build_staleness_figure(run)
    if run.plan.bits.any() or run.summary["offloaded_bits"]:
        figures["offloads"] = _build_offloads_figure(run)
    if run.plan.bits.any() and run.plan.threshold is not None:
        figures["threshold"] = _build_threshold_figure(run)
    for plot in figures.values():
        for legend in list(plot.legend):
            legend.update(orientation="horizontal", border_line_color=None, padding=0, margin=2, spacing=10)
            legend.update(label_text_font_size="12px", location="center", glyph_height=14, label_height=14)
            plot.center.remove(legend)
            plot.add_layout(legend, "below")
    return figures


def select_extremes(values: Array, max_count: int) -> Indices:
    """Return all indices or, if they are more than `max_count`, those of the minimum and maximum of each bin."""
    if len(values) <= max_count:
        return np.arange(len(values))
    bins = np.array_split(np.arange(len(values)), max_count // 2)
    return np.unique([(each[values[each].argmin()], each[values[each].argmax()]) for each in bins])


def _create_figure(name: str, title: str, x_label: str, y_label: str | None, **options: Any) -> Any:
    defaults = {"frame_height": 200, "tools": "pan,box_zoom,xwheel_zoom,reset", "sizing_mode": "stretch_width"}
    plot = figure(name=name, x_axis_label=x_label, y_axis_label=y_label, **defaults | options)
    # PlainText, because Bokeh would parse $$…$$ in a scenario's name as TeX.
    plot.title = models.Title(text=models.PlainText(text=title), text_font_style="normal", text_font_size="13px")
    plot.add_tools(models.SaveTool(filename=f"{name}.png"))
    plot.toolbar.logo = None
    plot.axis.axis_label_text_font_style = "normal"
    plot.axis.minor_tick_line_color = None
    plot.axis.formatter = models.CustomJSTickFormatter(
        code='return tick.toLocaleString("en-US", {maximumSignificantDigits: 12})'
    )
    return plot


def _create_source(name: str, *column_names: str) -> Any:
    return models.ColumnDataSource({column: [] for column in column_names}, name=name)


def _create_label_ticks(name: str) -> Style:
    """Return the options of an axis whose tick positions and labels the script sets."""
    labels = _create_source(f"{name}-labels", "label")
    formatter = models.CustomJSTickFormatter(
        args={"labels": labels}, code='return labels.data.label.find((_, i) => labels.data.tick[i] === tick) ?? ""'
    )
    return {"ticker": models.FixedTicker(name=f"{name}-ticker"), "formatter": formatter, "major_tick_line_color": None}


def _build_timeline_figure(run: Results, bar_kinds: Array) -> Any:
    frame_height = int(np.clip(24 * len(run.scenario.actors), 160, 420))  # the minimum fits the toolbar
    options = {"x_range": (0, 1), "y_range": (1, 0), "tools": "pan,box_zoom,xwheel_zoom"}
    plot = _create_figure("timeline", "", "time (s)", None, frame_height=frame_height, min_border_left=80, **options)
    plot.grid.visible = False
    plot.yaxis[0].update(**_create_label_ticks("lane"), major_label_text_font_size="10px")
    plot.add_layout(models.LinearAxis(**_create_label_ticks("round"), axis_line_color=None, major_tick_out=0), "above")
    legend = []
    for kind, bar_style in BAR_STYLES.items():
        style: Style = {"fill_color": bar_style.color, "line_color": bar_style.color if bar_style.is_short else None}
        style["line_width"] = 1.5
        if kind == BarKind.TRAIN and run.is_buffered:  # a client's jobs follow each other without a gap
            style |= {"line_color": "white", "line_width": 0.3}
        if bar_style.hatch:
            style |= {"hatch_pattern": bar_style.hatch, "hatch_color": get_hatch_color(kind), "hatch_scale": 7}
        source = _create_source(f"{kind.name.lower()}-bars", *_BAR_COLUMNS)
        plot.quad(
            *_BAR_COLUMNS[:2],
            "top",
            "bottom",
            source=source,
            fill_alpha="alpha",
            line_alpha="alpha",
            name=kind.name.lower(),
            **style,
        )
        if kind in bar_kinds:
            legend.append((bar_style.label, plot.quad([np.nan], [np.nan], [0], [0], **style)))
    lines = [("round-ends", "end of round", {"line_color": "#444444"})]
    if round_plots.get_round_series(run).formula is not None:
        formula_style = {"line_color": FORMULA_COLOR, "line_dash": "dashed"}
        lines.append(("formula-ends", round_plots.get_formula_label(run), formula_style))
    for name, label, style in lines:
        plot.vspan(x="x", source=_create_source(name, "x"), **style)
        legend.append((label, plot.line([np.nan], [0], **style)))
    markers = [("phases", "offload phase", {"marker": "inverted_triangle", "fill_color": "#E69F00", "size": 12})]
    markers *= bool(run.summary["offloaded_bits"])
    markers += [("critical", "ended the round", {"marker": "diamond", "fill_color": "#FFE100", "size": 13})] * (
        not run.is_buffered
    )
    for name, label, style in markers:
        plot.scatter("x", "y", source=_create_source(name, "x", "y"), line_color="black", **style)
        legend.append((label, plot.scatter([np.nan], [0], line_color="black", **style)))
    plot.add_layout(models.Legend(items=[(label, [renderer]) for label, renderer in legend], ncols=7))
    return plot


def _create_round_figure(run: Results, name: str, title: str, y_label: str, values: Array) -> tuple[Any, Indices]:
    """Return a figure with one point per round, and the indices of the rounds that it has."""
    indices = select_extremes(values, MAX_POINT_COUNT)
    margin = 0.5 + len(values) / 200
    plot = _create_figure(
        name, f"{run.summary['scenario']}: {title}", "round", y_label, x_range=(1 - margin, len(values) + margin)
    )
    plot.y_range.start = 0
    plot.xaxis.ticker.min_interval = 1
    plot.add_layout(
        models.BoxAnnotation(name=f"{name}-selection", visible=False, fill_color="#FFD84D", fill_alpha=0.35)
    )
    source = models.ColumnDataSource({"round": indices + 1.0, "value": values[indices]}, name=f"{name}-points")
    size = 6 if len(indices) < 300 else 3
    points = plot.scatter("round", "value", source=source, size=size, color=MEASURED_COLOR, legend_label="measured")
    tooltips = [("round", "@round{0,0}"), (y_label, "@value{0,0.[000]}")]
    plot.add_tools(models.HoverTool(renderers=[points], tooltips=tooltips, limit=3))
    return plot, indices


def _build_rounds_figure(run: Results) -> Any:
    series = round_plots.get_round_series(run)
    title = series.label.removesuffix(" (s)")
    plot, indices = _create_round_figure(run, "rounds", title, series.label, series.measured)
    if series.formula is not None:
        style = {"color": FORMULA_COLOR, "line_width": 1.5, "legend_label": round_plots.get_formula_label(run)}
        plot.line(*to_steps(indices + 1, series.formula[indices]), line_dash="dashed", name="formula", **style)
    if series.expected is not None and series.expected_std is not None:
        x, mean, std = to_steps(indices + 1, series.expected[indices], series.expected_std[indices])
        style = {"color": EXPECTED_COLOR, "legend_label": EXPECTED_LABEL}
        plot.varea(x, mean - std, mean + std, alpha=0.18, name="expected-band", level="underlay", **style)
        plot.line(x, mean, line_width=1.5, **style)
    return plot


def _build_staleness_figure(run: Results) -> Any:
    staleness = run.rounds["staleness"].to_numpy()
    return _create_round_figure(run, "staleness", "staleness of the aggregated updates", "mean staleness", staleness)[0]


def _select_clients(indices: Indices) -> Indices:
    return indices[:: (len(indices) - 1) // MAX_POINT_COUNT + 1 or 1]


def _build_offloads_figure(run: Results) -> Any:
    """Every client's planned and arrived bits against the data that it holds."""
    title = f"{run.summary['scenario']}: planned and arrived data"
    plot = _create_figure("offloads", title, "data held (Mb)", "offloaded (Mb)")
    clients = run.clients.iloc[_select_clients(np.arange(len(run.clients)))]
    size, renderers = 7 if len(clients) < 500 else 3, []
    for is_planned in (True, False):
        if len(group := clients[clients["online_at_start"] == is_planned]):
            columns = {name: group[f"{name}_bits"].to_numpy() / 1e6 for name in ("data", "planned", "offloaded")}
            source = models.ColumnDataSource(
                columns | {"id": group["id"].tolist()}, name=f"offloads-{is_planned}".lower()
            )
            if is_planned:
                plot.segment("data", "planned", "data", "offloaded", source=source, color="#999999")
                style = {"fill_color": None, "line_color": "#444444", "size": size + 4, "legend_label": "planned"}
                renderers.append(plot.scatter("data", "planned", source=source, **style))
            style = {"color": PALETTE[0], "legend_label": "arrived"}
            if not is_planned:
                style = {"color": PALETTE[3], "marker": "triangle", "legend_label": "arrived; offline at the start"}
            renderers.append(plot.scatter("data", "offloaded", source=source, size=size, **style))
    tooltips = [("client", "@id"), ("planned", "@planned{0,0.[00]} Mb"), ("arrived", "@offloaded{0,0.[00]} Mb")]
    plot.add_tools(models.HoverTool(renderers=renderers, tooltips=tooltips, limit=3))
    return plot


def _build_threshold_figure(run: Results) -> Any:
    """Each planned client's share against its indicator, with its group's threshold: the paper's Figs. 4 and 6."""
    title = f"{run.summary['scenario']}: the plan's threshold rule"
    plot = _create_figure("threshold", title, "offloading indicator φ", "planned share of the data")
    plot.xaxis.formatter = models.BasicTickFormatter(precision=2)  # φ is far from 1, so it needs exponents
    plot.yaxis.formatter = models.NumeralTickFormatter(format="0%")
    clients = run.clients.iloc[_select_clients(np.flatnonzero(run.clients["online_at_start"]))]
    groups = [group for _, group in clients.groupby("threshold")]
    renderers = []
    for color, group in zip(PALETTE, groups if len(groups) <= len(PALETTE) else [clients]):
        columns = {name: group[name].to_numpy() for name in ("indicator", "planned_share", "transmit_power_w")}
        source = models.ColumnDataSource(columns | {"id": group["id"].tolist()})
        style: Style = {"size": 7 if len(clients) < 500 else 3, "color": color}
        if 1 < len(groups) <= len(PALETTE):
            last_round = group["offline_after_round"].max()
            style["legend_label"] = f"leave after round {last_round:.0f}" if last_round < len(run.rounds) else "stay"
        renderers.append(plot.scatter("indicator", "planned_share", source=source, **style))
        plot.vspan(x=np.unique(group["threshold"]), line_color=color, line_dash="dashed")
    tooltips = [
        ("client", "@id"),
        ("share", "@planned_share{0.0%}"),
        ("transmit power", "@transmit_power_w{0.[0000]} W"),
    ]
    plot.add_tools(models.HoverTool(renderers=renderers, tooltips=tooltips, limit=3))
    return plot
