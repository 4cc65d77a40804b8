"""Scenarios of runs saved in format 1, whose input files release 0.1 read by other rules.

Where current input can state what that release read, the run replays to its saved timeline. Otherwise it opens
without its traces, and simulating it again raises an InputError with the reason.
"""

import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

lazy import networkx as nx

from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.geography import compute_fiber_latency
from eafl_des.scenario.inputs import Inputs, prefix_errors, read_toml
from eafl_des.scenario.loading import ScenarioSpecification
from eafl_des.scenario.readers.clients import read_clients
from eafl_des.scenario.readers.text import decode_text
from eafl_des.scenario.readers.times import PREFIXED_UTC_OFFSET
from eafl_des.scenario.readers.traces import read_trace, select_format
from eafl_des.scenario.readers.uplinks import read_uplink
from eafl_des.scenario.readers.vehicles import read_tracks
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import Settings


def load_format_1_scenario(path: Path, client_ids: Sequence[str]) -> Scenario:
    """Load the scenario.toml at `path`, of a format 1 run with the clients `client_ids`."""
    tables, inputs = read_toml(path), Inputs(path.parent)
    with prefix_errors(path):
        settings = Settings.parse_tables(tables)
    for trace_name in filter(
        None, (settings.availability.file, settings.vehicles.file, *(settings.uplinks.file or ()))
    ):
        inputs.read_content(trace_name)  # a missing file is damage, not a difference between releases
    if name := settings.network.file:
        inputs.replace_content(name, _rewrite_graph(inputs.read_content(name), name))
    try:
        _check_traces(settings, inputs, client_ids)
        if settings.vehicles.file:  # time 0 was the file's first time step
            tables["vehicles"]["start"] = inputs.parse_file(read_tracks, settings.vehicles.file).first_step_time
    except InputError as error:
        inputs.reuse_error = (
            f"{path.parent} was saved by eafl-des 0.1 and cannot be simulated or saved again, because this release "
            f"reads an input differently ({error}). For new results, run {path}"
        )
        tables = {key: value for key, value in tables.items() if key not in ("availability", "vehicles", "uplinks")}
        if not settings.clients.file or "id" not in inputs.parse_file(read_clients, settings.clients.file):
            tables["clients"]["id"] = list(client_ids)
    return ScenarioSpecification(str(path), path.stem, Settings.parse_tables(tables), inputs).build_scenario(
        settings.seed
    )


def _check_traces(settings: Settings, inputs: Inputs, client_ids: Sequence[str]) -> None:
    """Raise an InputError if a trace is now rejected, or has other times or clients than release 0.1 read."""
    table_names = list(settings.uplinks.file or ())
    for name in table_names:
        inputs.parse_file(read_uplink, name, settings.uplinks.format, settings.uplinks.layout)
    if name := settings.availability.file or "":
        file_format = select_format(name, settings.availability.format)
        trace = inputs.parse_file(read_trace, name, file_format, settings.availability.layout)
        if file_format == "csv":
            table_names.append(name)
        elif file_format == "avt" and trace.epoch:
            raise InputError(f"{name}: Unix times now count from the earliest one")
    for name in table_names:
        if len(set(re.findall(PREFIXED_UTC_OFFSET, decode_text(inputs.read_content(name))))) > 1:
            raise InputError(f"{name}: offsets such as UTC+01:00 were read with the opposite sign")
    if settings.vehicles.file:
        vehicle_ids = set(inputs.parse_file(read_tracks, settings.vehicles.file).ids)
        if persons := [client_id for client_id in client_ids if client_id not in vehicle_ids]:
            raise InputError(f"{settings.vehicles.file}: persons such as {format_value(persons[0])} were clients")


def _rewrite_graph(content: bytes, name: str) -> bytes:
    """Return GraphML with only the labels, capacities and latencies that release 0.1 read from `content`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            source = nx.read_graphml(io.BytesIO(content), force_multigraph=True, edge_key_type=str)
    except (SyntaxError, nx.NetworkXError) as error:
        raise InputError(f"{name} is damaged ({error}); restore it from a copy") from None
    graph, coordinates = type(source)(), {}
    for node, attributes in source.nodes.items():
        graph.add_node(node, label=str(attributes.get("label", "")))
        point = attributes.get("Longitude"), attributes.get("Latitude")
        if all(isinstance(value, int | float) for value in point) and sum(map(abs, point)) < 500:
            coordinates[node] = point
    for a, b, attributes in source.edges(data=True):
        values = source.graph["edge_default"] | attributes
        if a in coordinates and b in coordinates:
            values.setdefault("latency", compute_fiber_latency(coordinates[a], coordinates[b]))
        graph.add_edge(a, b, **{key: values[key] for key in ("LinkSpeedRaw", "capacity", "latency") if key in values})
    return "\n".join(nx.generate_graphml(graph)).encode()
