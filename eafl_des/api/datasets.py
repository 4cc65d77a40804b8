"""The sources of training data, including the download of MNIST."""

import hashlib
import os
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path

from numpy.typing import ArrayLike

from eafl_des.learning.data import ARRAY_NAMES, Dataset, build_dataset, parse_idx, parse_npz
from eafl_des.learning.synthetic import generate_synthetic_dataset
from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError
from eafl_des.model.training import is_builtin_data, parse_synthetic_name
from eafl_des.results.files import write_file_atomically
from eafl_des.scenario.inputs import Inputs, prefix_errors
from eafl_des.scenario.learning_settings import list_idx_inputs

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MNIST_SHA256 = {
    "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
_MAX_DOWNLOAD_BYTES = 1 << 26

type DataSource = str | os.PathLike[str] | Mapping[str, ArrayLike] | tuple[ArrayLike, ...] | None


def load_dataset(source: DataSource, data_sizes: Array, seed: int, inputs: Inputs | None = None) -> Dataset:
    """Return the data set that `source` names or holds.

    `source` is "synthetic" or "synthetic(α, β)", which is generated for `data_sizes` from `seed`; "mnist" or None;
    four arrays in the order or under the names of `ARRAY_NAMES`; or the path of an .npz file or a directory of IDX
    files, which is read from `inputs` or else relative to the working directory.
    """
    if parameters := parse_synthetic_name(source):
        return generate_synthetic_dataset(*parameters, data_sizes, seed)
    if source is None or is_mnist(source):
        source = download_mnist()
    if not isinstance(source, str | os.PathLike):
        return build_dataset(source if isinstance(source, Mapping) else dict(zip(ARRAY_NAMES, source)))
    inputs, name = inputs or Inputs(Path()), os.fspath(source)
    if idx_names := list_idx_inputs(name, inputs):
        arrays = {array_name: inputs.parse_file(parse_idx, idx_name) for array_name, idx_name in idx_names.items()}
    else:
        arrays = inputs.parse_file(parse_npz, name)
    with prefix_errors(name):
        return build_dataset(arrays)


def is_mnist(source: DataSource) -> bool:
    return source is None or (is_builtin_data(source) and not parse_synthetic_name(source))


def download_mnist() -> Path:
    """Return the directory in the user's cache that holds MNIST, after downloading what it lacks."""
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "eafl-des", "mnist")
    return download_files(cache_directory, MNIST_URL, MNIST_SHA256)


def download_files(directory: Path, url: str, checksums: Mapping[str, str]) -> Path:
    """Download from `url` each file that is not in `directory` with its SHA-256 in `checksums`."""
    remedy = "download MNIST's four IDX files yourself and give their directory with --data"
    for name, expected_checksum in checksums.items():
        path = directory / name
        if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == expected_checksum:
            continue
        try:
            with urllib.request.urlopen(url + name, timeout=60) as response:
                content = response.read(_MAX_DOWNLOAD_BYTES)
        except (OSError, HTTPException) as error:
            raise InputError(f"cannot download {url}{name}: {error}; {remedy}") from None
        if hashlib.sha256(content).hexdigest() != expected_checksum:
            raise InputError(f"{url}{name} does not have the expected SHA-256; try again, or {remedy}")
        with write_file_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return directory
