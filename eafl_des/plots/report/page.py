"""Assembles the page from its template, its charts, its data and its script modules."""

import base64
import json
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
from bokeh.embed import json_item
from bokeh.resources import Resources

from eafl_des.plots.report import charts, sections
from eafl_des.plots.report.payload import build_payload, encode_columns, list_bar_kinds
from eafl_des.results import formatting
from eafl_des.results.comparison import describe_difference
from eafl_des.results.deviation import describe_deviation, format_effects
from eafl_des.results.explanation import has_overlapping_rounds
from eafl_des.results.run import Results

_FILES = resources.files(__package__)


def render_report(run: Results, plain_fl: Mapping[str, Any] | None) -> str:
    """Return the HTML page. `plain_fl` is the summary of plain federated learning under the same conditions."""
    payload = build_payload(run)
    figures = charts.build_figures(run, list_bar_kinds(payload))
    data = {"figures": [json_item(figure, f"{name}-figure") for name, figure in figures.items()]}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.globals |= (
        vars(formatting)
        | vars(sections)
        | {"format_effects": format_effects, "has_overlapping_rounds": has_overlapping_rounds}
    )
    return environment.from_string(_FILES.joinpath("page.html").read_text("utf-8")).render(
        run=run,
        summary=run.summary,
        deviation=describe_deviation(run),
        plain_fl=plain_fl,
        verdict=plain_fl and describe_difference("this run", run.summary, "plain FL", plain_fl),
        figures=figures,
        max_point_count=charts.MAX_POINT_COUNT,
        style=_FILES.joinpath("page.css").read_text("utf-8"),
        bokeh=Resources("inline", components=["bokeh"], log_level="warn").render_js(),
        data=json.dumps(data | encode_columns(payload), separators=(",", ":")).replace("<", "\\u003c"),
        import_map=json.dumps({"imports": _encode_modules()}),
    )


def _encode_modules() -> dict[str, str]:
    """Return each script module as a data URL, under the specifier that script/package.json gives it in Node.js."""
    return {
        f"#{file.name.removesuffix('.js')}": "data:text/javascript;base64,"
        + base64.b64encode(file.read_bytes()).decode()
        for file in sorted(_FILES.joinpath("script").iterdir(), key=str)
        if file.name.endswith(".js")
    }
