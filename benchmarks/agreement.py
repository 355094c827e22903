"""Compare the engine's epochs to target with plain float32 torch, over 30 seeds.

python benchmarks/agreement.py [CASE ...]

The plain loop has torch's own dropout, products and unfused Adam, and scores the whole validation
set every time. It shares only the initial weights and the validation schedule with the engine.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import pairwise
from multiprocessing import get_context

import numpy as np
import torch
from peers import build_plain_network
from scipy.stats import ttest_ind
from torch.nn.functional import cross_entropy

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.sources import load
from quickstudy.models.devices import get_cpu_count
from quickstudy.models.training import processes
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.models.training.validation_schedule import split_epoch_into_intervals
from quickstudy.study.config.settings import read_settings
from quickstudy.study.optimization.trial_runner import (
    TrialRunner,
    to_hyperparameters,
    to_tensor_splits,
)

SEEDS, STOPPING = 30, StoppingConfig(max_epochs=100)
SHAPES = {"eval_mix": 0, "samples": 2000}
CASES = {
    "shapes-mlp": (SHAPES, {"model": "mlp", "lr": 1e-3}),
    "shapes-cnn": (SHAPES, {"model": "cnn", "lr": 3e-3}),
    "digits-mlp": ({"data": "digits"}, {"model": "mlp", "lr": 1e-3}),
    "iris-stacked": ({"data": "iris"}, {"model": "mlp", "lr": 1e-2}),
}


@cache
def _load_dataset(case: str) -> DatasetSplits:
    return load(read_settings(**CASES[case][0]))


def train_plain_seed(case: str, seed: int) -> float:
    hyperparameters, splits = (
        to_hyperparameters(CASES[case][1]),
        to_tensor_splits(_load_dataset(case)),
    )
    network = build_plain_network(hyperparameters, splits, seed)
    optimizer = torch.optim.Adam(network.parameters(), hyperparameters.lr, eps=1e-7)
    torch.manual_seed(seed)
    for epoch in range(STOPPING.max_epochs):
        order = torch.randperm(splits.epoch_size)
        for interval in split_epoch_into_intervals(
            epoch, splits.epoch_size, hyperparameters.batch_size, True
        ):
            for index in (order[start:stop] for start, stop in pairwise(interval.edges)):
                optimizer.zero_grad()
                cross_entropy(
                    network.train()(splits.train.x[index]), splits.train.y[index]
                ).backward()
                optimizer.step()
            with torch.no_grad():
                predictions = torch.cat([network.eval()(x) for x in splits.validation.x.split(128)])
            if (
                predictions.argmax(1) == splits.validation.y
            ).double().mean() >= STOPPING.target - 1e-9:
                return interval.epochs
    raise RuntimeError(f"seed {seed} missed the target")


def main(case: str) -> None:
    data_options, params = CASES[case]
    with ProcessPoolExecutor(
        get_cpu_count(), get_context("spawn"), processes.initialize_worker_process
    ) as pool:
        baseline = list(pool.map(partial(train_plain_seed, case), range(SEEDS)))
    for requested_precision in ("auto", "float32"):
        with TrialRunner(
            _load_dataset(case), read_settings(**data_options, precision=requested_precision)
        ) as runner:
            training = runner.train(params, range(SEEDS), STOPPING)
        engine_values, precision = (
            [run.objective_value for run in training.runs],
            training.plan.precision,
        )
        low, high = ttest_ind(engine_values, baseline, equal_var=False).confidence_interval()
        means = f"{np.mean(engine_values):.3f} | {np.mean(baseline):.3f}"
        print(f"| {case} | {precision} | {means} | {low:+.3f} to {high:+.3f} |", flush=True)
        if precision == "float32":
            break


if __name__ == "__main__":
    print("| Case | Precision | Engine | Plain | 95% interval of the difference |")
    for name in sys.argv[1:] or CASES:
        main(name)
