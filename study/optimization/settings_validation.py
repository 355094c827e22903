"""Refuse settings that do not fit the data or the built-in networks, before anything is stored."""

from collections import defaultdict
from collections.abc import Collection
from itertools import product

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.dataset_summary import DatasetSummary
from quickstudy.models.constraints import is_applicable, validate_network_size
from quickstudy.models.devices import get_cpu_count, select_device
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.losses import LOSSES
from quickstudy.models.networks.layers import ACTIVATIONS
from quickstudy.models.networks.registry import get_network_spec
from quickstudy.models.optim.registry import OPTIMIZERS
from quickstudy.models.recipes import AUGMENTATIONS, SCHEDULES
from quickstudy.study.config.dotted_params import EXTRA_WEIGHT_PREFIX
from quickstudy.study.config.param_domain import ParamDomain, is_number
from quickstudy.study.config.search_space import get_bounds
from quickstudy.study.config.settings import BUILT_IN_METRICS, Settings, format_flag
from quickstudy.study.errors import InputError

_CHOICES_BY_NAME: dict[str, Collection[str]] = {
    "optimizer": OPTIMIZERS,
    "activation": ACTIVATIONS,
    "loss": LOSSES,
    "schedule": SCHEDULES,
    "augment": AUGMENTATIONS,
}
# For each conditional hyperparameter, what makes it apply.
_REQUIREMENTS = dict.fromkeys(
    ("width", "depth", "dropout", "activation"), "the mlp and the cnn"
) | {
    "label_smoothing": "--loss cross_entropy",
    "schedule_epochs": "--schedule cosine or linear",
}


def validate_built_in_metric(settings: Settings) -> None:
    """Validate --metric, --mode and --target for a network that logs no metrics of its own."""
    metric, target = settings.metric, settings.get_target()
    if metric not in BUILT_IN_METRICS:
        raise InputError(
            f"unknown --metric {metric!r}: choose from {', '.join(BUILT_IN_METRICS)}; "
            "other names require a LightningModule that logs them"
        )
    expected_mode = "min" if metric == "loss" else "max"
    if settings.get_mode() != expected_mode:
        raise InputError(f"--mode must be {expected_mode} for the metric {metric}")
    if is_number(target) and (target <= 0 or (target > 1 and metric != "loss")):
        constraint = "above 0" if metric == "loss" else "above 0 and at most 1, such as 0.9"
        raise InputError(f"--target {target:g}: for {metric}, it must be {constraint}")


def validate_target_above_baseline(
    settings: Settings, dataset: DatasetSplits, summary: DatasetSummary
) -> None:
    """Refuse a target that a constant prediction meets."""
    class_count = len(set(dataset.validation.y.tolist()))
    baseline = {
        "accuracy": summary.baseline,
        "balanced": 1 / class_count,
        "f1": 2 * summary.baseline / (1 + summary.baseline) / class_count,  # macro average
        "auroc": 0.5,
    }.get(settings.metric)
    if baseline and is_number(target := settings.get_target()) and target <= baseline + 1e-9:
        alternative = ", or use --metric balanced" if settings.metric == "accuracy" else ""
        raise InputError(
            f"predicting the majority class already scores {baseline:.1%}, which meets the "
            f"target of {target:.1%}: raise --target{alternative}"
        )


def validate_domains(settings: Settings, dataset: DatasetSplits) -> None:
    """Validate the hyperparameter domains that the user set."""
    domains = settings.get_domains()
    choices = defaultdict(tuple, {name: domain.choices for name, domain in domains.items()})
    for name, known in _CHOICES_BY_NAME.items():
        for choice in choices[name]:
            if choice not in known:
                raise InputError(f"unknown {name} {choice!r}: choose from {', '.join(known)}")
    has_images = len(dataset.shape) > 1
    for model in choices["model"]:
        if get_network_spec(str(model)).requires_images and not has_images:
            hint = (
                "--backbone gives features"
                if settings.backbone
                else "pass --image-shape if the rows are pixels"
            )
            raise InputError(f"{model} requires images; {hint}")
    if set(choices["augment"]) - {"none"} and not has_images:
        raise InputError("--augment requires images, not table rows or the features of --backbone")
    if settings.mix and choices["mix"] != (0,) and not dataset.mixable:
        raise InputError("--mix requires a second data source: pass --extra")
    _validate_applicability(domains)


def _validate_applicability(domains: dict[str, ParamDomain]) -> None:
    """Refuse a hyperparameter that would have no effect in any trial."""
    names: list[str] = [name for name in ("model", "loss", "schedule") if name in domains]
    combinations = [
        dict(zip(names, values, strict=True))
        for values in product(*(domains[name].choices for name in names))
    ]
    for name, requirement in _REQUIREMENTS.items():
        if name in domains and not any(is_applicable(name, params) for params in combinations):
            raise InputError(f"{format_flag(name)} applies only to {requirement}")


def validate_data_mix(settings: Settings) -> None:
    """Validate --train-fraction, and the weights of the --extra sources."""
    if settings.train_fraction and not settings.train_fraction.is_fixed:
        raise InputError(
            "--train-fraction changes the length of an epoch, so a search takes one value; "
            "to compare several, run `quickstudy compare --by train-fraction`"
        )
    for name, domain in settings.params.items():
        if not name.startswith(EXTRA_WEIGHT_PREFIX):
            continue
        if name not in settings.get_extra_weight_names():
            raise InputError(f"{format_flag(name)} must number one of several --extra sources")
        if not domain.is_numeric or get_bounds(domain)[0] < 0:
            raise InputError(f"{format_flag(name)} {domain}: a weight must be at least 0")


def get_largest_hyperparameters(model: str, settings: Settings) -> Hyperparameters:
    width, depth = (
        int(get_bounds(domain)[1]) if domain else None
        for domain in (settings.width, settings.depth)
    )
    return Hyperparameters(model=model, width=width, depth=depth)


def validate_network_sizes(settings: Settings, dataset: DatasetSplits, models: list[str]) -> None:
    device = select_device(settings.accelerator)
    process_count = min(get_cpu_count(), settings.seeds * settings.workers)
    for model in models:
        largest = get_largest_hyperparameters(model, settings)
        validate_network_size(largest, dataset.shape, len(dataset.classes), device, process_count)
