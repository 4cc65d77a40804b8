"""What the plots other than Gantt charts contain, and the options that all plots share."""

import io
from functools import cache
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import eafl_des
from eafl_des.plots.fit import plot_fit
from eafl_des.plots.rounds import plot_rounds
from eafl_des.plots.settings import parse_size
from eafl_des.plots.study import plot_study
from eafl_des.results.formula import FormulaCheck
from tests.plots.support import list_strings, list_visible_texts
from tests.support import load_pair, simulate_pair

DRAWS = pd.DataFrame({"quantity": "total", "seed": [1, 2, 3], "formula": [10, 21, 27], "simulated": [10, 20, 30]})
DRAWS["round"] = 0
HISTORY = pd.DataFrame({"rounds": [1, 2], "time_s": [6, 12], "loss": [0.5, 0.25], "accuracy": [0.7, 0.8]})
STUDY = pd.DataFrame(
    {"scheme": ["fl", "fl", "eafl", "eafl"], "k": [1, 2, 1, 2], "total_time_s_mean": [8, 9, 4, 5], "draws": 3}
).assign(total_time_s_low=3, total_time_s_high=10, completed=3, evaluate="formula")
simulate_bundled = cache(eafl_des.simulate)

PLOTS = {
    "gantt": lambda **options: eafl_des.gantt(simulate_bundled("stragglers"), **options),
    "gantt_rounds": lambda **options: eafl_des.gantt_rounds(simulate_bundled("four-clients"), (1, 2), **options),
    "rounds": lambda **options: plot_rounds(simulate_bundled("stragglers"), **options),
    "topology": lambda **options: eafl_des.plot_topology(simulate_bundled("backhaul"), **options),
    "comparison": lambda **options: eafl_des.plot_comparison(eafl_des.compare("four-clients"), **options),
    "parity": lambda **options: eafl_des.plot_parity(FormulaCheck(DRAWS, 0.01, "worst", []), **options),
    "learning": lambda **options: eafl_des.plot_learning({"eafl": HISTORY}, 0.9, **options),
    "study": lambda **options: plot_study(STUDY, ["k"], [1, 2, 1, 2], "mean", **options),
    "fit": lambda **options: plot_fit(HISTORY.assign(clients=1, epochs=1), 1, 2, **options),
}


def test_parity_plot_has_each_draw_and_its_error():
    values, errors = PLOTS["parity"]().axes
    assert values.collections[0].get_offsets().tolist() == [[10, 10], [20, 21], [30, 27]]
    np.testing.assert_allclose(errors.collections[0].get_offsets(), [[10, 0], [20, 5], [30, -10]])
    assert values.collections[1].get_offsets().tolist() == [[30, 27]]
    assert values.get_title() == "total: failed, bias -3.33%"


def test_comparison_plot_has_each_runs_curves():
    scenario = load_pair(clients__capacitance=1e-12, outages=[{"client": "B", "start": 11, "end": 12}])
    figure = eafl_des.plot_comparison(eafl_des.compare(scenario, ["eafl", "fl"]))
    rounds, lost, energy, coverage, online = figure.axes
    assert rounds.lines[0].get_xydata().tolist() == [[0, 0], [10, 1], [14, 2], [20, 3]]
    assert rounds.lines[1].get_xydata().tolist() == [[0, 0], [7, 1], [13, 2], [20, 3]]
    assert lost.lines[0].get_ydata().tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(energy.lines[0].get_ydata(), [0, 32, 48, 80])  # 4 W for 3 + 5, 3 + 1 and 3 + 5 s
    np.testing.assert_allclose(coverage.lines[0].get_ydata()[1:], [1, 12 / 22, 1])
    area = online.collections[0].get_paths()[0]
    assert [area.contains_point(point) for point in ((5, 1.5), (11.5, 1.5), (11.5, 0.5))] == [True, False, True]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["eafl", "fl"]


