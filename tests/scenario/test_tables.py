"""Tables as spreadsheets save them."""

from pathlib import Path

import numpy as np
import pytest

import eafl_des
from eafl_des.scenario.readers.clients import read_clients
from eafl_des.scenario.readers.tables import TableLayout
from eafl_des.scenario.readers.traces import read_trace

CLEAN_TABLE = "id,data (Mb),cpu\n007,1200.5,2 GHz\nNA,12,1.5 GHz\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_TABLE,
        "\ufeff" + CLEAN_TABLE.replace("\n", "\r\n"),
        CLEAN_TABLE.replace(",", ";").replace(".", ","),
        CLEAN_TABLE.replace(",", "\t"),
        CLEAN_TABLE.replace(",", " , "),
        CLEAN_TABLE.replace("\n", "\n,,\n\n"),
        CLEAN_TABLE.replace("\n", ",,\n"),
        "Clients of the pilot,,\nexported, today\n\n" + CLEAN_TABLE,
        "sep=;\n" + CLEAN_TABLE.replace(",", ";"),
        CLEAN_TABLE.replace("id,data (Mb),cpu", "ID,Data [Mb],CPU"),
        CLEAN_TABLE.replace("(Mb)", "（Mb）"),
        CLEAN_TABLE.replace("1200.5", '"1,200.5"'),
        'id,data (Mb),cpu\n007,"1200,5",2 GHz\nNA,12,"1,5 GHz"\n',
        "id;data (Mb);cpu\n007;1.200,5;2 GHz\nNA;12;1,5 GHz\n",
        "id;data (Mb);cpu\n007;1\xa0200,5;2 GHz\nNA;12;1,5 GHz\n",
        ",id,Notes,data (Mb),cpu\n0,007,slow,1200.5,2 GHz\n1,NA,,12,1.5 GHz\n",
        "id,data (Mb),cpu\n007,1200.5,2 GHz\nid,data (Mb),cpu\nNA,1.5 MB,1500000000\n# the end\n",
    ],
)
def test_spreadsheet_variants_give_the_same_clients(text):
    columns = read_clients(text.encode())
    assert (columns["id"], columns["data"].tolist(), columns["cpu"].tolist()) == (
        ("007", "NA"),
        [1200.5e6, 12e6],
        [2e9, 1.5e9],
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id;data\na;1,200\n", "line 2: data = '1,200': the mark could separate decimals or thousands"),
        ("id;data\na;1.200\n", "decimals or thousands"),
        ("id;data;server\na;1.200;1.1\n", "decimals or thousands"),
        ("id;data\na;1,5\nb;2.25\n", "line 3.*use one throughout"),
        ("id,data\na,1,5\n", "line 2 has more cells than the header"),
        ("data\n1,5\n2,5\n", "line 2 has more cells than the header"),
        ("id,data\na,1,5,6,7,8\n", "line 2"),
        ("title\n\nid,data\na,1\nb,\n", "line 5: data = '': the cell is empty"),
        ("id,data\na,-1\n", "line 2.*out of range"),
        ("id,dta\na,1\n", "did you mean 'data'"),
        ("id,data (Hz)\na,1\n", "header of data"),
        ("id,data,Data\na,1,2\n", "two columns"),
        ("id,data\na,1\nTotal,1\n", "row of totals"),
        ('id,data\n"a,1\n', "close every quote"),
        ("a,1\nb,2\n", "no header"),
        ("id,data\n", "no rows"),
    ],
)
def test_ambiguous_or_invalid_tables_are_rejected_with_the_cause(text, cause):
    with pytest.raises(eafl_des.InputError, match=cause):
        read_clients(text.encode())


def test_a_key_in_both_the_file_and_the_scenario_is_rejected():
    Path("c.csv").write_text(CLEAN_TABLE)
    with pytest.raises(eafl_des.InputError, match=r"clients\.cpu is also a column"):
        eafl_des.load({"clients": {"file": "c.csv", "cpu": 1}})


