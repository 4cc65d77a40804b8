"""The built-in models. They return class scores; the softmax is part of the loss."""

import math

import numpy as np
import torch
from torch import nn

from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError, format_suggestion
from eafl_des.model.training import MODELS


class Perceptron(nn.Sequential):  # type: ignore[misc]
    """`Flatten`, then `Linear` layers with a `ReLU` between each two. `BatchedTrainer` relies on this structure."""


def build_model(name: str, sample_shape: tuple[int, ...], class_count: int, seed: int = 0) -> nn.Module:
    """Return an initialized model: the paper's `cnn`, `small` with one hidden layer, or `logistic` regression."""
    if name not in MODELS:
        raise InputError(f"there is no model {name!r}; {format_suggestion(name, MODELS)}")
    with torch.random.fork_rng([]):
        model = _build_layers(name, sample_shape, class_count)
    # PyTorch's default initialization, but from a private generator: threads share the global one.
    generator = torch.Generator().manual_seed(seed)
    for layer in model:
        for parameter in layer.parameters():
            bound = layer.weight[0].numel() ** -0.5
            nn.init.uniform_(parameter, -bound, bound, generator)
    return model.to(memory_format=torch.channels_last)  # pooling on a CPU is much faster in this layout


def _build_layers(name: str, sample_shape: tuple[int, ...], class_count: int) -> nn.Sequential:
    feature_count = math.prod(sample_shape)
    if name == "logistic":
        return Perceptron(nn.Flatten(), nn.Linear(feature_count, class_count))
    if name == "small":
        return Perceptron(nn.Flatten(), nn.Linear(feature_count, 100), nn.ReLU(), nn.Linear(100, class_count))
    channels, height, width = sample_shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * (height // 4) * (width // 4), 512), nn.ReLU(), nn.Linear(512, class_count)),
    )


def convert_to_images(x: Array) -> Array:
    """Return (samples, channels, height, width) from flat square images, grayscale ones or channels-last ones."""
    if x.ndim == 2 and (side := math.isqrt(x.shape[1])) ** 2 == x.shape[1]:
        x = x.reshape(-1, side, side)
    if x.ndim == 3:
        x = x[:, None]
    elif x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]:
        x = np.moveaxis(x, 3, 1)
    if x.ndim != 4 or min(x.shape[2:]) < 4:
        raise InputError(f"the model 'cnn' needs images, and samples have shape {x.shape[1:]}; use the model 'small'")
    return x
