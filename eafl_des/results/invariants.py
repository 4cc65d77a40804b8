"""What must hold in every timeline. `validate` checks this where the recurrence does not apply."""

import numpy as np

from eafl_des.model import bands, formulas
from eafl_des.model.actors import Role
from eafl_des.model.arrays import Array, Indices, Mask, divide_safely, make_sort_keys
from eafl_des.model.schemes import WorkloadRule
from eafl_des.model.time_tolerance import TIME_TOLERANCE, add_time_tolerance
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock, select_rows, split_by_server
from eafl_des.results.checks import Check, CheckAccumulator, Locator
from eafl_des.scenario.availability import AvailabilityIndex
from eafl_des.scenario.links import VaryingLinks
from eafl_des.scenario.scenario import Scenario


def check_invariants(scenario: Scenario, rows: TimelineBlock) -> tuple[Check, ...]:
    """Check a whole timeline for work while offline, conservation of bits, capacities and peak power."""
    timeline = _SortedTimeline(scenario, rows, results := CheckAccumulator("invariant"))
    timeline.check_exclusive_work()
    timeline.check_data_conservation()
    timeline.check_model_transfers()
    for cell, cell_rows in zip(scenario.cells, split_by_server(rows, len(scenario.cells))):
        cell_timeline = _SortedTimeline(cell, cell_rows, results) if scenario.deployment else timeline
        cell_timeline.check_availability()
        cell_timeline.check_cpu_capacity()
        cell_timeline.check_link_capacity()
        cell_timeline.check_band_capacity()
        cell_timeline.check_backhaul_capacity()
        cell_timeline.check_peak_power()
    return results.checks


