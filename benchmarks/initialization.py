"""Whether cifar10-airbench's whitening and identity initialization lower the epochs to target.

python benchmarks/initialization.py

A five-layer CNN with BatchNorm trains with Muon and weight averaging on 12,000 images of
Fashion-MNIST, to 85%. Each row is tuned and judged as in `recipes.py`.
"""

from functools import cache
from itertools import product

import torch
from recipes import Ablation, load_dataset
from tasks import is_available
from torch import Tensor, nn

from quickstudy.models.devices import select_device
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.engine import TrainingEngine
from quickstudy.study.optimization.trial_runner import to_tensor_splits

SEED_COUNT = 12


@cache
def compute_whitening_filters() -> Tensor:
    """Return the 2x2 training patches' eigenvectors, scaled to unit variance, with both signs."""
    images = torch.from_numpy(load_dataset("fashion").train.x[:2000])
    patches = nn.functional.unfold(images, 2).transpose(0, 1).flatten(1)  # (4, patches)
    variances, directions = torch.linalg.eigh(patches.cov())
    filters = (directions / (variances + 5e-4).sqrt()).T.reshape(4, 1, 2, 2)
    return torch.cat([filters, -filters])


def build(shape: tuple[int, ...], classes: int, whitening: bool, identity: bool) -> nn.Module:
    stem = nn.Conv2d(shape[0], 8, 2, padding=1)
    if whitening:
        stem.weight = nn.Parameter(compute_whitening_filters().clone(), requires_grad=False)
    layers: list[nn.Module] = [stem, nn.ReLU()]
    for channels, filters in ((8, 16), (16, 16), (16, 32), (32, 32)):
        convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
        if identity:
            nn.init.dirac_(convolution.weight.data[:channels])
        pooling = [nn.MaxPool2d(2)] * (filters > channels)
        layers += [convolution, *pooling, nn.BatchNorm2d(filters, momentum=0.4), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 7 * 7, classes))


if __name__ == "__main__" and is_available("fashion"):
    dataset = load_dataset("fashion")
    with TrainingEngine(to_tensor_splits(dataset), select_device()) as engine:
        ablation = Ablation("fashion", engine, dataset, SEED_COUNT)
        common = {"optimizer": "muon", "lr": 0.02, "ema": True}
        print("| Network | lr | Mean ± standard error | Reached | Seconds per seed |")
        ablation.report("built-in CNN", ablation.tune(Hyperparameters(model="cnn", **common))[1])
        for whitening, identity in product((False, True), repeat=2):
            arguments = (("model.identity", identity), ("model.whitening", whitening))
            start = Hyperparameters(model=f"{__file__}:build", arguments=arguments, **common)
            ablation.report(f"deeper, {whitening=}, {identity=}", ablation.tune(start)[1])
