"""An objective function for the user's own Optuna study."""

import math
import threading
import weakref
from contextlib import ExitStack
from typing import Any, Literal, Self, Unpack

from optuna import Trial, TrialPruned

from quickstudy.study.api import read_arguments
from quickstudy.study.config.keywords import CommonKeywords, name_keywords_in_errors
from quickstudy.study.config.param_domain import ParamDomain, Params, ParamValue
from quickstudy.study.config.search_space import is_log_scale
from quickstudy.study.config.settings import (
    SEARCH_ONLY,
    STORAGE_SETTINGS,
    TRAIN_ONLY,
    format_flag,
)
from quickstudy.study.errors import InputError
from quickstudy.study.optimization.pruning import build_stopping_config
from quickstudy.study.optimization.study_builder import filter_applicable_params, sort_params
from quickstudy.study.schema.results import SeedResult
from quickstudy.study.workflows.train import open_runner


class Objective:
    """A callable for `optuna.Study.optimize`, with any sampler, pruner and storage.

    A trial trains its seeds in batches, and reports their mean after 1, 2, 4, ... seeds, with the
    seed count as the step. Its value is that of a trial in `search`. Nothing is written to MLflow,
    and there is no final evaluation: call `train(..., first_seed=...)` for one.

    Args:
        data: As in `search`.
        **settings: The keywords of `search` that define the data, the space and the evaluation.

    Example:
        >>> study = optuna.create_study(pruner=optuna.pruners.MedianPruner())
        >>> study.optimize(Objective("digits", seeds=5), n_trials=30)
    """

    @name_keywords_in_errors()
    def __init__(self, data: Any = None, **settings: Unpack[CommonKeywords]) -> None:
        validated, in_memory_data = read_arguments(data, settings)
        for name in (*SEARCH_ONLY, *TRAIN_ONLY, *STORAGE_SETTINGS):
            if name in validated.model_fields_set:
                raise InputError(f"{format_flag(name)} does not apply to your own Optuna study")
        if validated.get_target() == "auto":
            raise InputError("Objective runs no pilot search: pass a number as --target")
        resources = ExitStack()
        self._finalizer = weakref.finalize(self, resources.close)
        self._runner, self._spec = resources.enter_context(open_runner(validated, in_memory_data))
        self._runner.start()
        self._lock = threading.Lock()  # for `n_jobs`; one trial already uses every core

    @property
    def direction(self) -> Literal["minimize", "maximize"]:
        """The direction that the study must have."""
        return "maximize" if self._spec.evaluation.is_maximized else "minimize"

    def __call__(self, trial: Trial) -> float:
        if hasattr(trial, "study") and trial.study.direction.name.lower() != self.direction:
            raise InputError(f"create the study with direction={self.direction!r}")
        evaluation, params = self._spec.evaluation, self._suggest_params(trial)
        trial.set_user_attr("hyperparameters", params)
        stopping = build_stopping_config(self._spec)
        runs: list[SeedResult] = []
        while True:
            seed_count = min(2 * len(runs) or 1, evaluation.seeds)
            with self._lock:
                result = self._runner.run(params, range(len(runs), seed_count), stopping)
            if result.error:
                trial.set_user_attr("error", result.error)
                return math.nan  # fails this trial, and the study continues
            runs += result.runs
            result = result.model_copy(update={"runs": runs})
            value = evaluation.get_value(result)
            trial.report(value, seed_count)
            trial.set_user_attr("reached", result.reached)
            if seed_count == evaluation.seeds:
                return value
            if trial.should_prune():
                raise TrialPruned

    def _suggest_params(self, trial: Trial) -> Params:
        space, params = self._spec.space, Params()
        for name in sort_params(
            dict.fromkeys([*space.domains, *["lr"] * bool(space.lr_by_optimizer)])
        ):
            if name in filter_applicable_params(params | {name: None}):
                domain = space.get_domain(name, params)
                if name == "optimizer" and space.muon_excluded_models:
                    # Optuna requires the same choices in every trial.
                    domain = ParamDomain(choices=tuple(c for c in domain.choices if c != "muon"))
                params[name] = _suggest_value(trial, name, domain)
        return params

    def close(self) -> None:
        """Stop the training processes. Garbage collection and interpreter exit also do."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _suggest_value(trial: Trial, name: str, domain: ParamDomain) -> ParamValue:
    if domain.is_fixed:
        return domain.choices[0]
    if domain.choices:
        return trial.suggest_categorical(name, domain.choices)
    log = is_log_scale(name, domain)
    if isinstance(domain.low, int):
        return trial.suggest_int(
            name, domain.low, int(domain.high), step=int(domain.step or 1), log=log
        )
    return trial.suggest_float(name, domain.low, domain.high, step=domain.step, log=log)