class _SortedTimeline:
    """The rows by actor and time, so that the segments of a job are adjacent."""

    def __init__(self, scenario: Scenario, rows: TimelineBlock, results: CheckAccumulator) -> None:
        self.scenario, self.settings, self.clients = scenario, scenario.settings, scenario.clients
        self.rows = rows = select_rows(rows, np.lexsort((rows.end_s, rows.start_s, rows.actor)))
        self.results = results
        self.roles = scenario.actors.roles[rows.actor]
        self.durations = rows.end_s - rows.start_s
        self.powers = divide_safely(rows.energy_j * (self.durations > 0), self.durations)
        self.job_indices = np.cumsum(np.append(False, rows.outcome != Outcome.PAUSED))[:-1]

    def find_rows(self, role: Role, *activities: Activity) -> Indices:
        return np.flatnonzero((self.roles == role) & np.isin(self.rows.activity, activities))

    def create_locator(self, indices: Indices) -> Locator:
        ids, rows = self.scenario.actors.ids, self.rows
        return lambda index: f"{ids[rows.actor[indices[index]]]} at {rows.start_s[indices[index]]:g} s"

    def sum_by_job(self, values: Array, indices: Indices) -> Array:
        """Return, for each of the rows `indices`, the sum of `values` over its job's segments among them."""
        jobs = self.job_indices[indices]
        return np.asarray(np.bincount(jobs, values)[jobs])

    def is_done(self, indices: Indices) -> Mask:
        return np.asarray(self.rows.outcome[indices] == Outcome.DONE)

    def check_exclusive_work(self) -> None:
        rows = self.rows
        later = np.flatnonzero(rows.actor[1:] == rows.actor[:-1]) + 1
        self.results.require_at_most(
            "one activity at a time", rows.end_s[later - 1], rows.start_s[later], 0, self.create_locator(later)
        )

    def check_availability(self) -> None:
        rows, indices = self.rows, np.flatnonzero((self.roles == Role.CLIENT) & (self.durations > 0))
        clients, starts = rows.actor[indices].astype(np.intp), rows.start_s[indices]
        instants = add_time_tolerance(starts)
        opens, closes = AvailabilityIndex(self.scenario.availability).peek_next_window(clients, instants)
        slots = self.find_rows(Role.AGGREGATOR, Activity.AGGREGATE)
        slot_ends = np.full(rows.round.max(initial=0) + 2, np.inf)
        slot_ends[rows.round[slots]] = rows.end_s[slots]
        departures = slot_ends[np.minimum(self.clients.offline_after_round[clients], len(slot_ends) - 1).astype(int)]
        limits = np.where(opens <= instants, np.minimum(closes, departures), starts)
        ends = rows.end_s[indices]
        self.results.require_equal(
            "no work while offline", ends, np.minimum(ends, limits), 0, self.create_locator(indices)
        )

    def check_data_conservation(self) -> None:
        rows, data = self.rows, self.clients.data
        offloads = self.find_rows(Role.CLIENT, Activity.OFFLOAD)
        training, server = (self.find_rows(role, Activity.TRAIN) for role in (Role.CLIENT, Role.SERVER))
        by_end = offloads[np.argsort(rows.end_s[offloads])]
        arrived = np.append(0, rows.bits[by_end].cumsum())[
            rows.end_s[by_end].searchsorted(rows.start_s[server], "right")
        ]
        self.results.require_at_most("bits at the server", rows.bits[server], arrived, 0, self.create_locator(server))

        clients, locate = rows.actor[training], self.create_locator(training)
        if self.settings.preset.workload is WorkloadRule.CODED:  # parity removes nothing from a client
            self.results.require_at_most("bits of each client", rows.bits[training], data[clients], 0, locate)
            return
        keys, totals = (
            make_sort_keys(rows.actor[offloads], rows.end_s[offloads]),
            np.append(0, rows.bits[offloads].cumsum()),
        )
        first, last = (
            keys.searchsorted(make_sort_keys(clients, time), "right") for time in (-1, rows.start_s[training])
        )
        bits = rows.bits[training] + (totals[last] - totals[first])
        self.results.require_equal("bits of each client", bits, data[clients], 1e-12 * totals[last], locate)

    def check_model_transfers(self) -> None:
        indices = self.find_rows(Role.CLIENT, Activity.DOWNLOAD, Activity.UPLOAD)
        bits, is_done = self.sum_by_job(self.rows.bits[indices], indices), self.is_done(indices)
        size, locate = self.settings.training.model_size or 0, self.create_locator(indices[is_done])
        self.results.require_equal("bits of each model transfer", bits[is_done], size, 0, locate)

    def check_cpu_capacity(self) -> None:
        """Finished training has had the cycles that its bits need. By (19), the measured power gives the frequency."""
        rows, training = self.rows, self.find_rows(Role.CLIENT, Activity.TRAIN)
        server = self.find_rows(Role.SERVER, Activity.TRAIN)
        for name, indices, frequencies in (
            (
                "clients' CPUs",
                training,
                np.sqrt(self.powers[training] / self.clients.capacitance[rows.actor[training]]),
            ),
            ("server's CPU", server, self.settings.server.cpu),
        ):
            available = self.sum_by_job(frequencies * self.compute_longest_durations(indices), indices)
            is_measured = self.is_done(indices) & (self.durations[indices] > 0)
            indices = indices[is_measured]
            needed = self.settings.training.cycles * rows.bits[indices]
            self.results.require_at_most(
                f"capacity of the {name}", needed, available[is_measured], 0, self.create_locator(indices)
            )

    def compute_longest_durations(self, indices: Indices) -> Array:
        """Return the rows' durations up to the end of the instant in which they end."""
        return np.asarray(self.durations[indices] + TIME_TOLERANCE * self.rows.end_s[indices])

    def check_link_capacity(self) -> None:
        rows, clients, links = self.rows, self.clients, self.scenario.links
        indices = self.find_rows(Role.CLIENT, Activity.OFFLOAD, Activity.DOWNLOAD, Activity.UPLOAD)
        indices = indices[self.durations[indices] > 0]
        actors, is_download = rows.actor[indices], rows.activity[indices] == Activity.DOWNLOAD
        # A download has no measured power. It is never faster than an upload with the whole budget.
        powers = np.where(is_download, self.settings.power.budget, self.powers[indices])
        if self.settings.radio.is_shared:
            powers = clients.transmit_power[actors]
        durations = self.compute_longest_durations(indices)
        if links:
            transfers = zip(actors.tolist(), powers.tolist(), rows.start_s[indices].tolist(), durations.tolist())
            capacities = np.array([_integrate_rate(links, *transfer) for transfer in transfers])
        elif clients.uplink is None:
            bandwidth = self.settings.radio.bandwidth
            capacities = durations * formulas.compute_uplink_rate(bandwidth, powers, clients.gain[actors])
        else:
            capacities = durations * clients.uplink[actors]
        if clients.downlink is not None:
            capacities = np.where(is_download, durations * clients.downlink[actors], capacities)
        self.results.require_at_most(
            "capacity of the clients' links", rows.bits[indices], capacities, 0, self.create_locator(indices)
        )

    def check_band_capacity(self) -> None:
        """On a shared band, the transfers of a busy period need no more than the whole band for its duration."""
        rows, clients, radio = self.rows, self.clients, self.settings.radio
        # Under FDMA with varying gains, the timeline does not determine the shares.
        if not radio.is_shared or (radio.access == "fdma" and self.scenario.links):
            return
        indices = self.find_rows(Role.CLIENT, Activity.OFFLOAD, Activity.UPLOAD)
        if not len(indices := indices[self.durations[indices] > 0]):
            return
        powers, durations = clients.transmit_power[rows.actor[indices]], self.compute_longest_durations(indices)
        snr, bits = powers * clients.gain[rows.actor[indices]], rows.bits[indices]
        if radio.access == "fdma":  # the rate is concave in the share, so a constant share needs the least of the band
            shares, _, _ = bands.compute_fdma_shares(bits * formulas.LN2 / (radio.bandwidth * durations), snr)
            band_times = shares * self.durations[indices]
        elif self.scenario.links:
            band_times = rows.energy_j[indices] / powers
        else:
            band_times = bands.compute_airtimes(bits, snr, radio.bandwidth)
        starts, ends, band_times = _merge_busy_periods(rows.start_s[indices], rows.end_s[indices], band_times)
        self.results.require_at_most(
            "capacity of the shared band",
            band_times,
            add_time_tolerance(ends) - starts,
            0,
            lambda index: f"from {starts[index]:g} s",
        )

    def check_backhaul_capacity(self) -> None:
        """In each direction, a link carries no more than its capacity in any period in which it is busy."""
        if not (topology := self.scenario.topology):
            return
        rows, routes_by_link = self.rows, dict[int, list[int]]()
        for route_index, route in enumerate(topology.routes):
            for link_index in route.links:
                routes_by_link.setdefault(link_index, []).append(route_index)
        latencies = np.array([route.latency for route in topology.routes])
        for activities in ((Activity.DOWNLOAD,), (Activity.OFFLOAD, Activity.UPLOAD)):
            indices = self.find_rows(Role.CLIENT, *activities)
            indices = indices[rows.bits[indices] > 0]
            routes = topology.client_routes[rows.actor[indices]]
            is_resumed = np.diff(self.job_indices, prepend=-1)[indices] == 0
            flow_starts = rows.start_s[indices] + latencies[routes] * ~is_resumed
            for link_index, route_indices in routes_by_link.items():
                if (is_on_link := np.isin(routes, route_indices)).any():
                    flows, link = indices[is_on_link], topology.links[link_index]
                    starts, ends, bits = _merge_busy_periods(
                        flow_starts[is_on_link], rows.end_s[flows], rows.bits[flows]
                    )
                    capacities = link.capacity * (add_time_tolerance(ends) - starts)
                    self.results.require_at_most(
                        "capacity of the backhaul",
                        bits,
                        capacities,
                        0,
                        lambda _, link=link: f"{link.a} to {link.b}",  # type: ignore[misc]
                    )

    def check_peak_power(self) -> None:
        has_own_transmit_power = self.clients.uplink is not None or self.settings.radio.is_shared
        for name, has_own_power, activities in (
            ("computing", self.clients.cpu is not None, (Activity.TRAIN,)),
            ("transmit", has_own_transmit_power, (Activity.OFFLOAD, Activity.UPLOAD)),
        ):
            if not has_own_power:
                indices = self.find_rows(Role.CLIENT, *activities)
                indices = indices[self.rows.end_s[indices] > add_time_tolerance(self.rows.start_s[indices])]
                times = np.append(self.rows.end_s[indices], add_time_tolerance(self.rows.start_s[indices]))
                order = np.argsort(times, kind="stable")
                powers = np.append(-self.powers[indices], self.powers[indices])[order].cumsum()
                locate = self.create_locator(np.tile(indices, 2)[order])
                self.results.require_at_most(f"peak {name} power", powers, self.settings.power.budget, 0, locate)


def _merge_busy_periods(starts: Array, ends: Array, bits: Array) -> tuple[Array, Array, Array]:
    """Return the start, the end and the bits of each group of overlapping transfers."""
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    firsts = np.flatnonzero(np.append(True, starts[1:] >= ends[:-1]))
    return starts[firsts], np.maximum.reduceat(ends, firsts), np.add.reduceat(bits[order], firsts)


def _integrate_rate(links: VaryingLinks, client: int, power: float, time: float, duration: float) -> float:
    """Return the bits that a varying link can carry in `duration` seconds from `time`."""
    end, bits, step_count = time + duration, 0.0, 16
    while time < end:
        ends, rates = links.get_rate_steps(client, power, time, step_count)
        bits += float(np.diff(np.minimum(ends, end), prepend=time) @ rates)
        time, step_count = ends.item(-1), min(4 * step_count, 2**16)
    return bits
