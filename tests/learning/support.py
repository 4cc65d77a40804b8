"""Small data sets and models, and gradients computed without the trainers."""

import copy

import numpy as np
import pytest

lazy from eafl_des.learning.models import build_model

torch = pytest.importorskip("torch", reason='the training tests need the extra "learn"')
torch.set_num_threads(1)


def make_images(sample_count=220):
    """Return x_train, y_train, x_test and y_test: 8 × 8 images, with one bright row for each of three classes."""
    rng = np.random.default_rng(0)
    labels, images = rng.integers(3, size=2 * sample_count), rng.random((2 * sample_count, 8, 8))
    images[np.arange(2 * sample_count), 3 * labels] += 1
    return images[:sample_count], labels[:sample_count], images[sample_count:], labels[sample_count:]


def make_network(*hidden_layers):
    """Return a float64 module that only the sequential trainer handles."""
    torch.manual_seed(0)
    layers = hidden_layers or [torch.nn.Tanh()]
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 5), *layers, torch.nn.Linear(5, 3)).double()


def make_perceptron(name="small"):
    """Return a float64 module that the batched trainer handles."""
    return build_model(name, (8, 8), 3).double()


def get_parameters(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().cpu()


def compute_gradient(model, parameters, x, y):
    model = copy.deepcopy(model)
    torch.nn.utils.vector_to_parameters(parameters.clone(), model.parameters())
    loss = torch.nn.functional.cross_entropy(model(torch.tensor(x)), torch.tensor(y))
    return torch.nn.utils.parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))
