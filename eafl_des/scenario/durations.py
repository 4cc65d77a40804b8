"""Durations that come from a measured log instead of the model's equations (docs/measured.md)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError, format_value
from eafl_des.model.measured_log import STAGES, TRAINING_STAGE, Attempts, MeasuredLog
from eafl_des.model.plan import Plan
from eafl_des.model.timeline import Activity, Outcome
from eafl_des.scenario.clients import Clients
from eafl_des.scenario.duration_fit import DurationFit, fit_durations
from eafl_des.scenario.population import Population
from eafl_des.scenario.readers.logs import read_log
from eafl_des.scenario.readers.tables import TableLayout
from eafl_des.scenario.settings import Settings
from eafl_des.scenario.streams import Stream

_NOMINAL_DATA = 1e8  # bits; without clients.data, nothing that is reported depends on it


@dataclass(frozen=True, eq=False)
class FittedLog:
    """A log with its distributions, which all seeds of a study share."""

    log: MeasuredLog

    @cached_property
    def fit(self) -> DurationFit:
        return fit_durations(self.log.attempts, self.log.client_indices, len(self.log.ids))


def read_fitted_log(content: bytes, layout: TableLayout) -> FittedLog:
    return FittedLog(read_log(content, layout))


@dataclass(frozen=True, eq=False)
class MeasuredDurations(ABC):
    """The source of each round's durations. Client indices are those of the scenario."""

    source: FittedLog
    log_indices: Indices  # each client's index in the log
    settings: Settings
    has_data_sizes: bool  # whether the scenario gives clients.data, which a log does not have

    @property
    def log(self) -> MeasuredLog:
        return self.source.log

    @abstractmethod
    def get_attempts(self, client_indices: Indices, round_number: int) -> Attempts:
        """Return the participants' attempts, before `compute_factors` applies."""

    @abstractmethod
    def list_notes(self) -> list[str]:
        """Return what the reader of a simulation on these durations must know."""

    def compute_slot(self, round_number: int, work_time: float) -> float:
        """Return the slot of a round whose work has taken `work_time`, both in s."""
        return self.settings.training.slot

    def compute_factors(self, kept_shares: Array) -> Array:
        """Return the factor on each stage, as (clients, stages), for clients that keep these shares of their data."""
        options = self.settings.durations
        factors = np.full((len(kept_shares), len(STAGES)), options.transfer_scale)
        factors[:, TRAINING_STAGE] = options.training_scale * kept_shares
        return factors

    @cached_property
    def mean_attempts(self) -> Attempts:
        """Each client's mean delays and durations without offloading."""
        atoms, law = self.source.fit.atoms, self.source.fit.law
        delays, durations = (
            np.add.reduceat(values * law.probabilities[:, None], law.offsets[:-1])[self.log_indices]
            for values in (atoms.delays, atoms.durations)
        )
        means = atoms.select_rows(law.offsets[self.log_indices])._replace(delays=delays, durations=durations)
        return means.scale_durations(self.compute_factors(np.ones(len(delays))))

    def estimate_transfer_times(self, activity: Activity) -> Array:
        """Return each client's mean download time, with all its delays, or its mean upload time."""
        delays, durations, *_ = self.mean_attempts
        return np.asarray(durations[:, STAGES.index(activity)] + delays.sum(1) * (activity is Activity.DOWNLOAD))

    @property
    def unknown_client_keys(self) -> set[str]:
        """The keys of [clients] whose values are placeholders, and must not be reported."""
        unused = set() if self.settings.preset.is_planned else {"gain"}
        return {"cpu", "capacitance", "jitter"} | unused | (set() if self.has_data_sizes else {"data"})

    def adapt_plan(self, plan: Plan) -> Plan:
        """Return `plan` without placeholders for the data, and without a gap, which holds only for constant times."""
        return replace(plan, gap=None, data=plan.data if self.has_data_sizes else np.full(len(plan.ids), np.nan))

    def list_offloading_notes(self, plan_method: str) -> list[str]:
        settings = self.settings
        if not settings.preset.is_planned:
            return ['clients.offload has no effect without scheme = "eafl".'] * (settings.clients.offload is not None)
        plan = " The plan is optimal for the clients' mean training times only." * (plan_method in ("exact", "taylor"))
        return [
            "Offloading is modeled, not measured. It scales a client's training time by the share that it keeps, and "
            f"assumes clients.uplink or [radio], server.cpu = {settings.server.cpu / 1e9:g} GHz and "
            f"training.cycles_per_bit = {settings.training.cycles_per_bit:g}.{plan}"
        ]

    def adapt_clients(self, clients: Clients) -> Clients:
        """Give each client the frequency at which it trains in its mean time, for the planner and the policies."""
        data = clients.data if self.has_data_sizes else np.full(len(self.log_indices), _NOMINAL_DATA)
        if not data.all():
            raise InputError("clients.data: a client with measured training has data; give every client a size above 0")
        is_needed = self.has_data_sizes or not isinstance(self, LoggedDurations)
        training_times = np.maximum(self.mean_attempts.durations[:, TRAINING_STAGE], 1e-9) if is_needed else 1.0
        return replace(clients, data=data, cpu=self.settings.training.cycles * data / training_times)


