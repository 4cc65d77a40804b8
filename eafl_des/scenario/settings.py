"""The keys of a scenario file, with the paper's values as defaults. docs/scenarios.md explains each."""

import json
import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import field_validator, model_validator

from eafl_des.model import limits
from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError
from eafl_des.model.formulas import ConvergenceBound
from eafl_des.model.schemes import SCHEME_VARIANTS, SCHEMES, PowerRule, Scheme, WorkloadRule
from eafl_des.model.training import is_builtin_data
from eafl_des.scenario import quantities as q
from eafl_des.scenario.distributions import Distribution, PerClient
from eafl_des.scenario.input_settings import Availability, Devices, Durations, Network, Uplinks, Vehicles
from eafl_des.scenario.learning_settings import Learning
from eafl_des.scenario.schema import (
    Choice,
    ClientCount,
    Count,
    Hertz,
    Name,
    Names,
    Number,
    NumberOrZero,
    Requires,
    Seconds,
    SecondsOrZero,
    Seed,
    Table,
    Watts,
    validate_per_client,
    validate_quantities,
    validate_quantity,
)
from eafl_des.scenario.server_settings import LATITUDE, LONGITUDE, CellSettings, CloudSettings, EdgeServer

FILE_KEYS = (
    "clients.file",
    "availability.file",
    "devices.file",
    "uplinks.file",
    "vehicles.file",
    "network.file",
    "durations.file",
    "cell.file",
)
CLIENT_KINDS = {
    "data": q.SIZE.or_zero,
    "capacitance": replace(q.NUMBER, example="1e-18"),
    "offline_after_round": q.LAST_ROUND,
    "jitter": replace(q.NUMBER.or_zero, units=q.SHARE.units),
    "gain": q.GAIN,
    "cpu": q.FREQUENCY,
    "uplink": q.RATE,
    "downlink": q.RATE,
    "offload": q.SIZE.or_zero,
    "transmit_power": q.POWER.or_zero,
    "x": q.POSITION,
    "y": q.POSITION,
    "latitude": LATITUDE,
    "longitude": LONGITUDE,
}


class Outage(Table):
    client: Name
    start: SecondsOrZero = 0.0
    end: Annotated[float, validate_quantity(replace(q.TIME.or_zero, allows_never=True))] = math.inf

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.end < self.start:
            raise InputError("the outage ends before it starts; swap start and end")
        return self


class Clients(Table):
    count: Count | None = None
    file: Name | None = None
    id: Names | None = None
    data: Annotated[PerClient, validate_per_client(CLIENT_KINDS["data"])] = Distribution("uniform", (1e8, 1e9))
    capacitance: Annotated[PerClient, validate_per_client(CLIENT_KINDS["capacitance"])] = 1e-18
    offline_after_round: Annotated[PerClient, validate_per_client(CLIENT_KINDS["offline_after_round"])] = math.inf
    jitter: Annotated[PerClient, validate_per_client(CLIENT_KINDS["jitter"])] = 0.0
    gain: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["gain"])] = None
    cpu: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["cpu"])] = None
    uplink: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["uplink"])] = None
    downlink: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["downlink"])] = None
    offload: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["offload"])] = None
    transmit_power: Annotated[PerClient, validate_per_client(CLIENT_KINDS["transmit_power"])] = 0.2
    access_point: Names | None = None
    x: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["x"])] = None
    y: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["y"])] = None
    latitude: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["latitude"])] = None
    longitude: Annotated[PerClient | None, validate_per_client(CLIENT_KINDS["longitude"])] = None
    server: Names | None = None

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        limits.CLIENTS.check_amount(self.count or 0, "clients.count", "lower it")
        for key in ("x", "y", "latitude", "longitude"):
            if isinstance(value := getattr(self, key), Distribution) and value.name not in ("uniform", "choice"):
                raise InputError(f"clients.{key}: a {value.name} distribution has no negative values; use uniform")
        return self


class Departures(Table):
    share: Annotated[tuple[float, ...] | None, validate_quantities(q.SHARE), Requires("after_round")] = None
    after_round: Annotated[tuple[float, ...] | None, validate_quantities(q.LAST_ROUND), Requires("share")] = None

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        shares, rounds = self.share or (), self.after_round or ()
        if len(shares) != len(rounds):
            raise InputError(
                f"departures.share has {len(shares)} entries and departures.after_round {len(rounds)}; "
                "give a share and a round for each group"
            )
        if sum(shares) > 1 + 1e-9:
            raise InputError(f"departures.share = {list(shares)} sums to more than 1; lower the shares")
        return self


