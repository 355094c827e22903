"""Decide what all groups of a comparison share: the search space, the target and the seeds."""

import math
from dataclasses import dataclass
from typing import Any

from quickstudy.study.config.comparison_settings import get_group_study_name, replace_domains
from quickstudy.study.config.param_domain import ParamDomain, ParamValue, format_value
from quickstudy.study.config.search_space import SearchSpace
from quickstudy.study.config.settings import DEFAULT_TRIALS, Settings
from quickstudy.study.optimization.auto_target import PILOT_TRIAL_COUNT
from quickstudy.study.optimization.final_evaluation import get_final_seed_count, has_long_tail
from quickstudy.study.optimization.study_builder import filter_applicable_params, get_initial_params
from quickstudy.study.schema.comparison import ComparisonSpec
from quickstudy.study.schema.study import StudySnapshot, StudySpec
from quickstudy.study.workflows.search import run_search
from quickstudy.study.workflows.train import open_runner

# Defaults where seeds are costly. A group's search only selects, so it takes fewer trials and
# seeds than `search` does, and most of the time goes to the fresh seeds that decide the verdicts.
TRIALS_PER_DIMENSION, MIN_TRIALS, COSTLY_SEED_COUNT = 5, 10, 4
COSTLY_FINAL_SEED_COUNT = 16


@dataclass(frozen=True)
class ComparisonPlan:
    spec: ComparisonSpec
    groups: list[Settings]  # of each value's search
    grid_spec: StudySpec  # of the study that holds the curves
    curve_seed_count: int
    can_add_seeds: bool  # they are cheap, and the user gave no --final-seeds

    def get_larger_evaluation(self, snapshots: list[StudySnapshot]) -> list[Settings]:
        """Return the groups with more fresh seeds if any has a long tail, and otherwise none.

        The decision ignores the ratios: adding seeds until they differ would bias the verdicts.
        """
        finals = [s.best for s in snapshots if s.best and not s.best.median_is_bound]
        is_long_tailed = self.grid_spec.evaluation.target is not None and any(
            has_long_tail(final.runs) for final in finals
        )
        if not (self.can_add_seeds and is_long_tailed):
            return []
        update = {"final_seeds": get_final_seed_count(self.groups[0].seeds, True, True)}
        return [group.model_copy(update=update) for group in self.groups]


@dataclass(frozen=True)
class _InspectedGroup:
    settings: Settings
    spec: StudySpec
    is_stacked: bool
    epoch_size: int


def plan_comparison(
    settings: Settings,
    name: str,
    by: str,
    values: tuple[ParamValue, ...],
    in_memory_data: Any,
    quiet: bool,
) -> ComparisonPlan:
    """Validate each value's settings. Under `--target auto`, run one pilot search for each."""
    groups = [
        _inspect_group(_build_group_settings(settings, name, by, value), by, in_memory_data)
        for value in values
    ]
    is_stacked = all(group.is_stacked for group in groups)
    shared = _get_shared_budget(settings, [group.spec for group in groups], is_stacked)
    studies = {
        format_value(v): g.spec.settings.study_name for v, g in zip(values, groups, strict=True)
    }
    target = groups[0].spec.evaluation.target
    if groups[0].spec.evaluation.is_target_pending:
        pilots = {f"({label} pilot)": f"{study}.pilot" for label, study in studies.items()}
        targets = [
            _run_pilot(group.settings.model_copy(update=shared), pilot, in_memory_data, quiet)
            for group, pilot in zip(groups, pilots.values(), strict=True)
        ]
        # The easiest target, which every value can reach.
        target = min(targets) if settings.get_mode() == "max" else max(targets)
        studies |= pilots
    evaluation = {"target": target, "seeds": shared["seeds"], "max_epochs": 0}
    epoch_sizes = tuple(group.epoch_size for group in groups if by == "train_fraction")
    return ComparisonPlan(
        spec=ComparisonSpec(by=by, values=values, studies=studies, epoch_sizes=epoch_sizes),
        groups=[group.settings.model_copy(update=shared | {"target": target}) for group in groups],
        grid_spec=_build_grid_spec([group.spec for group in groups], settings, evaluation),
        curve_seed_count=shared["seeds"] if is_stacked else math.ceil(shared["seeds"] / 2),
        can_add_seeds=is_stacked and not settings.final_seeds,
    )


