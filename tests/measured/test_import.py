import json

import numpy as np
import pandas as pd
import pytest

import eafl_des
from eafl_des import InputError
from tests.measured.support import HEADER, THREE_CLIENTS, get_total, import_text, replay_total


def test_import_gives_rounds_and_slots(tmp_path):
    run = import_text(tmp_path, THREE_CLIENTS)
    assert (run.summary["source"], get_total(run)) == ("measured", 19)
    assert run.rounds[["start_s", "end_s", "updates", "held_up_by"]].values.tolist() == [
        [0, 11, 3, "c"],
        [11, 19, 3, "b"],
    ]
    assert run.clients["train_s"].tolist() == [9, 14, 13]


def test_measured_run_reports_nothing_that_the_log_lacks(tmp_path):
    import_text(tmp_path, THREE_CLIENTS).save(tmp_path / "run", plots=False)
    measured = eafl_des.open_run(tmp_path / "run")
    for run in (measured, eafl_des.replay(measured)):
        for key in ("energy_j", "data_coverage", "formula_time_s", "predicted_time_s", "expected_time_s", "plan_gap"):
            assert run.summary[key] is None
        assert not {"cpu_hz", "gain", "capacitance", "jitter"} & set(run.clients)
        assert run.clients["data_bits"].isna().all() and np.isnan(run.plan.data).all()
        assert run.rounds[["predicted_s", "energy_j", "data_coverage"]].isna().all(axis=None)
    eafl_des.export(measured, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text(), parse_constant=pytest.fail)["traceEvents"]
    assert {event["args"]["energy_j"] for event in events if event.get("name") == "train"} == {None}


@pytest.mark.parametrize(
    ("headings", "format_time", "overrides"),
    [
        ("start,end", lambda time: f"{1_700_000_000.123 + time:.3f}", None),
        ("start (ms),end (ms)", lambda time: f"{1_700_000_000_123 + 1000 * time}", None),
        ("start,end", lambda time: f"{1_700_000_000_123 + 1000 * time}", {"durations.time_unit": "ms"}),
        ("start_time,end_time", lambda time: f"2026-03-02 09:00:{time:02}.250000+01:00", None),
        ("start,end", lambda time: f"09:00:{time:02}", None),
        ("t0,t1", lambda time: f"{500 + time}", {"durations.columns": {"start": "t0", "end": "t1"}}),
    ],
)
def test_timestamp_formats_give_the_same_run(tmp_path, headings, format_time, overrides):
    rows = [line.split(",") for line in THREE_CLIENTS.splitlines()[1:]]
    lines = [f"{row[0]},{row[1]},FIT,{format_time(int(row[3]))},{format_time(int(row[4]))}" for row in reversed(rows)]
    run = import_text(tmp_path, "\n".join([f"client_id,round_number,stage,{headings}", *lines]), overrides)
    assert run.rounds["end_s"].tolist() == pytest.approx([11, 19], rel=1e-12)
    assert replay_total(run, {"rounds.deadline": 6}) == pytest.approx(13, rel=1e-12)


def test_durations_form_concatenates_rounds(tmp_path):
    text = "client,round,train (s),upload (ms),outcome\nb,0,2,500,\na,0,4,1000,\na,1,3,,late\nb,1,1,250,\n"
    run = import_text(tmp_path, text)
    assert run.rounds[["duration_s", "updates", "late"]].values.tolist() == [[5, 2, 0], [3, 1, 1]]
    assert replay_total(run) == 8
    assert "rounds 0 to 1 are numbered 1 to 2" in run.summary["notes"][0]


def test_evaluation_counts_as_slot(tmp_path):
    run = import_text(tmp_path, THREE_CLIENTS + "a,1,EVAL,10.2,10.8,\n")
    assert get_total(run) == 19 and "Evaluation rows" in run.summary["notes"][0]


