"""Snapshots of a module's tensors."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn


class ModelState(NamedTuple):
    """The values of a model. They are never modified in place, so that versions can share them."""

    parameters: Tensor  # one vector, in at least float32: sums in half precision would lose small changes
    buffers: list[Tensor]  # such as BatchNorm's running statistics


def flatten_parameters(parameters: Iterable[Tensor]) -> Tensor:
    """Return a copy of `parameters` as one vector of at least float32 precision."""
    vectors = [parameter.detach().reshape(-1) for parameter in parameters]
    dtype = reduce(torch.promote_types, (vector.dtype for vector in vectors), torch.float32)
    return torch.cat([vector.to(dtype) for vector in vectors])


def read_state(module: nn.Module) -> ModelState:
    return ModelState(flatten_parameters(module.parameters()), [buffer.clone() for buffer in module.buffers()])


def load_state(module: nn.Module, state: ModelState) -> None:
    parameters = list(module.parameters())
    with torch.no_grad():
        for parameter, values in zip(parameters, state.parameters.split([each.numel() for each in parameters])):
            parameter.copy_(values.view(parameter.shape))
        for buffer, values in zip(module.buffers(), state.buffers):
            buffer.copy_(values)


class BufferMean:
    """A weighted mean of buffers like `templates`.

    Buffers are statistics, so their values are averaged: adding stale changes could make a variance negative.
    """

    def __init__(self, templates: list[Tensor]) -> None:
        self._templates = templates
        self._sums = [torch.zeros(template.shape, dtype=torch.float64) for template in templates]

    def add_values(self, buffers: Iterable[Tensor], share: float) -> None:
        for total, buffer in zip(self._sums, buffers):
            total.add_(buffer.cpu(), alpha=share)

    def get_values(self) -> list[Tensor]:
        return [
            (total if template.is_floating_point() else total.round()).to(template)
            for total, template in zip(self._sums, self._templates)
        ]
