import io
from copy import deepcopy

import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset

from quickstudy.models import MLPClassifier
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.optim.muon import orthogonalize
from quickstudy.models.optim.registry import OPTIMIZERS, OptimizerInputs, create_optimizer

X = torch.randn(8, 5, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def make_optimizer(layer, **hyperparameters):
    inputs = OptimizerInputs(list(layer.parameters()), dtype=torch.float64)
    return create_optimizer(inputs, Hyperparameters(lr=0.01, **hyperparameters))


def take_steps(layer, optimizer, count=3):
    for _ in range(count):
        optimizer.zero_grad()
        (layer(X) - 1).square().mean().backward()
        optimizer.step()
    return layer.state_dict()


@pytest.fixture
def layer():
    return torch.nn.Linear(5, 4, dtype=torch.float64)


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("RMSprop", {"alpha": 0.9, "eps": 1e-7})]
)
def test_given_momentum_is_applied(layer, name, options):
    copy = deepcopy(layer)
    reference = getattr(torch.optim, name)(copy.parameters(), 0.01, momentum=0.8, **options)
    optimizer = make_optimizer(layer, optimizer=name.lower(), momentum=0.8)
    torch.testing.assert_close(take_steps(layer, optimizer), take_steps(copy, reference))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_resumes_exactly_from_a_state_dict(layer, name):
    optimizer = make_optimizer(layer, optimizer=name)
    take_steps(layer, optimizer)
    torch.save(optimizer.state_dict(), file := io.BytesIO())
    copy = deepcopy(layer)
    resumed = make_optimizer(copy, optimizer=name)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    torch.testing.assert_close(take_steps(copy, resumed), take_steps(layer, optimizer))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_scheduler_controls_every_parameter(layer, name):
    optimizer, before = make_optimizer(layer, optimizer=name), deepcopy(layer.state_dict())
    torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.0)
    torch.testing.assert_close(take_steps(layer, optimizer), before, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_mixed_precision_with_gradient_clipping_trains(make_splits, name):
    train = make_splits().train
    module = MLPClassifier((6,), 3, 0, optimizer=name, lr=0.03)
    trainer = Trainer(
        accelerator="cpu", precision="bf16-mixed", gradient_clip_val=1, max_epochs=2, barebones=True
    )
    trainer.fit(module, DataLoader(TensorDataset(train.x, train.y), 16))
    assert (module(train.x).argmax(1) == train.y).float().mean() > 0.8


@pytest.mark.parametrize("rank", [1, 3, 32])
@pytest.mark.parametrize("columns", [40, 800])
def test_orthogonalization_matches_svd_in_float32(rank, columns):
    generator = torch.Generator().manual_seed(0)
    left, right = (torch.randn(2, rank, size, generator=generator) for size in (32, columns))
    matrices = left.mT @ right
    u, values, v = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    expected = u * values[:, None] @ v
    assert (orthogonalize(matrices) - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_learning_rate_tensor_matches_float(layer, name):
    hyperparameters = Hyperparameters(optimizer=name, lr=1, momentum=0.5, weight_decay=0.1)
    results = []
    for use_lr_tensor in (False, True):
        copy = deepcopy(layer)
        inputs = OptimizerInputs([*copy.parameters()], dtype=X.dtype, use_lr_tensor=use_lr_tensor)
        results.append(take_steps(copy, create_optimizer(inputs, hyperparameters)))
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-6)  # the tensor is float32
