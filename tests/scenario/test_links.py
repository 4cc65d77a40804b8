"""Uplink traces, vehicles and topologies."""

from pathlib import Path

import numpy as np
import pytest

import eafl_des
from eafl_des.scenario.readers.uplinks import read_uplink
from tests.support import get_events, load_with

FCD_XML = """<?xml version="1.0"?><fcd-export>
<timestep time="100.00"/>
<timestep time="101.00"><vehicle id="v" x="0" y="2"/></timestep>
<timestep time="102.00"><vehicle id="v" x="0" y="1"/><vehicle id="w" x="9" y="9"/></timestep>
<timestep time="103.00"><vehicle id="v" x="0" y="7"/><vehicle id="w" x="3" y="4"/></timestep>
</fcd-export>"""
FCD_CSV = (
    "timestep_time;vehicle_id;vehicle_x;vehicle_y;vehicle_speed\n100.00;;;;\n\n101.00;v;0;2;1\n"
    "102.00;v;0;1;1\n102.00;w;9;9;1\n103.00;v;0;7;1\n103.00;w;3;4;1\n"
)
GRAPHML = """<?xml version="1.0"?><graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="s" for="edge" attr.name="LinkSpeedRaw" attr.type="double"/>
<key id="l" for="node" attr.name="label" attr.type="string"/>
<key id="x" for="node" attr.name="Longitude" attr.type="double"/>
<key id="y" for="node" attr.name="Latitude" attr.type="double"/>
<graph edgedefault="undirected">
<node id="0"><data key="l">Core</data><data key="x">0</data><data key="y">0</data></node>
<node id="1"><data key="l">Town</data><data key="x">9</data><data key="y">0</data></node>
<node id="2"><data key="l">Town</data></node><node id="3"><data key="l">Island</data></node>
<edge source="0" target="1"><data key="s">1e6</data></edge><edge source="0" target="1"><data key="s">2e6</data></edge>
<edge source="1" target="2"/></graph></graphml>"""


@pytest.mark.parametrize(
    "text",
    [
        "10.0\t9\n11.5\t2\n12\t0.5\n",
        "0 9\n 1.5   2\r\n\n2 0.5",
        "0,9\n1.5,2\n2,0.5\n",
        "0;9\n1,5;2\n2;0,5\n",
        "Bus\nTime,Rate (kb/s)\n0,9\n1.5,2000\n2,500\n",
        "timestamp (ms),rate (Mb/s)\n1709280000000,9\n1709280001500,2\n1709280002000,0.5\n",
        "time,rate (Mb/s)\n2024-03-01 08:00:00,9\n2024-03-01 08:00:01.5,2\n2024-03-01 08:00:02,0.5\n",
    ],
)
def test_a_rate_covers_the_interval_that_ends_at_its_row(text):
    trace = read_uplink(text.encode(), None)
    assert (trace.ends.tolist(), trace.rates.tolist(), trace.mean) == ([1.5, 2], [2e6, 5e5], 1.625e6)


def test_unix_milliseconds_are_not_taken_for_seconds():
    with pytest.raises(eafl_des.InputError, match=r"add \(ms\)"):
        read_uplink(b"time,rate (Mb/s)\n1709280000000,9\n1709280001500,2\n", None)


def test_a_header_must_give_the_rates_unit():
    with pytest.raises(eafl_des.InputError, match="no unit"):
        read_uplink(b"time,rate\n0,1\n1,1\n", None)


def test_mahimahi():
    trace = read_uplink(b"0\n2\n2\n5\n", None)
    assert (trace.ends.tolist(), trace.rates.tolist()) == ([0.001, 0.002, 0.004, 0.005], [0, 24e6, 0, 24e6])
    assert trace.mean == pytest.approx(4 * 12_000 / 0.005)


def test_traces_are_assigned_round_robin():
    Path("a").write_text("0 1\n1 1\n")
    Path("b").write_text("0 3\n1 3\n")
    assert load_with({}, clients__count=3, uplinks__file=["a", "b"]).clients.uplink.tolist() == [1e6, 3e6, 1e6]


