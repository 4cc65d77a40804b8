"""The trainer on explicit update batches. It runs on the default device, so on a GPU where there is one."""

import copy

import numpy as np
import pytest

from tests.learning.support import compute_gradient, get_parameters, make_images, make_network, make_perceptron, torch

# isort: split

from eafl_des.learning import batched_training
from eafl_des.learning.data import ARRAY_NAMES, build_dataset
from eafl_des.learning.local_training import SgdSettings
from eafl_des.learning.training import FederatedTraining, select_trainer
from eafl_des.model.actors import ActorTable
from eafl_des.model.errors import InputError
from eafl_des.model.learner import UpdateBatch
from eafl_des.model.training import TrainingOptions

nn = torch.nn
X, Y, *_ = IMAGES = make_images()
BOTH_TRAINERS = pytest.mark.parametrize("make_model", [make_network, make_perceptron])


def start_training(model, data_sizes=(10, 12), arrays=IMAGES, epoch_count=1, **options):
    dataset, data_sizes = build_dataset(dict(zip(ARRAY_NAMES, arrays))), np.array(data_sizes, float)
    actors = ActorTable.from_client_ids(list(map(str, range(len(data_sizes)))))
    return FederatedTraining(model, dataset, data_sizes, epoch_count, actors, TrainingOptions(**options))


def train_round(training, clients, versions=None, offloaded_bits=None, oldest_needed_version=0):
    """Aggregate one round, in which the server trains if bits are offloaded. Return the new parameters."""
    version, client_count = training.model.version, len(training.federation.sample_counts)
    batch = UpdateBatch(
        round_number=version + 1,
        end_time=version + 1.0,
        update_count=len(clients),
        client_indices=np.array(clients, int),
        client_versions=list(versions or [version] * len(clients)),
        server_versions=[] if offloaded_bits is None else [version],
        donor_indices=np.arange(client_count),
        offloaded_bits=np.zeros(client_count) if offloaded_bits is None else np.array(offloaded_bits),
        oldest_needed_version=oldest_needed_version,
    )
    training.aggregate_updates(batch)
    return training.model.state.parameters.cpu()


def compute_client_gradient(training, model, parameters, client_index):
    samples = training.federation.get_client_samples(client_index)
    return compute_gradient(model, parameters, X[samples], Y[samples])


def assert_close(actual, expected, tolerance=1e-12):
    assert (actual - expected).abs().max() < tolerance


@BOTH_TRAINERS
def test_remark_1_holds_for_any_offloading(make_model):
    model, arrays, rng = make_model(), make_images(1200), np.random.default_rng(0)
    data_sizes, expected = rng.uniform(1, 10, 7), get_parameters(model)
    training = start_training(model, data_sizes, arrays, batch_size=0, learning_rate=0.3, split="shards")
    for offloaded_bits in data_sizes * np.sort(rng.uniform(-0.5, 1.3, (8, 7)).clip(0, 1), axis=0):
        expected = expected - 0.3 * compute_gradient(model, expected, *arrays[:2])
        assert_close(train_round(training, range(7), offloaded_bits=offloaded_bits), expected, 1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_batched_and_sequential_training_agree(seed, monkeypatch):
    monkeypatch.setattr(batched_training, "MAX_GROUP_ELEMENTS", (1000, 30_000, 10**6)[seed % 3])
    rng, perceptron = np.random.default_rng(seed), make_perceptron(("small", "logistic")[seed % 2])
    data_sizes = rng.uniform(0, 1, 9) ** 3
    options = {"batch_size": (10, 7, 1, 0, 50, 3)[seed], "proximal_mu": seed % 3, "epoch_count": 1 + seed // 3}
    results = []
    for model in (perceptron, nn.Sequential(*perceptron)):
        training = start_training(model, data_sizes, staleness_exponent=0.5, **options)
        train_round(training, range(9), offloaded_bits=data_sizes / 2)
        results.append(train_round(training, [3, 1, 3, 8, 0], [0, 1, 1, 0, 1], data_sizes * 0.6))
    assert_close(*results)


def test_only_perceptrons_are_batched():
    def is_batched(model):
        trainer = select_trainer(start_training(model, device="cpu").task, SgdSettings(0.05, 10, 0))
        return isinstance(trainer, batched_training.BatchedTrainer)

    assert [is_batched(model) for model in ("small", "logistic", "cnn", make_network())] == [True, True, False, False]


@BOTH_TRAINERS
def test_fedprox_adds_the_proximal_gradient(make_model):
    model = make_model()
    training = start_training(model, [1], epoch_count=3, batch_size=0, learning_rate=0.2, proximal_mu=1.5)
    start = expected = get_parameters(model)
    for _ in range(3):
        expected = expected - 0.2 * (compute_gradient(model, expected, X, Y) + 1.5 * (expected - start))
    assert_close(train_round(training, [0]), expected)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "yogi"])
