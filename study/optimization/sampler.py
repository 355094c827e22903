"""Suggest the params of the next trial from the results so far.

Optuna's samplers model a parameter jointly with the others only if it has one range. So they work
on an in-memory copy of the study, in which `lr` is a position within its optimizer's range.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import product
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial
from threadpoolctl import threadpool_limits

from quickstudy.study.config.param_domain import ParamDomain, Params, ParamValue, is_number
from quickstudy.study.config.search_space import SearchSpace, from_unit_interval, to_unit_interval
from quickstudy.study.optimization.study_builder import (
    filter_applicable_params,
    get_initial_params,
    sort_params,
)
from quickstudy.study.schema.study import StudySpec, TrialRecord
from quickstudy.study.storage.study_storage import silence_optuna

# Each network starts with the standard optimizer, then with the one that is most often fastest.
INITIAL_OPTIMIZERS = ("adam", "muon")
# Muon's default learning rate suits runs of tens of steps, and stalls in runs of hundreds.
LONG_RUN_MUON_LR = 0.005
# Each other optimizer starts at the first position of its range. A sole one sweeps all of them.
INITIAL_LR_POSITIONS = (0.55, 0.75, 0.35, 0.9)
STARTUP_TRIAL_COUNT = 6  # finished trials before the sampler's model is used
# With a few dozen trials, TPE's kernels span a third of each range, and it favours choices with
# few trials, however bad. So most suggestions are confined to a trust region around the top trials.
GLOBAL_PERIOD = 3  # every so many suggestions draw from the whole space
TOP_TRIAL_COUNT = 4
TOP_COST_FACTOR = 1.6  # of a top trial over the best
TRUST_MARGIN = 0.15  # of each range, on both sides of the top trials
_HISTORY_SIZE = 100  # of the best trials, and of the latest: a suggestion's cost stays flat

SAMPLERS: dict[str, Callable[[int], BaseSampler]] = {
    "tpe": lambda seed: TPESampler(seed=seed, n_startup_trials=STARTUP_TRIAL_COUNT),
    "gp": lambda seed: GPSampler(seed=seed, n_startup_trials=STARTUP_TRIAL_COUNT),
    "random": RandomSampler,
}


def suggest_params(
    spec: StudySpec, trials: Sequence[TrialRecord], sampler: str | BaseSampler
) -> Params | None:
    """Return params that no trial has, or None if none are left.

    With a sampler's name, the suggestion is a function of `spec` and `trials` alone.
    """
    space, tried = spec.space, {frozenset(trial.params.items()) for trial in trials}

    def is_new(params: Params) -> bool:
        return frozenset(params.items()) not in tried and not _is_excluded(params, space)

    if initial := next(filter(is_new, _generate_initial_params(spec)), None):
        return initial
    costs = _get_costs(spec, trials)
    is_local = sampler in ("tpe", "gp") and len(trials) % GLOBAL_PERIOD != GLOBAL_PERIOD - 1
    top = _select_top_params(spec, trials, costs) if is_local else []
    distributions = {name: _get_distribution(name, space, top) for name in space.searched_names}
    seed = int(np.random.SeedSequence([spec.evaluation.seed, len(trials)]).generate_state(1)[0])
    # The GP's matrices are small, and its threads would compete with training for the cores.
    threads = threadpool_limits(1) if sampler == "gp" else nullcontext()
    with warnings.catch_warnings(action="ignore"), silence_optuna(), threads:
        study = optuna.create_study(
            sampler=SAMPLERS[sampler](seed) if isinstance(sampler, str) else sampler
        )
        study.add_trials(_build_sampler_trials(spec, trials, costs, distributions))
        for attempt in range(50):
            if is_new(params := _to_params(study.ask(distributions).params, space)):
                return params
            if attempt == 2:
                study = optuna.create_study(sampler=RandomSampler(seed))
                distributions = {name: _get_distribution(name, space, []) for name in distributions}
    return next(filter(is_new, _generate_grid(space, params)), None)


def _generate_initial_params(spec: StudySpec) -> Iterator[Params]:
    """Yield every network with the initial optimizers, then the first with each other one."""
    space, models = spec.space, spec.space.domains["model"].choices
    for model, optimizer in product(models, INITIAL_OPTIMIZERS):
        yield get_initial_params(spec, model, optimizer)
    if "muon" in space.lr_by_optimizer:
        params = get_initial_params(spec, models[0], "muon")
        yield params | {"lr": space.get_domain("lr", params).get_nearest(LONG_RUN_MUON_LR)}
    for model in models[1:] if space.lr_by_optimizer else ():
        # A shallower network may need a far higher learning rate than the defaults.
        params = get_initial_params(spec, model, "nesterov")
        domain = space.get_domain("lr", params)
        yield params | {"lr": from_unit_interval("lr", domain, INITIAL_LR_POSITIONS[1])}
    is_sweep = len(space.lr_by_optimizer) == 1
    positions = INITIAL_LR_POSITIONS if is_sweep else INITIAL_LR_POSITIONS[:1]
    for position, (optimizer, domain) in product(positions, space.lr_by_optimizer.items()):
        if is_sweep or optimizer not in INITIAL_OPTIMIZERS:
            lr = from_unit_interval("lr", domain, position)
            yield get_initial_params(spec, models[0], optimizer) | {"lr": lr}


def _generate_grid(space: SearchSpace, fallback: Params) -> Iterator[Params]:
    """Yield every combination of choices. A range keeps its value in `fallback`."""
    options = {
        name: domain.choices or (fallback.get(name),) for name, domain in space.domains.items()
    }
    for values in product(*options.values()):
        params = dict(zip(options, values, strict=True))
        lr_choices = space.get_domain("lr", params).choices if space.lr_by_optimizer else ()
        for lr in lr_choices or (fallback.get("lr"),):
            lr_params = {"lr": lr} if space.lr_by_optimizer else {}
            yield sort_params(filter_applicable_params(params | lr_params))


def _is_excluded(params: Params, space: SearchSpace) -> bool:
    return params.get("optimizer") == "muon" and params["model"] in space.muon_excluded_models


def _get_costs(spec: StudySpec, trials: Sequence[TrialRecord]) -> dict[int, float]:
    """Return each trial's cost, as a logarithm unless it is a score. Failed trials are worst."""
    evaluation = spec.evaluation
    results = {trial.number: trial.latest_result for trial in trials if trial.latest_result}
    costs = {n: evaluation.get_cost(result) for n, result in results.items() if result.runs}
    if evaluation.target is not None:
        costs = {number: math.log(max(cost, 1e-9)) for number, cost in costs.items()}
    worst = max(costs.values(), default=0.0) + 1
    return {number: costs.get(number, worst) for number in results}


