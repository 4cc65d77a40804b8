"""Adaptive quadrature of a survival function P(C > t), and the moments of C that follow from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eafl_des.model.arrays import Array

# The four-point Gauss-Lobatto rule and its seven-point Kronrod extension, on [0, 1]. The end nodes lie just inside,
# so that a jump at a panel's edge belongs to neither panel.
_OUTER, _INNER = math.sqrt(2 / 3), math.sqrt(1 / 5)
_NODES = (1 + np.array([-1 + 1e-9, -_OUTER, -_INNER, 0, _INNER, _OUTER, 1 - 1e-9])) / 2
_WEIGHTS = np.array([77, 432, 625, 672, 625, 432, 77]) / 2940
_ERROR_WEIGHTS = _WEIGHTS - np.array([1, 0, 5, 0, 5, 0, 1]) / 12
_SPLIT_COUNT = 4
_MAX_DEPTH = 24


@dataclass(frozen=True, eq=False)
class SurvivalTable:
    """P(C > t) at sorted quadrature nodes. Each node stands for a cell whose width is its weight."""

    times: Array
    values: Array
    cell_edges: Array  # one more than nodes
    lower_bound: float  # P(C > t) is 1 before this time

    @property
    def weights(self) -> Array:
        return np.diff(self.cell_edges)

    @property
    def median(self) -> float:
        return float(self.cell_edges[int(np.count_nonzero(self.values > 0.5))])

    def compute_clipped_moments(self, floors: Array, ceilings: Array) -> tuple[Array, Array]:
        """Return the mean and variance of max(floor, min(C, ceiling)), with quadrature accuracy at panel edges."""
        # Integrating from the lower bound, not from 0, keeps a small variance from being lost in rounding error.
        starts = np.maximum(floors, np.minimum(self.lower_bound, ceilings))
        ends = np.maximum(starts, ceilings)
        masses = self.weights * self.values * (self.times > self.lower_bound)
        first, second = (
            np.interp(ends, self.cell_edges, integral) - np.interp(starts, self.cell_edges, integral)
            for integral in (
                np.cumulative_sum(terms, include_initial=True)
                for terms in (masses, masses * (self.times - self.lower_bound))
            )
        )
        variance = 2 * (second - (starts - self.lower_bound) * first) - first**2
        return starts + first, np.maximum(variance, 0)


def tabulate_survival(function: Callable[[Array], Array], edges: Array, tolerance: float) -> SurvivalTable:
    """Tabulate a nonincreasing `function` from edges[0] to edges[-1], splitting the panels between sorted `edges`.

    A panel is split until the error estimate of the lower-order rule is below `tolerance` times the spread of C.
    """
    starts, widths = edges[:-1], np.diff(edges)
    accepted: list[tuple[Array, Array, Array]] = []
    accepted_spread = 0.0
    for depth in range(_MAX_DEPTH + 1):
        values = function((starts[:, None] + widths[:, None] * _NODES).ravel()).reshape(-1, len(_NODES))
        spreads = widths * ((values * (1 - values)) @ _WEIGHTS)
        limit = tolerance * (accepted_spread + spreads.sum() + 1e-7 * edges[-1])
        is_accurate = (widths * np.abs(values @ _ERROR_WEIGHTS) <= limit) | (depth == _MAX_DEPTH)
        accepted.append((starts[is_accurate], widths[is_accurate], values[is_accurate]))
        if is_accurate.all():
            break
        accepted_spread += spreads[is_accurate].sum()
        widths = widths[~is_accurate] / _SPLIT_COUNT
        starts = (starts[~is_accurate, None] + widths[:, None] * np.arange(_SPLIT_COUNT)).ravel()
        widths = widths.repeat(_SPLIT_COUNT)
    starts, widths, values = map(np.concatenate, zip(*accepted))
    order = np.argsort(starts)
    starts, widths, values = starts[order, None], widths[order, None], values[order]
    values[values < 1e-14] = 0  # rounding error, which would give a constant a variance
    cell_edges = np.append(starts + widths * (_WEIGHTS.cumsum() - _WEIGHTS), edges[-1])
    certain_count = np.logical_and.accumulate(values[:, -2] >= 1 - 1e-13).sum()
    return SurvivalTable(
        (starts + widths * _NODES).ravel(), values.ravel(), cell_edges, float(cell_edges[certain_count * len(_NODES)])
    )
