import bz2
import gzip
import json
import lzma
from pathlib import Path

import pandas as pd
import pytest

import eafl_des
from tests.support import load_with, run_cli, simulate_pair


@pytest.mark.parametrize(
    ("suffix", "decompress"),
    [("", bytes), (".gz", gzip.decompress), (".BZ2", bz2.decompress), (".xz", lzma.decompress)],
)
def test_suffix_determines_format_and_compression(suffix, decompress):
    run = simulate_pair()
    for name in ("t.csv", "t.json"):
        eafl_des.export(run, name + suffix)
    assert decompress(Path("t.csv" + suffix).read_bytes()).decode() == run.timeline.to_csv(index=False)
    events = json.loads(decompress(Path("t.json" + suffix).read_bytes()))["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == len(run.timeline)


def test_parquet_export_equals_the_timeline():
    eafl_des.export(run := simulate_pair(), "t.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("t.parquet"), run.timeline, check_categorical=False)


@pytest.mark.parametrize(
    ("name", "format"),
    [("t.xlsx", None), ("t.parquet.gz", None), ("t.csv", "perfetto"), ("t.json.gz", "csv"), ("t.txt", "parquet")],
)
def test_suffix_that_does_not_match_the_content_is_rejected(name, format):
    with pytest.raises(eafl_des.InputError, match="suffix"):
        eafl_des.export(simulate_pair(), name, format)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("keys", [{}, {"rounds__buffer": 3}, {"radio__coherence_time": 0.5, "stop__max_time": 200}])
def test_perfetto_has_every_activity_and_no_overlap(keys):
    run = eafl_des.simulate(
        load_with("backhaul", clients__jitter=0.3, availability__mean_online=200, availability__mean_offline=9, **keys)
    )
    run.save("run", plots=False)
    run_cli("export", "run", "--format", "perfetto", "--out", "t.json")
    events = pd.DataFrame(json.loads(Path("t.json").read_text(), parse_constant=pytest.fail)["traceEvents"])
    names = {row.tid: row.args["name"] for row in events.query("name == 'thread_name'").itertuples()}
    slices = events.query("ph == 'X'")
    assert list(zip(slices["tid"].map(names), slices["name"])) == list(
        zip(run.timeline["actor"], run.timeline["activity"])
    )
    assert (slices["ts"] + slices["dur"]).to_numpy() == pytest.approx(run.timeline["end_s"].to_numpy() * 1e6, abs=0.5)
    for tid, track in slices.sort_values(["ts", "dur"]).groupby("tid"):
        assert tid > 0
        assert (track["ts"].to_numpy()[1:] >= (track["ts"] + track["dur"]).to_numpy()[:-1]).all()
    sort_indices = {
        names[row.tid]: row.args["sort_index"] for row in events.query("name == 'thread_sort_index'").itertuples()
    }
    assert sorted(sort_indices, key=sort_indices.get)[:2] == ["server", "aggregator"]
