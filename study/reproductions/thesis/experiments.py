"""Run the thesis's four experiments, and their extensions, as grid studies."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.options import DataOptions
from quickstudy.data.sources.shapes import generate_shapes
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.study.config.param_domain import ParamDomain, Params
from quickstudy.study.config.search_space import SearchSpace
from quickstudy.study.config.settings import Settings
from quickstudy.study.errors import InputError, StudyError
from quickstudy.study.optimization.final_evaluation import FINAL_FIRST_SEED
from quickstudy.study.optimization.grid_study import run_grid
from quickstudy.study.optimization.study_builder import get_library_versions
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.output_files import compute_digest
from quickstudy.study.reporting.formatting import format_params
from quickstudy.study.reporting.progress import ProgressReporter
from quickstudy.study.reproductions.thesis.protocol import (
    EXPERIMENTS,
    TARGET,
    GridSpec,
    RunBudget,
    build_grid_specs,
    build_point,
)
from quickstudy.study.reproductions.thesis.results import GridResults
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot, StudySpec
from quickstudy.study.storage.study_storage import StudyStorage
from quickstudy.study.storage.urls import resolve_storage_urls
from quickstudy.study.tracking.process import start_mlflow_process
from quickstudy.study.tracking.study_logger import track_study
from quickstudy.study.workflows.search import run_search

# A non-default value of any of these becomes part of the study names.
RESULT_AFFECTING_SETTINGS = ("seed", "seeds", "max_epochs", "precision")


@dataclass(frozen=True)
class ThesisResults:
    grids: GridResults
    area_accuracies: dict[str, float]  # test accuracy of a threshold on area, by dataset
    search: StudySnapshot


def run_thesis(settings: Settings, budget: RunBudget) -> ThesisResults:
    """Run or resume every study. The caller has resolved `settings.seeds`."""
    prefix = get_study_prefix(settings, budget)
    with start_mlflow_process():
        results = {
            name: _run_grid_study(f"{prefix}-{name}", grid, settings)
            for name, grid in build_grid_specs(budget, settings.max_epochs).items()
        }
        search = _run_reference_search(settings, budget, f"{prefix}-search")
        if search.best and search.outcome:  # measure it again under the thesis's protocol
            point = build_point(
                "adam", 0.0, EXPERIMENTS[1].images, search.spec.evaluation.max_epochs
            )
            grid = GridSpec(
                [point | search.best.params], EXPERIMENTS[1].test, first_seed=FINAL_FIRST_SEED
            )
            results["search"] = _run_grid_study(
                f"{search.name}-{search.outcome.trial}", grid, settings
            )
    areas = _compute_area_accuracies(settings.seed)
    return ThesisResults(GridResults(results), areas, search)


def _run_grid_study(name: str, grid: GridSpec, settings: Settings) -> list[TrialResult]:
    points, urls = grid.points, resolve_storage_urls(settings.storage, settings.tracking_uri)
    choices = {key: tuple(dict.fromkeys(point[key] for point in points)) for key in points[0]}
    spec = StudySpec(
        evaluation=EvaluationConfig(
            target=TARGET,
            early_stopping_epochs=grid.early_stopping_epochs,
            test_size=grid.test,
            **settings.model_dump(include={"seed", "seeds", "precision"}),
        ),
        space=SearchSpace(domains={key: ParamDomain(choices=choices[key]) for key in choices}),
        fingerprint=compute_digest(json.dumps(points).encode()),
        versions=get_library_versions(),
    )

    def show_progress(snapshot: StudySnapshot) -> None:
        # Each point forks a pool for its own data, so MLflow's threads run only between points.
        with track_study(storage, progress.print_message):
            progress.update_trials(snapshot, ranked=False)

    with (
        ProgressReporter() as progress,
        StudyStorage.start(urls, name, spec, len(points)) as storage,
    ):
        progress.print_message(f"{name}: {len(points)} configurations")
        progress.start_trials(storage.load_snapshot(), len(points))
        evaluate = partial(_evaluate_point, grid=grid, settings=settings)
        return run_grid(storage, points, evaluate, show_progress)


def get_study_prefix(settings: Settings, budget: RunBudget) -> str:
    defaults = Settings(seeds=budget.seeds)
    changed = [
        name
        for name in RESULT_AFFECTING_SETTINGS
        if getattr(settings, name) != getattr(defaults, name)
    ]
    changes = [f"{name.replace('_', '-')}-{getattr(settings, name)}" for name in changed]
    return "-".join(["thesis", budget.name, *changes])


def build_grid_dataset(params: Params, grid: GridSpec, seed: int) -> DatasetSplits:
    """Generate a point's data. The validation split has the training split's size and mix."""
    options = DataOptions(
        seed=seed,
        scaling="standard" if params["variant"] == "standardised" else "none",
        equal_areas=params["variant"] == "equal areas",
        eval_mix=float(str(params["mix"])),
    )
    half = int(str(params["images"])) // 2
    return generate_shapes(options, sizes=(half, half, grid.test), test_mix=grid.test_mix)


def _evaluate_point(params: Params, grid: GridSpec, settings: Settings) -> TrialResult:
    """Train all seeds, validating at whole epochs. A failure raises, so a resume retries it."""
    stopping = StoppingConfig(
        target=TARGET,
        max_epochs=int(str(params["max_epochs"])),
        early_stopping_epochs=grid.early_stopping_epochs,
        validate_within_epoch=False,
        evaluate_test_set=True,
        count_whole_epochs=True,
    )
    seeds = range(grid.first_seed, grid.first_seed + settings.seeds)
    with TrialRunner(build_grid_dataset(params, grid, settings.seed), settings) as runner:
        result = runner.run(params, seeds, stopping)
    if result.error:
        raise StudyError(f"training {format_params(params)} failed with {result.error}")
    return result


def _run_reference_search(settings: Settings, budget: RunBudget, name: str) -> StudySnapshot:
    """Run an ordinary search, without weight averaging, on the dataset of experiment 1."""
    first = EXPERIMENTS[1]
    changes = {
        "name": name,
        "trials": budget.trials,
        "target": TARGET,
        "max_epochs": settings.max_epochs or budget.lr_epochs[1],
        "samples": first.images // 2,
        "scaling": "none",
        "eval_mix": first.mix,
        "mix": ParamDomain(choices=(first.mix,)),
        "ema": ParamDomain(choices=(False,)),
    }
    urls = resolve_storage_urls(settings.storage, settings.tracking_uri)
    with suppress(InputError), StudyStorage.open(urls, name) as storage:
        if "ema" not in storage.load_spec().space.domains:  # stored before `ema` existed
            del changes["ema"]
    return run_search(settings.model_copy(update=changes)).snapshot


def _compute_area_accuracies(seed: int) -> dict[str, float]:
    first = EXPERIMENTS[1]
    cases = {
        "inside": (0.0, "plain"),
        "clipped": (1.0, "plain"),
        "inside, equal areas": (0.0, "equal areas"),
    }
    scores = {}
    for name, (mix, variant) in cases.items():
        params = build_point("adam", mix, first.images, 1, variant=variant)
        scores[name] = compute_area_threshold_accuracy(
            build_grid_dataset(params, GridSpec([params], first.test), seed), mix
        )
    return scores


def compute_area_threshold_accuracy(dataset: DatasetSplits, mix: float) -> float:
    """Fit a threshold on total brightness to the training split; return its test accuracy."""
    indices = dataset.get_epoch_sampler(mix)(np.random.default_rng(0))
    brightness, labels = dataset.train.x[indices].sum((1, 2, 3)), dataset.train.y[indices]
    thresholds = np.unique(brightness)
    accuracies = ((brightness > thresholds[:, None]) == labels).mean(1)
    best = np.abs(accuracies - 0.5).argmax()
    accuracy = float(((dataset.test.x.sum((1, 2, 3)) > thresholds[best]) == dataset.test.y).mean())
    return accuracy if accuracies[best] >= 0.5 else 1 - accuracy
