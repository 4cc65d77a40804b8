"""`predict`, and `validate --draws` without a formula."""

import eafl_des
from eafl_des.cli.arguments import AsJson, PluginOptions, ScenarioName, SetOptions, parse_overrides
from eafl_des.cli.errors import VERDICT_EXIT_STATUSES
from eafl_des.cli.terminal import print_json, print_message, print_table, show_progress, to_records
lazy from eafl_des.api.prediction import check_expectation
lazy from eafl_des.results.formatting import format_count, format_expected_time, format_number, format_seconds
lazy from eafl_des.scenario.scenario import Scenario


def predict_time(
    scenario: ScenarioName, assignments: SetOptions = None, as_json: AsJson = False, plugins: PluginOptions = None
) -> None:
    """Compute the expected time and its spread without simulating."""
    forecast = eafl_des.predict(eafl_des.load(scenario, parse_overrides(assignments), plugins=plugins or ()))
    summary = forecast.summary
    if as_json:
        print_json(summary | {"by_round": to_records(forecast.rounds)})
        return
    headline = f"{summary['scenario']}: {summary['scheme']}, {format_count(summary['clients'], 'client')}"
    round_count = summary["expected_rounds"]
    print_message(headline + (f", {format_number(round_count)} rounds on average\n" if round_count else "\n"))
    omitted = f", without {', '.join(summary['effects'])}" if summary["effects"] else ""
    formula = f"{format_seconds(summary['formula_time_s'])} by the paper's equations (45) and (77){omitted}"
    formula_rows = [] if "durations" in summary["effects"] else [("formula", formula)]
    print_table([("expected", format_expected_time(summary)), *formula_rows], "<<")
    for note in summary["notes"]:
        print_message(f"\n{note}")


def validate_expectation(scenario: Scenario, draws: int, tolerance: float | None, as_json: bool) -> int:
    """Test the expectation against `draws` simulations, print the result and return the exit status."""
    with show_progress("simulating", None):
        check = check_expectation(scenario, draws=draws, tolerance=tolerance)
    summary = check.summary
    if as_json:
        print_json(summary)
        return VERDICT_EXIT_STATUSES[check.verdict]
    print_message(f"{scenario.name}: the {summary['expected_method']} expectation against {summary['draws']:,} draws\n")
    rows = [
        (name, format_seconds(summary[f"{name}_time_s"], 5), format_seconds(summary[f"{name}_time_std_s"]))
        for name in ("expected", "measured")
    ]
    print_table([("", "mean", "standard deviation"), *rows], "<>>")
    print_message(
        f"\n{'FAILED' if check.verdict == 'failed' else check.verdict.capitalize()}: the bias is "
        f"{summary['bias']:+.2%}, with a 95% interval of {summary['bias_low']:+.2%} to {summary['bias_high']:+.2%} "
        f"and a tolerance of {summary['tolerance'] * 100:g}%."
    )
    if check.verdict == "inconclusive":
        print_message("The interval is not within the tolerance; raise --draws.")
    if summary["unfinished_draws"]:
        print_message(f"{format_count(summary['unfinished_draws'], 'draw')} did not complete.")
    if check.skipped:
        seed, reason = next(iter(check.skipped.items()))
        print_message(f"No formula applies at {format_count(len(check.skipped), 'seed')}, such as {seed}: {reason}.")
    return VERDICT_EXIT_STATUSES[check.verdict]
