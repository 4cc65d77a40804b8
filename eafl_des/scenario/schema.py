"""Validated TOML tables: field types, error messages, and serialization to plain data."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.scenario import quantities
from eafl_des.scenario.distributions import Distribution, is_list, parse_list, parse_per_client
from eafl_des.scenario.quantities import Kind

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_MAX_REPORTED_ERRORS = 20
_MESSAGE_BY_ERROR_TYPE = {
    "model": "this must be a table of keys; write it as [name] or { key = value }",
    "dict": "this must be a table of keys; write it as [name] or { key = value }",
    "tuple": "this must be a list; write it in square brackets",
    "bool": "write true or false",
}


def validate_quantity(kind: Kind) -> PlainValidator:
    return PlainValidator(lambda value: int(kind.parse_value(value)) if kind.is_integer else kind.parse_value(value))


def validate_quantities(kind: Kind) -> PlainValidator:
    return PlainValidator(lambda value: parse_list(value if is_list(value) else [value], kind))


def validate_per_client(kind: Kind) -> PlainValidator:
    return PlainValidator(lambda value: parse_per_client(value, kind))


def parse_name(value: object) -> str:
    """Return `value` as an identifier or a path, without surrounding whitespace."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError('this is not a name; write it in quotes, as in "c1"')
    name = str(value).strip()
    if not name or _CONTROL_CHARACTER.search(name):
        raise InputError("a name cannot be empty or contain control characters; retype it")
    return name


def _parse_names(value: Any) -> tuple[str, ...]:
    if is_list(value) and not value:
        raise InputError("the list is empty; add entries or remove the key")
    return tuple(map(parse_name, value if is_list(value) else [value]))


def _parse_seed(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**62:
        raise InputError("give a whole number from 0 to 2^62, such as 7")
    return value


def _parse_client_count(value: object) -> int:
    """Parse a number of clients. Other frameworks take a fraction for these keys, so 1.0 is ambiguous."""
    is_fraction = isinstance(value, Real) and not isinstance(value, int) and 0 < float(value) <= 1
    if is_fraction or (isinstance(value, str) and re.fullmatch(r"\s*(0?\.\d+|1\.0*|.*%)\s*", value)):
        raise InputError(
            "this is a number of clients, not a fraction of them; write a whole number without a decimal point, "
            "or remove the key"
        )
    return int(quantities.COUNT.parse_value(value))


# Choice[Literal["a", "b"]] ignores letter case and surrounding whitespace.
type Choice[T] = Annotated[T, BeforeValidator(lambda value: str(value).strip().lower())]
Name = Annotated[str, PlainValidator(parse_name)]
Names = Annotated[tuple[str, ...], PlainValidator(_parse_names)]
Seed = Annotated[int, PlainValidator(_parse_seed)]
Count = Annotated[int, validate_quantity(quantities.COUNT)]
ClientCount = Annotated[int, PlainValidator(_parse_client_count)]
Number = Annotated[float, validate_quantity(quantities.NUMBER)]
NumberOrZero = Annotated[float, validate_quantity(quantities.NUMBER.or_zero)]
Seconds = Annotated[float, validate_quantity(quantities.TIME)]
SecondsOrZero = Annotated[float, validate_quantity(quantities.TIME.or_zero)]
Bits = Annotated[float, validate_quantity(quantities.SIZE)]
Rate = Annotated[float, validate_quantity(quantities.RATE)]
Hertz = Annotated[float, validate_quantity(quantities.FREQUENCY)]
Watts = Annotated[float, validate_quantity(quantities.POWER)]


@dataclass(frozen=True)
class Requires:
    """Field metadata: a value other than the default has no effect unless `key` of the same table is set."""

    key: str


class Table(BaseModel):
    """An immutable TOML table that rejects unknown keys and unmet `Requires` dependencies.

    An InputError from a table's model validator is reported unchanged, so it must name the dotted keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="after")
    def _check_dependencies(self) -> Self:
        for key, field in type(self).model_fields.items():
            value = getattr(self, key)
            for item in field.metadata:
                if isinstance(item, Requires) and value != field.default and getattr(self, item.key) in (None, ()):
                    context = {"key": key, "value": format_value(_to_plain_data(value)), "required": item.key}
                    raise PydanticCustomError("dependency", "{key} needs {required}", context)
        return self

    @classmethod
    def parse_tables(cls, tables: Mapping[str, Any]) -> Self:
        """Validate `tables`. Raises an InputError with one line for each invalid key."""
        try:
            return cls.model_validate(tables)
        except ValidationError as error:
            raise InputError("\n".join(map(cls._format_error, error.errors()[:_MAX_REPORTED_ERRORS]))) from None

    @classmethod
    def list_dotted_keys(cls) -> list[str]:
        """Return every key and table name, such as "power" and "power.budget"."""
        keys = []
        for name, field in cls.model_fields.items():
            tables: list[Any] = [each for each in (field.annotation, *get_args(field.annotation)) if _is_table(each)]
            keys += [name, *(f"{name}.{key}" for table in tables for key in table.list_dotted_keys())]
        return keys

    @classmethod
    def _format_error(cls, error: ErrorDetails) -> str:
        path = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"])[1:]
        context = error.get("ctx", {})
        match error["type"]:
            case "missing":
                return f"{path} is missing; add it"
            case "dependency":
                key, required_key = (f"{path}.{context[name]}".lstrip(".") for name in ("key", "required"))
                return f"{key} = {context['value']} needs {required_key}; add that, or remove {key}"
            case "value_error" if not path or any(key.startswith(f"{path}.") for key in cls.list_dotted_keys()):
                return str(context["error"])
            case "value_error":
                message = str(context["error"])
            case "literal_error":
                choices = re.findall("'(.*?)'", context["expected"])
                message = f"this is not a choice here; {format_suggestion(str(error['input']), choices)}"
            case "extra_forbidden":
                keys = [part for part in error["loc"] if isinstance(part, str)]
                message = f"there is no such key; {cls._format_key_suggestion(keys)}"
            case error_type:
                message = _MESSAGE_BY_ERROR_TYPE.get(error_type.split("_")[0], error["msg"])
        return f"{path} = {format_value(error['input'])}: {message}" if path else message

    @classmethod
    def _format_key_suggestion(cls, path: list[str]) -> str:
        *parents, name = path
        keys = [key.split(".") for key in cls.list_dotted_keys()]
        if tables := [".".join(key[:-1]) for key in keys if key[-1] == name]:
            return "it belongs " + " or ".join(
                f"in [{table}]" if table else "above the first table" for table in tables
            )
        return format_suggestion(name, [key[-1] for key in keys if key[:-1] == parents])

    def to_dict(self) -> dict[str, Any]:
        """Return all values, defaults included, in a form that `parse_tables` reads back unchanged."""
        return {name: _to_plain_data(value) for name, value in self if value is not None}


def _is_table(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Table)


def _to_plain_data(value: Any) -> Any:
    if isinstance(value, Table):
        return value.to_dict()
    if isinstance(value, Distribution):
        return {value.name: _to_plain_data(value.parameters)}
    if isinstance(value, tuple):
        return [_to_plain_data(item) for item in value]
    return "never" if value == math.inf else value
