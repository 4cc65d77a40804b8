"""`validate --formula`, for one scenario or for the grid of a study."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pandas as pd

import eafl_des
from eafl_des.cli.arguments import reserve_output_directory
from eafl_des.cli.errors import VERDICT_EXIT_STATUSES
from eafl_des.cli.tables import prepare_table_output, save_table_and_figure
from eafl_des.cli.terminal import print_json, print_message, print_table, show_progress, to_records
from eafl_des.plots.settings import PlotSettings
lazy from eafl_des.api.formula_check import DEFAULT_DRAWS, load_formula
lazy from eafl_des.results.formatting import format_count
lazy from eafl_des.results.formula import FormulaCheck
lazy from eafl_des.results.storage import list_input_paths
lazy from eafl_des.scenario.scenario import Scenario
lazy from eafl_des.studies.plugins import attach_plugins
lazy from eafl_des.studies.study import load_study

_HEADINGS = ("quantity", "", "bias", "95% interval", "worst draw", "its seed")


@dataclass(frozen=True)
class FormulaCommand:
    """The options of the command. Its methods return the exit status."""

    formula: str
    draws: int | None
    tolerance: float
    judge: str | None
    out: Path | None
    as_json: bool
    no_plots: bool
    force: bool
    plot_settings: PlotSettings

    def check_scenario(self, scenario: Scenario, rerun_command: str) -> int:
        formula, draws = load_formula(self.formula), DEFAULT_DRAWS if self.draws is None else self.draws
        with reserve_output_directory(self.out, f"{scenario.name}-formula") as directory:
            output = prepare_table_output(
                directory, "parity", list_input_paths(scenario), self.force, self.plot_settings
            )
            with show_progress("simulating", None):
                check = eafl_des.validate(scenario, formula, draws=draws, tolerance=self.tolerance, judge=self.judge)
            figure = None if self.no_plots else eafl_des.plot_parity(check, **self.plot_settings.options)
            save_table_and_figure(output, check.draws, figure)
        if self.as_json:
            result = {"passed": check.passed, "verdict": check.verdict, "judge": check.judge}
            print_json(
                result | {"unfinished_seeds": check.unfinished, "quantities": to_records(check.table.reset_index())}
            )
        else:
            _print_formula_check(check, rerun_command)
            print_message(f"Saved in {directory}")
        return VERDICT_EXIT_STATUSES[check.verdict]

    def check_grid(self, source: str, plugins: list[Path]) -> int:
        formula, study = load_formula(self.formula), attach_plugins(load_study(source, self.draws), plugins)
        with reserve_output_directory(self.out, f"{study.name}-formula") as directory:
            output = prepare_table_output(
                directory, "errors", map(Path, study.input_paths), self.force, self.plot_settings
            )
            with show_progress("simulating", None):
                grid = eafl_des.validate_study(study, formula, tolerance=self.tolerance, judge=self.judge)
            save_table_and_figure(
                output, grid.table, None if self.no_plots else grid.plot(**self.plot_settings.options)
            )
        records = to_records(grid.table)
        if self.as_json:
            print_json({"passed": grid.passed, "verdict": grid.verdict, "points": records})
        else:
            _print_verdicts(grid.table, [*grid.keys, "scheme"])
            print_message(f"\nOver {study.draws:,} draws per point, with a tolerance of ±{self.tolerance * 100:g}%.")
            if any(record["draws"] < study.draws for record in records):
                print_message("Draws that did not complete are excluded; errors.csv has the count for each point.")
            _print_deciding_draws(grid.table)
            print_message(f"Saved in {directory}")
        return VERDICT_EXIT_STATUSES[grid.verdict]


def _print_verdicts(table: pd.DataFrame, label_names: list[str]) -> None:
    rows = [[*(record[name] for name in label_names), *_format_verdict(record)] for record in to_records(table)]
    print_table([[*label_names, *_HEADINGS], *rows], "<" * len(label_names) + "<<>>>>")


def _format_verdict(record: dict[str, Any]) -> list[object]:
    verdict = "FAILED" if record["verdict"] == "failed" else record["verdict"]
    if not record["draws"]:
        return [record["quantity"], verdict, "", "no draw completed", "", ""]
    bias, worst = f"{record['bias']:+.3%}", f"{record['worst_error']:+.3%}"
    interval = "" if record["bias_low"] is None else f"{record['bias_low']:+.3%} to {record['bias_high']:+.3%}"
    if record["rounds_compared"]:
        bias, worst = f"{bias} in round {record['bias_round']}", f"{worst} in round {record['worst_round']}"
    return [record["quantity"], verdict, bias, interval, worst, record["worst_seed"]]


def _print_deciding_draws(table: pd.DataFrame) -> None:
    if len(counts := table["draws_needed"].dropna()):
        print_message(f"Inconclusive: the interval crosses the tolerance. About --draws {counts.max()} would decide.")


def _print_formula_check(check: FormulaCheck, rerun_command: str) -> None:
    table = check.table
    _print_verdicts(table.reset_index(), [])
    subject = "the bias's interval" if check.judge == "bias" else "every draw"
    draws = format_count(table["draws"].max(), "draw")
    print_message(f"\nOver {draws}; to pass, {subject} must lie within ±{check.tolerance * 100:g}%.")
    for quantity, round_count in table["rounds_compared"].items():
        if round_count:
            print_message(
                f"{quantity}: the bias is the worst of {format_count(round_count, 'round')} that all draws have."
            )
    if check.unfinished:
        print_message(
            f"Left out: {format_count(len(check.unfinished), 'draw')} that did not complete, "
            f"the first with seed {check.unfinished[0]}."
        )
    _print_deciding_draws(table)
    if table["draws"].max() > 1:
        worst_seed = table["worst_seed"][table["worst_error"].abs().idxmax()]
        print_message(f"To rerun the worst: {rerun_command} --set seed={worst_seed}")