@pytest.mark.parametrize("content", [FCD_XML, FCD_CSV])
def test_vehicles_are_online_in_range_with_a_gain_by_distance(content):
    """v sends at log2(1 + 12/2²) = 2 bit/s for a second, and then at log2(1 + 12/1²)."""
    Path("fcd").write_text(content)
    tables = {
        "scheme": "edge",
        "clients": {"data": 4},
        "vehicles": {"file": "fcd", "start": 100, "server": [0, 0], "range": 5, "path_loss_exponent": 2},
        "radio": {"bandwidth": 1, "noise": 1, "path_loss": 1, "fading": "none"},
        "power": {"budget": 12},
    }
    run = eafl_des.simulate(tables)
    assert [each.tolist() for each in run.scenario.availability.list_windows(np.arange(2), 9)] == [
        [0, 1],
        [1, 3],
        [3, 4],
    ]
    assert get_events(run, "v") == [("offload", 1, pytest.approx(2 + 2 / np.log2(13)), "done")]


def test_topology_zoo_attributes():
    Path("net.graphml").write_text(GRAPHML)
    tables = {"network": {"file": "net.graphml", "server": "Core"}}
    with pytest.raises(eafl_des.InputError, match=r"network\.default_capacity"):
        eafl_des.load(tables)
    scenario = load_with(tables, network__default_capacity="5 Mb/s")
    links = [(link.a, link.b, link.capacity, link.latency) for link in scenario.topology.links]
    assert links == [
        ("Core", "Town#1", 3e6, pytest.approx(0.005, rel=1e-3)),
        ("Town#1", "Town#2", 5e6, 0),
    ]  # 9° are 1,000 km
    assert [route.access_point for route in scenario.topology.routes] == ["Town#1", "Town#2"]
    assert load_with(scenario, clients__access_point=2).topology.routes[0].links == (0, 1)
    with pytest.raises(eafl_des.InputError, match="no route"):
        load_with(scenario, clients__access_point="Island")


def test_a_table_that_starts_near_0_keeps_its_first_row():
    trace = read_uplink(b"1.0 10\n2.0 1\n3.0 1\n", None)
    assert (trace.ends.tolist(), trace.rates.tolist()) == ([1, 2, 3], [1e7, 1e6, 1e6])


def load_directed_link(*edges):
    Path("net.graphml").write_text(
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        '<key id="c" for="edge" attr.name="capacity" attr.type="double"/>'
        '<key id="l" for="edge" attr.name="latency" attr.type="double"><default>2</default></key>'
        '<graph edgedefault="directed"><node id="a"/><node id="s"/>'
        + "".join(f'<edge source="{a}" target="{b}"><data key="c">{rate}</data></edge>' for a, b, rate in edges)
        + "</graph></graphml>"
    )
    [link] = eafl_des.load({"network": {"file": "net.graphml", "server": "s"}}).topology.links
    return link.capacity, link.latency


def test_directed_graphml_with_a_default():
    assert load_directed_link(("s", "a", 5)) == load_directed_link(("a", "s", 5), ("s", "a", 5)) == (5, 2)
    with pytest.raises(eafl_des.InputError, match="must be symmetric"):
        load_directed_link(("a", "s", 1), ("s", "a", 9))


def test_degrees_are_not_taken_for_metres():
    Path("geo.csv").write_text("time,id,x,y\n0,v,13.40,52.52\n1,v,13.41,52.53\n")
    with pytest.raises(eafl_des.InputError, match="look like degrees"):
        eafl_des.load({"vehicles": {"file": "geo.csv", "server": [13.4, 52.5]}})


DRIVE_LOG = (
    "Timestamp,Speed,Bandwidth,UL_bitrate,Ping\n2020.01.02_23.59.58,30,20,9,-\n2020.01.02_23.59.59,31,20,100,-\n"
    "2020.01.02_23.59.59,31,20,100,4\n2020.01.03_00.00.00,32,20,-,-\n2020.01.03_00.00.01,33,20,400,-\n"
)
DRIVE_KEYS = {
    "file": "drive.csv",
    "columns": {"rate": "UL_bitrate"},
    "rate_unit": "kb/s",
    "date_format": "%Y.%m.%d_%H.%M.%S",
}


