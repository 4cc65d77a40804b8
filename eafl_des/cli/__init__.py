"""The command line: arguments and printing. Heavy imports are lazy, so that --help is fast."""

from collections.abc import Callable

import typer

from eafl_des.cli import comparison, expectations, experiments, measurements, runs, setup, timeline_commands
from eafl_des.cli.errors import report_errors

app = typer.Typer(
    help="Simulate time in edge-assisted federated learning. Start with: eafl-des run paper-dynamic",
    epilog="Exit status: 0 success, 1 a check failed, 2 invalid input, 3 the run stalled, 4 the solver failed, "
    "5 the check of a formula was inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "run": runs.run_scenario,
    "plan": runs.show_plan,
    "predict": expectations.predict_time,
    "validate": runs.validate_simulation,
    "replay": runs.replay_run,
    "compare": comparison.compare_schemes,
    "import": measurements.import_log,
    "calibrate": measurements.calibrate_scenario,
    "side-by-side": measurements.draw_side_by_side,
    "gantt": timeline_commands.draw_gantt_chart,
    "export": timeline_commands.export_timeline,
    "sweep": experiments.run_study,
    "fit": experiments.fit_histories,
    "learn": experiments.train_model,
    "scenarios": setup.list_scenarios,
    "init": setup.create_scenario,
}
for name, command in _COMMANDS.items():
    app.command(name)(report_errors(command))