def test_late_work_is_cut_at_the_end_of_its_round(tmp_path):
    rows = "a,1,train,0,2,\na,1,upload,2,3,\nb,1,train,0,9,\nb,1,upload,9,10,late\ns,1,aggregate,4,5,\n"
    run = import_text(tmp_path, HEADER + rows + "a,2,train,5,7,\na,2,upload,7,8,\n")
    assert run.timeline.query("actor == 'b'")[["activity", "end_s", "outcome"]].values.tolist() == [
        ["train", 4, "late"]
    ]
    assert get_total(run) == replay_total(run) == 8


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,train,0,4,\nb,1,train,6,5,", "line 3: end = '5': the activity ends before it starts"),
        ("a,1,train,0,4,\na,1,upload,3,5,", r"line 2 \(train of 'a'.* and line 3 .* overlap"),
        ("a,1,train,0,4,\na,1,train,4,5,", "line 2 .* and line 3 .* are the same activity"),
        ("a,1,upload,0,4,\na,1,train,4,5,", "line 2 .* and line 3 .* are not in the order"),
        ("a,1,train,0,4,\nb,2,train,3,5,", "line 2 .* ends after the next round has started, with line 3"),
        ("a,1,train,0,4,\nb,1,train,46800,46805,\nc,1,train,1,5,", r"line 3 \(train of 'b'.* is 13 h after"),
        ("a,1,train,46800,46804,\nb,1,train,0,5,\nc,1,train,46800,46805,", r"line 3 \(train of 'b'.* is 13 h before"),
        ("a,1,train,0,4,\na,1,upload,4,5,\nb,1,train,0,3,", "line 4 .* no finished upload follows"),
        ("a,1,sleep,0,4,", "line 2: activity = 'sleep': write one of"),
        ("a,1,train,0,4,maybe", "line 2: outcome = 'maybe': write one of"),
        ("a,1,train,0,4,\nb,1,train,0,,dropped", "line 3: end = '': the activity has no end"),
        ("a,1.5,train,0,4,", "line 2: round = '1.5'"),
        ("a,1,train,0,4,\nA,1,train,0,4,", "line 3: client = 'A': an earlier id differs"),
        ("a,1,train,0,4,\ns,2,aggregate,4,5,", "line 3 .* its round has no row of a client"),
        ("s,1,aggregate,4,5,", "no row of a client"),
    ],
)
def test_inconsistent_logs_are_refused_with_their_rows(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"log.csv: .*{message}"):
        import_text(tmp_path, HEADER + rows)


def test_missing_duration_is_not_zero(tmp_path):
    with pytest.raises(InputError, match="line 3: upload = '': give a duration"):
        import_text(tmp_path, "client,round,train,upload\na,1,2,1\nb,1,3,\n")


def test_misspelled_column_is_refused_and_another_is_named_in_a_note(tmp_path):
    with pytest.raises(InputError, match="there is no column 'uplod'; did you mean 'upload'"):
        import_text(tmp_path, "client,round,train,uplod\na,1,2,1\n")
    assert "not read: loss." in import_text(tmp_path, "client,round,train,loss\na,1,2,1\n").summary["notes"][0]


def test_import_refuses_keys_that_would_change_the_run(tmp_path):
    with pytest.raises(InputError, match=r"rounds\.quorum does not say how to read the log"):
        import_text(tmp_path, THREE_CLIENTS, {"rounds.quorum": 2})


CHURN = {"availability.mean_online": "3000 s", "availability.mean_offline": "200 s"}


@pytest.mark.parametrize(
    ("suffix", "overrides"),
    [
        ("csv", {}),
        ("parquet", {"scheme": "fl", "rounds.sample": 5, "rounds.quorum": 3}),
        ("csv.gz", {"scheme": "fl", "rounds.deadline": "400 s"}),
        ("csv", CHURN | {"plan.replan": True}),
        ("csv", CHURN | {"server.reconnect_timeout": "150 s", "scheme": "fl"}),
    ],
)
def test_exported_simulation_replays_to_the_same_total(tmp_path, suffix, overrides):
    clients = {"count": 12, "jitter": 0.3, "cpu": {"uniform": ["0.5 GHz", "2 GHz"]}}
    scenario = eafl_des.load({"clients": clients, "training": {"rounds": 6, "model_size": "200 Mb"}}, overrides)
    simulated = eafl_des.simulate(scenario)
    eafl_des.export(simulated, path := tmp_path / f"timeline.{suffix}")
    measured = eafl_des.import_timeline(path)
    for run in (measured, eafl_des.replay(measured)):
        assert get_total(run) == pytest.approx(get_total(simulated), rel=1e-9)
        np.testing.assert_allclose(run.rounds["start_s"], simulated.rounds["start_s"], rtol=1e-9)
        columns = ["updates", "dropped", "late"]
        pd.testing.assert_frame_equal(run.rounds[columns], simulated.rounds[columns])
    assert eafl_des.validate(measured).passed


def test_validation_fails_if_the_saved_rounds_differ_from_the_replay(tmp_path):
    run = import_text(tmp_path, THREE_CLIENTS)
    run.rounds.loc[0, "end_s"] = 11.5
    assert not eafl_des.validate(run).passed


def test_formula_is_checked_against_the_measured_rounds(tmp_path):
    def compute_slowest(parameters):
        assert np.isnan(parameters.data).all() and parameters.cpu is None
        return parameters.durations.groupby("round")["train"].max().sum()

    check = eafl_des.validate(import_text(tmp_path, THREE_CLIENTS), compute_slowest)
    assert check.verdict == "failed"
    assert check.table.loc["total_time_s", ["draws", "worst_error"]].tolist() == [1, pytest.approx(-1 / 19)]
