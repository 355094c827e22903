"""One whole search by Quickstudy or by a peer, as a process that `searches.py` times.

python benchmarks/search_runners.py RUNNER TASK SEED

Each change of the best trial is printed as a JSON line with the wall clock. All runners search
the same space, start from the same two trials, and get every core. All peers but `optuna-plain`
are given weight averaging, which Quickstudy searches.
"""

import json
import logging
import math
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from tasks import TASKS, get_search_arguments
lazy import mlflow
lazy import optuna
lazy import torch
lazy from ConfigSpace import Categorical, Configuration, ConfigurationSpace, Float
lazy from lightning.pytorch import Callback, Trainer
lazy from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
lazy from smac import AlgorithmConfigurationFacade, Scenario
lazy from smac.initial_design import DefaultInitialDesign
lazy from smac.runhistory import TrialValue

lazy from quickstudy.data.datamodule import DataModule
lazy from quickstudy.data.options import DataOptions
lazy from quickstudy.data.sources import load
lazy from quickstudy.models.classifier import Classifier
lazy from quickstudy.models.optim.registry import OPTIMIZERS
lazy from quickstudy.models.recipes import update_averages
lazy from quickstudy.study.cli.app import main
lazy from quickstudy.study.reporting.progress import ProgressReporter

TRIAL_COUNT = 30
SMAC_RUN_COUNT = 60  # runs of one seed each; about as many as Quickstudy's race trains
VALIDATION_STEPS, VALIDATION_BATCHES = 4, 8  # 512 samples every 4 steps
FINAL_SEED_COUNT = 10
_EVENTS = Path("events.jsonl")


def log_event(kind: str, params: dict[str, Any] | None = None) -> None:
    with _EVENTS.open("a") as file:
        print(json.dumps({"kind": kind, "time": time.time(), "params": params}), file=file)


def run_quickstudy(task: str, seed: int, trial_count: int) -> None:
    """The real command, with a hook that only logs the leading trial."""
    update_trials = ProgressReporter.update_trials

    def log_leader(reporter: Any, snapshot: Any, *arguments: Any) -> None:
        results = [t.partial_result for t in snapshot.trials if t.partial_result]
        results += [snapshot.results[number] for number in snapshot.ranking[:1]]
        if results:
            log_event("best", min(results, key=snapshot.spec.evaluation.get_cost).params)
        update_trials(reporter, snapshot, *arguments)

    ProgressReporter.update_trials = log_leader
    sys.argv[1:] = [*get_search_arguments(task), f"--seed={seed}", f"--trials={trial_count}"]
    main()


class Problem:
    """The data and the search space, as the peers see them."""

    def __init__(self, task: str, seed: int, ema: bool = True) -> None:
        options, self.ema = dict(TASKS[task]), ema
        self.target = options.pop("target", 0.9)
        self.dataset = dataset = load(DataOptions(**options, seed=seed))
        self.has_images = len(dataset.shape) > 1
        self.models = ["cnn", "mlp"] if self.has_images else ["mlp", "perceptron"]
        self.step_count = math.ceil(dataset.epoch_size / 64)
        self.max_epochs = min(max(round(1980 / self.step_count), 3), 100)
        self.initial_points = [
            {"model": self.models[0], "optimizer": name, "lr_position": position}
            | ({"mix": 0.5} if dataset.mixable else {})
            for name, position in (("adam", 0.288), ("muon", 0.434))
        ]

    def to_params(self, point: dict[str, Any]) -> dict[str, Any]:
        model, optimizer = str(point["model"]), str(point["optimizer"])
        if self.has_images and (model, optimizer) == ("mlp", "muon"):
            optimizer = "adam"  # too slow there, as in Quickstudy's default space
        spec = OPTIMIZERS[optimizer]
        lr = spec.low * (spec.high / spec.low) ** float(point["lr_position"])
        mix = {"mix": float(point["mix"])} if "mix" in point else {}
        return {"model": model, "optimizer": optimizer, "lr": lr, "ema": self.ema} | mix

    def build(self, params: dict[str, Any], seed: int) -> tuple[Any, Any]:
        hyperparameters = {name: value for name, value in params.items() if name != "mix"}
        module = Classifier(self.dataset.shape, len(self.dataset.classes), seed, **hyperparameters)
        return module, DataModule(self.dataset, mix=params.get("mix", 0.0), seed=seed)

    def grade(self, epochs: float, accuracy: float) -> float:
        return epochs * max((1 - accuracy) / (1 - self.target), 1)


