import pytest

import eafl_des
from tests.support import load_pair, load_with, simulate_pair


def test_summary_only_gives_the_same_figures():
    scenario = load_with("stragglers", training__rounds=1500)
    full, summary_only = eafl_des.simulate(scenario), eafl_des.simulate(scenario, timeline=False)
    assert (summary_only.summary, summary_only.rounds.equals(full.rounds)) == (full.summary, True)
    assert full.summary["energy_j"] == pytest.approx(full.timeline["energy_j"].sum())
    assert full.summary["dropped_updates"] == (full.timeline.query("round > 0")["outcome"] == "dropped").sum()
    with pytest.raises(eafl_des.InputError, match="no timeline"):
        eafl_des.gantt(summary_only)


def test_html_representations_are_truncated():
    run = simulate_pair(clients__id=["<b>", "B"])
    pages = [each._repr_html_() for each in (run, run.plan, eafl_des.validate(run), eafl_des.compare(load_pair()))]
    assert all("<table" in page and "<b>" not in page and len(page) < 5000 for page in pages)
