import numpy as np
import pytest

import eafl_des
from tests.measured.support import HEADER, import_text


def test_charts_share_a_linear_axis_and_distributions_omit_the_unknown_slot(tmp_path):
    rows = (
        f"a,{index + 1},train,{start},{start + length},"
        for index, (start, length) in enumerate([(0, 9.9), (10, 5.9), (16, 3)])
    )
    measured = import_text(tmp_path, HEADER + "\n".join(rows))
    replayed = eafl_des.replay(measured, {"rounds.deadline": 4.9})
    upper, lower, distributions = eafl_des.plot_side_by_side(measured, replayed, 2).axes
    assert upper.get_xlim() == lower.get_xlim() == (0, 16)
    for axes, expected in ((upper, [10, 16]), (lower, [5, 10, 13])):
        [lines] = [each for each in axes.collections if each.get_gid() == "end of round"]
        assert [segment[0, 0] for segment in lines.get_segments()] == pytest.approx(expected)
    times = [np.unique(line.get_xdata().round(9)).tolist() for line in distributions.lines]
    assert times == [[6, 10], [5]]
    with pytest.raises(eafl_des.InputError, match="number of rounds to draw is 0"):
        eafl_des.plot_side_by_side(measured, replayed, 0)
