"""Formatting of results for the terminal."""

from typing import Any

import numpy as np
import pandas as pd

from eafl_des.cli.terminal import print_message, print_table, print_warning
from eafl_des.model.plan import Plan
from eafl_des.results import formatting
from eafl_des.results.checks import Check
from eafl_des.results.comparison import Comparison
from eafl_des.results.formatting import format_count, format_megabits, format_number, format_seconds
from eafl_des.results.notes import list_plan_notes
from eafl_des.results.summary_schema import Summary
from eafl_des.results.summary_table import SummaryTable
from eafl_des.results.validation import Term, Validation, build_breakdown
from eafl_des.scenario.scenario import Scenario

_MAX_ROW_COUNT = 60
_MAX_FAILURE_COUNT = 10
_CHECK_HEADINGS = {
    "closed form": "The run without effects, against the closed form:",
    "replay": "The log, against its replay by the engine:",
    "recurrence": "This run, against the recurrence:",
    "invariant": "This run, against invariants (for a bound, the value that is nearest to it):",
}
_CATEGORICAL_CHECKS = ("status", "outcome")  # their values are codes, which mean nothing to a reader
_CASES = {1: "the server is slower", 2: "the clients are slower", 3: "they end together"}


def _print_breakdown(terms: list[Term] | tuple[Term, ...]) -> None:
    rows = [
        ("  " * (not term.is_sum) + term.name, formatting.format_term(term.seconds, term.is_sum), term.remark)
        for term in terms
    ]
    print_table(rows, "<><")


def print_run(summary: Summary) -> None:
    print_message(f"{summary['scenario']}: {formatting.format_headline(summary)}\n")
    _print_breakdown(build_breakdown(summary, None))
    if (summary["effects"] or summary["sampling_s"]) and summary.get("source") not in ("measured", "replayed"):
        print_message(f"\n  expected: {formatting.format_expected_time(summary)}")
    print_message()
    amount = "an unknown amount" if summary["offloaded_bits"] is None else format_megabits(summary["offloaded_bits"])
    offloaded = f"{amount} in {format_seconds(summary['offload_time_s'])}"
    rows = [
        ("offloaded", offloaded + f", with {format_count(summary['top_ups'], 'top-up')}" * bool(summary["top_ups"])),
        (
            "updates lost",
            f"{summary['dropped_updates']:,} dropped, {summary['late_updates']:,} late; "
            f"{format_count(summary['empty_rounds'], 'empty round')}",
        ),
        ("data coverage", "unknown" if summary["data_coverage"] is None else f"{summary['data_coverage']:.1%}"),
        ("energy", "unknown" if summary["energy_j"] is None else f"{format_number(summary['energy_j'])} J"),
    ]
    if "final_accuracy" in summary:
        target_time = summary["time_to_target_s"]
        outcome = "" if target_time is None else f"; the target was reached after {format_seconds(target_time)}"
        rows.append(("accuracy", f"{summary['final_accuracy']:.1%}{outcome}"))
    if "mean_staleness" in summary:
        rows.append(("staleness", f"{summary['mean_staleness']:.2f} aggregations on average"))
    if "availability" in summary["effects"]:
        rows.append(("at the start", f"{summary['online_at_start']:,} of {summary['clients']:,} clients online"))
    if "trace_clients" in summary:
        trace = (
            f"{format_count(summary['trace_clients'], 'client')}, {format_count(summary['trace_windows'], 'window')}"
        )
        rows.append(
            (
                "trace",
                f"{trace}, {summary['trace_online_share']:.0%} online; "
                f"the run used {summary['trace_used_share']:.1%} of it",
            )
        )
    verdicts = {
        "passed": f"passed: the simulation equals the {'recurrence' if summary['effects'] else 'prediction'} to 1e-9",
        "failed": "FAILED: see `eafl-des validate`",
    }
    if summary["check"] or "durations" not in summary["effects"]:
        advice = "`eafl-des validate` checks this run and attributes its effects"
        rows.append(("check", verdicts.get(summary["check"] or "", advice)))
    print_table(rows, "<<")
    print_message()