def test_server_optimizer_follows_its_equations(optimizer):
    model = make_network()
    training = start_training(model, batch_size=0, server_optimizer=optimizer, server_learning_rate=0.3)
    expected, m, v = get_parameters(model), 0, 1e-6
    for _ in range(4):
        delta = -0.05 * compute_gradient(model, expected, X, Y)
        m = 0.9 * m + 0.1 * delta
        v = 0.99 * v + 0.01 * delta**2 if optimizer == "adam" else v - 0.01 * delta**2 * (v - delta**2).sign()
        expected = expected + 0.3 * (delta if optimizer == "sgd" else m / (v.sqrt() + 1e-3))
        assert_close(train_round(training, [0, 1]), expected)
        assert_close(train_round(training, []), expected)  # an empty round applies no momentum


@BOTH_TRAINERS
def test_staleness_discounts_the_weight(make_model):
    model = make_model()
    training = start_training(model, batch_size=0, staleness_exponent=0.5)
    versions = [get_parameters(model), *(train_round(training, [0]) for _ in range(3))]
    fresh, stale = (compute_client_gradient(training, model, versions[v], k) for k, v in ((0, 3), (1, 0)))
    expected = versions[3] - 0.05 * (10 / 22 * fresh + 12 / 22 * stale / 2)
    assert_close(train_round(training, [0, 1], [3, 0], oldest_needed_version=3), expected)
    with pytest.raises(KeyError):
        training.model.get_state(2)


def test_repeated_updates_of_a_client_have_their_own_shuffles():
    once, twice = (train_round(start_training(make_network()), clients) for clients in ([0], [0, 0]))
    assert (once - twice).abs().max() > 1e-4


def test_order_of_updates_does_not_change_the_result():
    trainings = [start_training(make_network(nn.Dropout())) for _ in range(2)]
    for training in trainings:
        train_round(training, [0])
    assert torch.equal(train_round(trainings[0], [0, 1, 0], [0, 1, 1]), train_round(trainings[1], [1, 0, 0], [1, 1, 0]))


def test_batch_norm_statistics_are_the_mean_of_the_updates():
    """Stale differences would give 1 + 3·(variance − 1), which is negative."""
    model = make_network(nn.BatchNorm1d(5, momentum=1))
    training = start_training(model, batch_size=0)
    for _ in range(3):
        train_round(training, [0, 1], [0, 0])
    hidden = [model[:2](torch.tensor(X[training.federation.get_client_samples(k)])) for k in (0, 1)]
    layer = training.get_evaluated_module()[2]
    assert_close(layer.running_var.cpu(), (10 * hidden[0].var(0) + 12 * hidden[1].var(0)) / 22)
    assert (training.has_diverged, layer.num_batches_tracked) == (False, 1)


@pytest.mark.parametrize(("sample_count", "batch_size"), [(11, 10), (501, 0)])
def test_batch_norm_joins_a_last_sample_to_its_batch(sample_count, batch_size):
    model, arrays = make_network(nn.BatchNorm1d(5)), make_images(sample_count)
    start = get_parameters(model)
    expected = start - 0.05 * compute_gradient(model, start, *arrays[:2])
    assert_close(train_round(start_training(model, [1], arrays, batch_size=batch_size), [0]), expected)


