"""The overwrite rule, through every command that writes."""

import errno
import json
import os
import shutil
import signal
import threading
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

import eafl_des
from eafl_des.results.outputs import OutputDirectory, OutputFiles
from tests.support import run_cli, run_python, simulate_pair

HISTORY = "clients,epochs,loss,rounds\n50,1,0.5,83\n20,1,0.8,50\n50,2,0.5,45\n5,3,0.4,43\n10,5,0.25,55\n50,10,0.5,29\n"
RUN_COMMAND = ("run", "four-clients", "--no-plots", "--out", "out")


def read_tree(directory="."):
    return {str(path): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name", "work_function"),
    [
        ("run four-clients --no-plots --out out", "rounds.csv", "simulate"),
        ("replay run --no-plots --out out", "clients.csv", "replay"),
        ("compare four-clients --schemes fl --no-plots --out out", "compare.csv", "compare"),
        (
            "validate four-clients --formula f.py:f --draws 2 --tolerance 1 --no-plots --out out",
            "parity.csv",
            "validate",
        ),
        ("gantt run --out out/g.svg", "g.svg", "gantt"),
        ("export run --out out/t.csv", "t.csv", None),
        ("fit h.csv --out out", "fit.png", "fit"),
        ("sweep s.toml --workers 1 --no-plots --out out", "summary.csv", None),
        ("init out/s.toml --like phones", "data/phones.csv", None),
    ],
)
def test_command_replaces_only_its_own_unmodified_output(command, name, work_function, monkeypatch):
    simulate_pair().save("run", plots=False)
    Path("h.csv").write_text(HISTORY)
    Path("f.py").write_text("def f(parameters): return 1.0")
    Path("s.toml").write_text('scenario = "four-clients"\ndraws = 1')
    path, arguments = Path("out", name), command.split()

    def assert_refused(reason):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("user data")
        expected_tree = read_tree()
        with monkeypatch.context() as patch:
            if work_function:
                patch.setattr(eafl_des, work_function, lambda *_, **__: pytest.fail("the work started"))
            result = run_cli(*arguments)
        assert (result.exit_code, read_tree()) == (2, expected_tree)
        assert path.name in result.stderr and reason in result.stderr

    assert_refused("no record")
    for options in (["--force"], []):
        assert run_cli(*arguments, *options).exit_code == 0
        assert path.read_bytes() != b"user data"
    assert_refused("modified")


@pytest.mark.parametrize(
    "command",
    [
        "compare work/scenario.toml --out work",
        "run work/scenario.toml --out work",
        "sweep work/study.toml --out work",
        "replay run --out run",
        "run run/scenario.toml --out run",
        "export run --out run/clients.csv",
        "export run --out work/../run/summary.json",
    ],
)
def test_force_never_replaces_an_input(command):
    simulate_pair().save("run", plots=False)
    Path("work").mkdir()
    for name in ("compare.csv", "draws.csv"):
        Path("work", name).write_text("data (Mb)\n100\n700\n")
    Path("work/scenario.toml").write_text('clients.file = "compare.csv"')
    Path("work/study.toml").write_text('scenario = "scenario.toml"\nset.clients.file = "draws.csv"')
    expected_tree = read_tree()
    result = run_cli(*command.split(), "--force")
    assert (result.exit_code, "is an input" in result.stderr, read_tree()) == (2, True, expected_tree)


def test_save_protects_the_scenario_file_but_accepts_a_runs_own_directory():
    Path("scenario.toml").write_text("clients.count = 2  # a comment")
    run = eafl_des.simulate("scenario.toml")
    with pytest.raises(eafl_des.InputError, match="is an input"):
        run.save(".", plots=False, force=True)
    eafl_des.simulate("phones").save("run", plots=False)
    expected_tree = read_tree()
    eafl_des.open_run("run").save("run", plots=False)
    assert read_tree().keys() == expected_tree.keys()


@pytest.mark.parametrize("fields", [{}, {"format_version": 1}, {"format_version": 2}])
def test_manifest_of_another_program_authorizes_no_deletion(fields):
    Path("out").mkdir()
    Path("out/thesis.tex").write_text("user data")
    Path("out/manifest.json").write_text(json.dumps(fields | {"files": ["thesis.tex"]}))
    expected_tree = read_tree()
    assert (run_cli(*RUN_COMMAND).exit_code, read_tree()) == (2, expected_tree)
    assert run_cli(*RUN_COMMAND, "--force").exit_code == 0
    assert Path("out/thesis.tex").read_text() == "user data"


def test_run_replaces_all_files_of_the_previous_run_and_ignores_system_files():
    eafl_des.simulate("phones").save("out", plots=False)
    run_cli("validate", "out")
    for name in (".DS_Store", "Thumbs.db"):
        Path("out", name).touch()
    Path("out/lost+found").mkdir()
    assert run_cli(*RUN_COMMAND, "--summary-only").exit_code == 0
    assert not {"inputs", "timeline.parquet", "validation.json"} & set(os.listdir("out"))
    Path("out/notes.txt").write_text("user data")
    assert "notes.txt" in run_cli(*RUN_COMMAND).stderr
    assert "not a directory" in run_cli(*RUN_COMMAND[:-1], "out/notes.txt/run", "--force").stderr