def print_plan(scenario: Scenario, plan: Plan, show_all: bool) -> None:
    print_message(f"{scenario.name}: {formatting.describe_plan(plan)}\n")
    for note in list_plan_notes(scenario, plan, scenario.effects):
        print_message(f"{note}\n")
    table = plan.table if show_all else plan.table[:_MAX_ROW_COUNT]
    columns = {"data (Mb)": table["data_bits"] / 1e6, "sends (Mb)": table["planned_bits"] / 1e6}
    columns |= {"share (%)": 100 * table["planned_share"], "power (W)": table["transmit_power_w"]}
    if plan.threshold is not None:
        columns |= {"indicator φ": table["indicator"], "threshold Π": table["threshold"]}
    cells = [["" if np.isnan(value) else format_number(value) for value in column] for column in columns.values()]
    remarks = np.where(scenario.is_initially_online[: len(table)], "", "offline at the start")
    print_table([("client", *columns, ""), *zip(table["id"], *cells, remarks)], "<" + ">" * len(columns) + "<")
    if len(table) < len(plan.ids):
        print_message(f"  and {len(plan.ids) - len(table):,} more; --all shows them")
    if plan.threshold is not None:
        print_message("\nA client sends nothing exactly where φ is under Π.")
    elif plan.cases:
        print_message("\nNo second of sending would save a second of training.")
    ends = scenario.cohort.segments.rounds.cumsum().tolist()
    for case, previous_end, end in zip(plan.cases, [0, *ends], ends):
        print_message(f"Rounds {previous_end + 1:,} to {end:,}: case {case}, {_CASES[case]}.")


def print_validation(validation: Validation) -> None:
    _print_breakdown(validation.terms)
    if validation.effects:
        print_message("\nThe effects' terms are an attribution: they depend on their order.")
    for kind, heading in _CHECK_HEADINGS.items():
        if checks := [check for check in validation.checks if check.kind == kind]:
            print_message(f"\n{heading}")
            _print_checks(checks)


def _print_checks(checks: list[Check]) -> None:
    rows = [
        (
            check.name,
            "passed" if check.passed else "FAILED",
            f"{check.error:.0e}",
            *(
                "" if check.name.endswith(_CATEGORICAL_CHECKS) else f"{value:.12g}"
                for value in (check.measured, check.predicted)
            ),
            check.where,
        )
        for check in checks
    ]
    print_table([("check", "", "error", "measured", "predicted", "worst"), *rows], "<<>>><")


def print_comparison(comparison: Comparison) -> None:
    headings = {
        "total_time_s": "time (s)",
        "rounds": "rounds",
        "dropped_updates": "dropped",
        "late_updates": "late",
        "lost_work_s": "lost work (s)",
        "energy_j": "clients' energy (J)",
        "data_coverage": "coverage",
        "online_at_start": "online at start",
        "trace_used_share": "trace used",
    }
    table, seed = comparison.table, comparison.runs[comparison.reference].summary["seed"]
    print_message(f"With the scenario's own seed, {seed}:")
    columns = {
        heading: [
            f"{value:.1%}" if key in ("data_coverage", "trace_used_share") else format_number(value)
            for value in table[key]
        ]
        for key, heading in headings.items()
        if key in table and table[key].notna().any()
    }
    print_table(
        [("scheme", "status", *columns), *zip(table.index, table["status"], *columns.values())],
        "<<" + ">" * len(columns),
    )
    print_message()
    print_summary_table(comparison.summary_table)
    print_message()
    for line in comparison.verdict:
        print_message(line)
    if winner := comparison.winner:
        print_message(f"Winner: {winner}")
    for name, reason in comparison.refused.items():
        print_message(f"{name} could not run: {reason}")
    names_by_note: dict[str, list[str]] = {}
    for name, run in comparison.runs.items():
        for note in run.summary["notes"]:
            names_by_note.setdefault(note, []).append(name)
    for note, names in names_by_note.items():
        print_message(f"{', '.join(names)}: {note}")


def print_summary_table(table: SummaryTable) -> None:
    print_message(table.caption)
    print_table(table.rows[: 1 + _MAX_ROW_COUNT], table.alignments)
    if (omitted_count := len(table.rows) - 1 - _MAX_ROW_COUNT) > 0:
        print_message(f"  and {omitted_count:,} more rows in summary.csv")


def print_failures(draws: pd.DataFrame, keys: list[str]) -> None:
    """Print the first failed draws to standard error. `keys` are those of a study's grid."""
    failed = draws[draws["status"] == "failed"]
    for _, row in failed[:_MAX_FAILURE_COUNT].iterrows():
        point = "".join(f", {key} = {row[key]}" for key in keys)
        print_warning(f"Failed: seed {row['seed']}, {row['scheme']}{point}: {row['error']}")
    if len(failed) > _MAX_FAILURE_COUNT:
        print_warning(f"The table of draws lists all {len(failed):,} failures.")


def print_trainings(summaries: dict[str, dict[str, Any]]) -> None:
    rows = [
        (
            name,
            summary["status"],
            summary["rounds"],
            format_seconds(summary["total_time_s"]),
            format_number(summary["final_loss"]),
            f"{summary['final_accuracy']:.2%}",
            format_seconds(summary["time_to_target_s"]),
        )
        for name, summary in summaries.items()
    ]
    target = next(iter(summaries.values()))["target"]
    print_table([("run", "status", "rounds", "time", "loss", "accuracy", f"time to {target:.0%}"), *rows], "<<>>>>>")
    if any(summary["status"] == "diverged" for summary in summaries.values()):
        print_message("The loss grew without bound; lower --learning-rate.")
