import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eafl_des
from eafl_des.results.manifest import Manifest
from eafl_des.results.migration import migrate_summary
from eafl_des.results.storage import prepare_run_output, save_results
from tests.support import SPECIAL_CHARACTER_IDS, load_with, run_cli, simulate_pair

VERSION_1 = Path(__file__).with_name("run-v1")
DATA_FILES = (
    *("manifest.json", "summary.json", "validation.json", "scenario.toml", "inputs/clients.csv"),
    *("timeline.parquet", "rounds.parquet", "clients.parquet"),
)


def test_save_and_open_round_trip():
    run = eafl_des.simulate("paper-dynamic")
    eafl_des.validate(run)
    run.save("run", plots=False)
    opened = eafl_des.open_run("run")
    assert (opened.summary, opened.validation) == (run.summary, run.validation)
    for table in ("timeline", "rounds", "clients"):
        pd.testing.assert_frame_equal(getattr(opened, table), getattr(run, table), check_exact=True)
    assert opened.plan.table.equals(run.plan.table)


def test_format_version_1_opens_and_replays():
    run = eafl_des.open_run(VERSION_1)
    assert (run.summary["format_version"], run.summary["rounds"], len(run.timeline)) == (1, 6, 31)
    pd.testing.assert_frame_equal(eafl_des.replay(run).timeline, run.timeline, rtol=1e-12)
    assert eafl_des.validate(run).passed


def test_version_1_run_is_saved_in_the_current_format():
    eafl_des.open_run(VERSION_1).save("run", plots=False)
    converted = eafl_des.open_run("run")
    assert converted.summary == eafl_des.open_run(VERSION_1).summary | {"format_version": 2}


def test_version_1_run_stores_its_validation():
    shutil.copytree(VERSION_1, "run")
    for _ in range(2):
        assert run_cli("validate", "run").stderr == ""
    assert eafl_des.open_run("run").validation.passed


def test_replay_reports_an_edited_version_1_scenario():
    shutil.copytree(VERSION_1, "run")
    assert run_cli("replay", "run", "--no-plots").exit_code == 0
    path = Path("run/scenario.toml")
    path.write_text(path.read_text().replace("seed = 5", "seed = 6"))
    result = run_cli("replay", "run", "--no-plots")
    assert (result.exit_code, "the saved run took 435.525168 s" in result.stderr) == (1, True)


def test_migration_counts_dropped_offloads():
    timeline = simulate_pair(outages=[{"client": "A", "start": 1, "end": 2}]).timeline
    assert migrate_summary({"format_version": 1, "effects": ["availability"]}, timeline)["dropped_offloads"] == 1
    assert migrate_summary({"format_version": 1, "effects": ["availability"]}, None)["dropped_offloads"] is None
    assert migrate_summary({"format_version": 1, "effects": ["jitter"]}, None)["dropped_offloads"] == 0


def test_client_ids_are_escaped_and_round_trip():
    run = eafl_des.simulate(
        load_with("paper-static", clients__count=None, clients__id=SPECIAL_CHARACTER_IDS, training__rounds=2)
    )
    run.save("run")
    eafl_des.export(run, "timeline.csv")
    assert (
        eafl_des.open_run("run").clients["id"].tolist()
        == eafl_des.replay("run").clients["id"].tolist()
        == SPECIAL_CHARACTER_IDS
    )
    for file in ("run/clients.csv", "run/rounds.csv", "timeline.csv"):
        cells = pd.read_csv(file, dtype=str, keep_default_na=False).filter(["id", "actor", "held_up_by"]).stack()
        assert not cells.str.match(r"[=+\-@]").any()
    pd.read_csv("run/clients.csv", dtype=str)[["id"]].to_csv("ids.csv", index=False)
    assert list(eafl_des.load({"clients": {"file": "ids.csv"}}).ids) == SPECIAL_CHARACTER_IDS
    printed = run_cli("plan", "run/scenario.toml").stdout
    assert all(name in printed for name in SPECIAL_CHARACTER_IDS)


def test_each_run_without_out_gets_a_new_directory():
    for _ in range(2):
        run_cli("run", "four-clients", "--no-plots")
    assert sorted(os.listdir("runs")) == ["four-clients-eafl", "four-clients-eafl-2"]


@pytest.fixture
def saved_run():
    """A validated run with input files, in the current format."""
    run = eafl_des.replay(VERSION_1)
    eafl_des.validate(run)
    run.save("run", plots=False)
    return run


@pytest.mark.parametrize("name", DATA_FILES)
def test_open_names_a_truncated_or_corrupted_file(saved_run, name):
    path, rng = Path("run", name), np.random.default_rng(0)
    content = path.read_bytes()
    variants = [content[:length] for length in rng.integers(len(content) - 1, size=15)]
    for index, bit in zip(rng.integers(len(content), size=15), rng.integers(8, size=15)):
        variants.append(content[:index] + bytes([content[index] ^ 1 << bit]) + content[index + 1 :])
    for variant in variants:
        path.write_bytes(variant)
        with pytest.raises(eafl_des.InputError, match=re.escape(str(path)) + " is .*damaged"):
            eafl_des.open_run("run")
    assert run_cli("replay", "run").exit_code == 2


@pytest.mark.parametrize("name", [name for name in DATA_FILES if name != "validation.json"])
def test_open_names_a_missing_file(saved_run, name):
    Path("run", name).unlink()
    with pytest.raises(eafl_des.InputError, match=f"{Path(name).name} is missing"):
        eafl_des.open_run("run")


def test_run_opens_after_edits_to_derived_files_and_line_ending_conversion(saved_run):
    Path("run/rounds.csv").write_text("saved by a spreadsheet")
    for name in ("clients.csv", "validation.json"):
        Path("run", name).unlink()
    for name in ("manifest.json", "summary.json", "scenario.toml", "inputs/clients.csv"):
        Path("run", name).write_bytes(Path("run", name).read_bytes().replace(b"\n", b"\r\n"))
    pd.testing.assert_frame_equal(eafl_des.replay("run").timeline, saved_run.timeline, check_exact=True)


def test_extra_files_are_verified_and_replaced_with_the_run():
    run = simulate_pair()
    save_results(run, prepare_run_output(Path("run"), run.scenario), {"extra.parquet": b"1"})
    assert Path("run/extra.parquet").absolute() in eafl_des.open_run("run").saved_paths
    Path("run/extra.parquet").write_bytes(b"2")
    assert "extra.parquet is damaged" in run_cli("replay", "run").stderr
    Path("run/extra.parquet").write_bytes(b"1")
    run.save("run", plots=False)
    assert not Path("run/extra.parquet").exists()


def test_later_format_version_requires_an_upgrade(saved_run):
    Manifest({}, format_version=3).write_file(Path("run/manifest.json"))
    assert "upgrade" in run_cli("replay", "run").stderr
