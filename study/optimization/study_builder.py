"""Build a study spec, with its evaluation config and search space, from settings and data."""

import math
import platform
from dataclasses import asdict
from importlib.metadata import version

import torch

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.dataset_summary import DatasetSummary
from quickstudy.data.inspection.summary import describe_dataset
from quickstudy.models.constraints import is_applicable
from quickstudy.models.hyperparameters import Hyperparameters
from quickstudy.models.networks.registry import NETWORKS
from quickstudy.models.optim.muon import count_step_flops
from quickstudy.models.optim.registry import OPTIMIZERS
from quickstudy.study.config.dotted_params import EXTRA_WEIGHT_PREFIX
from quickstudy.study.config.param_domain import ParamDomain, Params, ParamValue, is_number
from quickstudy.study.config.search_space import SearchSpace, from_unit_interval
from quickstudy.study.config.settings import SEARCHABLE, Settings
from quickstudy.study.optimization.settings_validation import (
    get_largest_hyperparameters,
    validate_built_in_metric,
    validate_data_mix,
    validate_domains,
    validate_network_sizes,
    validate_target_above_baseline,
)
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.study import StudySpec

_INITIAL_VALUES = asdict(Hyperparameters()) | {"weight_decay": 0.0, "momentum": 0.9, "ema": True}
_FRACTION = ParamDomain(low=0.0, high=1.0)
_MAX_DEFAULT_MUON_FLOPS = 1e9  # per step
_BUDGET_STEPS = 1980  # 30 epochs of the shapes
_LIBRARIES = ("quickstudy", "torch", "lightning", "optuna", "mlflow-skinny", "numpy")


def build_study_spec(
    settings: Settings, dataset: DatasetSplits, in_memory: bool = False
) -> StudySpec:
    """Build the spec of a study on the stacked engine."""
    space, summary = build_search_space(settings, dataset), describe_dataset(dataset)
    validate_built_in_metric(settings)
    validate_target_above_baseline(settings, dataset, summary)
    return assemble_study_spec(
        settings,
        space=space,
        summary=summary,
        fingerprint=dataset.fingerprint,
        default_max_epochs=get_default_max_epochs(dataset),
        in_memory=in_memory,
    )


def assemble_study_spec(
    settings: Settings,
    *,
    space: SearchSpace,
    summary: DatasetSummary,
    fingerprint: str,
    default_max_epochs: int,
    in_memory: bool,
) -> StudySpec:
    target = settings.get_target()
    evaluation = EvaluationConfig(
        **settings.model_dump(include={"metric", "objective", "seeds", "seed", "precision"}),
        target=None if target == "auto" else target,
        mode=settings.get_mode(),
        max_epochs=settings.max_epochs or default_max_epochs,
    )
    validate_data_mix(settings)
    defaults = dict.fromkeys(settings.get_extra_weight_names(), _FRACTION)
    if settings.schedule and settings.schedule.choices != ("constant",):
        # Stored with each trial, because the saved model trains with another budget.
        defaults["schedule_epochs"] = ParamDomain(choices=(float(evaluation.max_epochs),))
    domains = space.domains | {
        name: defaults[name] for name in defaults if name not in space.domains
    }
    return StudySpec(
        evaluation=evaluation,
        space=space.model_copy(update={"domains": domains}),
        fingerprint=fingerprint,
        settings=Settings(**settings.get_explicit_values()),
        data=summary,
        in_memory=in_memory,
        versions=get_library_versions(),
    )


def get_default_max_epochs(dataset: DatasetSplits) -> int:
    return min(max(round(_BUDGET_STEPS / math.ceil(dataset.epoch_size / 64)), 3), 100)


def get_library_versions() -> dict[str, str]:
    versions = {name.removesuffix("-skinny"): version(name) for name in _LIBRARIES}
    return versions | {"python": platform.python_version()}


