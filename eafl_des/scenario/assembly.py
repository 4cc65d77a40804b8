"""Assembly of a scenario from validated settings and their files."""

from collections import Counter
from dataclasses import replace

import numpy as np

from eafl_des.model import limits
from eafl_des.model.actors import ActorTable
from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.availability import Availability
from eafl_des.scenario.clients import draw_clients, load_uplink_traces
from eafl_des.scenario.coverage import compute_coverage
from eafl_des.scenario.deployment import Deployment, Mobility
from eafl_des.scenario.duration_rules import check_duration_settings
from eafl_des.scenario.durations import apply_log_defaults, build_durations, read_fitted_log
from eafl_des.scenario.input_settings import Availability as TraceOptions
from eafl_des.scenario.inputs import Inputs
from eafl_des.scenario.links import RadioLinks, TracedLinks, VaryingLinks
from eafl_des.scenario.population import gather_population, match_rows
from eafl_des.scenario.positions import assign_servers
from eafl_des.scenario.presence import apply_trace, build_availability_sources
from eafl_des.scenario.readers.traces import read_trace, select_format
from eafl_des.scenario.readers.vehicles import read_tracks
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import Settings
from eafl_des.scenario.sites import Sites
from eafl_des.scenario.streams import Stream
from eafl_des.scenario.topology import build_topology


def build_scenario(name: str, settings: Settings, inputs: Inputs) -> Scenario:
    """Read the input files and draw the clients for `settings.seed`. Raises InputError for invalid input."""
    settings.learning.read_data_files(inputs)  # so that the scenario carries them
    options, seed = settings.availability, settings.seed
    trace = (
        inputs.parse_file(read_trace, options.file, select_format(options.file, options.format), options.layout)
        if options.file
        else None
    )
    sites = Sites.from_settings(settings, inputs)
    coverage = (
        compute_coverage(inputs.parse_file(read_tracks, settings.vehicles.file), sites, settings.vehicles.start)
        if settings.vehicles.file
        else None
    )
    log_name = settings.durations.file
    fitted_log = inputs.parse_file(read_fitted_log, log_name, settings.durations.layout) if log_name else None
    settings = apply_log_defaults(settings, fitted_log.log) if fitted_log else settings
    id_source = fitted_log.log if fitted_log else coverage.trace if coverage else trace
    population = gather_population(
        settings, inputs, id_source.ids if id_source else None, bool(coverage or fitted_log) or options.match == "id"
    )
    client_count = len(population.ids)
    if (quorum := settings.rounds.quorum or 0) > client_count:
        raise InputError(f"rounds.quorum = {quorum} is above the {client_count} clients; lower it")
    clients = draw_clients(settings, inputs, population, seed)
    durations = build_durations(settings, fitted_log, population) if fitted_log else None
    if durations:
        check_duration_settings(settings, population.file_keys, durations)
        clients = durations.adapt_clients(clients)

    sources, applied_trace = build_availability_sources(settings, population), None
    mobility = None
    if coverage:
        rows = match_rows(
            "vehicles", "order" if population.has_trace_ids else "id", False, population.ids, coverage.trace.ids, seed
        )
        applied_trace = apply_trace(coverage.trace, TraceOptions())
        sources.append(replace(applied_trace.windows, client_rows=rows))
        mobility = Mobility(coverage, rows)
    if trace:
        match = "order" if population.has_trace_ids and id_source is trace else options.match
        rows = match_rows("availability", match, options.reuse, population.ids, trace.ids, seed)
        applied_trace = apply_trace(trace, options)
        sources.append(replace(applied_trace.windows, client_rows=rows))

    topology = None
    if settings.network.server:
        topology = build_topology(settings.network, inputs, population.access_points, client_count, seed)
    scenario = Scenario(
        name,
        settings,
        inputs,
        population,
        clients,
        Availability(client_count, tuple(sources)),
        None,
        topology,
        applied_trace,
        durations=durations,
    )
    scenario = _add_varying_links(scenario, mobility)
    return (
        replace(scenario, deployment=_build_deployment(scenario, sites, mobility)) if settings.has_cloud else scenario
    )


def _build_deployment(scenario: Scenario, sites: Sites, mobility: Mobility | None) -> Deployment:
    limits.SERVER_CLIENT_PAIRS.check_amount(len(sites.servers) * len(scenario.ids), "servers", "use fewer of either")
    if mobility:
        first_servers = mobility.find_servers(scenario.arrivals)
    else:
        first_servers = assign_servers(sites, scenario.population, scenario.clients.x, scenario.clients.y)
    actor_ids = ActorTable.from_hierarchy(scenario.ids, sites.ids, first_servers).ids
    if (most_common := Counter(actor_ids).most_common(1)[0])[1] > 1:
        raise InputError(
            f"the id {format_value(most_common[0])} names more than one of the clients, the servers and the cloud; "
            "rename one"
        )
    return Deployment(sites, first_servers, mobility)


def _add_varying_links(scenario: Scenario, mobility: Mobility | None) -> Scenario:
    settings, clients = scenario.settings, scenario.clients
    client_indices = np.arange(len(scenario.ids))
    links: VaryingLinks | None = None
    if traces := load_uplink_traces(settings, scenario.inputs):
        links = TracedLinks(
            traces, Stream(settings.seed, "stagger").draw_uniform(client_indices) * settings.uplinks.stagger
        )
    elif clients.uplink is None and (mobility or settings.radio.coherence_time):
        radio, fading = settings.radio, Stream(settings.seed, "fading")
        links = RadioLinks(
            radio.bandwidth,
            clients.gain,
            mobility.compute_path_gains() if mobility else None,
            radio.coherence_time,
            fading,
        )
        # The planner measures a client's gain when the client first comes online.
        clients = replace(clients, gain=links.get_gains(client_indices, np.nan_to_num(scenario.arrivals, posinf=0)))
    return replace(scenario, clients=clients, links=links)
