"""Flows that share links max-min fairly, each capped by its own radio.

Flows on one route in one direction form a group with one fair share, its level. A flow whose cap is under the level
runs at its cap and knows its end. The others all run at the level, so the group counts the bits that each of them has
been served, and they end in the order of their targets on that count. A change therefore costs in proportion to the
groups, not the flows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf

from eafl_des.model.time_tolerance import add_time_tolerance

_entry_ids = count(1)


class Flow:
    __slots__ = ("cap", "entry_id", "group", "is_sharing", "origin", "remaining_bits")

    def __init__(self, group: FlowGroup, bits: float) -> None:
        self.group = group
        self.remaining_bits = bits  # when the group's count of served bits, or else the time, was `origin`
        self.cap = self.origin = 0.0
        self.is_sharing = False  # it runs at the group's level, not at its own cap
        self.entry_id = 0  # of its entries in the group's heaps; 0 while it is not in the group


class _FlowHeap(list[tuple[float, int, Flow]]):
    """A heap with lazy deletion: an entry is stale once its flow has another `entry_id`."""

    def get_top(self) -> Flow | None:
        while self and self[0][1] != self[0][2].entry_id:
            heappop(self)
        return self[0][2] if self else None

    def push_flow(self, key: float, flow: Flow, flow_count: int) -> None:
        if len(self) > 2 * flow_count + 16:
            self[:] = [entry for entry in self if entry[1] == entry[2].entry_id]
            heapify(self)
        heappush(self, (key, flow.entry_id, flow))


class FlowGroup:
    def __init__(self, links: tuple[int, ...], capacity: float) -> None:
        self.links = links
        self.capacity = capacity  # of the narrowest link
        self.total_cap = 0.0  # of all flows
        self.level = inf
        self.sharing_count = self.capped_count = 0
        self.capped_rate = self._served_bits = self._now = 0.0
        self._sharing_by_end, self._sharing_by_cap, self._capped_by_end, self._capped_by_cap = (
            _FlowHeap() for _ in range(4)
        )

    @property
    def load(self) -> float:
        return self.capped_rate + (self.sharing_count * self.level if self.sharing_count else 0)

    def advance_time(self, now: float) -> None:
        self._served_bits = self._served_bits + self.level * (now - self._now) if self.sharing_count else 0.0
        self._now = now

    def get_remaining_bits(self, flow: Flow) -> float:
        sent = self._served_bits - flow.origin if flow.is_sharing else flow.cap * (self._now - flow.origin)
        return max(flow.remaining_bits - sent, 0.0)

    def get_end_time(self, flow: Flow) -> float:
        rate = self.level if flow.is_sharing else flow.cap
        return self._now + self.get_remaining_bits(flow) / rate if rate else inf

    def add_flow(self, flow: Flow) -> None:
        flow.entry_id, flow.is_sharing = next(_entry_ids), flow.cap > self.level
        self.total_cap += flow.cap
        if flow.is_sharing:
            self.sharing_count += 1
            flow.origin = self._served_bits
            self._sharing_by_end.push_flow(flow.origin + flow.remaining_bits, flow, self.sharing_count)
            self._sharing_by_cap.push_flow(flow.cap, flow, self.sharing_count)
        else:
            self.capped_count += 1
            self.capped_rate += flow.cap
            flow.origin = self._now
            self._capped_by_end.push_flow(self.get_end_time(flow), flow, self.capped_count)
            self._capped_by_cap.push_flow(-flow.cap, flow, self.capped_count)

    def remove_flow(self, flow: Flow) -> None:
        flow.remaining_bits, flow.entry_id = self.get_remaining_bits(flow), 0
        if flow.is_sharing:
            self.sharing_count -= 1
        else:
            self.capped_count -= 1
            self.capped_rate = self.capped_rate - flow.cap if self.capped_count else 0.0
        self.total_cap = self.total_cap - flow.cap if self.sharing_count or self.capped_count else 0.0

    def set_level(self, level: float) -> bool:
        """Set the fair share, and return whether a flow changed between sharing and being capped."""
        self.level, has_moved = level, False
        for heap in (self._sharing_by_cap, self._capped_by_cap):
            while (flow := heap.get_top()) and flow.is_sharing != (flow.cap > level):
                self.remove_flow(flow)
                self.add_flow(flow)
                has_moved = True
        return has_moved

    def get_next_ending_flows(self) -> list[Flow]:
        return [flow for flow in (self._sharing_by_end.get_top(), self._capped_by_end.get_top()) if flow]

    def get_next_end_time(self) -> float:
        sharing_time = self.get_end_time(flow) if (flow := self._sharing_by_end.get_top()) else inf
        return min(sharing_time, self.get_end_time(flow)) if (flow := self._capped_by_end.get_top()) else sharing_time


class ContentionGraph:
    """Tracks the links that the flows on them could fill. A change in one group reaches others only through these."""

    def __init__(self, capacities: list[float]) -> None:
        self._thresholds = [capacity * (1 - 1e-6) for capacity in capacities]  # a margin for rounding error in the sums
        self._link_demands = [0.0] * len(capacities)
        self._group_demands: dict[FlowGroup, float] = {}
        self._groups_by_link: list[dict[FlowGroup, None]] = [{} for _ in capacities]

    def update_groups(self, changed_groups: Iterable[FlowGroup]) -> dict[FlowGroup, None]:
        """Return the groups that contend with a changed one for a link, or did before, directly or through others."""
        thresholds, link_demands, groups_by_link = self._thresholds, self._link_demands, self._groups_by_link
        contended_links: dict[int, None] = {}
        for group in changed_groups:
            demand = min(group.total_cap, group.capacity)
            increase, self._group_demands[group] = demand - self._group_demands.get(group, 0.0), demand
            for link in group.links:
                if group.sharing_count or group.capped_count:
                    groups_by_link[link][group] = None
                else:
                    groups_by_link[link].pop(group, None)
                previous_demand = link_demands[link]
                link_demands[link] = previous_demand + increase if groups_by_link[link] else 0.0
                if previous_demand >= thresholds[link] or link_demands[link] >= thresholds[link]:
                    contended_links[link] = None
        contending_groups: dict[FlowGroup, None] = {}
        for link in (pending_links := list(contended_links)):
            for group in groups_by_link[link]:
                if group not in contending_groups:
                    contending_groups[group] = None
                    for other in group.links:
                        if link_demands[other] >= thresholds[other] and other not in contended_links:
                            contended_links[other] = None
                            pending_links.append(other)
        return contending_groups


def _estimate_level(free_capacity: float, groups: Iterable[FlowGroup]) -> float:
    """Return a lower bound on the level that fills a link. It is exact if setting it moves no flow."""
    sharing, capped, shared_capacity = 0, 0, free_capacity
    for group in groups:
        sharing, capped, shared_capacity = (
            sharing + group.sharing_count,
            capped + group.capped_count,
            shared_capacity - group.capped_rate,
        )
    return max(
        free_capacity / (sharing + capped), shared_capacity / sharing if sharing else inf if shared_capacity >= 0 else 0
    )


def allocate_rates(groups: Collection[FlowGroup], capacity: list[float]) -> None:
    """Progressive filling: the link with the lowest level fixes its groups, and the others share what is left."""
    if not groups:
        return
    groups_by_link: defaultdict[int, dict[FlowGroup, None]] = defaultdict(dict)
    for group in groups:
        for link in group.links:
            groups_by_link[link][group] = None
    free_capacity = {link: capacity[link] for link in groups_by_link}
    bounds = [(_estimate_level(free_capacity[link], groups_by_link[link]), link) for link in groups_by_link]
    heapify(bounds)
    while bounds:
        bound, link = heappop(bounds)
        if not (unfixed := list(groups_by_link[link])):
            continue
        level = max(bound, _estimate_level(free_capacity[link], unfixed))
        if (bounds and level > add_time_tolerance(bounds[0][0])) or sum(group.set_level(level) for group in unfixed):
            heappush(bounds, (level, link))
        else:
            for group in unfixed:
                for other in group.links:
                    free_capacity[other] = max(free_capacity[other] - group.load, 0.0)
                    del groups_by_link[other][group]
