import sys
from pathlib import Path

import pytest

import eafl_des
from eafl_des.model import limits
from tests.support import load_with, run_cli, run_cli_json, run_python


def test_run_writes_results_and_plots():
    result = run_cli("run", "paper-dynamic", "--out", "out")
    assert result.exit_code == 0
    assert "the simulation equals the prediction" in result.stdout
    expected = {
        "summary.json",
        "timeline.parquet",
        "rounds.csv",
        "clients.csv",
        "scenario.toml",
        "gantt.png",
        "report.html",
    }
    assert expected < {path.name for path in Path("out").iterdir()}


def test_summary_only():
    assert run_cli("run", "phones", "--summary-only", "--out", "out").exit_code == 0
    assert not Path("out/timeline.parquet").exists()
    assert run_cli("validate", "out").exit_code == 0
    assert "--summary-only" in run_cli("export", "out", "--out", "t.csv").stderr


def test_plan_prints_thresholds_and_cases():
    printed = run_cli("plan", "paper-dynamic").stdout
    assert all(
        word in printed for word in ("certified", "power (W)", "indicator φ", "threshold Π", "Rounds 31 to 83: case")
    )
    clients = run_cli_json("plan", "random-churn")["clients"]
    assert sum(client["transmit_power_w"] for client in clients) == pytest.approx(10)
    assert None in [client["indicator"] for client in clients]


def test_init_writes_a_scenario_and_keeps_an_edited_one():
    assert "paper-static" in run_cli("scenarios").stdout
    run_cli("init")
    assert run_cli("plan", "scenario.toml").exit_code == 0
    Path("scenario.toml").write_text("seed = 1")
    assert run_cli("init").exit_code == 2
    assert Path("scenario.toml").read_text() == "seed = 1"


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "paper-statik"),
        ("run", "."),
        ("run", "four-clients", "--set", "seed"),
        ("replay", "nowhere"),
        ("compare", "four-clients", "--schemes", "x"),
        ("sweep", "none.toml"),
        ("fit", "none.csv"),
        ("validate", "four-clients", "--draws", "5"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments):
    result = run_cli(*arguments)
    assert (result.exit_code, result.stdout, list(Path().iterdir())) == (2, "", [])
    assert result.stderr.startswith("error: ")


def test_control_characters_do_not_reach_the_terminal():
    Path("s.toml").write_text('"\\u001b]0;x\\u0007" = 1')
    assert "\\x1b" in run_cli("run", "s.toml").stderr


@pytest.mark.parametrize(
    ("arguments", "unexpected_modules"),
    [
        (["--help"], "numpy pandas pydantic simpy"),
        (["run", "paper-static", "--no-plots"], "matplotlib bokeh scipy networkx torch"),
    ],
)
def test_commands_import_only_what_they_need(arguments, unexpected_modules):
    code = "import sys; from eafl_des.cli import app; app(standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    imported = set(run_python(code, *arguments).stderr.split())
    assert "typer" in imported
    assert not imported & set(unexpected_modules.split())


@pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's resource limits")
def test_input_over_a_limit_is_rejected_under_resource_limits():
    with Path("huge.csv").open("wb") as file:
        file.truncate(2 * limits.FILE_BYTES.maximum)
    code = """
import resource, sys, eafl_des
resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for keys in eval(sys.argv[1]):
    try:
        eafl_des.simulate(eafl_des.load({}, keys))
    except eafl_des.InputError as error:
        print(error)
"""
    cases = [
        {"clients.count": 10**12},
        {"training.target_loss": 4e-11},
        {"training.rounds": 10**9},
        {"clients.count": 100_000, "training.rounds": 10_000},
        {"clients.file": "huge.csv"},
        {"clients.count": 3000, "training.rounds": 9000, "clients.offline_after_round": {"uniform": [1, 9000]}},
        {"radio.coherence_time": 1e-9},
    ]
    assert run_python(code, cases).stdout.count("the limit is") == len(cases)


def test_limits_are_enforced_during_a_run(monkeypatch):
    monkeypatch.setattr(limits, "TIMELINE_ROWS", limits.Limit(20_000, "timeline rows"))
    monkeypatch.setattr(limits, "AVAILABILITY_INTERVALS", limits.Limit(100_000, "online intervals"))
    with pytest.raises(eafl_des.InputError, match="timeline rows"):
        eafl_des.simulate(load_with({}, training__rounds=5000, stop__max_time=1e9))
    with pytest.raises(eafl_des.InputError, match="online intervals"):
        eafl_des.simulate(
            load_with({}, availability__mean_online=1e-3, availability__mean_offline=1e-3, training__slot=1e4)
        )


def test_output_in_a_windows_code_page(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    process = run_python("from eafl_des.cli import app; app()", "plan", "paper-static")
    assert (process.returncode, process.stderr) == (0, "")
    assert "indicator \\u03c6" in process.stdout


def test_solver_failure_has_its_own_exit_status(monkeypatch):
    def raise_solver_error(*arguments):
        raise eafl_des.SolverError("no convergence")

    monkeypatch.setattr(eafl_des, "plan", raise_solver_error)
    result = run_cli("plan", "paper-static")
    assert (result.exit_code, result.stderr) == (4, "solver failure: no convergence\n")


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (("run", "study.toml"), "eafl-des sweep"),
        (("sweep", "mine.toml"), "eafl-des compare"),
        (("run", "mine"), "did you mean mine.toml?"),
        (("run", "saved"), "eafl-des replay"),
    ],
)
def test_file_of_another_kind_names_the_right_command(arguments, remedy):
    Path("study.toml").write_text('scenario = "mine.toml"\ndraws = 2')
    Path("mine.toml").write_text("clients.count = 2")
    eafl_des.simulate("mine.toml").save("saved", plots=False)
    result = run_cli(*arguments)
    assert (result.exit_code, remedy in result.stderr) == (2, True)
