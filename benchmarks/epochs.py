"""Seconds per seed and epoch, with Adam and one validation pass, beside both baselines.

python benchmarks/epochs.py
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

import torch
from peers import time_lightning_baseline, time_torch_baseline

from quickstudy.data.epoch_sampler import EpochSampler
from quickstudy.data.sources import load
from quickstudy.models.devices import select_device
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.engine import TrainingEngine
from quickstudy.models.training.tensor_data import TensorSplit, TensorSplits
from quickstudy.study.config.settings import Settings
from quickstudy.study.optimization.trial_runner import to_tensor_splits
from quickstudy.study.reporting.formatting import format_number

ROUNDS, SEEDS = 5, 10


@dataclass(frozen=True)
class Case:
    hyperparameters: Hyperparameters
    splits: TensorSplits
    epochs: int  # in one fit, over which its set-up is spread


def build_cases() -> dict[str, Case]:
    shapes, long = to_tensor_splits(load(Settings())), 2 if select_device().type == "cpu" else 10
    x = torch.randn(1024, 30, generator=torch.Generator().manual_seed(0))
    rows = TensorSplit(x, (x[:, 0] > x[:, 1]).long())
    return {
        "thesis MLP": Case(Hyperparameters(model="mlp"), shapes, long),
        "CNN": Case(Hyperparameters(model="cnn"), shapes, long),
        "30-32-2 MLP": Case(
            Hyperparameters(width=32, depth=1), TensorSplits(rows, rows, rows, 2, 1024), 30
        ),
    }


def format_range(values: list[float]) -> str:
    low, middle, high = (format_number(statistic(values)) for statistic in (min, median, max))
    return f"{middle} ({low} to {high})"


def time_rounds(case: Case) -> Iterator[dict[str, float]]:
    """Yield each round's seconds. The runners alternate, after one warm-up round."""
    device, sampler = select_device(), EpochSampler(case.splits.epoch_size, 0, 0, False)
    with (
        TrainingEngine(case.splits, device) as auto,
        TrainingEngine(case.splits, device, "float32") as exact,
    ):
        is_bf16 = auto.get_execution_plan(case.hyperparameters).precision != "float32"
        engines = {"auto": auto} | ({"float32": exact} if is_bf16 else {})
        for epochs in [1] + [case.epochs] * ROUNDS:
            stopping = StoppingConfig(target=None, max_epochs=epochs, validate_within_epoch=False)
            seconds = {
                name: engine.train(case.hyperparameters, sampler, range(SEEDS), stopping).seconds
                / SEEDS
                / epochs
                for name, engine in engines.items()
            }
            for name, time_baseline in (
                ("stock", time_lightning_baseline),
                ("lean", time_torch_baseline),
            ):
                seconds[name] = time_baseline(
                    case.hyperparameters, case.splits, device, epochs
                ).epoch
            if epochs > 1:
                yield seconds


def main() -> None:
    print("| Per seed and epoch | Engine, ms | Stock, ms | Lean, ms | x stock | x lean |")
    for name, case in build_cases().items():
        rounds = list(time_rounds(case))
        for engine_name in (key for key in ("auto", "float32") if key in rounds[0]):
            times = [
                format_number(1000 * median(r[k] for r in rounds))
                for k in (engine_name, "stock", "lean")
            ]
            ratios = [
                format_range([r[baseline_name] / r[engine_name] for r in rounds])
                for baseline_name in ("stock", "lean")
            ]
            title = name if engine_name == "auto" else f"{name}, float32 only"
            print(f"| {' | '.join([title, *times, *ratios])} |", flush=True)


if __name__ == "__main__":
    main()
