"""The clients' properties, from the settings, their files and the seed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.distributions import Distribution, draw_values
from eafl_des.scenario.inputs import Inputs
from eafl_des.scenario.population import Population, match_rows
from eafl_des.scenario.positions import compute_gain_factors, resolve_positions
from eafl_des.scenario.readers.fedscale import read_devices
from eafl_des.scenario.readers.uplinks import RateTrace, read_uplink
from eafl_des.scenario.settings import CLIENT_KINDS, Departures, Settings
from eafl_des.scenario.sites import Sites
from eafl_des.scenario.streams import Seed, Stream


@dataclass(frozen=True, eq=False)
class Clients:
    """One array per key of [clients], in SI units, with the clients along the last axis."""

    data: Array
    capacitance: Array
    offline_after_round: Array
    jitter: Array
    gain: Array
    transmit_power: Array
    cpu: Array | None = None
    uplink: Array | None = None
    downlink: Array | None = None
    offload: Array | None = None
    x: Array | None = None
    y: Array | None = None

    def __post_init__(self) -> None:
        for column in self.get_columns().values():
            column.flags.writeable = False

    def get_columns(self) -> dict[str, Array]:
        return {key: column for key, column in vars(self).items() if column is not None}

    def select_draws(self, draws: Indices) -> Clients:
        return Clients(**{key: column[draws] for key, column in self.get_columns().items()})

    def select_clients(self, client_indices: Indices) -> Clients:
        return Clients(
            **{key: np.take_along_axis(column, client_indices, -1) for key, column in self.get_columns().items()}
        )


def load_uplink_traces(settings: Settings, inputs: Inputs) -> list[RateTrace]:
    options = settings.uplinks
    return [inputs.parse_file(read_uplink, name, options.format, options.layout) for name in options.file or ()]


def draw_clients(settings: Settings, inputs: Inputs, population: Population, seed: Seed) -> Clients:
    """Draw the clients for `seed`. A column of seeds gives arrays of shape (draws, clients)."""
    client_indices = np.arange(len(population.ids))
    shape = np.broadcast_shapes(np.shape(seed), client_indices.shape)
    columns = {}
    for key, value in population.values.items():
        if isinstance(value, Distribution):
            value = draw_values(value, CLIENT_KINDS[key], Stream(seed, f"clients.{key}").draw_uniform(client_indices))
        columns[key] = value
    columns |= _read_file_columns(settings, inputs, population, seed)
    sites = Sites.from_settings(settings, inputs)
    columns |= (positions := resolve_positions(settings, sites, population, columns, seed))
    if "gain" not in columns:
        radio = settings.radio
        has_static_fading = radio.fading == "rayleigh" and not radio.coherence_time
        columns["gain"] = (
            radio.path_loss
            / radio.noise_power
            * (Stream(seed, "fading").draw_exponential(client_indices) if has_static_fading else 1)
            * compute_gain_factors(settings, sites, population, positions, seed)
        )
    if settings.departures.share:
        last_rounds = _draw_departures(settings.departures, len(client_indices), seed)
        columns["offline_after_round"] = np.minimum(columns["offline_after_round"], last_rounds)
    clients = Clients(
        **{key: np.broadcast_to(np.asarray(value, float), shape).copy() for key, value in columns.items()}
    )
    _check_data(clients, population)
    if settings.radio.is_shared:
        _check_shared_band(clients, population, settings.radio.access)
    return clients


def _read_file_columns(settings: Settings, inputs: Inputs, population: Population, seed: Seed) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    options = settings.devices
    if options.file and options.sample_size:
        devices = inputs.parse_file(read_devices, options.file)
        rows = match_rows("devices", options.match, options.reuse, population.ids, devices.ids, seed)
        columns["cpu"] = options.sample_size * settings.training.cycles_per_bit / devices.seconds_per_sample[rows]
        columns["uplink"] = devices.uplink[rows]
    if traces := load_uplink_traces(settings, inputs):
        columns["uplink"] = np.resize([trace.mean for trace in traces], len(population.ids))
    for key in columns:
        if key in population.values:
            source = "uplinks.file" if traces and key == "uplink" else "devices.file"
            raise InputError(f"clients.{key} is also set by {source}; remove one of the two")
    if settings.vehicles.file and "gain" in population.values:
        raise InputError("clients.gain is also set by vehicles.file; remove one of the two")
    if settings.radio.coherence_time and "uplink" in columns | population.values:
        raise InputError("radio.coherence_time has no effect where clients have an uplink of their own; remove one")
    return columns


def _draw_departures(departures: Departures, count: int, seed: Seed) -> Array:
    """Return each client's last round. One permutation orders the clients, so a larger share includes a smaller."""
    assert departures.share and departures.after_round
    departure_counts = np.floor(np.cumsum(departures.share) * count + 0.5 + 1e-9)
    rank = np.argsort(Stream(seed, "departures").draw_permutation(count), axis=-1)
    return np.asarray(np.append(departures.after_round, np.inf)[np.searchsorted(departure_counts, rank, "right")])


def _check_shared_band(clients: Clients, population: Population, access: str) -> None:
    if clients.uplink is not None:
        raise InputError(
            f'radio.access = "{access}" has no effect where clients have an uplink of their own (clients.uplink, '
            "devices.file or uplinks.file); remove one of the two"
        )
    if not clients.transmit_power.all():
        client_id = population.ids[int(np.argwhere(clients.transmit_power == 0)[0, -1])]
        raise InputError(
            f"clients.transmit_power: client {format_value(client_id)} has 0 W and cannot send with "
            f'radio.access = "{access}"; give a positive power'
        )


def _check_data(clients: Clients, population: Population) -> None:
    if not clients.data.any(-1).all():
        raise InputError("clients.data: no client has any data; give some")
    if clients.offload is not None and (exceeds_data := clients.offload > clients.data * (1 + 1e-12)).any():
        index = tuple(np.argwhere(exceeds_data)[0].tolist())
        raise InputError(
            f"clients.offload: client {format_value(population.ids[index[-1]])} is set to offload "
            f"{clients.offload[index] / 1e6:g} Mb "
            f"but has {clients.data[index] / 1e6:g} Mb; lower it"
        )
