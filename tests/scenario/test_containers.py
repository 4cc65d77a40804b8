"""gzip, Parquet and xlsx inputs give the same runs as plain files."""

import gzip
import io
from datetime import datetime, timedelta
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import eafl_des
from eafl_des.model import limits
from tests.scenario.test_fuzz import SAMPLES
from tests.support import load_with

TABLES = {
    "clients": "id,data (Mb),cpu (GHz)\na,1.234,2\nb,3,1.5\n",
    "availability": "client,start,end\na,0,1000.5\nb,10,\n",
    "uplinks": "time,rate (Mb/s)\n0,1\n1.5,2.125\n2,0.5\n",
    "vehicles": "time,id,x,y\n0,,,\n1,v,0,2\n2,v,0,9\n",
}


def simulate_file(table, name, **keys):
    tables = {"training": {"rounds": 2, "model_size": 1000}, "clients": {"count": 2}, "scheme": "fl"}
    return eafl_des.simulate(tables | {table: keys | {"file": name}})


def save_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("t.xlsx")


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "gzip"])
def test_every_input_may_be_compressed(name):
    table, file_name, keys, content = SAMPLES[name]
    content = content.encode() if isinstance(content, str) else content
    Path(file_name).write_bytes(content)
    Path(f"{file_name}.GZ").write_bytes(gzip.compress(content))
    expected = simulate_file(table, file_name, **keys).timeline
    simulate_file(table, f"{file_name}.GZ", **keys).save("run", plots=False)
    assert eafl_des.replay("run").timeline.equals(expected)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
@pytest.mark.parametrize("table", TABLES)
def test_every_table_may_be_a_workbook_or_parquet(table, suffix):
    Path("t.csv").write_text(TABLES[table])
    frame = pd.read_csv(io.StringIO(TABLES[table]))
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(f"t.{suffix}", index=False)
    keys = {"server": [0, 0]} if table == "vehicles" else {}
    keys_without_count = {"training": {"rounds": 2, "model_size": 1000}, "scheme": "fl"}
    expected, run = (
        eafl_des.simulate(keys_without_count | {table: keys | {"file": f"t.{each}"}}) for each in ("csv", suffix)
    )
    run.save("run", plots=False)
    assert eafl_des.replay("run").timeline.equals(expected.timeline)


@pytest.mark.parametrize("origin", [datetime(2024, 3, 1), timedelta()])
@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_typed_dates_and_durations(origin, suffix):
    rows = [("007", origin, origin + timedelta(hours=26)), ("NA", origin + timedelta(seconds=1.5), None)]
    save_workbook([["A title"], [], ["client", "start", "end"], *rows])
    pd.DataFrame(rows, columns=["client", "start", "end"]).set_index("client").to_parquet("t.parquet")
    scenario = load_with({}, availability__file=f"t.{suffix}")
    _, start, end = scenario.availability.list_windows(pd.RangeIndex(2).to_numpy(), 1e6)
    assert (scenario.ids, start.tolist(), end[0]) == (["007", "NA"], [0, 1.5], 26 * 3600)


@pytest.mark.parametrize(("end", "cause"), [("=B2+5", "formula in cell C2"), ("#N/A", "line 2: end = '#N/A'")])
def test_a_cell_without_a_value_is_not_read_as_an_open_window(end, cause):
    save_workbook([["client", "start", "end"], ["a", 0, end]])
    with pytest.raises(eafl_des.InputError, match=cause):
        load_with({}, availability__file="t.xlsx")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet"])
def test_the_size_limit_applies_after_decompression(name, monkeypatch):
    frame = pd.DataFrame({"access_point": ["x" * 1000] * 100})
    {"t.csv.gz": frame.to_csv, "t.xlsx": frame.to_excel, "t.parquet": frame.to_parquet}[name](name, index=False)
    monkeypatch.setattr(limits, "FILE_BYTES", limits.Limit(50_000, "bytes in a file"))
    assert Path(name).stat().st_size < 50_000
    with pytest.raises(eafl_des.InputError, match=r"after decompression.*the limit is 50,000"):
        load_with({}, clients__file=name)


@pytest.mark.parametrize("suffix", [".gz", ".xlsx", ".parquet"])
def test_content_that_does_not_match_the_suffix_is_rejected(suffix):
    Path(f"t{suffix}").write_text(TABLES["clients"])
    with pytest.raises(eafl_des.InputError, match=f"t{suffix}: this is not a valid {suffix} file"):
        load_with({}, clients__file=f"t{suffix}")


def test_a_training_history_may_be_parquet():
    history = pd.DataFrame({"clients": [2, 5, 10, 20], "epochs": [1, 2, 4, 8], "loss": 0.5})
    history["rounds"] = ((1 + 1 / history["clients"]) * history["epochs"] * 3 + 40 / history["epochs"]) / 0.5
    history.to_parquet("history.parquet")
    fit = eafl_des.fit("history.parquet")
    assert (fit.alpha, fit.beta) == pytest.approx((3, 40))
