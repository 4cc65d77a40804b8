import re
from pathlib import Path

import numpy as np
import pytest

import eafl_des
from eafl_des.plots import chart as chart_module
from eafl_des.plots.bars import BarKind
from eafl_des.plots.chart import build_chart
from eafl_des.plots.rendering import render_figure, save_figure
from tests.plots.support import list_drawn_bars, list_strings
from tests.support import SPECIAL_CHARACTER_IDS, load_with, run_cli, simulate_pair


def list_lane_bars(chart, label):
    bars = chart.rectangles
    indices = np.flatnonzero(bars.lane == chart.lanes.labels.index(label))
    return sorted((bars.start[index], bars.end[index], BarKind(bars.kind[index]).name) for index in indices)


def test_offline_time_and_lost_work():
    run = simulate_pair(
        training__model_size=1e6, outages=[{"client": "B", "start": 7, "end": 8}], clients__offline_after_round=[1, 9]
    )
    expected = [(0, 2, "OFFLOAD"), (4, 5, "DROPPED"), (5, 7, "DROPPED"), (7, 8, "OFFLINE")]
    assert list_lane_bars(build_chart(run, 1), "B") == expected
    assert list_lane_bars(build_chart(run), "A")[-1] == (10, run.summary["total_time_s"], "OFFLINE")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, [(4, 5, "TRAIN"), (5, 6, "RECONNECT"), (6, 10, "TRAIN")]),
        ({"end": 30}, [(4, 5, "DROPPED"), (5, 8, "RECONNECT")]),
        ({"end": 30, "rounds__deadline": 3.5}, [(4, 5, "LATE"), (5, 7.5, "RECONNECT")]),
        ({"end": 30, "rounds__quorum": 1}, [(4, 5, "LATE"), (5, 7, "RECONNECT")]),
        ({"rounds__deadline": 4}, [(4, 5, "LATE"), (5, 6, "RECONNECT"), (6, 8, "LATE")]),
        ({"end": 30, "stop__max_time": 6.5}, [(4, 5, "CUT"), (5, 6.5, "RECONNECT")]),
    ],
)
def test_segments_take_the_kind_of_their_job(overrides, expected):
    overrides = dict(overrides)
    outages = [{"client": "B", "start": 5, "end": overrides.pop("end", 6)}]
    run = simulate_pair(server__reconnect_timeout=3, training__rounds=1, outages=outages, **overrides)
    assert [bar for bar in list_lane_bars(build_chart(run), "B") if not bar[2].startswith("OFF")] == expected


def test_a_stale_update_is_drawn_as_late():
    run = simulate_pair(rounds__buffer=1, rounds__max_staleness=0)
    assert (4, 9, "LATE") in list_lane_bars(build_chart(run), "B")


def test_the_figure_draws_each_activity_on_its_lane():
    [axes] = eafl_des.gantt(simulate_pair(training__rounds=2, outages=[{"client": "A", "start": 11, "end": 14}])).axes
    assert list_drawn_bars(axes, "offload") == [("A", 0, 4), ("B", 0, 2)]
    assert list_drawn_bars(axes, "train") == [
        ("A", 4, 7),
        ("B", 4, 9),
        ("B", 10, 15),
        ("server", 4, 6),
        ("server", 10, 12),
    ]
    assert list_drawn_bars(axes, "lost: dropout") == [("A", 10, 11)]
    assert list_drawn_bars(axes, "offline") == [("A", 11, 14)]
    assert list_drawn_bars(axes, "aggregation slot") == [("aggregator", 9, 10), ("aggregator", 15, 16)]


def test_round_range_client_filter_and_sort_order():
    run = eafl_des.simulate("paper-dynamic")
    chart = build_chart(run, (29, 32))
    assert (chart.start, chart.end) == (run.rounds["start_s"][28], run.rounds["end_s"][31])
    assert chart.lanes.labels[:5] == ["server", "aggregator", "c1", "c2", "c3"]
    assert build_chart(run, clients=["c10", "c9"]).lanes.labels[2:] == ["c9", "c10"]
    assert build_chart(run, sort="share").lanes.labels[2] == run.clients["id"][run.clients["planned_share"].idxmax()]
    assert build_chart(simulate_pair(clients__cpu=[1e6, 9e6]), sort="finish").lanes.labels[2:] == ["B", "A"]


