"""The clients table: one row per client, with columns named as the keys of [clients]."""

from eafl_des.model.arrays import Array
from eafl_des.scenario.readers.sites import COORDINATE_ALIASES
from eafl_des.scenario.readers.tables import CsvTable, reject_unknown_columns
from eafl_des.scenario.settings import CLIENT_KINDS

_COLUMNS: dict[str, tuple[str, ...]] = {
    "id": ("client", "client_id", "name"),
    "access_point": (),
    "server": (),
} | dict.fromkeys(CLIENT_KINDS, ())
_COLUMNS |= COORDINATE_ALIASES


def read_clients(content: bytes) -> dict[str, Array | tuple[str, ...]]:
    """Return the table's columns by key of [clients], with quantities in SI units."""
    table = CsvTable(content, _COLUMNS, bool)
    reject_unknown_columns(table, list(_COLUMNS))
    names = {name: tuple(table.read_names(name)) for name in ("id", "access_point", "server") if name in table}
    return names | {name: table.read_numbers(name, kind) for name, kind in CLIENT_KINDS.items() if name in table}
