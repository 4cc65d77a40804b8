"""Composition of a real training for a scenario. PyTorch is imported only when one starts."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
import pandas as pd
lazy from torch import nn

from eafl_des.learning.evaluation import EvaluatedTraining, RecordedTraining
from eafl_des.learning.learner import CloudTrainingLearner, TrainingLearner
from eafl_des.model.errors import InputError
from eafl_des.model.learner import CloudLearner, Learner
from eafl_des.model.schemes import WorkloadRule
from eafl_des.model.training import TrainingOptions, parse_synthetic_name
from eafl_des.policies.convergence import create_bound_learner
from eafl_des.results.learning import (
    build_history,
    count_empty_clients,
    describe_empty_clients,
    list_evaluations,
    summarize_history,
)
from eafl_des.results.run import Results
from eafl_des.results.summary_schema import Summary
from eafl_des.scenario.inputs import Inputs, prefix_errors
from eafl_des.scenario.scenario import Scenario
lazy from eafl_des.api.datasets import DataSource, download_mnist, is_mnist, load_dataset
lazy from eafl_des.learning.task import select_device
lazy from eafl_des.learning.training import FederatedTraining

DEFAULT_MAX_ROUND_COUNT = 1000  # with a target accuracy and without training.rounds


def check_trainable(scenario: Scenario) -> None:
    """Raise `InputError` if the scheme cannot be trained."""
    if scenario.settings.preset.workload is WorkloadRule.CODED:
        raise InputError(
            "a coded run cannot be trained: its server works on parity, a random linear combination of all samples, "
            'which replaces them only in linear regression; use the scheme "eafl", "fl" or "edge"'
        )


def check_environment(data: DataSource, device: str | None) -> None:
    """Raise `InputError` if this machine lacks PyTorch or the device, or cannot download MNIST when `data` names it."""
    if not find_spec("torch"):
        raise InputError(
            'training needs PyTorch: run `pip install ".[learn]"` in the checkout, or see pytorch.org/get-started '
            "for a small CPU-only build"
        )
    select_device(device)
    if is_mnist(data):
        download_mnist()


def get_default_model(data: DataSource) -> str:
    return "logistic" if parse_synthetic_name(data) else "cnn"


def start_training(
    scenario: Scenario, data: DataSource, model: str | nn.Module, options: TrainingOptions, inputs: Inputs | None = None
) -> FederatedTraining:
    """Return the training of `model` on `data` by the scenario's clients and server, before its first round."""
    check_trainable(scenario)
    check_environment(data, options.device)
    data_sizes = scenario.clients.data
    dataset = load_dataset(data, data_sizes, options.seed, inputs)
    return FederatedTraining(model, dataset, data_sizes, scenario.settings.training.epochs, scenario.actors, options)


class RunLearner:
    """The learner of one run: the bound (20), the training of [learning], or the record of the run `repeated`."""

    def __init__(self, scenario: Scenario, repeated: Results | None) -> None:
        self._scenario, settings, learning = scenario, scenario.settings, scenario.settings.learning
        self.learner: Learner | CloudLearner = create_bound_learner(scenario)
        self._training: EvaluatedTraining | None = None
        if not learning.data:
            return
        if repeated:
            evaluations = list_evaluations(repeated.history)
            self._training = RecordedTraining(evaluations, learning.evaluation_interval, len(scenario.cells))
            self._empty_client_count = repeated.summary["clients_without_samples"]
        else:
            model, options = learning.model or get_default_model(learning.data), learning.build_options(settings.seed)
            with prefix_errors(scenario.name):
                self._training = training = start_training(scenario, learning.data, model, options, scenario.inputs)
            self._empty_client_count = count_empty_clients(training.federation.sample_counts, scenario.clients.data)
        bound, limits = self.learner, (learning.target_accuracy, settings.training.rounds or DEFAULT_MAX_ROUND_COUNT)
        if isinstance(bound, CloudLearner):
            self.learner = CloudTrainingLearner(self._training, bound, *limits)
        else:
            self.learner = TrainingLearner(self._training, bound, *limits)
        if self.learner.is_converged:
            raise InputError(
                f"{scenario.name}: learning.target_accuracy = {learning.target_accuracy:g}, but the untrained model "
                f"already has an accuracy of {self._training.evaluations[0].accuracy:.3g}; raise it"
            )

    def finish_training(self, summary: Summary, update_counts: Sequence[int]) -> pd.DataFrame | None:
        """Add the results of a real training to the run's `summary`, and return its history."""
        if not (training := self._training):
            return None
        training.evaluate_model()
        settings = self._scenario.settings
        history = build_history(training.evaluations, np.array(update_counts, int), settings.training.epochs)
        notes = summary["notes"] + describe_empty_clients(self._empty_client_count, summary["clients"])
        target_accuracy = settings.learning.target_accuracy
        summary |= {**summarize_history(history, target_accuracy)}
        if training.has_diverged:
            notes.append(f"Training diverged by round {summary['rounds']:,}; lower learning.learning_rate.")
        elif target_accuracy and summary["time_to_target_s"] is None:
            remedy = " Raise training.rounds, or lower learning.target_accuracy." * self.learner.is_exhausted
            notes.append(
                f"The target accuracy of {target_accuracy:.1%} was not reached; the highest was "
                f"{history['accuracy'].max():.1%}.{remedy}"
            )
        summary |= {"clients_without_samples": self._empty_client_count, "notes": notes}
        return history
