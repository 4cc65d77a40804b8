"""The summary of a comparison or a study for readers: as cells of text, as Markdown and as LaTeX."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from eafl_des.results.draw_summary import QUANTILES, REFERENCE_VERDICT, STATUSES
from eafl_des.results.formatting import format_count, format_number
from eafl_des.results.verdicts import Metric, Outcome

_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=\S)|(?<=www)\.")  # the last three start automatic links
_LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[*"}  # at the start of a row, \\ would read these as its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)

type _Row = Mapping[Any, Any]


@dataclass(frozen=True)
class SummaryTable:
    rows: list[list[str]]  # the first has the headings
    alignments: str  # "<" or ">" for each column
    caption: str

    def to_markdown(self) -> str:
        headings, *rows = ([_escape_markdown(cell) for cell in row] for row in self.rows)
        delimiters = [":---" if alignment == "<" else "---:" for alignment in self.alignments]
        lines = [f"| {' | '.join(row)} |" for row in (headings, delimiters, *rows)]
        return "\n".join([*lines, "", _escape_markdown(self.caption), ""])

    def to_latex(self) -> str:
        """Return a `table*` environment, which spans both columns of a paper and needs no package."""
        headings, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in self.rows)
        columns = self.alignments.replace("<", "l").replace(">", "r")
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", headings, r"\hline", *rows, r"\hline"]
        opening = [r"\begin{table*}", r"\centering\footnotesize", rf"\caption{{{_escape_latex(self.caption)}}}"]
        return "\n".join([*opening, *tabular, r"\end{tabular}", r"\end{table*}", ""])


def build_summary_table(summary: pd.DataFrame, keys: Sequence[str], metric: Metric) -> SummaryTable:
    """Return the main columns of `summary`. `keys` are those of a study's grid."""
    rows = summary.to_dict("records")
    label_names = [*keys, "scheme", *["evaluate"] * (len({row.get("evaluate") for row in rows}) > 1)]
    columns = [(name, "<", [str(row[name]) for row in rows]) for name in label_names] + [
        ("mean (s)", ">", [_format_estimate(row, metric.column) for row in rows]),
        ("median (s)", ">", [_format_median(row, metric.column) for row in rows]),
        (f"minus {rows[0]['reference']} (s)", ">", [_format_difference(row) for row in rows]),
        ("coverage", ">", [_format_share(row["data_coverage_mean"]) for row in rows]),
        ("clients' energy (J)", ">", [_format_estimate(row, "energy_j") for row in rows]),
        ("verdict", "<", [_format_verdict(row) for row in rows]),
        ("finished", "<", [_format_finished(row) for row in rows]),
    ]
    headings, alignments, cells = zip(*(column for column in columns if any(column[2])))
    caption = _describe_basis(summary, metric)
    if any(map(_needs_footnote, rows)):
        others = "".join(f" or than at another {key}" for key in keys[:1])
        caption += f" (*) Covers less data than the reference{others}, so a shorter time is no gain."
    return SummaryTable([list(headings), *map(list, zip(*cells))], "".join(alignments), caption)


def _describe_basis(summary: pd.DataFrame, metric: Metric) -> str:
    draw_count, name = int(summary["draws"].iloc[0]), metric.column
    subject = f"The {metric.description}"
    if draw_count == 1:
        return f"{subject}, with one seed only; other seeds may give another verdict."
    if (summary[f"{name}_low"] == summary[f"{name}_high"]).all():
        return f"{subject}. All {draw_count:,} seeds give the same times, so there are no intervals."
    is_censored = summary[f"{name}_mean"].isna() & (summary["failed"] < draw_count)
    return (
        f"{subject}, over {format_count(draw_count, 'paired seed')}, with 95% intervals."
        + " A mean is unknown if a draw did not finish." * bool(is_censored.any())
        + " Failed draws are omitted." * bool(summary["failed"].any())
    )


def _format_estimate(row: _Row, name: str) -> str:
    mean, half_width = row[f"{name}_mean"], row[f"{name}_high"] - row[f"{name}_mean"]
    has_interval = half_width > 1e-9 * abs(mean)  # more than a rounding error
    return "" if math.isnan(mean) else format_number(mean) + f" ± {format_number(half_width, 2)}" * has_interval


def _format_difference(row: _Row) -> str:
    return "" if row["verdict"] == REFERENCE_VERDICT else _format_estimate(row, "difference_s")


def _format_median(row: _Row, name: str) -> str:
    """Return the median, or else the highest quantile that is known."""
    if not math.isnan(median := row[f"{name}_median"]):
        return format_number(median)
    known = [(share, value) for key, share in QUANTILES.items() if not math.isnan(value := row[f"{name}_{key}"])]
    return f"({known[-1][0]:.0%} within {format_number(known[-1][1])})" if known else ""


def _format_share(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.1%}"


def _format_verdict(row: _Row) -> str:
    verdict = "" if row["verdict"] == REFERENCE_VERDICT else str(row["verdict"])
    return f"{verdict} (*)".strip() if _needs_footnote(row) else verdict


def _needs_footnote(row: _Row) -> bool:
    return bool(row.get("trades_data")) and row["verdict"] != Outcome.FASTER_ON_LESS_DATA


def _format_finished(row: _Row) -> str:
    if row["finished_share"] == 1:
        return ""
    causes = ", ".join(f"{row[status]:,} {status}" for status in STATUSES[1:] if row[status])
    return f"{round(row['finished_share'] * row['draws']):,} of {row['draws']:,}" + f" ({causes})" * bool(causes)


def _replace_control_characters(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", _replace_control_characters(text))


def _escape_latex(text: str) -> str:
    escaped = _replace_control_characters(text).translate(_LATEX_ESCAPES)
    return re.sub(r"^-(?=\d)", "$-$", re.sub("-(?=-)", "-{}", escaped))  # a minus sign, and no dash ligature
