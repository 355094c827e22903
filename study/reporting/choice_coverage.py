"""Which choices of a categorical hyperparameter a search measured, and which it only pruned."""

from dataclasses import dataclass
from typing import Literal

from quickstudy.study.config.param_domain import ParamValue
from quickstudy.study.schema.study import StudySnapshot, StudySpec

ChoiceStatus = Literal["measured", "waiting", "pruned", "diverged", "failed", "never tried"]


@dataclass(frozen=True)
class ChoiceCoverage:
    choice: ParamValue
    status: ChoiceStatus
    trials: list[int]
    best_trial: int | None  # the best complete trial; None unless measured


def get_categorical_params(spec: StudySpec) -> list[str]:
    """Return the searched hyperparameters whose choices have no numeric order."""
    return [
        name
        for name, domain in spec.space.domains.items()
        if not domain.is_fixed
        and any(type(choice) not in (int, float) for choice in domain.choices)
    ]


def get_choice_coverage(snapshot: StudySnapshot, name: str) -> list[ChoiceCoverage]:
    """Return the choices of `name`: measured ones by rank, then the others in domain order."""
    results, coverage = snapshot.results, []
    ranking = [n for n in snapshot.ranking if results[n].diverged_count < results[n].seeds]
    for choice in snapshot.spec.space.domains[name].choices:
        trials = {n: r for n, r in results.items() if name in r.params and r.params[name] == choice}
        trained = [result for result in trials.values() if result.runs]
        best_trial = next((number for number in ranking if number in trials), None)
        status: ChoiceStatus
        if best_trial is not None:
            status = "measured"
        elif any(t.partial_result and t.params.get(name) == choice for t in snapshot.trials):
            status = "waiting"
        elif trained:
            status = "diverged" if all(each.diverged_count for each in trained) else "pruned"
        else:
            status = "failed" if trials else "never tried"
        coverage.append(ChoiceCoverage(choice, status, list(trials), best_trial))
    ranks: dict[int | None, int] = {number: rank for rank, number in enumerate(ranking)}
    return sorted(coverage, key=lambda each: ranks.get(each.best_trial, len(ranks)))


def get_comparable_choices(snapshot: StudySnapshot, name: str) -> list[ParamValue]:
    """Return the choices with a trial that is complete, or reached the target on all its seeds."""
    reached = {n for n, result in snapshot.results.items() if 0 < result.reached == result.seeds}
    return [
        each.choice
        for each in get_choice_coverage(snapshot, name)
        if each.status == "measured" or reached.intersection(each.trials)
    ]
