"""FedScale's files, as JSON or as the original pickles: a dict of records by client id."""

import io
import json
import pickle
import pickletools
from collections import Counter, OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.quantities import NUMBER, Kind
from eafl_des.scenario.readers.text import decode_text
from eafl_des.scenario.schema import parse_name


class _NumberType:
    """A substitute for numpy.dtype, whose own unpickling does not validate the file's data."""

    def __init__(self, code: str, *_: object) -> None:
        if not isinstance(code, str) or code[:1] not in "iufbU" or not code[1:].isdigit():
            raise InputError(
                f"the pickle holds NumPy values of type {format_value(code)}; only numbers and text are read"
            )
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code


def _decode_scalar(kind: _NumberType, raw: bytes | str) -> Any:
    return np.frombuffer(raw.encode("latin-1") if isinstance(raw, str) else raw, kind.code)[0].item()


_ALLOWED_GLOBALS: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): OrderedDict,
    ("numpy", "dtype"): _NumberType,
    ("numpy.core.multiarray", "scalar"): lambda kind, raw: _decode_scalar(kind, raw),
    ("numpy._core.multiarray", "scalar"): lambda kind, raw: _decode_scalar(kind, raw),
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin-1"),  # how protocol 2 writes bytes
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED_GLOBALS:
            raise InputError(
                f"the pickle references {format_value(f'{module}.{name}')}, which is not allowed: only plain "
                "containers and NumPy scalars are read; if you trust the file, convert it to JSON"
            )
        return _ALLOWED_GLOBALS[module, name]


def _load_pickle(content: bytes) -> Any:
    # A corrupt length or index would make the unpickler allocate gigabytes, so validate the opcodes first.
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name in ("LONG_BINPUT", "PUT", "FRAME") and (argument or 0) > len(content):
            raise ValueError("an index lies outside the file")
    return _RestrictedUnpickler(io.BytesIO(content), encoding="latin-1").load()


def _build_unique_dict(items: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(items)
    if len(table) < len(items):
        [(duplicate, _)] = Counter(key for key, _ in items).most_common(1)
        raise InputError(f"duplicate key {format_value(duplicate)}; remove one")
    return table


def read_records(content: bytes, fields: tuple[str, ...]) -> dict[str, Mapping[str, Any]]:
    """Return the records by id, each with at least `fields`. They are sorted, since JSON keys have no order."""
    is_pickle = content[:1] in (b"\x80", b"(", b"c", b"}")
    try:
        records = (
            _load_pickle(content)
            if is_pickle
            else json.loads(decode_text(content), object_pairs_hook=_build_unique_dict)
        )
    except InputError:
        raise
    except Exception as error:  # a corrupt pickle can raise almost any exception
        raise InputError(
            f"this is neither JSON nor a complete pickle ({format_value(str(error))}); "
            "download it again, or give it the suffix of its format"
        ) from None
    expected = f"FedScale's format is a dict of ids, each with {', '.join(fields)}"
    if not isinstance(records, Mapping) or not records:
        raise InputError(f"there are no records; {expected}")
    for key, record in records.items():
        if not isinstance(record, Mapping) or any(field not in record for field in fields):
            raise InputError(f"record {format_value(key)} is {format_value(record)}; {expected}")
    named_records = [(parse_name(key), record) for key, record in records.items()]
    return _build_unique_dict(sorted(named_records, key=lambda item: (len(item[0]), item[0])))


def parse_numbers(values: list[Any], record_ids: list[str] | Array, field: str, kind: Kind) -> Array:
    """Return `values` as an array. Raises an InputError that names the record of the first invalid value."""
    if set(map(type, values)) <= {int, float} and max(map(abs, values), default=0) < 1e300:
        array = np.array(values, float)
        if kind.is_in_range(array).all():
            return array
    parsed = []
    for record_id, value in zip(record_ids, values):
        try:
            parsed.append(kind.parse_value(value))
        except InputError as error:
            raise InputError(
                f"record {format_value(str(record_id))}: {field} = {format_value(value)}: {error}"
            ) from None
    return np.array(parsed)


@dataclass(frozen=True, eq=False)
class Devices:
    ids: list[str]
    seconds_per_sample: Array  # for training
    uplink: Array  # bit/s


def read_devices(content: bytes) -> Devices:
    """Parse FedScale's device capacity file."""
    fields = ("computation", "communication")
    records = read_records(content, fields)
    ids = list(records)
    milliseconds, kilobits = (
        parse_numbers([records[id_][field] for id_ in ids], ids, field, NUMBER) for field in fields
    )
    return Devices(ids, 3 * milliseconds / 1000, kilobits * 1000)  # FedScale counts training as three inferences
