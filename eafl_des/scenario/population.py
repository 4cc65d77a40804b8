"""The number of clients, their ids, their settings, and their rows in traces."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eafl_des.model import limits
from eafl_des.model.arrays import Indices
from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.inputs import Inputs
from eafl_des.scenario.readers.clients import read_clients
from eafl_des.scenario.settings import CLIENT_KINDS, Settings
from eafl_des.scenario.streams import Seed, Stream

DEFAULT_COUNT = 50
RESERVED_IDS = ("server", "aggregator")


@dataclass(frozen=True, eq=False)
class Population:
    ids: Sequence[str]
    values: dict[str, Any]  # by key of [clients]: a value, a column or a distribution
    access_points: Sequence[str] | None
    server_ids: Sequence[str] | None
    has_trace_ids: bool  # the ids are the trace's first ids, so its rows match in order
    file_keys: tuple[str, ...]  # the keys that are columns of clients.file


def gather_population(
    settings: Settings, inputs: Inputs, trace_ids: Sequence[str] | None, use_trace_ids: bool
) -> Population:
    """Merge [clients] with its file. The count defaults to that of `trace_ids`; with `use_trace_ids`, so do the ids."""
    clients = settings.clients
    values = {
        key: value
        for key in (*CLIENT_KINDS, "id", "access_point", "server")
        if (value := getattr(clients, key)) is not None
    }
    columns = inputs.parse_file(read_clients, clients.file) if clients.file else {}
    if duplicate_keys := sorted(set(columns) & clients.model_fields_set):
        raise InputError(f"clients.{duplicate_keys[0]} is also a column of {clients.file}; remove one of the two")
    lengths = {f"clients.{key}": len(value) for key, value in values.items() if isinstance(value, tuple)}
    for key in ("clients.access_point", "clients.server"):  # one name stands for all clients
        if lengths.get(key) == 1:
            del lengths[key]
    lengths |= {f"the file {clients.file}": len(column) for column in columns.values()}
    lengths |= {"clients.count": clients.count} if clients.count else {}
    if len(set(lengths.values())) > 1:
        listing = ", ".join(f"{length:,} in {source}" for source, length in lengths.items())
        raise InputError(f"the number of clients differs: {listing}; give one entry for each client")
    client_count = next(iter(lengths.values()), len(trace_ids) if trace_ids else DEFAULT_COUNT)
    limits.CLIENTS.check_amount(client_count, "clients", "set a lower clients.count")

    values |= columns
    ids, has_trace_ids = values.pop("id", None), False
    if ids is None:
        ids = [f"c{number}" for number in range(1, client_count + 1)]
        if has_trace_ids := bool(trace_ids and use_trace_ids and not set(ids) <= set(trace_ids)):
            ids = _generate_ids(trace_ids or (), client_count)
    _check_ids(ids)
    access_points, server_ids = values.pop("access_point", None), values.pop("server", None)
    return Population(ids, values, access_points, server_ids, has_trace_ids, tuple(columns))


def _generate_ids(ids: Sequence[str], client_count: int) -> list[str]:
    repeats = (divmod(index, len(ids)) for index in range(len(ids), client_count))
    return [*ids[:client_count], *(f"{ids[row]}#{repeat + 1}" for repeat, row in repeats)]


def _check_ids(ids: Sequence[str]) -> None:
    distinct = set(ids)
    if len(distinct) < len(ids):
        name, _ = Counter(ids).most_common(1)[0]
        raise InputError(f"clients.id: duplicate id {format_value(name)}; give each client a unique id")
    for name in RESERVED_IDS:
        if name in distinct:
            raise InputError(f"clients.id: {name!r} names an actor of the timeline; rename that client")


def match_rows(table: str, match: str, reuse: bool, ids: Sequence[str], rows: Sequence[str], seed: Seed) -> Indices:
    """Return each client's index into `rows`, the ids of the trace that the scenario table `table` names."""
    if match == "id":
        row_by_id = {name: row for row, name in enumerate(rows)}
        if missing := [name for name in ids if name not in row_by_id]:
            alternative = "" if table == "vehicles" else f', or set {table}.match = "order"'
            raise InputError(
                f"{table}.file has no rows for {len(missing):,} of the clients, "
                f"the first being {format_value(missing[0])}; add them{alternative}"
            )
        return np.array([row_by_id[name] for name in ids])
    if len(ids) > len(rows) and not reuse:
        alternative = "" if table == "vehicles" else f", or set {table}.reuse = true to use rows more than once"
        raise InputError(
            f"{table}.file has {len(rows):,} clients for the scenario's {len(ids):,}; lower clients.count{alternative}"
        )
    order = np.arange(len(ids)) % len(rows)
    return Stream(seed, f"{table}.match").draw_permutation(len(rows))[..., order] if match == "random" else order