def _get_shared_budget(
    settings: Settings, specs: list[StudySpec], is_stacked: bool
) -> dict[str, Any]:
    """Return the trial and seed counts of every group: the user's, or else the defaults."""
    # `ema` needs no trials of its own: the search starts at the value that is usually faster.
    dimension_count = max(len(set(spec.space.searched_names) - {"ema"}) for spec in specs)
    trials = (
        DEFAULT_TRIALS if is_stacked else max(TRIALS_PER_DIMENSION * dimension_count, MIN_TRIALS)
    )
    seeds = (
        settings.seeds if is_stacked or "seeds" in settings.model_fields_set else COSTLY_SEED_COUNT
    )
    final_seeds = get_final_seed_count(seeds, is_stacked, is_long_tailed=False)
    return {
        "trials": settings.trials or (None if settings.timeout else trials),
        "seeds": seeds,
        "final_seeds": settings.final_seeds or max(final_seeds, COSTLY_FINAL_SEED_COUNT),
    }


def _build_group_settings(settings: Settings, name: str, by: str, value: ParamValue) -> Settings:
    """Fix `by` at `value`, without the hyperparameters that apply only to other values."""
    domains = settings.get_domains()
    params = {each: domain.get_nearest(0) for each, domain in domains.items()}
    applicable = {v: set(filter_applicable_params(params | {by: v})) for v in domains[by].choices}
    unused = dict.fromkeys(set().union(*applicable.values()) - applicable[value] - {by})
    settings = replace_domains(settings, unused | {by: ParamDomain(choices=(value,))})
    final_epochs = settings.final_epochs or 0
    return settings.model_copy(
        update={"name": get_group_study_name(name, value), "final_epochs": final_epochs}
    )


def _inspect_group(settings: Settings, by: str, in_memory_data: Any) -> _InspectedGroup:
    with open_runner(settings, in_memory_data) as (runner, spec):
        initial, models = get_initial_params(spec), spec.space.domains["model"].choices
        is_stacked = all(
            runner.is_stacked(get_initial_params(spec, model), spec.evaluation) for model in models
        )
        fraction = settings.train_fraction.choices[0] if settings.train_fraction else 1
        sampler = runner.dataset and runner.dataset.get_epoch_sampler(0, (), float(str(fraction)))
    # A network that ignores `by`, as a perceptron ignores the width, would make all groups equal.
    affected = [m for m in models if by in filter_applicable_params(initial | {"model": m, by: 1})]
    if 0 < len(affected) < len(models):
        settings = replace_domains(settings, {"model": ParamDomain(choices=tuple(affected))})
        return _inspect_group(settings, by, in_memory_data)
    return _InspectedGroup(settings, spec, is_stacked, sampler.size if sampler else 0)


def _run_pilot(settings: Settings, name: str, in_memory_data: Any, quiet: bool) -> float:
    """Return the target that `--target auto` derives for one group."""
    trials = min(settings.trials or PILOT_TRIAL_COUNT, PILOT_TRIAL_COUNT)
    update = {"name": name, "trials": trials, "final_seeds": 1, "final_epochs": 0}
    search = run_search(settings.model_copy(update=update), in_memory_data, quiet, False)
    assert search.snapshot.spec.evaluation.target is not None
    return search.snapshot.spec.evaluation.target


def _build_grid_spec(
    specs: list[StudySpec], settings: Settings, evaluation: dict[str, Any]
) -> StudySpec:
    """Return a spec whose space is the union of the groups'. Each point has its own budget."""
    domains: dict[str, ParamDomain] = {}
    for name, domain in [*spec.space.domains.items() for spec in specs]:
        choices = dict.fromkeys((*domains.get(name, domain).choices, *domain.choices))
        domains[name] = domain.model_copy(update={"choices": tuple(choices)})
    lr_domains = {**spec.space.lr_by_optimizer for spec in specs}
    update = {
        "evaluation": specs[0].evaluation.model_copy(update=evaluation),
        "space": SearchSpace(domains=domains, lr_by_optimizer=lr_domains),
        "model_file_hashes": {**spec.model_file_hashes for spec in specs},
        "settings": Settings(**settings.get_explicit_values()),
    }
    return specs[0].model_copy(update=update)
