"""Ablation of the training recipes: epochs to target with each, at its own best learning rate.

python benchmarks/recipes.py [TASK ...] [--optimizer NAME] [--recipe NAME] [--seeds N]

Each row tunes the learning rate, and a schedule's length, on a quarter as many seeds as --seeds.
Its figures come from --seeds others. `fashion-full` is 50,000 images at 90%, slow on a CPU.
"""

import argparse
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

from tasks import TASKS, is_available

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.options import DataOptions
from quickstudy.data.sources import load
from quickstudy.models.devices import get_device_name, select_device
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.engine import TrainingEngine, TrainingOutput
from quickstudy.study.optimization.trial_runner import to_tensor_splits

INITIAL_LRS = {"adam": 0.004, "muon": 0.02}
# The model, the target and the epoch budget.
CASES = {
    "shapes": ("cnn", 0.9, 4),
    "digits": ("cnn", 0.9, 10),
    "adult": ("mlp", 0.85, 3),
    "fashion": ("cnn", 0.85, 10),
    "fashion-full": ("cnn", 0.9, 5),
}


def load_dataset(name: str) -> DatasetSplits:
    return load(DataOptions(**{k: v for k, v in TASKS[name].items() if k != "target"}))


def get_recipes(baseline_epochs: float, is_image: bool) -> dict[str, list[dict[str, Any]]]:
    """Return each recipe's variants. Lengths are relative to the epochs without a recipe."""
    lengths = [{"schedule_epochs": factor * baseline_epochs} for factor in (0.5, 1)]
    warmup = {"warmup": 0.1 * baseline_epochs}
    recipes: dict[str, list[dict[str, Any]]] = {
        "ema": [{"ema": True}],
        "cosine": [{"schedule": "cosine"} | length for length in lengths],
        "linear": [{"schedule": "linear"} | length for length in lengths],
        "warmup": [warmup],
        "label smoothing": [{"label_smoothing": 0.1}],
        "ema + warmup": [{"ema": True} | warmup],
        "ema + label smoothing": [{"ema": True, "label_smoothing": 0.1}],
        "ema + linear": [{"ema": True, "schedule": "linear"} | length for length in lengths],
    }
    augmentations = ("flip", "shift") if is_image else ()
    return recipes | {f"ema + {name}": [{"ema": True, "augment": name}] for name in augmentations}


class Ablation:
    def __init__(
        self, name: str, engine: TrainingEngine, dataset: DatasetSplits, seed_count: int
    ) -> None:
        self.tuning_seeds, self.fresh_seeds = range(seed_count // 4), range(100, 100 + seed_count)
        self.engine, self.sampler = engine, dataset.get_epoch_sampler(0.5 * dataset.mixable)
        self.stopping = StoppingConfig(target=CASES[name][1], max_epochs=CASES[name][2])

    def tune(self, start: Hyperparameters) -> tuple[float, Hyperparameters]:
        """Multiply or divide `lr` by 2 for as long as the mean improves."""
        best = self.train(start, self.tuning_seeds)[0], start
        for factor in (2, 0.5):
            while True:
                candidate = replace(best[1], lr=best[1].lr * factor)
                mean, _ = self.train(candidate, self.tuning_seeds, prune_threshold=best[0])
                if mean >= best[0]:
                    break
                best = mean, candidate
            if best[1] != start:
                break
        return best

    def train(
        self, hyperparameters: Hyperparameters, seeds: range, prune_threshold: float | None = None
    ) -> tuple[float, TrainingOutput]:
        stopping = replace(self.stopping, prune_threshold=prune_threshold)
        output = self.engine.train(hyperparameters, self.sampler, seeds, stopping)
        return fmean(run.objective_value for run in output.runs), output

    def report(self, title: str, best: Hyperparameters) -> float:
        mean, output = self.train(best, self.fresh_seeds)
        count = len(self.fresh_seeds)
        error = stdev(run.objective_value for run in output.runs) / count**0.5
        reached = sum(run.epochs is not None for run in output.runs)
        figures = f"{mean:.3f} ± {error:.3f} | {reached} | {output.seconds / count:.3f}"
        print(f"| {title} | {best.lr:.2g} | {figures} |", flush=True)
        return mean


def main(name: str, optimizers: list[str], recipe_names: list[str] | None, seed_count: int) -> None:
    dataset = load_dataset(name)
    with TrainingEngine(to_tensor_splits(dataset), select_device()) as engine:
        ablation = Ablation(name, engine, dataset, seed_count)
        for optimizer in optimizers:
            lr = INITIAL_LRS[optimizer] / (4 if name == "fashion-full" else 1)  # its runs are long
            _, baseline = ablation.tune(
                Hyperparameters(model=CASES[name][0], optimizer=optimizer, lr=lr)
            )
            epochs = ablation.report(f"{name} | {optimizer} | none", baseline)
            for recipe, variants in get_recipes(epochs, len(dataset.shape) > 1).items():
                if recipe_names and recipe not in recipe_names:
                    continue
                tuned = [ablation.tune(replace(baseline, **variant)) for variant in variants]
                _, best = min(tuned, key=lambda pair: pair[0])
                ablation.report(f"{name} | {optimizer} | {recipe}", best)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--optimizer", action="append", choices=INITIAL_LRS)
    parser.add_argument("--recipe", action="append", choices=get_recipes(1, is_image=True))
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    print(get_device_name(select_device()))
    print("| Data | Optimizer | Recipe | lr | Mean ± standard error | Reached | Seconds per seed |")
    for case in filter(is_available, arguments.cases or CASES):
        main(case, arguments.optimizer or list(INITIAL_LRS), arguments.recipe, arguments.seeds)