def _build_trainer(max_epochs: int, callbacks: list[Any], **options: Any) -> Any:
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"enable_checkpointing": False, "num_sanity_val_steps": 0} | quiet | options
    return Trainer(devices=1, max_epochs=max_epochs, callbacks=callbacks, **options)


def _fit_to_target(
    problem: Problem, params: dict[str, Any], seed: int, limit: float, is_full: bool = False
) -> tuple[float, Any, Any]:
    """With `is_full`, validate on all samples, but only about 8 times an epoch, and test."""

    class StopAtTarget(Callback):
        value = math.inf

        def on_validation_end(self, trainer: Any, module: Any) -> None:
            epochs = trainer.global_step / trainer.num_training_batches
            accuracy = trainer.callback_metrics["val_accuracy"].item()
            self.value = problem.grade(epochs, accuracy)
            trainer.should_stop = accuracy >= problem.target or epochs >= limit

    stop, (module, data) = StopAtTarget(), problem.build(params, seed)
    interval = max(problem.step_count // 8, 1) if is_full else VALIDATION_STEPS
    batches = 1.0 if is_full else VALIDATION_BATCHES
    trainer = _build_trainer(
        problem.max_epochs, [stop], val_check_interval=interval, limit_val_batches=batches
    )
    trainer.fit(module, data)
    return stop.value, trainer, data


def run_optuna(
    task: str, seed: int, trial_count: int, is_same_job: bool = False, ema: bool = True
) -> None:
    """TPE over stock Lightning: one seed a trial, stopped once it is slower than the best."""
    problem = Problem(task, seed, ema)

    def evaluate_trial(trial: Any) -> float:
        trial.suggest_categorical("model", problem.models)
        trial.suggest_categorical("optimizer", list(OPTIMIZERS))
        for name in ("lr_position", *["mix"] * problem.dataset.mixable):
            trial.suggest_float(name, 0, 1)
        limit = trial.study.best_value if trial.number else problem.max_epochs
        params = problem.to_params(trial.params)
        return _fit_to_target(problem, params, 1000 * seed + trial.number, limit)[0]

    def log_best(study: Any, _: Any) -> None:
        log_event("best", problem.to_params(study.best_params))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = "sqlite:///optuna.db" if is_same_job else None
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.TPESampler(seed=seed))
    for point in problem.initial_points:
        study.enqueue_trial(point)
    study.optimize(evaluate_trial, trial_count, callbacks=[log_best])
    if is_same_job:
        _finish_job(problem, study)


