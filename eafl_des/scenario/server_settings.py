"""The tables of a scenario file that describe positions, several edge servers and the cloud."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import model_validator

from eafl_des.model.errors import InputError
from eafl_des.scenario import quantities as q
from eafl_des.scenario.input_settings import PathLossExponent, Point
from eafl_des.scenario.schema import Count, Hertz, Name, Rate, Requires, SecondsOrZero, Table, validate_quantity

LATITUDE = q.Kind("-37.815", {"°": 1, "deg": 1}, minimum=-90, maximum=90)
LONGITUDE = replace(LATITUDE, example="144.97", minimum=-180, maximum=180)

Metres = Annotated[float, validate_quantity(q.LENGTH)]


class CellSettings(Table):
    file: Name | None = None
    radius: Metres = 500.0
    range: Metres | None = None
    path_loss_exponent: PathLossExponent = 3.0
    shadowing: Annotated[float, validate_quantity(q.Kind('"8 dB"', {"dB": 1}, minimum=0, maximum=50))] = 0.0


class EdgeServer(Table):
    id: Name
    cpu: Hertz | None = None
    keep_data: bool | None = None
    position: Point | None = None
    latitude: Annotated[float | None, validate_quantity(LATITUDE), Requires("longitude")] = None
    longitude: Annotated[float | None, validate_quantity(LONGITUDE), Requires("latitude")] = None
    range: Metres | None = None

    @model_validator(mode="after")
    def _check_position(self) -> Self:
        if self.position and self.latitude is not None:
            raise InputError(f"server {self.id!r} has both a position and a latitude; remove one of the two")
        return self


class CloudSettings(Table):
    interval: Count = 1
    slot: SecondsOrZero = 0.2
    capacity: Rate | None = None
    latency: SecondsOrZero = 0.0

    def compute_transfer_time(self, model_size: float | None) -> float:
        """Return the time in s in which the model travels between a server and the cloud."""
        return self.latency + (model_size / self.capacity if model_size and self.capacity else 0)