def read_windows(start, end, second_start, date_order=None):
    content = f'client;start;end\nA;{start};{end}\nB;"{second_start}";\n'.encode()
    trace = read_trace(content, layout=TableLayout("availability", date_order=date_order))
    return trace.start.tolist(), trace.end.tolist()


@pytest.mark.parametrize(
    "times",
    [
        ("0", "5400", "86400"),
        ("0 s", "1,5 h", "1 d"),
        ("0:00", "01:30:00", "24:00:00"),
        ("1709280000", "1709285400", "1709366400"),
        ("2024-03-01 08:00", "2024-03-01T09:30:00", "2024-03-02 08:00:00.000"),
        ("2024-03-01T08:00Z", "2024-03-01T10:30+01:00", "2024-03-02T03:00:00-05:00"),
        ("2024-03-01 08:00 UTC+00:00", "2024-03-01 10:30:00 UTC+01:00", "2024-03-02 03:00 UTC-05:00"),
        ("2024-03-01 08:00 UTC", "2024-03-01 15:00 GMT+5:30", "2024-03-02 00:00 (UTC−8)"),
        ("Mar 1 2024 09:00:00 GMT+0100 (Central European Time)", "Mar 1 2024 9:30 AM GMT", "2 Mar 2024 1:00 PM +05:00"),
        ("2024/03/01 08:00", "2024/03/01 09:30", "2024/03/02 08:00"),
        ("01.03.2024 08:00", "01.03.2024 09:30", "02.03.2024 08:00"),
        ("12/03/2024 08:00", "12/03/2024 09:30", "13/03/2024 08:00"),
        ("3/12/24 1:00 PM", "3/12/24 2:30 PM", "3/13/24 1:00 PM"),
        ("1 Mar 2024 08:00", "1 Mar 2024 09:30", "March 2, 2024 8:00 AM"),
        ("01/03/2024 08:00", "01/03/2024 09:30", "02/03/2024 08:00", "day-first"),
        ("03/01/2024 08:00", "03/01/2024 09:30", "03/02/2024 08:00", "month-first"),
    ],
)
def test_time_formats(times):
    assert read_windows(*times) == ([0, 86400], [5400, np.inf])


def test_serial_dates_are_not_read_as_seconds():
    with pytest.raises(eafl_des.InputError, match=r"line 2: start = '45364,25'.*number for a date"):
        read_windows("45364,25", "45364,5", "45366")
    assert read_windows("45364 s", "45365 s", "45366 s") == ([45364, 45366], [45365, np.inf])
    assert read_trace(b"client,start (s),end (s)\nA,45364,45365\n").end.tolist() == [45365]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (("01/03/2024 08:00", "01/03/2024 09:30", "02/03/2024 08:00"), "order of day and month"),
        (("13/03/2024", "03/14/2024", "15/03/2024"), "one order"),
        (("2024-03-01T08:00Z", "2024-03-01T09:30", "2024-03-02T08:00Z"), "time zone"),
        (("2024-03-01 08:00 CET", "2024-03-01 09:00 EST", "2024-03-02 08:00 CET"), "not a date"),
        (("2024-03-01 08:00 UTC+1", "2024-03-01 09:30", "2024-03-02 08:00 UTC+1"), "time zone"),
        (("2024-03-01", "5400", "2024-03-02"), "other cells are dates"),
        (("2024-03-01", "2024-13-45", "2024-03-02"), "not a date"),
        (("1709280000000", "1709285400000", "1709366400000"), r"add \(ms\)"),
        (("10", "5", "0"), "line 2.*ends before it starts"),
    ],
)
def test_ambiguous_or_invalid_times_are_rejected(times, cause):
    with pytest.raises(eafl_des.InputError, match=cause):
        read_windows(*times)


@pytest.mark.parametrize("second_id", ["CAFÉ", "cafe\u0301", "ｃａｆé"])
def test_two_spellings_of_an_id_do_not_become_two_clients(second_id):
    with pytest.raises(eafl_des.InputError, match=r"line 4: client = .*letter case or Unicode form"):
        read_trace(f"client,start,end\ncafé,0,1\nbar,0,1\n{second_id},2,3\n".encode())