class LoggedDurations(MeasuredDurations):
    """Every round has the participants, the durations and the slot of that round of the log."""

    @cached_property
    def client_indices(self) -> Indices:
        """The scenario's index of each client of the log."""
        return np.argsort(self.log_indices)

    def get_participants(self, round_number: int) -> Indices:
        return np.sort(self.client_indices[self.log.client_indices[self.log.get_round_slice(round_number)]])

    def get_attempts(self, client_indices: Indices, round_number: int) -> Attempts:
        rows = self.log.get_round_slice(round_number)
        positions = self.log.client_indices[rows].searchsorted(self.log_indices[client_indices])
        return self.log.attempts.select_rows(rows.start + positions)

    def compute_slot(self, round_number: int, work_time: float) -> float:
        """The server's logged wait for a dropped client remains, unless the quorum or the deadline ends it."""
        log, index, rules, slot = self.log, round_number - 1, self.settings.rounds, self.settings.training.slot
        if abs(slot - log.mean_slot) <= 1e-12 * slot:  # the key has the value that `apply_log_defaults` gave it
            slot = log.slots.item(index) - log.drop_waits.item(index)
        if not log.drop_waits[index]:
            return slot
        update_count = np.count_nonzero(log.attempts.outcomes[log.get_round_slice(round_number)] == Outcome.DONE)
        if rules.quorum and update_count >= rules.quorum:
            return slot
        timeout = min(log.work_times[index] + log.drop_waits[index], rules.deadline or np.inf)
        return slot + max(float(timeout) - work_time, 0)

    def list_notes(self) -> list[str]:
        return ["Participants and durations are the log's. A real system's durations may change with its rules."]


class SampledDurations(MeasuredDurations):
    """In every round, each participant repeats one of its own attempts, which the seed draws."""

    @cached_property
    def _stream(self) -> Stream:
        return Stream(self.settings.seed, "durations")

    def get_attempts(self, client_indices: Indices, round_number: int) -> Attempts:
        fit, quantiles = self.source.fit, self._stream.draw_uniform(client_indices, round_number)
        return fit.atoms.select_rows(fit.law.find_atoms(self.log_indices[client_indices], quantiles))

    def list_notes(self) -> list[str]:
        notes, tails = [], self.source.fit.tail_probabilities[self.log_indices]
        if tails.any():
            notes.append(
                f"The log cut the longest attempt of {np.count_nonzero(tails):,} of {len(tails):,} clients, so "
                f"{tails.mean():.1%} of the durations are extrapolated from a lognormal tail, not observed."
            )
        if (
            dropped := self.log.attempts.outcomes == Outcome.DROPPED
        ).any() and not self.settings.availability.mean_online:
            notes.append(
                f"{dropped.mean():.1%} of the log's attempts were dropped. Dropouts are not drawn from the log; "
                "add [availability] to have them."
            )
        return notes


def apply_log_defaults(settings: Settings, log: MeasuredLog) -> Settings:
    """Return `settings` with the log's values for the scheme, the slot and the rounds, unless those keys are set."""
    values: dict[str, object] = {"slot": log.mean_slot}
    if settings.durations.order == "logged":
        values["rounds"] = log.round_count
    unset = {key: value for key, value in values.items() if key not in settings.training.model_fields_set}
    scheme = settings.scheme if "scheme" in settings.model_fields_set else "fl"
    return settings.model_copy(update={"scheme": scheme, "training": settings.training.model_copy(update=unset)})


def build_durations(settings: Settings, source: FittedLog, population: Population) -> MeasuredDurations:
    """Match the clients to those of the log. Raises InputError if they differ."""
    log, ids, is_logged = source.log, population.ids, settings.durations.order == "logged"
    if population.has_trace_ids:
        log_indices = np.arange(len(ids)) % len(log.ids)
    else:
        index_by_id = {name: index for index, name in enumerate(log.ids)}
        if missing := [name for name in ids if name not in index_by_id]:
            raise InputError(f"durations.file has no client {format_value(missing[0])}; use the log's ids")
        log_indices = np.array([index_by_id[name] for name in ids])
    if is_logged and len(ids) != len(log.ids):
        raise InputError(
            f"the scenario has {len(ids):,} clients and the log {len(log.ids):,}; give one entry for each client of "
            "the log, or calibrate on it"
        )
    has_data_sizes = "data" in population.file_keys or settings.clients.data != Settings.model_construct().clients.data
    return (LoggedDurations if is_logged else SampledDurations)(source, log_indices, settings, has_data_sizes)