def test_batch_norm_uses_running_statistics_for_a_client_with_one_sample():
    model = make_network(nn.BatchNorm1d(5))
    training, start = start_training(model, [1, 219]), get_parameters(model)
    assert_close(train_round(training, [0]), start - 0.05 * compute_client_gradient(training, model.eval(), start, 0))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_small_updates_are_preserved_in_half_precision(dtype):
    """The mean of 200 equal updates is that update."""
    arrays = (np.ones((200, 8, 8)), np.zeros(200), X, Y)
    model = make_network().to(dtype)
    one, all_clients = (train_round(start_training(model, [1] * 200, arrays), each) for each in ([0], range(200)))
    assert (one - get_parameters(model)).abs().max() > 0.01
    assert_close(all_clients, one, 1e-6)


def test_integer_inputs_reach_an_embedding_as_indices_and_other_layers_as_floats():
    tokens = np.random.default_rng(0).integers(6, size=(220, 2), dtype=np.uint8)
    arrays = (tokens, tokens[:, 0] % 3) * 2
    embedding = nn.Sequential(nn.Embedding(6, 4), nn.Flatten(), nn.Linear(8, 3)).double()
    for model, x in ((embedding, tokens.astype(int)), (nn.Linear(2, 3).double(), tokens.astype(float))):
        start = get_parameters(model)
        expected = start - 0.05 * compute_gradient(model, start, x, arrays[1])
        assert_close(train_round(start_training(model, arrays=arrays, batch_size=0), [0, 1]), expected)


def test_lazy_module_is_initialized_from_the_seed():
    model = nn.Sequential(nn.Flatten(), nn.LazyLinear(5), nn.LazyBatchNorm1d(), nn.LazyLinear(3))
    first, second, other = (train_round(start_training(model, [21, 199], seed=seed), [0, 1]) for seed in (1, 1, 2))
    assert (torch.equal(first, second), torch.equal(first, other)) == (True, False)
    assert model[1].has_uninitialized_params()


def test_frozen_and_tied_parameters_and_constant_buffers_are_preserved():
    shared = nn.Linear(5, 5)
    model = make_network(shared, nn.Tanh(), shared)
    model[1].requires_grad_(False)
    model.register_buffer("mask", torch.tensor([0.1, -torch.inf]))
    reference, training = copy.deepcopy(model).requires_grad_(), start_training(model, batch_size=0)
    start = get_parameters(model)
    expected = start - 0.05 * compute_gradient(reference, start, X, Y) * (torch.arange(len(start)) >= 65 * 5)
    assert_close(train_round(training, [0, 1]), expected)
    assert torch.equal(training.get_evaluated_module().mask.cpu(), model.mask)


def test_client_losses_are_those_of_the_current_model():
    training = start_training(make_network(), [10, 0, 12])
    train_round(training, [0, 2])
    model, samples = copy.deepcopy(training.get_evaluated_module()).cpu(), training.federation.get_client_samples(2)
    losses = -model(torch.tensor(X[samples])).log_softmax(1).detach().numpy()[np.arange(120), Y[samples]]
    sample_counts, mean, root_mean_square = training.servers[0].compute_client_losses(np.array([1, 2]))
    assert root_mean_square == pytest.approx([0, np.sqrt(np.mean(losses**2))], rel=1e-12)
    assert sample_counts.tolist() == [0, 120]
    assert mean == pytest.approx([0, losses.mean()], rel=1e-12)


def test_evaluation_interval_selects_rounds():
    frequent, sparse = (start_training("logistic", evaluation_interval=interval) for interval in (1, 3))
    for training in (frequent, sparse):
        for _ in range(7):
            train_round(training, [0, 1])
        training.evaluate_model()
    assert sparse.evaluations == [frequent.evaluations[index] for index in (0, 3, 6, 7)]


def test_cnn_has_the_parameter_count_of_the_paper():
    arrays = (np.ones((10, 28, 28)), np.arange(10)) * 2
    assert len(get_parameters(start_training("cnn", arrays=arrays).get_evaluated_module())) == 1_663_370


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Sequential(nn.Flatten(), nn.Linear(64, 2)), "one for each class of 3"),
        (nn.Linear(5, 3), r"fails on .* shape \(8, 8\)"),
        (nn.Flatten(), "no trainable parameter"),
        ("smal", "did you mean 'small'"),
    ],
)
def test_unsuitable_model_is_rejected(model, message):
    with pytest.raises(InputError, match=message):
        start_training(model)