class Radio(Table):
    bandwidth: Hertz = 2e7
    access: Choice[Literal["dedicated", "tdma", "fdma"]] = "dedicated"
    allocation: Choice[Literal["optimal", "equal"]] = "optimal"
    noise: Watts = 1e-6
    noise_density: Annotated[float | None, validate_quantity(q.NOISE_DENSITY)] = None
    path_loss: Annotated[float, validate_quantity(q.Kind('1e-3 or "-30 dB"', decibels={"dB": 1}, maximum=1))] = 1e-3
    fading: Choice[Literal["rayleigh", "none"]] = "rayleigh"
    coherence_time: Seconds | None = None

    @property
    def is_shared(self) -> bool:
        """Whether `bandwidth` is one band for all clients, who then send at their `clients.transmit_power`."""
        return self.access != "dedicated"

    @property
    def noise_power(self) -> float:
        """The noise on the whole band, in W."""
        return self.noise_density * self.bandwidth if self.noise_density else self.noise

    @model_validator(mode="after")
    def _check_band(self) -> Self:
        if self.noise_density and self.noise != Radio.model_fields["noise"].default:
            raise InputError(
                f"radio.noise_density conflicts with radio.noise = {self.noise:g} W; remove one of the two"
            )
        if self.allocation == "equal" and not self.is_shared:
            raise InputError('radio.allocation = "equal" needs a shared band; set radio.access = "fdma", or remove it')
        return self

    @model_validator(mode="after")
    def _check_fading(self) -> Self:
        if self.coherence_time and self.fading == "none":
            raise InputError('radio.coherence_time needs radio.fading = "rayleigh"; change one of the two')
        return self


class Power(Table):
    budget: Watts = 10.0
    split: Choice[Literal["balanced", "equal"]] = "balanced"


class Server(Table):
    cpu: Hertz = 1e10
    keep_data: bool = False
    reconnect_timeout: SecondsOrZero = 0.0


class Training(Table):
    cycles_per_bit: Number = 500.0
    epochs: Count = 1
    alpha: NumberOrZero = 1.0
    beta: NumberOrZero = 40.0
    target_loss: Number = 0.5
    slot: SecondsOrZero = 0.2
    rounds: Count | None = None
    model_size: Annotated[float | None, validate_quantity(q.SIZE.or_zero)] = None

    @property
    def cycles(self) -> float:
        """τ·C: CPU cycles per bit in one round."""
        return self.epochs * self.cycles_per_bit

    @property
    def convergence_bound(self) -> ConvergenceBound:
        return ConvergenceBound(self.epochs, self.alpha, self.beta, self.target_loss, self.rounds)

    @model_validator(mode="after")
    def _check_round_count(self) -> Self:
        if self.rounds:
            limits.ROUNDS.check_amount(self.rounds, "training.rounds", "lower it")
        elif self.alpha == self.beta == 0:
            raise InputError("training.alpha = 0 and training.beta = 0 need no rounds at all; make one positive")
        else:
            limits.ROUNDS.check_amount(
                1 / self.convergence_bound.compute_progress(limits.CLIENTS.maximum),
                f"training.target_loss = {self.target_loss:g}",
                "raise it, or lower training.alpha or training.beta",
            )
        return self


class Planning(Table):
    method: Choice[Literal["exact", "taylor", "expected"]] = "exact"
    redundancy: Annotated[float, validate_quantity(q.SHARE)] = 0.2
    replan: bool = False
    replan_gain: Annotated[float, validate_quantity(q.SHARE)] = 0.01


class Rounds(Table):
    sample: ClientCount | None = None
    quorum: ClientCount | None = None
    deadline: Seconds | None = None
    buffer: ClientCount | None = None
    concurrency: Annotated[ClientCount | None, Requires("buffer")] = None
    max_staleness: Annotated[int | None, validate_quantity(q.COUNT.or_zero), Requires("buffer")] = None

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        for key in ("sample", "quorum", "deadline"):
            if self.buffer and (value := getattr(self, key)):
                raise InputError(f"rounds.buffer conflicts with rounds.{key} = {value}; remove one of the two")
        if self.quorum and self.sample and self.quorum > self.sample:
            raise InputError(f"rounds.quorum = {self.quorum} is above rounds.sample = {self.sample}; lower it")
        return self


class Policy(Table):
    selection: Name = "random"
    offloading: Name | None = None
    options: dict[str, Any] = {}  # noqa: RUF012

    @property
    def names(self) -> dict[str, str]:
        """The policies by role, without those that are the default."""
        names = {"offloading": self.offloading, "selection": self.selection.lower() != "random" and self.selection}
        return {role: name for role, name in names.items() if name}


class Stop(Table):
    max_empty_rounds: Count = 1000
    max_time: Seconds | None = None

    @model_validator(mode="after")
    def _check_round_count(self) -> Self:
        limits.ROUNDS.check_amount(self.max_empty_rounds, "stop.max_empty_rounds", "lower it")
        return self


