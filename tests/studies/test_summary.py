"""A study's verdicts, tables and plots, and its extension to more draws."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import eafl_des
from eafl_des.studies import workers
from eafl_des.studies.evaluation import evaluate_chunk
from tests.support import run_cli

STRAGGLERS = {"scenario": "stragglers", "draws": 4, "evaluate": "simulate", "set": {"training.rounds": 10}}


def list_points(axes, is_hollow):
    lines = [container.lines[0] for container in axes.containers]
    return [tuple(xy) for line in lines if (line.get_mfc() == "white") == is_hollow for xy in line.get_xydata()]


def test_deadline_that_reduces_coverage_is_not_reported_as_better():
    result = eafl_des.sweep(
        STRAGGLERS | {"schemes": ["fl"], "grid": {"rounds.deadline": [150, 600, 5000, 50_000]}}, workers=1
    )
    summary = result.summary
    assert summary["total_time_s_mean"].idxmin() == 0
    assert summary["data_coverage_mean"][0] < 0.2
    assert summary["trades_data"].tolist() == [True, True, False, False]
    assert [row[-1] for row in result.summary_table.rows[1:]] == ["(*)", "(*)", "", ""]
    time_axes, coverage_axes = result.plot().axes
    assert [x for x, _ in list_points(time_axes, is_hollow=True)] == [150, 600]
    assert [y for _, y in list_points(coverage_axes, is_hollow=True)] == summary["data_coverage_mean"][:2].tolist()
    assert "time for 10 rounds" in time_axes.get_ylabel().replace("\n", " ")


def test_trade_off_has_no_difference_and_the_front_omits_dominated_schemes():
    variants = {"fl": {"scheme": "fl"}, "deadline": {"scheme": "fl", "rounds.deadline": 300}, "eafl": {}}
    result = eafl_des.sweep(STRAGGLERS | {"draws": 12, "variants": variants}, workers=1)
    summary = result.summary
    assert summary["verdict"].tolist() == ["reference", "faster on less data", "better"]
    assert summary["difference_s_mean"].isna().tolist() == [False, True, False]
    assert summary["pareto"].tolist() == [False, True, True]
    front = result.plot("pareto").axes[0].lines[-1].get_xydata()[1:-1]
    assert front.tolist() == summary.loc[1:, ["data_coverage_mean", "total_time_s_mean"]].to_numpy().tolist()


def test_censored_times_have_no_mean_and_only_known_quantiles():
    study = STRAGGLERS | {"draws": 20, "schemes": ["fl"]}
    times = eafl_des.sweep(study, workers=1).draws["total_time_s"]
    max_time = times.sort_values().iloc[3:5].mean()
    result = eafl_des.sweep(study | {"set": study["set"] | {"stop.max_time": max_time}}, workers=1)
    row = result.summary.iloc[0]
    assert (row["finished_share"], row["stopped"]) == (0.2, 16)
    assert row["total_time_s_p10"] == pytest.approx(times.quantile(0.1))
    assert row[["total_time_s_mean", "total_time_s_p25", "total_time_s_median", "energy_j_mean"]].isna().all()
    assert f"(10% within {times.quantile(0.1):,.0f})" in result.summary_table.rows[1]
    assert "4 of 20 (16 stopped)" in result.summary_table.rows[1]
    axes = result.plot().axes[0]
    assert np.isnan(list_points(axes, is_hollow=False)[0][1])
    assert [text.get_text() for text in axes.texts] == ["4/20"]


def test_any_metric_is_plotted():
    Path("s.toml").write_text('scenario = "four-clients"\ndraws = 1\nschemes = ["fl", "eafl"]')
    assert run_cli("sweep", "s.toml", "--out", "out", "--workers", 1, "--no-plots", "--plot", "energy_j").exit_code == 0
    assert [path.name for path in Path("out").glob("*.png")] == ["energy_j.png"]
    assert "did you mean 'energy_j'" in run_cli("sweep", "s.toml", "--out", "other", "--plot", "energy").stderr
    assert not Path("other").exists()
    result = eafl_des.sweep("s.toml", workers=1)
    axes = result.plot("median", "energy_j").axes[0]
    assert [y for _, y in list_points(axes, is_hollow=False)] == result.draws["energy_j"].tolist()


def test_names_remain_text_in_markdown_and_latex():
    names = ["a|b <script>*x*</script>", r"[1] 50% & $x_1$ \input{f} ~^#", "`c` ![i](u) &amp; --"]
    eafl_des.sweep(
        {"scenario": "four-clients", "draws": 1, "variants": {name: {} for name in names}},
        "out",
        workers=1,
        plots=False,
    )
    page = MarkdownIt().enable("table").render(Path("out/summary.md").read_text("utf-8"))
    cells = re.findall(r"<tr>\n<td[^>]*>([^<]*)</td>", page)
    assert list(map(html.unescape, cells)) == names
    assert Path("out/summary.tex").read_text("utf-8").splitlines()[8].split(" & ")[0] == (
        r"{[}1] 50\% \& \$x\_1\$ \textbackslash{}input\{f\} \textasciitilde{}\textasciicircum{}\#"
    )


def test_study_is_extended_without_repeating_a_draw(monkeypatch):
    study, computed_seeds = STRAGGLERS | {"schemes": ["fl"], "set": {"training.rounds": 2}}, []

    def record_seeds(study, chunk):
        rows = evaluate_chunk(study, chunk)
        computed_seeds.extend(rows["seed"])
        return rows

    expected = eafl_des.sweep(study, draws=55, workers=1).draws
    monkeypatch.setattr(workers, "evaluate_chunk", record_seeds)
    for draw_count in (1, 7, 3, 55):
        result = eafl_des.sweep(study, "out", draws=draw_count, workers=1, plots=False)
        pd.testing.assert_frame_equal(result.draws, expected[:draw_count], check_exact=True)
    assert computed_seeds == list(range(55))


def test_coinciding_points_share_a_label_and_a_single_formula_point_is_not_called_a_line():
    study = {"scenario": "shared-cell", "draws": 2, "schemes": ["fl"], "set": {"training.rounds": 2}}
    result = eafl_des.sweep(study | {"grid": {"radio.access": ["dedicated", "tdma"]}}, workers=1)
    assert result.summary["evaluate"].tolist() == ["formula", "simulate"]
    assert [text.get_text() for text in result.plot("pareto").axes[0].texts] == ["dedicated, tdma"]
    assert result.plot().get_suptitle() == "2 draws per point; 95% intervals"
