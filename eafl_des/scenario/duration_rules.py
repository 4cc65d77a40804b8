"""Which keys of a scenario can be combined with measured durations."""

from collections.abc import Iterable, Iterator

from eafl_des.model.errors import InputError
from eafl_des.model.schemes import WorkloadRule
from eafl_des.scenario.durations import LoggedDurations, MeasuredDurations
from eafl_des.scenario.schema import Table
from eafl_des.scenario.settings import Settings

# A key that is not listed, such as one that is added later, is refused. A table's name stands for all its keys.
_REPLAY_KEYS = frozenset(
    {"seed", "scheme", "durations", "stop", "rounds.quorum", "rounds.deadline", "training.rounds", "training.slot"}
    | {f"clients.{key}" for key in ("count", "file", "id", "data", "offload", "uplink", "gain", "transmit_power")}
    | {f"radio.{key}" for key in ("bandwidth", "noise", "path_loss", "fading")}
    | {"power.budget", "server.cpu", "server.keep_data", "training.cycles_per_bit"}
    | {"plan.method", "policy.offloading", "policy.options"}
)
_CALIBRATED_KEYS = _REPLAY_KEYS | {
    *("rounds.sample", "policy", "availability", "outages", "departures", "clients.offline_after_round"),
    *("server.reconnect_timeout", "training.alpha", "training.beta", "training.target_loss"),
}
CALIBRATION_REMEDY = "a replay has the log's participants; write a scenario with `eafl-des calibrate` and use that"


def check_duration_settings(settings: Settings, file_keys: Iterable[str], durations: MeasuredDurations) -> None:
    """Raise an InputError for a key that would have no effect, or a question that the log cannot answer.

    `file_keys` are the columns of clients.file.
    """
    log, is_logged = durations.log, isinstance(durations, LoggedDurations)
    for key in (*_iter_changed_keys(settings), *(f"clients.{key}" for key in file_keys)):
        names = {key, key.partition(".")[0]}
        if names.isdisjoint(_CALIBRATED_KEYS):
            raise InputError(
                f"{key} does not apply to measured durations; remove it. For other devices or links, set "
                "durations.training_scale or durations.transfer_scale"
            )
        if is_logged and names.isdisjoint(_REPLAY_KEYS):
            raise InputError(f"{key}: {CALIBRATION_REMEDY}")
    if settings.preset.workload is not WorkloadRule.SPLIT:
        raise InputError(f'scheme = {settings.scheme!r} does not apply to measured durations; use "fl" or "eafl"')
    if log.has_offloading and (settings.preset.is_planned or not is_logged):
        raise InputError(
            "the log already has offloading, and does not say how long a client needs for all its data; "
            "measure a run without offloading"
        )
    if settings.preset.is_planned and not durations.has_data_sizes:
        raise InputError(
            f"scheme = {settings.scheme!r} needs the size of each client's data, which the log does not have; set "
            "clients.data, and also clients.uplink, server.cpu and training.cycles_per_bit"
        )
    if settings.plan.method == "expected":
        raise InputError('plan.method = "expected" does not cover measured durations; use "exact" or clients.offload')
    if is_logged and (settings.training.rounds or 0) > log.round_count:
        raise InputError(
            f"training.rounds = {settings.training.rounds}, but the log has {log.round_count:,} rounds; lower it, or "
            "write a scenario with `eafl-des calibrate`"
        )


def _iter_changed_keys(table: Table, prefix: str = "") -> Iterator[str]:
    for name, field in type(table).model_fields.items():
        if isinstance(value := getattr(table, name), Table):
            yield from _iter_changed_keys(value, f"{prefix}{name}.")
        elif value != field.default:
            yield prefix + name
