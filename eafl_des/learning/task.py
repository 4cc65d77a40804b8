"""A model and its data on a device."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from eafl_des.learning.data import Dataset
from eafl_des.learning.models import build_model, convert_to_images
from eafl_des.learning.state import ModelState, load_state
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError

MAX_CHUNK_SIZE = 500  # samples in one forward pass, which bounds the memory of activations


@dataclass(frozen=True, eq=False)
class LearningTask:
    """A classification task. Trainers copy `module`; evaluation loads states into it."""

    module: nn.Module
    x_train: Tensor
    y_train: Tensor
    x_test: Tensor
    y_test: Tensor

    @property
    def device(self) -> torch.device:
        return self.x_train.device

    def compute_sample_losses(self, state: ModelState, sample_indices: Indices | None = None) -> Array:
        """Return the cross-entropy of the training samples `sample_indices`, or of all, under `state`."""
        rows = slice(None) if sample_indices is None else torch.tensor(sample_indices, device=self.device)
        scores = self._compute_scores(state, self.x_train[rows])
        losses = nn.functional.cross_entropy(scores, self.y_train[rows], reduction="none")
        return np.asarray(losses.cpu().double().numpy())

    def compute_accuracy(self, state: ModelState) -> float:
        """Return the share of the test samples that `state` classifies correctly."""
        return int((self._compute_scores(state, self.x_test).argmax(1) == self.y_test).sum()) / len(self.y_test)

    def _compute_scores(self, state: ModelState, x: Tensor) -> Tensor:
        load_state(self.module, state)
        with torch.no_grad():
            chunks = x.tensor_split(len(x) // MAX_CHUNK_SIZE + 1)
            return torch.cat([self.module(chunk) for chunk in chunks]).to(state.parameters.dtype)


def build_task(model: str | nn.Module, dataset: Dataset, seed: int, device_name: str | None) -> LearningTask:
    """Move a built-in model, or a copy of a module, and `dataset` to the device.

    A module receives the arrays as they are. A built-in model receives them scaled to [−1, 1], unless they are
    synthetic. Raise `InputError` if the device is unusable or the model does not fit the data.
    """
    device, inputs = select_device(device_name), [dataset.x_train, dataset.x_test]
    if isinstance(model, str):
        scale = 1 if dataset.client_samples else max(-float(inputs[0].min()), float(inputs[0].max()), 1)
        inputs = [(convert_to_images(x) if model == "cnn" else x) / np.float32(scale) for x in inputs]
        module = build_model(model, inputs[0].shape[1:], dataset.class_count, seed)
    else:
        module = _copy_module(model)
    module.to(device).eval()
    with set_torch_seed(seed, device):
        dtype = _initialize_module(module, torch.tensor(inputs[0][:2], device=device), int(dataset.y_train.max()) + 1)
    x_train, x_test = (torch.tensor(x, dtype=dtype, device=device) for x in inputs)
    y_train, y_test = (torch.tensor(y, device=device) for y in (dataset.y_train, dataset.y_test))
    return LearningTask(module, x_train, y_train, x_test, y_test)


def _copy_module(module: nn.Module) -> nn.Module:
    # A lazy layer's buffers do not support deepcopy, so their copies are supplied.
    copies = {
        id(buffer): nn.UninitializedBuffer(device=buffer.device, dtype=buffer.dtype)
        for buffer in module.buffers()
        if nn.parameter.is_lazy(buffer)
    }
    return copy.deepcopy(module, copies)


def _initialize_module(module: nn.Module, x: Tensor, class_count: int) -> torch.dtype:
    """Run `module` on `x`, which creates the parameters of lazy layers, and return the input type that it accepts.

    Integers are indices to an embedding, and pixels to most other models.
    """
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError(f"the model {type(module).__name__} has no trainable parameter; give one that has")
    for dtype in [torch.int64] * (not x.is_floating_point()) + [next(module.parameters()).dtype]:
        try:
            with torch.no_grad():
                scores = module(x.to(dtype))
            break
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            failure = error
    else:
        raise InputError(
            f"the model fails on {x.dtype} samples of shape {tuple(x.shape[1:])}: {failure}; "
            "adapt the model or the arrays"
        ) from failure
    if not isinstance(scores, Tensor) or scores.ndim != 2 or scores.shape[1] < class_count:
        output = f"scores of shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else type(scores).__name__
        raise InputError(f"the model returns {output} for {len(x)} samples; return one for each class of {class_count}")
    return dtype


def select_device(name: str | None) -> torch.device:
    """Return the device `name`; by default an accelerator if there is one."""
    default = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        return torch.empty(0, device=name or default).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device = {name!r} is not available; give {default!r}, or leave it out") from error


@contextmanager
def set_torch_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, which dropout and lazy layers use, and restore the caller's afterwards."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)
        yield