class Settings(Table):
    seed: Seed = 0
    scheme: Choice[Literal[*SCHEMES]] = "eafl"  # type: ignore[valid-type]
    outages: tuple[Outage, ...] = ()
    clients: Clients = Clients.model_construct()
    departures: Departures = Departures.model_construct()
    radio: Radio = Radio.model_construct()
    power: Power = Power.model_construct()
    server: Server = Server.model_construct()
    training: Training = Training.model_construct()
    learning: Learning = Learning.model_construct()
    plan: Planning = Planning.model_construct()
    rounds: Rounds = Rounds.model_construct()
    policy: Policy = Policy.model_construct()
    stop: Stop = Stop.model_construct()
    availability: Availability = Availability.model_construct()
    devices: Devices = Devices.model_construct()
    uplinks: Uplinks = Uplinks.model_construct()
    vehicles: Vehicles = Vehicles.model_construct()
    network: Network = Network.model_construct()
    durations: Durations = Durations.model_construct()
    cell: CellSettings | None = None
    servers: tuple[EdgeServer, ...] = ()
    cloud: CloudSettings = CloudSettings.model_construct()

    @property
    def has_cloud(self) -> bool:
        """Whether the scenario lists its servers, which then work under a cloud."""
        return bool(self.servers or (self.cell and self.cell.file))

    @property
    def preset(self) -> Scheme:
        return SCHEMES[self.scheme]

    @property
    def convergence_bound(self) -> ConvergenceBound:
        """The horizon for planning. With a target accuracy, training.rounds is only a maximum, so (20) gives it."""
        bound = self.training.convergence_bound
        return replace(bound, rounds=None) if self.learning.target_accuracy and (bound.alpha or bound.beta) else bound

    @property
    def server_keeps_data(self) -> bool:
        """Whether the server trains on all that it has received, or only on the data of a round's participants."""
        return self.server.keep_data or bool(self.rounds.buffer) or not self.preset.has_client_training

    def get_power_rule(self, own_cpu: Array | None) -> PowerRule:
        """Return the rule for computing power, given the clients' own frequencies, which a file may supply."""
        if own_cpu is not None:
            return PowerRule.OWN_CPU
        if self.power.split == "equal" or self.preset.workload is WorkloadRule.CODED:
            return PowerRule.EQUAL
        return PowerRule.BALANCED

    @field_validator("scheme", mode="before")
    @classmethod
    def _reject_variant(cls, value: object) -> object:
        if overrides := SCHEME_VARIANTS.get(str(value).strip().lower()):
            assignments = " and ".join(f"{key} = {json.dumps(each)}" for key, each in overrides.items())
            raise InputError(f"only `compare` and studies accept this name; set {assignments}")
        return value

    @model_validator(mode="after")
    def _check_servers(self) -> Self:
        if not self.has_cloud:
            if self.vehicles.file and not self.vehicles.server:
                raise InputError("vehicles.file needs vehicles.server or [[servers]]; add one of the two")
            for key, is_set in (
                ("[cloud]", self.cloud.to_dict() != CloudSettings.model_construct().to_dict()),
                ("clients.server", self.clients.server),
                ("cell.range", self.cell and self.cell.range),
            ):
                if is_set:
                    raise InputError(f"{key} needs [[servers]] or cell.file; add one of the two, or remove it")
            return self
        for key, conflict in (
            ("cell.file", self.servers and self.cell and self.cell.file),
            ("vehicles.server", self.vehicles.server),
            ("rounds.buffer", self.rounds.buffer),
            ("[network]", self.network.server),
            (f"scheme = {self.scheme!r}", self.preset.workload is not WorkloadRule.SPLIT),
        ):
            if conflict:
                raise InputError(f"{key} is not supported together with a list of servers; remove one of the two")
        if self.cloud.capacity and not self.training.model_size:
            raise InputError("cloud.capacity needs training.model_size; add that, or remove cloud.capacity")
        return self

    @model_validator(mode="after")
    def _check_plan_method(self) -> Self:
        if self.plan.method != "exact" and self.radio.is_shared:
            raise InputError(
                f'plan.method = "{self.plan.method}" assumes dedicated bands, not '
                f'radio.access = "{self.radio.access}"; remove one of the two'
            )
        return self

    @model_validator(mode="after")
    def _check_buffer(self) -> Self:
        if (buffer := self.rounds.buffer) and not self.training.rounds:
            raise InputError(f"rounds.buffer = {buffer} needs training.rounds, as (20) does not cover it; add it")
        if buffer and self.plan.replan:
            raise InputError("rounds.buffer conflicts with plan.replan = true; remove one of the two")
        if buffer and self.plan.method == "expected" and self.preset.is_planned:
            raise InputError('rounds.buffer conflicts with plan.method = "expected"; remove one of the two')
        return self

    @model_validator(mode="after")
    def _check_selection(self) -> Self:
        name, rounds = self.policy.names.get("selection", "").lower(), self.rounds
        if name and rounds.buffer and not rounds.concurrency:
            raise InputError(f"policy.selection = {name!r} in a buffered run needs rounds.concurrency; add that key")
        if name == "fedcs" and not rounds.deadline:
            raise InputError('policy.selection = "fedcs" fills the time until rounds.deadline; add that key')
        if name in ("oort", "power-of-choice") and not (rounds.sample or rounds.concurrency):
            raise InputError(
                f"policy.selection = {name!r} needs rounds.sample, the number of clients to select; add it"
            )
        return self


def is_path_value(key: str, value: object) -> bool:
    """Return whether `value`, given for the dotted `key`, names files."""
    return key in FILE_KEYS or (key == "learning.data" and not is_builtin_data(value))
