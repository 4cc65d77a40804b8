from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import eafl_des
from tests.support import load_with


def test_drawn_positions_are_uniform_on_the_disk_and_set_the_gain():
    clients = load_with({"cell": {"radius": "200 m"}}, clients__count=4000, radio__fading="none").clients
    distances = np.hypot(clients.x, clients.y)
    assert stats.kstest((distances / 200) ** 2, "uniform").pvalue > 0.01
    assert stats.kstest(np.arctan2(clients.y, clients.x) / (2 * np.pi) + 0.5, "uniform").pvalue > 0.01
    assert clients.gain == pytest.approx(1000 * np.maximum(distances, 1) ** -3)


def test_shadowing_is_lognormal():
    keys = {"clients__count": 4000, "clients__x": 10, "clients__y": 0, "radio__fading": "none"}
    decibels = 10 * np.log10(load_with({"cell": {"shadowing": "8 dB"}}, **keys).clients.gain)
    assert stats.kstest(decibels / 8, "norm").pvalue > 0.01


def test_tables_in_degrees_give_the_nearest_server_and_its_distance():
    """At 60° north, 0.002° of longitude is 111.2 m, as is 0.001° of latitude."""
    Path("sites.csv").write_text("SITE_ID,LATITUDE,LONGITUDE,NAME\nwest,60,10,a\neast,60,10.01,b\n")
    Path("users.csv").write_text("Latitude,Longitude\n60,10.002\n60.001,10.01\n60.1,10\n")
    tables = {"cell": {"file": "sites.csv", "range": "1 km", "path_loss_exponent": 1}, "clients": {"file": "users.csv"}}
    run = eafl_des.simulate(load_with(tables, radio__fading="none", training__rounds=1))
    assert run.clients["server"].fillna("none").tolist() == ["west", "east", "none"]
    assert (1000 / run.clients["gain"][:2]).tolist() == pytest.approx([111.195, 111.195], rel=1e-4)
    assert run.clients["rounds"].tolist() == [1, 1, 0]
    run.save("run", plots=False)
    assert eafl_des.replay("run").timeline.equals(run.timeline)


def test_parked_vehicle_has_the_gain_of_a_static_client():
    Path("road.csv").write_text("time,id,x,y\n0,v,30,40\n1,v,30,40\n")
    cell = {"path_loss_exponent": 2.5, "shadowing": 4}
    vehicle = eafl_des.load({"cell": cell, "vehicles": {"file": "road.csv", "server": [0, 0]}})
    static = eafl_des.load({"cell": cell, "clients": {"x": [30], "y": [40]}})
    assert vehicle.clients.gain == pytest.approx(static.clients.gain)


@pytest.mark.parametrize("heading", ["range", "Radius (m)", "Coverage radius"])
def test_range_of_a_site_is_read_under_its_usual_headings(heading):
    Path("sites.csv").write_text(f"id,x,y,{heading}\na,0,0,100\n")
    scenario = eafl_des.load({"cell": {"file": "sites.csv"}, "clients": {"x": [90, 110], "y": [0, 0]}})
    assert eafl_des.simulate(scenario).clients["online_at_start"].tolist() == [True, False]
