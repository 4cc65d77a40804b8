"""The table [learning], and the input files that it names. docs/learning.md explains each key."""

from dataclasses import replace
from typing import Annotated, Literal

from eafl_des.model.training import MODELS, SERVER_OPTIMIZERS, SPLITS, TrainingOptions, find_idx_files, is_builtin_data
from eafl_des.scenario import quantities as q
from eafl_des.scenario.inputs import Inputs, prefix_errors
from eafl_des.scenario.schema import Choice, Count, Name, Number, NumberOrZero, Requires, Seed, Table, validate_quantity

_NEEDS_DATA = Requires("data")
Accuracy = Annotated[float, validate_quantity(replace(q.SHARE, example='0.9 or "90%"', minimum=q.NUMBER.minimum))]
ServerOptimizerName = Choice[Literal[*SERVER_OPTIMIZERS]]  # type: ignore[valid-type]
BatchSize = Annotated[int, validate_quantity(replace(q.COUNT, example="10", minimum=0))]


class Learning(Table):
    data: Name | None = None
    model: Annotated[Choice[Literal[*MODELS]] | None, _NEEDS_DATA] = None  # type: ignore[valid-type]
    target_accuracy: Annotated[Accuracy | None, _NEEDS_DATA] = None
    split: Annotated[Choice[Literal[*SPLITS]] | None, _NEEDS_DATA] = None  # type: ignore[valid-type]
    concentration: Annotated[Number, _NEEDS_DATA] = TrainingOptions.concentration
    learning_rate: Annotated[Number, _NEEDS_DATA] = TrainingOptions.learning_rate
    batch_size: Annotated[BatchSize, _NEEDS_DATA] = TrainingOptions.batch_size
    proximal_mu: Annotated[NumberOrZero, _NEEDS_DATA] = TrainingOptions.proximal_mu
    server_optimizer: Annotated[ServerOptimizerName, _NEEDS_DATA] = TrainingOptions.server_optimizer
    server_learning_rate: Annotated[Number | None, _NEEDS_DATA] = None
    staleness_exponent: Annotated[NumberOrZero, _NEEDS_DATA] = TrainingOptions.staleness_exponent
    evaluation_interval: Annotated[Count, _NEEDS_DATA] = TrainingOptions.evaluation_interval
    seed: Annotated[Seed | None, _NEEDS_DATA] = None
    device: Annotated[Name | None, _NEEDS_DATA] = None

    def build_options(self, scenario_seed: int) -> TrainingOptions:
        values = {name: getattr(self, name) for name in vars(TrainingOptions()) if name != "seed"}
        return TrainingOptions(**values, seed=scenario_seed if self.seed is None else self.seed)

    def read_data_files(self, inputs: Inputs) -> dict[str, bytes]:
        """Return the contents of the data set's files by input name. Built-in data has none."""
        if not self.data or is_builtin_data(self.data):
            return {}
        with prefix_errors("learning.data"):
            names = list_idx_inputs(self.data, inputs).values() or [self.data]
            return {name: inputs.read_content(name) for name in names}


def list_idx_inputs(path: str, inputs: Inputs) -> dict[str, str]:
    """Return the input name of each array's IDX file in the directory `path`, or nothing if `path` is a file."""
    if inputs.has_file(path):
        return {}
    with prefix_errors(path):
        file_names = find_idx_files(lambda file_name: inputs.has_file(f"{path}/{file_name}"))
    return {array_name: f"{path}/{file_name}" for array_name, file_name in file_names.items()}