def build_search_space(settings: Settings, dataset: DatasetSplits) -> SearchSpace:
    """Return the default space of the stacked engine, with the user's domains on top."""
    validate_domains(settings, dataset)
    explicit = settings.get_domains()
    if not dataset.mixable:
        explicit.pop("mix", None)  # it is 0
    domains = {
        "model": ParamDomain(
            choices=("cnn", "mlp") if len(dataset.shape) > 1 else ("mlp", "perceptron")
        ),
        "optimizer": ParamDomain(choices=tuple(OPTIMIZERS)),
        **({"mix": _FRACTION} if dataset.mixable else {}),
        "batch_size": ParamDomain(choices=(_INITIAL_VALUES["batch_size"],)),
    } | explicit
    models = [str(model) for model in domains["model"].choices]
    validate_network_sizes(settings, dataset, models)
    is_lr_grid = settings.lr and settings.lr.choices  # a grid runs as it is given
    if not is_lr_grid and NETWORKS.keys() >= set(models):
        domains.setdefault("ema", ParamDomain(choices=(True, False)))
    muon_excluded = [
        m for m in models if "optimizer" not in explicit and _is_muon_slow(m, settings, dataset)
    ]
    if muon_excluded == models:
        domains["optimizer"] = ParamDomain(choices=tuple(o for o in OPTIMIZERS if o != "muon"))
        muon_excluded = []
    lr = domains.pop("lr", None)
    lr_domains = {
        name: lr or ParamDomain(low=OPTIMIZERS[name].low, high=OPTIMIZERS[name].high)
        for name in map(str, domains["optimizer"].choices)
    }
    return SearchSpace(
        domains=domains, lr_by_optimizer=lr_domains, muon_excluded_models=tuple(muon_excluded)
    )


def _is_muon_slow(model: str, settings: Settings, dataset: DatasetSplits) -> bool:
    """On the thesis's MLP, Muon's step costs 50 times Adam's. A user's network may be as large."""
    if model not in NETWORKS:
        return True
    hyperparameters = get_largest_hyperparameters(model, settings)
    with torch.device("meta"):
        network = NETWORKS[model].build(dataset.shape, len(dataset.classes), hyperparameters)
    return count_step_flops(network) > _MAX_DEFAULT_MUON_FLOPS


def get_initial_params(spec: StudySpec, model: ParamValue = "", optimizer: str = "adam") -> Params:
    """Return the point of the search space nearest to the defaults: the first trial's params."""
    space = spec.space
    mix = 0.0 if spec.settings.extra else spec.settings.eval_mix
    defaults = _INITIAL_VALUES | space.initial_values
    defaults |= {"model": model, "optimizer": optimizer, "mix": mix}
    network = NETWORKS.get(str(space.domains["model"].get_nearest(model)))
    if network and network.get_defaults:
        defaults |= network.get_defaults(tuple(spec.data.shape))._asdict()
    params = {
        name: _get_initial_value(name, domain, defaults) for name, domain in space.domains.items()
    }
    if space.lr_by_optimizer:
        lr = OPTIMIZERS[str(params["optimizer"])].default_lr
        params["lr"] = space.get_domain("lr", params).get_nearest(lr)
    return sort_params(filter_applicable_params(params))


def get_train_params(spec: StudySpec) -> Params:
    """Return the params of `train`, in which weight averaging is off unless it is given."""
    params = get_initial_params(spec)
    return {name: params[name] for name in params if name != "ema" or spec.settings.ema}


def _get_initial_value(name: str, domain: ParamDomain, defaults: Params) -> ParamValue:
    if domain.choices:
        return domain.get_nearest(defaults.get(name, domain.choices[0]))
    if is_number(defaults.get(name)):
        return domain.get_nearest(defaults[name])
    return from_unit_interval(name, domain, 0.5)


def filter_applicable_params(params: Params) -> Params:
    """Drop the hyperparameters that have no effect given the others, as a perceptron's width."""
    has_extra = params.get("mix") != 0
    return {
        name: value
        for name, value in params.items()
        if is_applicable(name, params) and (has_extra or not name.startswith(EXTRA_WEIGHT_PREFIX))
    }


def sort_params(params: Params) -> Params:
    """Order `params` as --help lists them, with the dotted names last."""
    return {name: params[name] for name in (*SEARCHABLE, *sorted(params)) if name in params}