def _select_top_params(
    spec: StudySpec, trials: Sequence[TrialRecord], costs: dict[int, float]
) -> list[Params]:
    """Return the params that span the trust region; none while the initial trials are running."""
    if len(costs) < STARTUP_TRIAL_COUNT:
        return []
    numbers = sorted(costs, key=costs.__getitem__)[:TOP_TRIAL_COUNT]
    if spec.evaluation.target is not None:
        limit = costs[numbers[0]] + math.log(TOP_COST_FACTOR)
        numbers = [number for number in numbers if costs[number] <= limit]
    return [trial.params for trial in trials if trial.number in numbers]


def _build_sampler_trials(
    spec: StudySpec,
    trials: Sequence[TrialRecord],
    costs: dict[int, float],
    distributions: dict[str, BaseDistribution],
) -> Iterator[FrozenTrial]:
    best = set(sorted(costs, key=costs.__getitem__)[:_HISTORY_SIZE])
    for index, trial in enumerate(trials):
        if not trial.params or (trial.number not in best and index < len(trials) - _HISTORY_SIZE):
            continue
        params = {name: _to_sampler_value(name, trial.params, spec.space) for name in distributions}
        if all(_contains(distributions[name], value) for name, value in params.items()):
            yield create_trial(
                state=TrialState.COMPLETE if trial.number in costs else TrialState.RUNNING,
                value=costs.get(trial.number),
                params=params,
                distributions=distributions,
            )


def _get_any_domain(name: str, space: SearchSpace) -> ParamDomain:
    """`lr` has the same choices for all optimizers, or a range for each."""
    return next(iter(space.lr_by_optimizer.values())) if name == "lr" else space.domains[name]


def _get_distribution(name: str, space: SearchSpace, top: list[Params]) -> BaseDistribution:
    """Return the trust region of `name` around the params `top`; without any, its whole domain."""
    values = [_to_sampler_value(name, params, space) for params in top if name in params]
    if choices := _get_any_domain(name, space).choices:
        is_confined = values and name in ("model", "optimizer", "ema")
        return CategoricalDistribution([c for c in choices if c in values or not is_confined])
    positions = list(filter(is_number, values)) or [0, 1]
    low, high = min(positions) - TRUST_MARGIN, max(positions) + TRUST_MARGIN
    return FloatDistribution(max(low, 0), min(high, 1))


def _contains(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, FloatDistribution):
        return bool(distribution.low <= value <= distribution.high)
    return isinstance(distribution, CategoricalDistribution) and value in distribution.choices


def _to_sampler_value(name: str, params: Params, space: SearchSpace) -> ParamValue:
    """A hyperparameter that does not apply to the trial gets a neutral value."""
    domain = _get_any_domain(name, space)
    if domain.choices:
        return domain.get_nearest(params.get(name, domain.choices[0]))
    return to_unit_interval(name, params, space) if name in params else 0.5


def _to_params(sampled: dict[str, ParamValue], space: SearchSpace) -> Params:
    params: Params = {}
    for name in [*space.domains, *(["lr"] if space.lr_by_optimizer else [])]:
        domain = space.get_domain(name, params)
        if domain.choices:
            params[name] = sampled.get(name, domain.choices[0])
        else:
            params[name] = from_unit_interval(name, domain, float(sampled[name]))  # type: ignore[arg-type]
        if _is_excluded(params, space):
            params["optimizer"] = "adam"
    return sort_params(filter_applicable_params(params))