def _finish_job(problem: Problem, study: Any) -> None:
    """Add what Quickstudy also does: a final evaluation, a saved model, tracking and a report."""
    params, values = problem.to_params(study.best_params), []
    for seed in range(500, 500 + FINAL_SEED_COUNT):
        value, trainer, data = _fit_to_target(problem, params, seed, problem.max_epochs, True)
        trainer.test(trainer.lightning_module, data, verbose=False)
        values.append(value)
    module, data = problem.build(params, 999)
    checkpoint = ModelCheckpoint("checkpoints", monitor="val_accuracy", mode="max")
    callbacks = [checkpoint, EarlyStopping("val_accuracy", patience=5, mode="max")]
    budget = max(problem.max_epochs // 6, 3)  # Quickstudy's, for a network that is not stacked
    trainer = _build_trainer(budget, callbacks, enable_checkpointing=True)
    trainer.fit(module, data)
    trainer.test(module, data, ckpt_path="best", verbose=False)
    plots = optuna.visualization
    figures = [plots.plot_optimization_history(study), plots.plot_slice(study)]
    pages = [each.to_html(include_plotlyjs=not index) for index, each in enumerate(figures)]
    Path("report.html").write_text("".join(pages))
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        for trial in study.trials:
            with mlflow.start_run(nested=True):
                mlflow.log_params(trial.params)
                mlflow.log_metric("epochs_to_target", trial.value)
        mlflow.log_metric("epochs_to_target", sum(values) / len(values))
        mlflow.log_artifact(checkpoint.best_model_path)
        mlflow.log_artifact("report.html")


def run_smac(task: str, seed: int, trial_count: int) -> None:
    """SMAC's racing with adaptive capping, over a lean torch loop with resident data."""
    problem = Problem(task, seed)
    dataset, device = problem.dataset, "cuda" if torch.cuda.is_available() else "cpu"
    sample_count = 64 * VALIDATION_BATCHES
    train_x, train_y, validation_x, validation_y = (
        torch.from_numpy(array).to(device)
        for split, count in ((dataset.train, None), (dataset.validation, sample_count))
        for array in (split.x[:count], split.y[:count])
    )

    def train(config: Any, instance: str, seed: int, cutoff: float) -> float:
        module, data = problem.build(problem.to_params(dict(config)), int(instance))
        network, step = module.network.to(device), 0
        optimizer = module.configure_optimizers()
        average = torch.optim.swa_utils.AveragedModel(network, multi_avg_fn=update_averages).eval()
        while True:
            for batch in data.train_dataloader().sampler:
                torch.nn.functional.cross_entropy(
                    network(train_x[batch]), train_y[batch]
                ).backward()
                optimizer.step()
                optimizer.zero_grad()
                average.update_parameters(network)
                if (step := step + 1) % VALIDATION_STEPS == 0:
                    with torch.no_grad():
                        predictions = average(validation_x).argmax(1)
                    accuracy = (predictions == validation_y).float().mean().item()
                    epochs = step / problem.step_count
                    if accuracy >= problem.target or epochs >= cutoff:
                        return problem.grade(epochs, accuracy)

    first = problem.initial_points[0]
    space = ConfigurationSpace(seed=seed)
    space.add(
        Categorical("model", problem.models, default=first["model"]),
        Categorical("optimizer", list(OPTIMIZERS), default=first["optimizer"]),
        *(
            Float(name, (0, 1), default=first[name])
            for name in ("lr_position", "mix")
            if name in first
        ),
    )
    instances = [str(1000 * seed + index) for index in range(FINAL_SEED_COUNT)]
    scenario = Scenario(
        space,
        deterministic=True,  # an instance is a training seed
        instances=instances,
        instance_features={name: [index] for index, name in enumerate(instances)},
        n_trials=SMAC_RUN_COUNT * trial_count // TRIAL_COUNT,
        adaptive_capping=True,
        adaptive_capping_slackfactor=1.2,
        runtime_cutoff=problem.max_epochs,
        seed=seed,
    )
    second = Configuration(space, problem.initial_points[1])
    design = DefaultInitialDesign(scenario, additional_configs=[second])
    smac = AlgorithmConfigurationFacade(scenario, train, initial_design=design, logging_level=False)
    for _ in range(scenario.n_trials):
        trial = smac.ask()
        cutoff = (trial.additional_info or {}).get("cutoff", problem.max_epochs)
        cost = train(trial.config, trial.instance, trial.seed, cutoff)
        smac.tell(trial, TrialValue(cost), save=False)
        log_event("best", problem.to_params(dict(smac.intensifier.get_incumbent())))


RUNNERS = {
    "quickstudy": run_quickstudy,
    "optuna-plain": lambda *arguments: run_optuna(*arguments, ema=False),
    "optuna": run_optuna,
    "optuna-same-job": lambda *arguments: run_optuna(*arguments, is_same_job=True),
    "smac": run_smac,
}

if __name__ == "__main__":
    runner, task_name, *numbers = sys.argv[1:]
    if runner != "quickstudy":
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
    RUNNERS[runner](task_name, int(numbers[0]), int(numbers[1]) if numbers[1:] else TRIAL_COUNT)
