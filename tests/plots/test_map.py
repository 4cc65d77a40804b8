from pathlib import Path

import pytest
from matplotlib.collections import PathCollection

import eafl_des
from tests.support import simulate_pair


def test_map_shows_servers_and_who_offloads():
    servers = [{"id": "a", "position": [0, 0], "range": 50}, {"id": "b", "position": [90, 0], "range": 50}]
    run = simulate_pair(servers=servers, clients__x=[10, 80], clients__y=[5, -5], clients__offload=[4e6, 0])
    markers = [each for each in eafl_des.plot_map(run).axes[0].collections if isinstance(each, PathCollection)]
    assert [each.get_offsets().tolist() for each in markers] == [[[0, 0], [90, 0]], [[10, 5]], [[80, -5]]]
    assert markers[1].get_array().tolist() == [40]
    run.save("run")
    assert Path("run/map.png").exists()


def test_map_needs_positions():
    with pytest.raises(eafl_des.InputError, match="no positions"):
        eafl_des.plot_map(simulate_pair())