def test_a_wide_table_with_named_columns():
    Path("drive.csv").write_text(DRIVE_LOG)
    scenario = load_with({"uplinks": DRIVE_KEYS}, uplinks__columns__time="timestamp", training__rounds=1, scheme="fl")
    [trace] = scenario.links.traces
    assert (trace.ends.tolist(), trace.rates.tolist()) == ([1, 3], [1e5, 4e5])
    eafl_des.simulate(scenario).save("run", plots=False)
    assert eafl_des.open_run("run").scenario.links.traces[0].mean == 3e5


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("columns.rate", "UL_bitrat", "did you mean 'UL_bitrate'"),
        ("columns.time", "UL_bitrate", "duplicate heading"),
        ("rate_unit", None, r"set uplinks\.rate_unit"),
        ("date_format", None, r"line 2.*uplinks\.date_format"),
        ("date_format", "%d.%m.%Y", "line 2.*does not match"),
    ],
)
def test_an_incomplete_table_description_is_rejected(key, value, cause):
    Path("drive.csv").write_text(DRIVE_LOG)
    with pytest.raises(eafl_des.InputError, match=cause):
        eafl_des.load({"uplinks": DRIVE_KEYS}, {f"uplinks.{key}": value})


def test_speed_is_never_the_rate():
    Path("drive.csv").write_text("time,Speed\n0,30\n1,31\n")
    with pytest.raises(eafl_des.InputError, match=r"uplinks\.columns"):
        load_with({}, uplinks__file="drive.csv", uplinks__rate_unit="kb/s")


def test_the_unit_key_must_agree_with_the_header():
    Path("u.csv").write_text("time,rate (kbps)\n0,1\n1,2\n")
    assert load_with({}, uplinks__file="u.csv", uplinks__rate_unit="kb/s").clients.uplink[0] == 2000
    with pytest.raises(eafl_des.InputError, match="conflicts with the unit"):
        load_with({}, uplinks__file="u.csv", uplinks__rate_unit="Mb/s")


def test_named_columns_and_a_time_unit_for_availability():
    Path("log.csv").write_text("id,user,in,out\n1,a,1709280000000,1709280001500\n2,a,1709280002000,1709280003000\n")
    keys = {"file": "log.csv", "columns": {"client": "user", "start": "in", "end": "out"}, "time_unit": "ms"}
    _, start, end = eafl_des.load({"availability": keys}).availability.list_windows(np.arange(1), 9)
    assert (start.tolist(), end.tolist()) == ([0, 2], [1.5, 3])


def list_vehicle_windows(text, **keys):
    Path("fcd").write_text(text)
    scenario = eafl_des.load({"vehicles": {"file": "fcd", "server": [0, 0], **keys}})
    client_indices, start, end = scenario.availability.list_windows(np.arange(len(scenario.ids)), 1e6)
    return list(zip([scenario.ids[index] for index in client_indices], start.tolist(), end.tolist()))


def test_time_is_sumos_clock_with_or_without_empty_steps():
    skipped = FCD_XML.replace('<timestep time="100.00"/>', "")
    assert list_vehicle_windows(FCD_XML) == list_vehicle_windows(skipped) == [("v", 101, 104), ("w", 102, 104)]
    assert list_vehicle_windows(skipped, start=102.5) == [("v", 0, 1.5), ("w", 0, 1.5)]
    with pytest.raises(eafl_des.InputError, match=r"vehicles\.start = 104 s lies after"):
        list_vehicle_windows(FCD_XML, start=104)


def test_human_readable_times_with_days():
    text = "time;id;x;y\n23:59:59.50;v;0;2\n1:00:00:00.00;v;0;9\n"
    assert list_vehicle_windows(text) == [("v", 86399.5, 86400.5)]


@pytest.mark.parametrize(("lane", "edge", "person_type"), [("e_0", "", "commuter"), ("", "e", "DEFAULT_PEDTYPE")])
def test_a_person_is_not_a_client_even_with_a_vehicles_id(lane, edge, person_type):
    rows = f"0;0;1;1;bus;{lane};{edge}\n1;0;9;1;bus;{lane};{edge}\n1;0;2;2;{person_type};;e\n2;0;3;2;{person_type};;e\n"
    assert list_vehicle_windows(f"time;id;x;y;vehicle_type;vehicle_lane;vehicle_edge\n{rows}") == [("0", 0, 2)]
