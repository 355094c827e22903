"""Text formatting of numbers, metrics and hyperparameters."""

import math
import re

from quickstudy.data.text_format import format_count as format_count
from quickstudy.study.config.param_domain import Params, ParamValue
from quickstudy.study.config.settings import is_accuracy_name
from quickstudy.study.intervals import Interval
from quickstudy.study.schema.study import StudySpec

_PARAM_TITLES = {"model": "network", "lr": "learning rate", "mix": "data mix"}
_METRIC_TITLES = {"balanced": "balanced accuracy", "f1": "F1", "auroc": "AUROC"}


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` with at least `digits` significant digits and no exponent."""
    if not math.isfinite(value):
        return str(value)
    rounded = float(f"{value:.{digits}g}")
    decimals = max(digits - 1 - math.floor(math.log10(abs(rounded))), 0) if rounded else 0
    return f"{value:,.{decimals}f}"


def format_percent(fraction: float) -> str:
    return f"{fraction:.1%}"


def format_interval(interval: Interval) -> str:
    return " to ".join(map(format_number, interval))


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def format_list(names: list[str]) -> str:
    """Join `names` as prose: "a, b and c"."""
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def truncate_middle(text: str, max_length: int) -> str:
    """Shorten `text` in the middle, since names often differ at their ends."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"


def format_param_name(name: str) -> str:
    """Return a hyperparameter's title. A dotted name is the user's own and stays as it is."""
    return name if "." in name else _PARAM_TITLES.get(name, name.replace("_", " "))


def format_param_value(value: ParamValue) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def format_params(params: Params) -> str:
    prefixes = {name: f"{name if '.' in name else name.replace('_', ' ')} " for name in params}
    prefixes |= {"model": "", "optimizer": ""}
    return ", ".join(prefixes[name] + format_param_value(value) for name, value in params.items())


def format_searched_params(params: Params, spec: StudySpec) -> str:
    """Format the network, optimizer, learning rate, mix, and whatever else the study varied."""
    shown = {"optimizer", "lr", "mix", *spec.space.searched_names}
    if "optimizer" in params or not shown & params.keys():  # a module's long name says little
        shown.add("model")
    return format_params({name: value for name, value in params.items() if name in shown})


def format_metric(spec: StudySpec) -> str:
    return _METRIC_TITLES.get(spec.evaluation.metric, spec.evaluation.metric)


def format_bare_metric(spec: StudySpec) -> str:
    """Format the metric without a logged name's split: "rmse" for "val_rmse"."""
    return re.sub(r"^val(id|idation)?[_/]|[_/]val$", "", format_metric(spec))


def is_accuracy(spec: StudySpec) -> bool:
    """Return whether the metric is an accuracy: a built-in one, or a logged one by its name."""
    metric = spec.evaluation.metric.lower()
    return spec.evaluation.mode == "max" and (metric == "balanced" or is_accuracy_name(metric))


def format_score(score: float, spec: StudySpec) -> str:
    """Format a value of the study's metric; an accuracy within [0, 1] as a percentage."""
    if is_accuracy(spec) and 0 <= score <= 1:
        return format_percent(score)
    return format_number(score, 4)


def format_target(spec: StudySpec) -> str:
    """Format the target with its metric: "90% accuracy", or "val_rmse ≤ 0.5"."""
    target, metric = spec.evaluation.target, format_metric(spec)
    if target is None:
        return f"an automatic {metric} target"
    if is_accuracy(spec) and target <= 1:
        return f"{100 * target:g}% {metric}"
    return f"{metric} {'≥' if spec.evaluation.mode == 'max' else '≤'} {target:g}"


def format_goal(spec: StudySpec) -> str:
    """Format what the study optimizes, such as "fewest epochs to 90% accuracy"."""
    if spec.evaluation.objective == "score":
        return f"{'highest' if spec.evaluation.mode == 'max' else 'lowest'} {format_metric(spec)}"
    return f"fewest {spec.evaluation.objective} to {format_target(spec)}"


def format_budget(spec: StudySpec) -> str:
    return f"within {format_count(spec.evaluation.max_epochs, 'epoch')}"
