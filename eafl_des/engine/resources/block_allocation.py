"""Max-min fair rates for many steps at once, in arrays with a row for each flow and a column for each step."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from math import inf

import numpy as np

from eafl_des.model.arrays import Array, Mask


def allocate_block_rates(caps: Array, routes: Sequence[tuple[int, ...]], capacities: Sequence[float]) -> Array:
    """Return the rates of flows with these `caps` on the links of their `routes`.

    In each pass, an overloaded link limits its flows to its level, unless one of them has a lower level elsewhere.
    """
    rows_by_link: defaultdict[int, list[int]] = defaultdict(list)
    neighbors: defaultdict[int, set[int]] = defaultdict(set)  # by link: the links that share a flow with it
    for row, links in enumerate(routes):
        for link in links:
            rows_by_link[link].append(row)
    for links in set(routes):
        for link in links:
            neighbors[link].update(links)
    rates, max_caps = caps.copy(), caps.max(1).tolist()
    pending_steps: dict[int, Mask] = {
        link: np.ones(rates.shape[1], bool)
        for link, rows in rows_by_link.items()
        if sum(map(max_caps.__getitem__, rows)) > capacities[link]
    }
    while pending_steps:
        levels = {}
        for link, is_pending in pending_steps.items():
            demands = rates[rows_by_link[link]]
            if (is_overloaded := is_pending & (demands.sum(0) > capacities[link])).any():
                levels[link] = np.full(len(is_overloaded), inf)
                levels[link][is_overloaded] = _compute_levels(demands[:, is_overloaded], capacities[link])
        pending_steps = {}
        for link, level in levels.items():
            is_pending = level > reduce(np.minimum, [levels[other] for other in neighbors[link] & levels.keys()])
            if not is_pending.all():
                rows = rows_by_link[link]
                rates[rows] = np.minimum(rates[rows], np.where(is_pending, inf, level))
            if is_pending.any():
                pending_steps[link] = is_pending
    return rates


def _compute_levels(demands: Array, capacity: float) -> Array:
    """Return for each column the level at which min(demand, level) sums to `capacity`."""
    demands = np.sort(demands.T)
    free_capacity = np.full(demands.shape, capacity, float)  # once all smaller demands are met
    free_capacity[:, 1:] -= demands[:, :-1].cumsum(1)
    return np.asarray((free_capacity / np.arange(demands.shape[1], 0, -1)).max(1))
