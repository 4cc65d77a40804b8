"""The tables of a scenario file that describe traces, vehicles and the network, and how to read their files."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PlainValidator, model_validator

from eafl_des.model.errors import InputError
from eafl_des.scenario import quantities as q
from eafl_des.scenario.readers.tables import TableLayout
from eafl_des.scenario.schema import (
    Bits,
    Choice,
    Name,
    Names,
    Rate,
    Requires,
    Seconds,
    SecondsOrZero,
    Table,
    validate_quantity,
)


def _parse_point(value: object) -> tuple[float, ...]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError("give x and y in metres, as in [200, 200]")
    return tuple(map(q.POSITION.parse_value, value))


def _validate_unit(kind: q.Kind) -> AfterValidator:
    def check_unit(unit: str) -> str:
        kind.parse_value(f"1 {unit}")
        return unit

    return AfterValidator(check_unit)


def _check_date_format(date_format: str) -> str:
    example = datetime(2024, 3, 1, tzinfo=UTC)
    try:
        if "%" not in date_format:
            raise ValueError("it has no directive")
        datetime.strptime(example.strftime(date_format), date_format)
    except (ValueError, re.PatternError) as error:
        raise InputError(f'this is not a strptime format ({error}); write it as in "%Y-%m-%d %H:%M:%S"') from None
    return date_format


DateFormat = Annotated[Name, AfterValidator(_check_date_format)]
TimeUnit = Annotated[Name, _validate_unit(q.TIME)]
RateUnit = Annotated[Name, _validate_unit(q.RATE)]
Point = Annotated[tuple[float, ...], PlainValidator(_parse_point)]
Match = Choice[Literal["id", "order", "random"]]
Factor = Annotated[float, validate_quantity(replace(q.NUMBER, minimum=1e-6, maximum=1e6))]
WeibullShape = Annotated[float, validate_quantity(replace(q.NUMBER, minimum=0.1, maximum=100))]
PathLossExponent = Annotated[float, validate_quantity(replace(q.NUMBER, example="3", minimum=0, maximum=8))]


class Columns(Table):
    """A table's own heading for each column that a reader needs."""

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        headings = [heading.lower() for heading in self.to_dict().values()]
        if len(set(headings)) < len(headings):
            raise InputError(f"columns = {self.to_dict()} has a duplicate heading; name a different one for each")
        return self


class AvailabilityColumns(Columns):
    client: Name | None = None
    start: Name | None = None
    end: Name | None = None
    time: Name | None = None
    event: Name | None = None


class UplinkColumns(Columns):
    time: Name | None = None
    rate: Name | None = None


class LogColumns(Columns):
    client: Name | None = None
    round: Name | None = None
    activity: Name | None = None
    start: Name | None = None
    end: Name | None = None
    outcome: Name | None = None
    download: Name | None = None
    train: Name | None = None
    upload: Name | None = None


def _build_layout(
    section: str, columns: Columns | None, date_format: str | None, date_order: str | None = None, **units: str | None
) -> TableLayout:
    headings = frozendict(columns.to_dict() if columns else {})
    return TableLayout(
        section, headings, frozendict({k: unit for k, unit in units.items() if unit}), date_format, date_order
    )


class Availability(Table):
    file: Name | None = None
    format: Annotated[Choice[Literal["csv", "fedscale", "avt"]] | None, Requires("file")] = None
    dates: Annotated[Choice[Literal["day-first", "month-first"]] | None, Requires("file")] = None
    columns: Annotated[AvailabilityColumns | None, Requires("file")] = None
    time_unit: Annotated[TimeUnit | None, Requires("file")] = None
    date_format: Annotated[DateFormat | None, Requires("file")] = None
    start: Annotated[SecondsOrZero, Requires("file")] = 0.0
    repeat: Annotated[bool, Requires("file")] = False
    period: Annotated[Seconds | None, Requires("file")] = None
    match: Annotated[Match, Requires("file")] = "id"
    reuse: Annotated[bool, Requires("file")] = False
    mean_online: Annotated[Seconds | None, Requires("mean_offline")] = None
    mean_offline: Annotated[Seconds | None, Requires("mean_online")] = None
    online_shape: Annotated[WeibullShape, Requires("mean_online")] = 1.0
    offline_shape: Annotated[WeibullShape, Requires("mean_offline")] = 1.0

    @property
    def layout(self) -> TableLayout:
        units = dict.fromkeys(("start", "end", "time"), self.time_unit)
        return _build_layout("availability", self.columns, self.date_format, self.dates, **units)

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.period and not self.repeat:
            raise InputError("availability.period needs availability.repeat = true; add that, or remove the period")
        return self


class Devices(Table):
    file: Annotated[Name | None, Requires("sample_size")] = None
    sample_size: Annotated[Bits | None, Requires("file")] = None
    match: Annotated[Match, Requires("file")] = "order"
    reuse: Annotated[bool, Requires("file")] = False


class Uplinks(Table):
    file: Names | None = None
    format: Annotated[Choice[Literal["table", "mahimahi"]] | None, Requires("file")] = None
    columns: Annotated[UplinkColumns | None, Requires("file")] = None
    time_unit: Annotated[TimeUnit | None, Requires("file")] = None
    rate_unit: Annotated[RateUnit | None, Requires("file")] = None
    date_format: Annotated[DateFormat | None, Requires("file")] = None
    stagger: Annotated[bool, Requires("file")] = False

    @property
    def layout(self) -> TableLayout:
        return _build_layout("uplinks", self.columns, self.date_format, time=self.time_unit, rate=self.rate_unit)


class Durations(Table):
    file: Name | None = None
    order: Annotated[Choice[Literal["random", "logged"]], Requires("file")] = "random"
    training_scale: Annotated[Factor, Requires("file")] = 1.0
    transfer_scale: Annotated[Factor, Requires("file")] = 1.0
    columns: Annotated[LogColumns | None, Requires("file")] = None
    time_unit: Annotated[TimeUnit | None, Requires("file")] = None
    date_format: Annotated[DateFormat | None, Requires("file")] = None

    @property
    def layout(self) -> TableLayout:
        units = dict.fromkeys(("start", "end", "download", "train", "upload"), self.time_unit)
        return _build_layout("durations", self.columns, self.date_format, **units)


class Vehicles(Table):
    file: Name | None = None
    server: Annotated[Point | None, Requires("file")] = None
    start: Annotated[SecondsOrZero, Requires("file")] = 0.0
    range: Annotated[float, validate_quantity(q.LENGTH), Requires("file")] = 250.0
    path_loss_exponent: Annotated[PathLossExponent, Requires("file")] = 3.0


class Link(Table):
    a: Name
    b: Name
    capacity: Rate | None = None
    latency: SecondsOrZero | None = None


class Network(Table):
    server: Name | None = None
    links: Annotated[tuple[Link, ...], Requires("server")] = ()
    file: Annotated[Name | None, Requires("server")] = None
    default_capacity: Annotated[Rate | None, Requires("server")] = None
    default_latency: Annotated[SecondsOrZero, Requires("server")] = 0.0

    @model_validator(mode="after")
    def _check_link_source(self) -> Self:
        if self.server and bool(self.links) == bool(self.file):
            raise InputError("network.server needs network.links or network.file; give one of the two")
        return self
