"""Hyperparameter importances and effects, from an additive model of the trials' objectives.

Most trials are pruned at about the same epoch, so each enters with its imputed cost, which grows
with its distance from the target. That misjudges a choice, such as a network, that starts well and
then stalls. So a choice that was always stopped short is adjusted for, but gets no importance.
"""

import numpy as np

from quickstudy.study.config.param_domain import Params
from quickstudy.study.config.search_space import get_extra_shares, to_unit_interval
from quickstudy.study.reporting.additive_model import Feature, MainEffect, fit_main_effects
from quickstudy.study.reporting.choice_coverage import (
    get_categorical_params,
    get_comparable_choices,
)
from quickstudy.study.reporting.trial_values import get_main_quantity
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot, StudySpec

MIN_TRIAL_COUNT = 10
_MAX_COST_RATIO = 10  # to the best trial: one diverged trial must not outweigh all the others
_MIN_EXPLAINED_VARIANCE = 0.05  # below this fraction, importances would only rank noise


def compute_importances(snapshot: StudySnapshot) -> dict[str, float]:
    """Return fractions that add up to 1, largest first; empty if the trials cannot tell."""
    effects = fit_effects(snapshot)
    variances = {name: effect.get_variance() for name, effect in effects.items()}
    for name in effects.keys() & get_categorical_params(snapshot.spec):
        choices = snapshot.spec.space.domains[name].choices
        indices = [choices.index(choice) for choice in get_comparable_choices(snapshot, name)]
        is_measured = np.isin(effects[name].levels, indices)
        if is_measured.sum() < 2:
            del variances[name]
        else:
            variances[name] = effects[name].get_variance(is_measured)
    total = sum(variances.values())
    if len(variances) < 2 or total < _MIN_EXPLAINED_VARIANCE * _get_costs(snapshot).var():
        return {}
    return {
        name: variances[name] / total for name in sorted(variances, key=lambda n: -variances[n])
    }


def fit_effects(snapshot: StudySnapshot, *, by_source: bool = False) -> dict[str, MainEffect]:
    """Return the effect on the cost of each hyperparameter that varies between the trials.

    With `by_source`, `extra.N` is that source's fraction of an epoch, and replaces `mix`.
    """
    results = _get_trained_results(snapshot)
    if len(results) < MIN_TRIAL_COUNT:
        return {}
    spec, costs = snapshot.spec, _get_costs(snapshot)
    features = {name: _build_feature(name, results, spec) for name in spec.space.searched_names}
    if by_source:
        features.pop("mix", None)
        fractions = np.array([get_source_fractions(result.params, spec) for result in results])
        for number, column in enumerate(fractions.T, 1):
            features[f"extra.{number}"] = Feature(column, is_categorical=False)
    features = {
        name: feature
        for name, feature in features.items()
        if len(np.unique(feature.values[~np.isnan(feature.values)])) > 1
    }
    return fit_main_effects(features, costs) if features and np.ptp(costs) > 0 else {}


def get_source_fractions(params: Params, spec: StudySpec) -> list[float]:
    """Return the fraction of an epoch that each `--extra` source provides."""
    count = len(spec.settings.extra)  # a single source, or a mix of 0, has no weights
    shares = get_extra_shares(params) or [1 / count] * count
    return [float(params.get("mix") or 0) * share for share in shares]


def _get_trained_results(snapshot: StudySnapshot) -> list[TrialResult]:
    return [result for result in snapshot.results.values() if result.runs]


def _get_costs(snapshot: StudySnapshot) -> np.ndarray:
    """Return the log of the imputed epochs or seconds, or the signed score. Lower is better."""
    quantity, results = get_main_quantity(snapshot), _get_trained_results(snapshot)
    if quantity.is_cost:
        costs = np.log([max(snapshot.spec.evaluation.get_cost(each), 1e-9) for each in results])
        return np.minimum(costs, costs.min() + np.log(_MAX_COST_RATIO))
    costs = np.array([result.score for result in results]) * (-1 if quantity.is_maximized else 1)
    is_valid = np.isfinite(costs) & [quantity.get_kind(each) != "diverged" for each in results]
    worst = np.quantile(costs[is_valid], 0.9, method="lower") if is_valid.any() else 0.0
    return np.where(is_valid, np.minimum(costs, worst), worst)


def _build_feature(name: str, results: list[TrialResult], spec: StudySpec) -> Feature:
    is_categorical = name in get_categorical_params(spec)
    values = np.full(len(results), np.nan)
    for row, result in enumerate(results):
        if name not in result.params:
            continue
        if not is_categorical:
            values[row] = to_unit_interval(name, result.params, spec.space)
        elif result.params[name] in (choices := spec.space.domains[name].choices):
            values[row] = choices.index(result.params[name])
    return Feature(values, is_categorical)
