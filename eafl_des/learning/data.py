"""Data sets from arrays, .npz files and IDX files."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError, format_value
from eafl_des.model.training import IDX_FILE_NAMES

ARRAY_NAMES = tuple(IDX_FILE_NAMES)
_READ_ERRORS = (OSError, EOFError, ValueError, NotImplementedError, RuntimeError, zlib.error, zipfile.BadZipFile)


@dataclass(frozen=True, eq=False)
class Dataset:
    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array
    client_samples: list[Indices] | None = None  # of a data set that is generated client by client

    @property
    def class_count(self) -> int:
        return int(max(self.y_train.max(), self.y_test.max())) + 1


def parse_npz(content: bytes) -> dict[str, Array]:
    """Return those arrays of an .npz file that belong to a data set."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise InputError(f"this is not an .npz file; save {', '.join(ARRAY_NAMES)} with numpy.savez")
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return {name.lower(): arrays[name] for name in arrays if name.lower() in ARRAY_NAMES}
    except _READ_ERRORS as error:
        raise InputError(f"cannot read the file: {error}; save it again, as plain numeric arrays") from None


def parse_idx(content: bytes) -> Array:
    """Return the array of an uncompressed IDX file of bytes."""
    try:
        if content[:3] != b"\0\0\x08":
            raise ValueError("it has another header")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape.tolist())
    except (ValueError, IndexError) as error:
        raise InputError(f"this is not a complete IDX file of bytes: {error}; download it again") from None


def build_dataset(arrays: Mapping[str, ArrayLike]) -> Dataset:
    """Return the data set of the arrays named in `ARRAY_NAMES`. Raise `InputError` if one is missing or invalid."""
    if missing := [name for name in ARRAY_NAMES if name not in arrays]:
        raise InputError(f"the data lacks {', '.join(missing)}; give the arrays {', '.join(ARRAY_NAMES)}")
    dataset = Dataset(*_validate_subset(arrays, "train"), *_validate_subset(arrays, "test"))
    if dataset.x_train.shape[1:] != dataset.x_test.shape[1:]:
        raise InputError(
            f"samples have shape {dataset.x_train.shape[1:]} in x_train and {dataset.x_test.shape[1:]} in x_test; "
            "use one shape"
        )
    return dataset


def _validate_subset(arrays: Mapping[str, ArrayLike], subset: str) -> tuple[Array, Array]:
    x, y = np.asarray(arrays[f"x_{subset}"]), np.asarray(arrays[f"y_{subset}"])
    y = y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
    if x.dtype.kind not in "iufb" or x.ndim < 2 or not x.size or not np.isfinite(x).all():
        raise InputError(f"x_{subset} is {x.dtype} of shape {x.shape}; give finite numbers, with one row per sample")
    if y.shape != x.shape[:1]:
        raise InputError(f"y_{subset} has shape {y.shape}; give one class for each of the {len(x)} samples")
    invalid_labels = y[~((y >= 0) & (y < 1e5) & (y == np.round(y)))] if y.dtype.kind in "iufb" else y
    if len(invalid_labels):
        raise InputError(f"y_{subset} holds {format_value(invalid_labels.item(0))}; number the classes 0, 1, 2, …")
    return np.ascontiguousarray(x, x.dtype.newbyteorder("=")), y.astype(np.int64)
