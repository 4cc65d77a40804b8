import shutil

import numpy as np
import pytest

import eafl_des
from tests.support import run_cli, run_cli_json


@pytest.mark.parametrize("name", ["phones", "vehicles", "random-churn", "backhaul"])
def test_a_moved_run_replays_without_its_inputs(name):
    run_cli("init", "mine/s.toml", "--like", name)
    run_cli("run", "mine/s.toml", "--out", "first", "--no-plots")
    shutil.rmtree("mine")
    shutil.move("first", "moved")
    assert run_cli("replay", "moved", "--out", "again", "--no-plots").exit_code == 0
    first, again = eafl_des.open_run("moved"), eafl_des.open_run("again")
    assert again.timeline.equals(first.timeline)
    assert again.summary == first.summary


def test_another_scheme_has_the_same_clients_outages_and_jitter():
    eafl_des.simulate("stragglers").save("run", plots=False)
    runs = [eafl_des.open_run("run"), eafl_des.replay("run", {"scheme": "fl"})]
    factors = []
    for run in runs:
        rows = run.timeline.query("activity == 'train' and delivered and actor != 'server'").set_index(
            ["actor", "round"]
        )
        factors.append((rows["end_s"] - rows["start_s"]) / rows["bits"])
    assert (factors[0] / factors[1]).dropna().to_numpy() == pytest.approx(1)
    assert all(map(np.array_equal, *(run.list_online_windows(until=1e5) for run in runs), strict=False))
    assert (
        run_cli_json("replay", "run", "--set", "scheme=fl", "--no-plots")["total_time_s"]
        == eafl_des.compare("stragglers", ["fl"], draws=1).table["total_time_s"]["fl"]
    )
