import pytest
import torch

from quickstudy.models.constraints import is_applicable, validate_network_size
from quickstudy.models.errors import ModelError
from quickstudy.models.hyperparameters import Hyperparameters


@pytest.mark.parametrize(
    ("name", "applicable", "inapplicable"),
    [
        ("width", {"model": "cnn"}, {"model": "perceptron"}),
        ("dropout", {}, {"model": "net.py:build"}),
        ("label_smoothing", {}, {"loss": "hinge"}),
        ("schedule_epochs", {"schedule": "linear"}, {}),
        ("model.hidden", {"model": "net.py:build"}, {"model": "mlp"}),
    ],
)
def test_applicability_depends_on_other_params(name, applicable, inapplicable):
    assert is_applicable(name, applicable) and not is_applicable(name, inapplicable)


def test_oversized_network_is_refused_without_allocating_it():
    cpu = torch.device("cpu")
    validate_network_size(Hyperparameters(), (1, 28, 28), 10, cpu, 2)
    with pytest.raises(ModelError, match=r"needs [\d,.]+ GB to train.*--width"):
        validate_network_size(Hyperparameters(width=8192, depth=32), (4,), 3, cpu, 1000)
