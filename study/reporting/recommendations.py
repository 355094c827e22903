"""Recommended next commands, derived from a study's results."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from quickstudy.data.options import DataOptions
from quickstudy.study.config.param_domain import ParamDomain
from quickstudy.study.config.search_space import get_bounds, is_log_scale, to_unit_interval
from quickstudy.study.config.settings import MAX_TRIALS, read_settings
from quickstudy.study.errors import InputError
from quickstudy.study.reporting.best_trial import BestTrial, get_best_trial, is_grid_study
from quickstudy.study.reporting.choice_coverage import get_categorical_params
from quickstudy.study.reporting.command_lines import (
    format_command,
    format_keywords,
    format_search_command,
)
from quickstudy.study.reporting.formatting import (
    format_count,
    format_param_name,
    format_score,
    format_target,
    is_accuracy,
)
from quickstudy.study.reporting.trial_values import get_objective_quantity
from quickstudy.study.reporting.validity import has_learned, is_at_chance
from quickstudy.study.schema.study import StudySnapshot

DEFAULT_BACKBONE = "resnet18.a1_in1k"
_MIN_PHOTO_SIDE = 32  # in pixels; larger photos are reduced to this by default
_EDGE_FRACTION = 0.08  # of a range, at each end
_MIN_TRIAL_COUNT = 8  # before which an edge or a late improvement says nothing
_MIN_STEP_COUNT, _MIN_EPOCHS = 4, 0.03  # a target reached sooner cannot rank trials


@dataclass(frozen=True)
class Recommendation:
    text: str
    command: str | None  # None if the data came from Python; `text` then names the keywords


def get_recommendations(snapshot: StudySnapshot) -> list[Recommendation]:
    """Return the recommendations that apply to the study, most important first."""
    if is_grid_study(snapshot.spec):
        return []
    recommendations = list(_check_unfinished(snapshot))
    if best := get_best_trial(snapshot):
        if best.role != "closest trial":
            checks = _AT_CHANCE_CHECKS if is_at_chance(snapshot) else _SUCCESS_CHECKS
        elif 2 * best.result.diverged_count >= best.result.seeds:
            checks = [_check_divergence]
        else:
            checks = _MISS_CHECKS if has_learned(snapshot, best.result) else _AT_CHANCE_CHECKS
        recommendations += [*check(snapshot, best) for check in checks]
    return recommendations


def _recommend_resume(snapshot: StudySnapshot, text: str, **changes: Any) -> Recommendation:
    if not snapshot.spec.in_memory:
        return Recommendation(text, format_search_command(snapshot, **changes))
    keywords = format_keywords(changes, is_partial=True)
    return Recommendation(f"{text} Call search again{keywords and f' with {keywords}'}.", None)


def _recommend_new_study(
    snapshot: StudySnapshot, text: str, suffix: str, **changes: Any
) -> Recommendation:
    """A changed spec cannot resume the study, so the command gets a new name."""
    return _recommend_resume(snapshot, text, **changes, name=f"{snapshot.name[:150]}-{suffix[:49]}")


def _recommend_more_epochs(snapshot: StudySnapshot, text: str) -> Iterator[Recommendation]:
    epochs = 3 * snapshot.spec.evaluation.max_epochs
    if _is_valid_setting("max_epochs", epochs):
        text += " Raise the epoch budget."
        yield _recommend_new_study(snapshot, text, f"{epochs}-epochs", max_epochs=epochs)


def _recommend_auto_target(snapshot: StudySnapshot, text: str) -> Iterator[Recommendation]:
    """If the target was derived already, the alternative is a search without one."""
    if snapshot.spec.settings.target != "auto":
        text += " Let a pilot search derive a target that good trials reach."
        yield _recommend_new_study(snapshot, text, "target-auto", target="auto")
    else:
        text += " Search for the best score instead."
        yield _recommend_new_study(snapshot, text, "score", target=None, objective="score")


def _get_more_trials(snapshot: StudySnapshot) -> dict[str, Any]:
    count = len(snapshot.trials)
    return {"trials": min(count + max(count, _MIN_TRIAL_COUNT), MAX_TRIALS), "timeout": None}


def _is_valid_setting(name: str, value: Any) -> bool:
    try:
        read_settings(**{name: value})
    except InputError:
        return False
    return True


def _check_unfinished(snapshot: StudySnapshot) -> Iterator[Recommendation]:
    if snapshot.results and not any(result.runs for result in snapshot.results.values()):
        text = "Every trial failed. Fix the cause, then add trials."
        yield _recommend_resume(snapshot, text, **_get_more_trials(snapshot))
    elif not snapshot.confirmed:
        text = "The search has not ended. If it is no longer running, its command resumes it."
        yield _recommend_resume(snapshot, text)


def _check_divergence(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Recommendation]:
    for name, lr in best.result.params.items():
        if name.rpartition(".")[2] in ("lr", "learning_rate") and isinstance(lr, int | float):
            text = "Even the closest trial diverged. Try lower learning rates."
            lower = {name: f"{lr / 1e4:.3g}:{lr / 10:.3g}"}
            yield _recommend_new_study(snapshot, text, "lower-lr", **lower)


def _check_chance_level(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Recommendation]:
    """A lower target or more trials would only fit the noise of the validation split."""
    if has_learned(snapshot, best.result):
        yield from _recommend_auto_target(snapshot, "The target is too close to chance level.")
        return
    text = (
        "No trial is reliably better than predicting the majority class. Check that the labels "
        "and inputs were read as intended, and that there are enough samples."
    )
    values = snapshot.spec.settings.get_explicit_values()
    values = {name: value for name, value in values.items() if name in DataOptions.model_fields}
    yield Recommendation(text, None if snapshot.spec.in_memory else format_command("data", values))


def _check_missed_target(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Recommendation]:
    spec, score = snapshot.spec, format_score(best.result.score, snapshot.spec)
    text = f"{format_target(spec)} was out of reach: the closest trial averaged {score}."
    if spec.evaluation.target is not None:
        yield from _recommend_auto_target(snapshot, text)


def _check_backbone(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Recommendation]:
    spec, values = snapshot.spec, snapshot.spec.settings.get_explicit_values()
    channels, *sides = spec.data.shape or [0]
    is_photo = channels == 3 and max(sides, default=0) >= _MIN_PHOTO_SIDE
    if is_photo and best.role == "closest trial" and spec.space.lr_by_optimizer:
        text = "On photos, a frozen pretrained backbone usually scores far higher than a small CNN."
        removed = dict.fromkeys(values.keys() & {"model", "image_shape", "augment"})
        yield _recommend_new_study(snapshot, text, "backbone", **removed, backbone=DEFAULT_BACKBONE)


def _check_still_learning(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Recommendation]:
    """Compare the last third of a curve that ran to the budget with the third before it."""
    evaluation, curve = snapshot.spec.evaluation, best.result.curve
    if best.result.reached or best.result.diverged_count or not curve:
        return
    end, sign = curve[-1][0], 1 if evaluation.mode == "max" else -1
    before = [score for epoch, _, score in curve if end / 3 <= epoch <= 2 * end / 3]
    after = [score for epoch, _, score in curve if epoch > 2 * end / 3]
    if before and sign * (fmean(after) - fmean(before)) > 0.015 * abs(fmean(before)):
        yield from _recommend_more_epochs(
            snapshot, f"Trial {best.trial} was still improving at its last epoch."
        )


def _check_missed_seeds(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Recommendation]:
    count = sum(run.outcome == "out_of_epochs" for run in best.result.runs)
    if best.result.reached and count >= 0.1 * best.result.seeds:
        seeds = format_count(best.result.seeds, "seed")
        text = f"{count} of the best trial's {seeds} ran out of epochs, so its mean is a bound."
        yield from _recommend_more_epochs(snapshot, text)


def _check_range_edges(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Recommendation]:
    space, params = snapshot.spec.space, best.result.params
    if len(snapshot.results) < _MIN_TRIAL_COUNT or best.result.diverged_count:
        return
    for name in space.searched_names:
        if name not in params or name in get_categorical_params(snapshot.spec):
            continue
        domain, position = space.get_domain(name, params), to_unit_interval(name, params, space)
        if _EDGE_FRACTION < position < 1 - _EDGE_FRACTION or len(domain.choices) in (1, 2):
            continue
        is_upper = position > 0.5
        if (bound := _extend_bound(snapshot, name, domain, is_upper)) is None:
            continue
        text = (
            f"The best {format_param_name(name)}, {params[name]}, is near the "
            f"{'upper' if is_upper else 'lower'} edge of the search space "
            f"({get_bounds(domain)[is_upper]:g}), so a better value may lie beyond."
        )
        wider = f"{domain.low}:{bound}" if is_upper else f"{bound}:{domain.high}"
        suffix = f"wider-{name.replace('_', '-')}"
        if domain.choices:
            yield _recommend_new_study(snapshot, text, suffix, **{name: f"{domain},{bound}"})
        elif name == "lr" and any(other != domain for other in space.lr_by_optimizer.values()):
            # A single --lr would replace the separate range of every optimizer.
            optimizer = params["optimizer"]
            yield _recommend_new_study(snapshot, text, suffix, optimizer=optimizer, lr=wider)
        else:
            yield _recommend_resume(snapshot, text, **{name: wider}, **_get_more_trials(snapshot))


def _extend_bound(
    snapshot: StudySnapshot, name: str, domain: ParamDomain, is_upper: bool
) -> float | None:
    """Return a valid value beyond one end of `domain`, or None if there is none."""
    low, high = get_bounds(domain)
    edge, is_integer = high if is_upper else low, isinstance(low, int) and isinstance(high, int)
    if domain.step:
        return None
    if is_log_scale(name, domain):
        limit = edge * (2 if is_integer else 10) ** (1 if is_upper else -1)
    elif "." in name:
        return None  # the valid range of a user's argument is unknown
    else:
        limit = min(2 * high - low, max(high, 1)) if is_upper else max(2 * low - high, 0)
    if name == "batch_size":
        limit = min(limit, max(snapshot.spec.data.epoch_size, high))
    elif "." in name and not is_integer and high <= 1:
        limit = min(limit, 1)  # it may be a probability
    for candidate in (limit, (edge + limit) / 2):
        bound = max(int(candidate), 1) if is_integer else float(f"{candidate:.3g}")
        if not low <= bound <= high and ("." in name or _is_valid_setting(name, bound)):
            return bound
    return None


def _check_easy_target(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Recommendation]:
    spec, result, target = snapshot.spec, best.result, snapshot.spec.evaluation.target
    if target is None or result.reached < result.seeds:
        return
    batch_size, steps = result.params.get("batch_size"), math.inf
    if isinstance(batch_size, int) and spec.data.epoch_size:
        steps = result.epochs * math.ceil(spec.data.epoch_size / batch_size)
    if steps > _MIN_STEP_COUNT and result.epochs > _MIN_EPOCHS:
        return
    text = f"The target is too easy to rank trials: {result.epochs:.2g} epochs reach it."
    if not (is_accuracy(spec) and target <= 1):
        yield from _recommend_auto_target(snapshot, text)
        return
    model = snapshot.outcome and snapshot.outcome.model
    harder = min((1 + target) / 2, model.validation_accuracy if model else 1)
    scale = 1000 if harder >= 0.99 else 100
    if (harder := math.floor(harder * scale + 1e-9) / scale) > target:
        suffix = f"target-{100 * harder:g}"
        yield _recommend_new_study(snapshot, f"{text} Raise it.", suffix, target=harder)


def _check_validation_size(snapshot: StudySnapshot, _: BestTrial) -> Iterator[Recommendation]:
    spec, values = snapshot.spec, snapshot.spec.settings.get_explicit_values()
    if not spec.data.small_validation:
        return
    text = (
        f"The validation split has only {format_count(spec.data.splits['validation'], 'sample')}, "
        "so the result may depend on the split."
    )
    if "samples" in values:
        yield _recommend_new_study(snapshot, f"{text} Draw more images.", "larger", samples=None)
    elif values.keys() & {"validation_data", "order_by"}:  # --seed does not change these splits
        yield Recommendation(f"{text} Add data if you can.", None)
    else:
        seed = (spec.evaluation.seed + 1) % 2**32
        text += " Add data if you can, or check it on another split."
        yield _recommend_new_study(snapshot, text, f"seed-{seed}", seed=seed)


def _check_seed_count(snapshot: StudySnapshot, _: BestTrial) -> Iterator[Recommendation]:
    if (seeds := snapshot.spec.evaluation.seeds) < 3:
        text = f"With {format_count(seeds, 'seed')} per trial, the ranking is noisy. Use more."
        yield _recommend_new_study(snapshot, text, "10-seeds", seeds=10)


def _check_still_improving(snapshot: StudySnapshot, _: BestTrial) -> Iterator[Recommendation]:
    results, space, ranking = snapshot.results, snapshot.spec.space, snapshot.ranking
    if len(results) < _MIN_TRIAL_COUNT or not snapshot.confirmed:
        return
    domains = [*space.domains.values(), *list(space.lr_by_optimizer.values())[:1]]
    if 0 < math.prod(len(domain.choices) for domain in domains) <= len(results):
        return  # every configuration has been tried
    late = set(list(results)[-(len(results) // 4) :])
    if ranking[0] not in late:
        return
    get_cost = snapshot.spec.evaluation.get_cost
    quantity = get_objective_quantity(snapshot.spec)
    # An estimate's cost is interpolated, so it is compared at its validation point instead.
    earlier = [
        quantity.get_value(each) if quantity.is_cost and each.is_estimate else get_cost(each)
        for number, each in results.items()
        if each.runs and number not in late and quantity.get_kind(each) != "diverged"
    ]
    if earlier and get_cost(results[ranking[0]]) < min(earlier) - 0.1 * abs(min(earlier)):
        text = (
            f"The search was still improving: its last {len(late)} trials beat the earlier ones "
            "by over 10%. Add trials."
        )
        yield _recommend_resume(snapshot, text, **_get_more_trials(snapshot))


_AT_CHANCE_CHECKS = [_check_chance_level, _check_backbone]
_MISS_CHECKS = [
    _check_missed_target,
    _check_backbone,
    _check_still_learning,
    _check_range_edges,
    _check_still_improving,
]
_SUCCESS_CHECKS = [
    _check_missed_seeds,
    _check_still_learning,
    _check_easy_target,
    _check_range_edges,
    _check_still_improving,
    _check_seed_count,
    _check_validation_size,
]