def test_topology_plot_has_each_links_load():
    links = [{"a": a, "b": b, "capacity": capacity} for a, b, capacity in ("sh9", "ha8", "hb7")]
    run = simulate_pair(
        network__server="s",
        network__links=[link | {"capacity": f"{link['capacity']} Mb/s"} for link in links],
        clients__access_point=["a", "b"],
        training__model_size=1e6,
    )
    figure = eafl_des.plot_topology(run)
    # A offloads 4 Mb and B 2 Mb, and each transfers the 1 Mb model twice in each of 3 rounds.
    assert {"18 Mb\n9 Mb/s", "10 Mb\n8 Mb/s", "8 Mb\n7 Mb/s"} < set(list_strings(figure))
    widths = sorted(line.get_linewidth() - 0.8 for line in figure.axes[0].lines if len(line.get_xdata()) == 2)
    np.testing.assert_allclose(widths, [4, 5, 9])


def test_rounds_plot_has_the_measured_the_formula_and_the_expected_times():
    run = simulate_pair(clients__jitter=0.1)
    figure = plot_rounds(run)
    measured, formula, expected = (line.get_ydata().tolist() for line in figure.axes[0].lines)
    assert (measured, formula) == (run.rounds["duration_s"].tolist(), [6] * 6)
    assert expected[::2] == run.rounds["expected_s"].tolist()
    band = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert np.ptp(band) == pytest.approx(2 * run.rounds["expected_std_s"][0])
    assert "formula, ideal conditions" in list_strings(figure)


def test_study_learning_and_fit_plots_have_their_data():
    assert [line.get_xydata().tolist() for line in PLOTS["study"]().axes[0].lines] == [
        [[1, 8], [2, 9]],
        [[1, 4], [2, 5]],
    ]
    assert PLOTS["learning"]().axes[3].lines[0].get_xydata().tolist() == [[6, 0.7], [12, 0.8]]
    points, bound = PLOTS["fit"]().axes[0].lines
    assert (points.get_xydata().tolist(), bound.get_xydata().tolist()) == ([[2, 1], [4, 2]], [[0, 0], [4, 16]])


@pytest.mark.parametrize("name", PLOTS)
def test_a_column_figure_is_legible_and_embeds_no_type_3_font(name):
    figure = PLOTS[name](size="column")
    texts = list_visible_texts(figure)
    boxes = {text: text.get_window_extent().padded(-1) for text in texts}
    assert figure.get_figwidth() == 3.5
    assert min(text.get_fontsize() for text in texts) >= 6
    assert [text for text, box in boxes.items() if figure.bbox.count_contains(box.corners()) < 4] == []
    assert [(a, b) for a, b in combinations(texts, 2) if boxes[a].overlaps(boxes[b])] == []
    figure.savefig(buffer := io.BytesIO(), format="pdf")
    assert (b"/Type3" in buffer.getvalue(), b"/FontFile2" in buffer.getvalue()) == (False, True)
    assert matplotlib.rcParams["pdf.fonttype"] == 3


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_stays_inside_the_given_axes(name):
    figure = Figure((12, 5))
    left, right = figure.subplots(1, 2)
    assert PLOTS[name](ax=right, title="$Custom") is figure
    assert not left.has_data()
    assert (figure.legends, figure.get_suptitle()) == ([], "")
    panels = [axes for axes in figure.axes if axes.has_data()]
    assert panels[0].get_title().startswith("$Custom")
    assert min(axes.get_position().x0 for axes in panels) > 0.5


def test_title_and_labels_replace_the_defaults():
    labels = {"train": "_Training", "server": "edge"}
    figure = eafl_des.gantt(simulate_pair(), size=(5, 3), title="$T{$", xlabel="Zeit", ylabel="Gerät", labels=labels)
    strings = set(list_strings(figure))
    assert {"$T{$", "Zeit", "Gerät", "_Training", "edge"} < strings
    assert not strings & {"train", "server", "time (s)"}
    assert figure.get_size_inches().tolist() == [5, 3]
    assert eafl_des.gantt(simulate_pair(), title="").get_suptitle() == ""


def test_size_units():
    assert parse_size("127 x 50.8 mm") == pytest.approx((5, 2))
    assert [parse_size(size) for size in ("page", 4, "4x3in")] == [(7.16, None), (4, None), (4, 3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "wide"}, "invalid figure size 'wide'"),
        ({"size": (800, 600)}, "from 1.5 to 50 inches"),
        ({"titel": "x"}, "did you mean 'title'"),
        ({"size": "column", "ax": Figure().subplots()}, "both size and ax"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(eafl_des.InputError, match=message):
        eafl_des.gantt(simulate_pair(), **options)
