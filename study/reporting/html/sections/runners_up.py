"""Paired comparison of the runners-up with the best trial."""

from collections.abc import Iterator

from quickstudy.study.intervals import Interval
from quickstudy.study.reporting.best_trial import BestTrial, get_paired_difference_interval
from quickstudy.study.reporting.formatting import (
    format_list,
    format_number,
    format_searched_params,
)
from quickstudy.study.reporting.html.document import Block, Paragraph, Table
from quickstudy.study.reporting.trial_values import Quantity, get_objective_quantity
from quickstudy.study.schema.study import StudySnapshot

_MAX_ROWS = 6
_MAX_LISTED = 8
_TIED = "tied"


def compare_runners_up(snapshot: StudySnapshot, best: BestTrial) -> Iterator[Block]:
    spec, results, quantity = snapshot.spec, snapshot.results, get_objective_quantity(snapshot.spec)
    reevaluations = snapshot.outcome.reevaluations if snapshot.outcome and snapshot.best else {}
    reevaluations = {number: result for number, result in reevaluations.items() if result.runs}
    complete = [n for n in snapshot.ranking if spec.evaluation.is_successful(results[n])]
    complete.sort(key=lambda number: (number != best.trial, number not in reevaluations))
    comparisons = {best.trial: ["", best.role]}
    for number in complete[1:]:
        paired = reevaluations if {number, best.trial} <= reevaluations.keys() else results
        interval = get_paired_difference_interval(paired[number], paired[best.trial], spec)
        comparisons[number] = [_format_difference(interval), _get_verdict(interval, quantity)]
    estimates = [n for n, r in results.items() if r.runs and quantity.get_kind(r) == "estimate"]
    sign = -1 if quantity.is_maximized else 1
    estimates.sort(key=lambda n: (-results[n].seeds, sign * quantity.get_value(results[n])))
    comparisons |= {number: ["", "pruned"] for number in estimates}
    if len(comparisons) < 2:
        return
    if tied := [number for number, (_, verdict) in comparisons.items() if verdict == _TIED]:
        yield Paragraph(_format_ties(tied, best.trial))
    header = ["Trial", "Hyperparameters", "Seeds", f"Mean {quantity.unit}"]
    header += ["Re-evaluated"] * bool(reevaluations) + ["Difference, 95% interval", "Verdict"]
    rows = []
    for number in list(comparisons)[: max(_MAX_ROWS, len(reevaluations))]:
        result = results[number]
        row = [str(number), format_searched_params(result.params, spec), str(result.seeds)]
        row.append(quantity.format_result(result))
        if reevaluations:
            row.append(quantity.format_result(r) if (r := reevaluations.get(number)) else "–")
        rows.append(row + comparisons[number])
    caption = "Results on the search's seeds." + " ≈ marks an estimate." * bool(estimates)
    if len(complete) < 2:  # nothing was compared
        header, rows = header[:-2] + header[-1:], [row[:-2] + row[-1:] for row in rows]
        caption += (
            " Only the best trial trained all seeds. Estimates use fewer seeds and a validation "
            "subset, so a trial with a similar or better estimate may be as good."
        )
    else:
        caption += f" The difference is the median, seed by seed, from trial {best.trial}'s "
        caption += "objective, miss penalties included." if quantity.is_cost else "score."
        caption += " For re-evaluated trials it uses their fresh seeds." * bool(reevaluations)
    yield Table(header, rows, caption)


def _format_difference(interval: Interval | None) -> str:
    if interval is None:
        return "too few seeds"
    return " to ".join(f"{'+' * (end > 0)}{format_number(end, 2)}" for end in interval)


def _get_verdict(interval: Interval | None, quantity: Quantity) -> str:
    if interval is None:
        return "unknown"
    if interval[0] <= 0 <= interval[1]:
        return _TIED
    if (interval[0] > 0) == quantity.is_maximized:
        return "better on the search's seeds"
    return "slower" if quantity.is_cost else "worse"


def _format_ties(tied: list[int], best_number: int) -> str:
    names = list(map(str, tied[:_MAX_LISTED]))
    names += [f"{len(tied) - _MAX_LISTED:,} more"] * (len(tied) > _MAX_LISTED)
    return (
        f"Trial{'s' * (len(tied) > 1)} {format_list(names)} may be as good as trial "
        f"{best_number}: the interval of the difference contains 0."
    )