def test_lanes_are_grouped_by_server_and_show_the_wait_for_the_cloud():
    servers = [{"id": "N", "position": [0, 0]}, {"id": "S", "position": [90, 0]}]
    chart = build_chart(simulate_pair(servers=servers, clients__server=["S", "N"], training__rounds=1))
    assert chart.lanes.labels == ["cloud", "N", "N/aggregator", "B", "S", "S/aggregator", "A"]
    # A offloads for 4 s and trains for 3 s. B offloads for 2 s and trains for 5 s, so both slots end at 8 s.
    assert list_lane_bars(chart, "N/aggregator") == [(7, 8, "AGGREGATE")]
    run = simulate_pair(servers=servers, clients__server=["S", "N"], training__rounds=1, clients__offload=0)
    assert list_lane_bars(build_chart(run), "S/aggregator") == [(5, 6, "AGGREGATE"), (6, 7, "CLOUD_WAIT")]


def test_each_handover_is_marked():
    run = eafl_des.simulate("roadside")
    assert np.count_nonzero(build_chart(run).rectangles.kind == BarKind.HANDOVER) == run.clients["handovers"].sum() > 0


def test_the_offload_and_the_slot_are_labeled_at_the_papers_settings():
    labels = list_strings(eafl_des.gantt(eafl_des.simulate("paper-static")))
    assert "slot 0.2 s" in labels
    assert any(re.fullmatch(r"offload \d\.\d s", label) for label in labels)


@pytest.mark.parametrize("client_count", [20, 300])
def test_a_summarized_chart_conserves_each_kinds_time(client_count, monkeypatch):
    run = eafl_des.simulate(load_with("stragglers", clients__count=client_count, training__rounds=700))
    monkeypatch.setattr(chart_module, "MAX_BAR_COUNT", 10**9)
    exact = build_chart(run).rectangles
    monkeypatch.setattr(chart_module, "MAX_BAR_COUNT", 5000)
    chart = build_chart(run)
    bars = chart.rectangles
    areas = (bars.end - bars.start) * (bars.top - bars.bottom) * chart.lanes.actor_counts[bars.lane]
    for kind in (BarKind.TRAIN, BarKind.OFFLINE):
        expected = (exact.end - exact.start)[exact.kind == kind].sum()
        assert areas[bars.kind == kind].sum() == pytest.approx(expected, rel=2e-3)
    assert "summarized" in eafl_des.gantt(run, title="Custom").legends[0].get_title().get_text()
    assert run.clients["id"][run.clients["held_up_rounds"].idxmax()] in chart.lanes.labels


def test_ids_are_not_parsed_as_mathematics():
    run = eafl_des.simulate(load_with({}, clients__id=[*SPECIAL_CHARACTER_IDS, r"$\broken{$"], training__rounds=1))
    save_figure(figure := eafl_des.gantt(run), Path("g.svg"))
    assert set(SPECIAL_CHARACTER_IDS) < {
        label.get_text() for label in figure.axes[0].get_yticklabels() if not label.get_parse_math()
    }


@pytest.mark.parametrize(
    "overrides",
    [
        {"outages": [{"client": "A"}, {"client": "B"}]},
        {"stop__max_time": 1},
        {"stop__max_time": 12},
        {"scheme": "edge", "training__rounds": 12},
        {"rounds__buffer": 1, "training__slot": 5, "training__rounds": 11},
        {
            "scheme": "fl",
            "training__slot": 0,
            "network__server": "$a$",
            "network__links": [{"a": "$a$", "b": "b", "capacity": 1}],
        },
    ],
)
def test_save_writes_plots_for_degenerate_runs(overrides):
    run = simulate_pair(**overrides)
    run.save("run")
    assert Path("run/gantt.png").read_bytes().startswith(b"\x89PNG")
    assert render_figure(eafl_des.gantt_rounds(run, size="column"), "png").startswith(b"\x89PNG")


def test_the_command_writes_each_format():
    eafl_des.simulate("four-clients").save("run", plots=False)
    run_cli("gantt", "run", "--per-round", "--rounds", "2:4", "--out", "pages.pdf")
    run_cli("gantt", "run", "--clients", "phone, sensor", "--out", "g.svg")
    assert len(re.findall(rb"/Type /Page\b", Path("pages.pdf").read_bytes())) == 3
    assert b"/Type3" not in Path("pages.pdf").read_bytes()
    assert ("sensor" in Path("g.svg").read_text(), "laptop" in Path("g.svg").read_text()) == (True, False)
    for invalid in (["--rounds", "7:9"], ["--rounds", "x"], ["--clients", "x"], ["--sort", "x"], ["--out", "g.doc"]):
        assert run_cli("gantt", "run", *invalid).exit_code == 2
