"""Builders of synthetic results and snapshots."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest

from quickstudy.data.sources import load as load_data
from quickstudy.study.config.search_space import SearchSpace
from quickstudy.study.config.settings import read_settings
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.results import SeedResult, TrialResult
from quickstudy.study.schema.study import StudyOutcome, StudySnapshot, StudySpec, TrialRecord


def _build_seed(number, outcome, budget, accuracy):
    """`outcome` is the epochs to target, "miss", "diverged", or ("capped", epochs)."""
    if outcome == "miss":
        name, value, stop_epoch = "out_of_epochs", budget * (2 - min(accuracy / 0.9, 1)), budget
    elif outcome == "diverged":
        name, value, stop_epoch, accuracy = "diverged", 2 * budget, 0.02, 0.0
    elif isinstance(outcome, tuple):
        name, value, stop_epoch = "capped", outcome[1], outcome[1]
    else:
        name, value, stop_epoch, accuracy = "reached", outcome, outcome, 0.91
    return SeedResult(
        seed=number,
        outcome=name,
        objective_value=value,
        stop_epoch=stop_epoch,
        epochs_trained=stop_epoch,
        score=accuracy,
        train_seconds=2 * stop_epoch,
    )


def _build_result(
    outcomes, accuracy=0.8, curve=(), is_estimate=False, test=None, params=None, **changes
):
    """No `outcomes` make a failed trial. `params` replaces the defaults, `changes` update them."""
    defaults = {"model": "mlp", "optimizer": "adam", "lr": 0.003, "mix": 0.5, "batch_size": 64}
    runs = [
        _build_seed(number, outcome, 30, accuracy).model_copy(update={"test_accuracy": test})
        for number, outcome in enumerate(outcomes)
    ]
    return TrialResult(
        params=(params or defaults) | changes,
        runs=runs,
        error=None if runs else "out of memory",
        curve=list(curve),
        is_estimate=is_estimate and bool(runs),
        seconds=2.0,
        train_step_seconds=1.0,
        device="cpu",
        precision="float32",
    )


@cache
def _load_shapes():
    return load_data(read_settings(samples=300))


def _build_spec(**settings):
    from quickstudy.study.optimization.study_builder import build_study_spec

    spec = build_study_spec(read_settings(**{"max_epochs": 30} | settings), _load_shapes())
    return spec.model_copy(update={"data": spec.data.model_copy(update={"epoch_size": 4200})})


def _build_module_spec(**evaluation):
    """The spec of a user's LightningModule on the user's DataModule."""
    params = {"model.lr": "1e-4:0.1", "model.hidden": "8,16,32", "data.augment": "true,false"}
    evaluation = {"metric": "val_rmse", "mode": "min", "target": 0.5} | evaluation
    settings = read_settings(data="app:Data", model="app:Net", params=params, **evaluation)
    return StudySpec(
        evaluation=EvaluationConfig(seeds=3, seed=0, precision="auto", max_epochs=30, **evaluation),
        space=SearchSpace(domains=settings.get_domains()),
        settings=settings,
    )


def _build_snapshot(results, final=None, confirmed=True, spec=None, outcome=None, **settings):
    """The top-ranked trial is selected. Its final evaluation is `final`, or else its result."""
    trials = [TrialRecord(n, "finished", result.params, result) for n, result in enumerate(results)]
    snapshot = StudySnapshot("shapes", spec or _build_spec(**settings), trials, None)
    if not confirmed or not snapshot.ranking:
        return snapshot
    best = snapshot.ranking[0]
    if not final and snapshot.spec.evaluation.is_successful(results[best]):
        final = results[best]
    fields = {"trials": len(trials), "trial": best, "final": final} | (outcome or {})
    return replace(snapshot, outcome=StudyOutcome(**fields))


@pytest.fixture(scope="session")
def make():
    return SimpleNamespace(
        result=_build_result,
        snapshot=_build_snapshot,
        spec=_build_spec,
        module_spec=_build_module_spec,
    )
