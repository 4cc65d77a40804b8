"""Input files of format 1 runs are read as release 0.1 read them, or the run cannot be simulated again."""

import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import tomli_w

import eafl_des
from eafl_des.scenario.loading import to_files
from eafl_des.scenario.migration import load_format_1_scenario
from eafl_des.scenario.settings import Settings
from tests.scenario.test_links import FCD_XML


def load_saved(table, name, text, client_ids=(), **keys):
    Path(name).write_text(text)
    tables = Settings.parse_tables({table: {"file": name, **keys}}).to_dict()
    Path("scenario.toml").write_text(tomli_w.dumps(tables))
    return load_format_1_scenario(Path("scenario.toml"), client_ids)


def test_time_0_stays_at_the_first_time_step():
    scenario = load_saved("vehicles", "f.xml", FCD_XML, ["v", "w"], server=[0, 0])
    assert eafl_des.load(scenario, {"scheme": "fl"}).arrivals.tolist() == [1, 2]


def test_links_keep_their_latencies_and_clients_their_access_points():
    graph = nx.path_graph(["a", "b", "junction", "c"])
    graph.nodes["a"].update(Longitude=0.0, Latitude=0.0)
    graph.nodes["b"].update(Longitude=9.0, Latitude=0.0)
    graph.nodes["c"].update(Longitude=20.0, Latitude=0.0)
    graph.nodes["junction"].update(hyperedge=1)
    scenario = load_saved("network", "n.graphml", "\n".join(nx.generate_graphml(graph)), server="a", default_capacity=1)
    routes = eafl_des.load(scenario, {"scheme": "fl"}).topology.routes
    assert [route.access_point for route in routes] == ["b", "c", "junction"]
    assert [route.latency for route in routes] == pytest.approx([6.371e6 * np.radians(9) / 2e8] * 3)


@pytest.mark.parametrize(
    ("table", "name", "text", "reason"),
    [
        ("availability", "t.avt", "p 1 1126000001 1126090000\n", "Unix times"),
        ("availability", "t.csv", "id,start,end\np,2024-03-01 08:00 UTC+01:00,2024-03-01 18:00 UTC+02:00\n", "sign"),
        ("uplinks", "u.csv", "time,speed (Mb/s)\n0,1\n1,1\n", r"uplinks\.columns"),
        ("vehicles", "f.csv", "time,id,x,y,type\n0,v,0,1,car\n1,p,0,9,DEFAULT_PEDTYPE\n", "persons such as 'p'"),
        ("vehicles", "f.csv", "time,id,x,y\n0,p,9,47\n900,p,11,47\n", "degrees"),
    ],
)
def test_a_run_whose_input_is_read_differently_opens_but_is_not_simulated(table, name, text, reason):
    scenario = load_saved(table, name, text, ["p"], **({"server": [0, 0]} if table == "vehicles" else {}))
    assert list(scenario.ids) == ["p"]
    for function in (eafl_des.simulate, to_files, lambda scenario: eafl_des.load(scenario, {"seed": 1})):
        with pytest.raises(eafl_des.InputError, match=f"saved by eafl-des 0.1.*{reason}"):
            function(scenario)


def test_a_saved_run_opens_whole_and_refuses_a_replay_with_other_times():
    shutil.copytree(Path(__file__).parents[1] / "results/run-v1", "run")
    expected = eafl_des.open_run("run")
    rows = "".join(f"{name},2024-03-01 08:00 UTC+01:00,2024-03-01 18:00 UTC+02:00\n" for name in expected.scenario.ids)
    Path("run/inputs/availability.csv").write_text(f"client,start,end\n{rows}")
    assert eafl_des.open_run("run").timeline.equals(expected.timeline)
    for function in (eafl_des.replay, eafl_des.validate):
        with pytest.raises(eafl_des.InputError, match="opposite sign"):
            function(eafl_des.open_run("run"))
