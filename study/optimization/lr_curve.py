"""The points of a learning-rate curve: a study's best trial at several learning rates.

A search prunes most trials, so their values are estimates or bounds. These points are measured.
"""

import math

from quickstudy.study.config.param_domain import Params, is_number
from quickstudy.study.config.search_space import get_bounds
from quickstudy.study.schema.results import TrialResult
from quickstudy.study.schema.study import StudySnapshot

LR_FACTORS = (0.1, 0.3, 3, 10)  # relative to the best trial's learning rate
BUDGET_FACTOR = 4  # a point's max_epochs, relative to the best trial's median


def get_lr_name(snapshot: StudySnapshot) -> str | None:
    """Return the name of the searched learning rate, such as `lr` or `model.learning_rate`."""
    names = snapshot.spec.space.searched_names
    return next((n for n in names if n.rpartition(".")[2] in ("lr", "learning_rate")), None)


def get_curve_points(snapshot: StudySnapshot) -> dict[float, Params]:
    """Return the params to measure by learning rate, each with its own `max_epochs`.

    They stay within the searched domain, and exclude the best trial's own learning rate.
    """
    best, name, evaluation = snapshot.best, get_lr_name(snapshot), snapshot.spec.evaluation
    if not (best and name and is_number(best_lr := best.params.get(name))):
        return {}
    domain, max_epochs = snapshot.spec.space.get_domain(name, best.params), evaluation.max_epochs
    if not domain.is_numeric or get_bounds(domain)[0] <= 0:
        return {}
    # A user's scheduler may depend on the Trainer's max_epochs, so their budget stays.
    if evaluation.target is not None and name == "lr":
        max_epochs = min(math.ceil(BUDGET_FACTOR * best.median), max_epochs)
    values = domain.choices or [domain.get_nearest(float(f"{f * best_lr:.2g}")) for f in LR_FACTORS]
    return {
        lr: best.params | {name: lr, "max_epochs": max_epochs}
        for lr in sorted(filter(is_number, values))
        if lr != best_lr
    }


def assemble_curve(snapshot: StudySnapshot, results: list[TrialResult]) -> dict[float, TrialResult]:
    """Return the curve's measured points among `results`, and the final evaluation."""
    points = get_curve_points(snapshot)
    curve = {lr: r for lr, point in points.items() for r in results if r.params == point and r.runs}
    if (
        curve
        and snapshot.best
        and is_number(lr := snapshot.best.params[str(get_lr_name(snapshot))])
    ):
        curve[lr] = snapshot.best
    return dict(sorted(curve.items()))
