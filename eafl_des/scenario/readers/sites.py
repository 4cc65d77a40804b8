"""A table of edge servers. Columns that it does not know are ignored, since public site lists have many."""

from eafl_des.scenario import quantities as q
from eafl_des.scenario.readers.tables import CsvTable
from eafl_des.scenario.server_settings import LATITUDE, LONGITUDE, EdgeServer

COORDINATE_ALIASES = {"x": ("x_m",), "y": ("y_m",), "latitude": ("lat",), "longitude": ("lon", "lng", "long")}
_COLUMNS = {
    "id": ("site_id", "site", "server", "server_id"),
    "cpu": (),
    "range": ("radius", "coverage_radius"),
} | COORDINATE_ALIASES
_KINDS = {
    "cpu": q.FREQUENCY,
    "range": q.LENGTH,
    "x": q.POSITION,
    "y": q.POSITION,
    "latitude": LATITUDE,
    "longitude": LONGITUDE,
}


def read_sites(content: bytes) -> tuple[EdgeServer, ...]:
    """Return a server for each row. Without an id column, they are s1, s2 and so on."""
    table = CsvTable(content, _COLUMNS, lambda found: {"x", "y"} <= found or {"latitude", "longitude"} <= found)
    columns = {name: table.read_numbers(name, kind).tolist() for name, kind in _KINDS.items() if name in table}
    columns["id"] = table.read_names("id").tolist() if "id" in table else [f"s{n + 1}" for n in range(len(table))]
    x, y = columns.pop("x", None), columns.pop("y", None)
    if x and y:
        columns = {name: column for name, column in columns.items() if name not in COORDINATE_ALIASES}
        columns["position"] = list(zip(x, y))
    return tuple(EdgeServer.model_construct(**dict(zip(columns, row))) for row in zip(*columns.values()))