def test_version_1_run_is_replaced_only_with_force():
    shutil.copytree(Path(__file__).with_name("run-v1"), "out")
    assert "format version 1 has no checksums" in run_cli(*RUN_COMMAND).stderr
    assert run_cli(*RUN_COMMAND, "--force").exit_code == 0
    assert not Path("out/inputs").exists()
    assert run_cli(*RUN_COMMAND).exit_code == 0


def test_output_directory_is_not_renamed_so_a_mount_point_works():
    Path("out").mkdir()
    inode, parent_mtime = Path("out").stat().st_ino, Path().stat().st_mtime_ns
    assert run_cli(*RUN_COMMAND).exit_code == 0
    assert (Path("out").stat().st_ino, Path().stat().st_mtime_ns) == (inode, parent_mtime)


def test_validate_keeps_an_edited_report():
    simulate_pair().save("run")
    Path("run/report.html").write_text("annotated")
    result = run_cli("validate", "run")
    assert (result.exit_code, Path("run/report.html").read_text()) == (0, "annotated")
    assert "report.html" in result.stderr
    assert eafl_des.open_run("run").validation.passed


def test_stale_plot_is_deleted():
    for options, is_expected in (((), True), (("--no-plots",), False)):
        run_cli("compare", "four-clients", "--out", "out", *options)
        assert Path("out/compare.png").exists() == is_expected


def test_file_that_is_edited_during_the_work_is_kept():
    output = OutputFiles.from_path(Path("t.csv"))
    with pytest.raises(eafl_des.InputError, match="no record"), output.stage_files() as directory:
        (directory / "t.csv").write_text("result")
        Path("t.csv").write_text("user data")
    assert read_tree() == {"t.csv": b"user data"}


@pytest.mark.parametrize(
    ("error", "exit_status"), [(OSError(errno.ENOSPC, "disk full"), 2), (KeyboardInterrupt(), 130)]
)
@pytest.mark.parametrize(
    ("patched_object", "method", "failing_call"),
    [(Path, "mkdir", 2), (pd.DataFrame, "to_parquet", 3), *((Path, "replace", call) for call in (1, 7, 10, 15))],
)
def test_failed_save_restores_the_previous_run(error, exit_status, patched_object, method, failing_call, monkeypatch):
    simulate_pair().save("out", plots=False)
    expected_tree, expected_names, calls, original = (
        read_tree(),
        set(os.listdir("out")),
        count(1),
        getattr(patched_object, method),
    )

    def call_or_raise(*arguments, **options):
        if next(calls) == failing_call:
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(patched_object, method, call_or_raise)
    assert run_cli(*RUN_COMMAND).exit_code == exit_status
    assert (read_tree(), set(os.listdir("out"))) == (expected_tree, expected_names)


@pytest.mark.parametrize("move_count", [0, 10], ids=["before the moves", "between the moves"])
def test_next_save_cleans_up_after_a_killed_one(move_count):
    simulate_pair().save("out", plots=False)
    expected_names = set(os.listdir("out"))
    code = f"""
import itertools, os, pathlib, eafl_des
calls = itertools.count()
pathlib.Path.replace = lambda *paths: os.kill(os.getpid(), 9) if next(calls) == {move_count} else os.replace(*paths)
eafl_des.simulate('four-clients').save('out', plots=False)
"""
    assert run_python(code).returncode == -signal.SIGKILL
    assert set(os.listdir("out")) - expected_names
    assert run_cli("export", "out", "--out", "t.csv").exit_code == (2 if move_count else 0)
    assert run_cli(*RUN_COMMAND).exit_code == 0
    assert set(os.listdir("out")) == expected_names


def test_concurrent_saves_do_not_mix():
    names, barrier, completed = ["a", "b", "c"], threading.Barrier(4), []
    outputs = [OutputDirectory(Path("out"), names) for _ in range(barrier.parties)]

    def save_repeatedly(index):
        barrier.wait()
        for _ in range(10):
            with outputs[index].stage_files() as directory:
                for name in names:
                    (directory / name).write_text(str(index))
            completed.append(index)

    threads = [threading.Thread(target=save_repeatedly, args=(index,)) for index in range(barrier.parties)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(completed) == 40
    assert len({Path("out", name).read_text() for name in names}) == 1
    assert sorted(os.listdir("out")) == [*names, "manifest.json"]


def test_replay_into_its_own_directory_names_the_run():
    simulate_pair().save("first", plots=False)
    assert "first is an input, and a run cannot replace itself" in run_cli("replay", "first", "--out", "first").stderr
