"""The options, names and records of real training, for modules that do not import PyTorch."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

from eafl_des.model.errors import InputError, format_suggestion, format_value

MODELS = ("cnn", "small", "logistic")
SPLITS = ("iid", "shards", "dirichlet")
SERVER_OPTIMIZERS = ("sgd", "adam", "yogi")
IDX_FILE_NAMES = {
    "x_train": "train-images-idx3-ubyte",
    "y_train": "train-labels-idx1-ubyte",
    "x_test": "t10k-images-idx3-ubyte",
    "y_test": "t10k-labels-idx1-ubyte",
}


@dataclass(frozen=True)
class TrainingOptions:
    """How to train. The number of epochs in a round belongs to the scenario."""

    split: str | None = None  # default: the data set's own clients if it has any, else iid
    concentration: float = 0.5  # of the Dirichlet split
    learning_rate: float = 0.05
    batch_size: int = 10  # 0: full batches
    proximal_mu: float = 0.0
    server_optimizer: str = "sgd"
    server_learning_rate: float | None = None  # default: the optimizer's
    staleness_exponent: float = 0.0
    evaluation_interval: int = 1  # rounds
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("split", SPLITS), ("server_optimizer", SERVER_OPTIMIZERS)):
            if (value := getattr(self, name)) is not None and value not in choices:
                raise InputError(f"{name} = {format_value(value)} is unknown; {format_suggestion(str(value), choices)}")
        smallest_positive = math.ulp(0)
        for name, number_type, minimum, remedy in (
            ("concentration", Real, smallest_positive, "a positive number"),
            ("learning_rate", Real, smallest_positive, "a positive number"),
            ("server_learning_rate", Real, smallest_positive, "a positive number"),
            ("proximal_mu", Real, 0, "a number from 0"),
            ("staleness_exponent", Real, 0, "a number from 0"),
            ("batch_size", Integral, 0, "a number of samples, or 0 for full batches"),
            ("evaluation_interval", Integral, 1, "a number of rounds from 1"),
            ("seed", Integral, 0, "an integer from 0"),
        ):
            value = getattr(self, name)
            maximum = 2**62 if number_type is Integral else 3e38  # the largest float32
            if value is not None and not (isinstance(value, number_type) and minimum <= float(value) < maximum):
                raise InputError(f"{name} = {format_value(value)}: give {remedy}")


class Evaluation(NamedTuple):
    """The quality of the global model after a round. Round 0 is the initial model."""

    round_number: int
    time: float  # simulated, s
    loss: float  # mean cross-entropy on all training data
    accuracy: float  # on the test data


def parse_synthetic_name(name: object) -> tuple[float, float] | None:
    """Return (α, β) for "synthetic(α, β)", (1, 1) for "synthetic", and None for anything else, such as a path."""
    if not isinstance(name, str) or not (match := re.fullmatch(r"synthetic\s*(\(.*\))?", name, re.IGNORECASE)):
        return None
    number = r"\s*(\d{1,3}(?:\.\d+)?)\s*"
    if not (parameters := re.fullmatch(rf"\({number},{number}\)", match[1] or "(1, 1)")):
        raise InputError(f'{format_value(name)} needs two numbers from 0 to 999, as in "synthetic(0.5, 0.5)"')
    return float(parameters[1]), float(parameters[2])


def is_builtin_data(name: object) -> bool:
    """Return whether `name` stands for MNIST or the synthetic task, and is therefore not a path."""
    return isinstance(name, str) and (name.lower() == "mnist" or bool(parse_synthetic_name(name)))


def find_idx_files(is_file: Callable[[str], bool]) -> dict[str, str]:
    """Return the name of each array's IDX file in a directory, which `is_file` inspects."""
    names = {}
    for array_name, file_name in IDX_FILE_NAMES.items():
        candidates = [
            stem + suffix for stem in (file_name, file_name.replace("-idx", ".idx")) for suffix in ("", ".gz")
        ]
        if not (name := next(filter(is_file, candidates), None)):
            raise InputError(
                f"this is neither an .npz file nor a directory with {file_name} or {file_name}.gz and MNIST's three "
                'other IDX files; check the path, or use "synthetic" or "mnist"'
            )
        names[array_name] = name
    return names
