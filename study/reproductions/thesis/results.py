"""The results of the thesis's grid studies, with the lookups that claims and figures use."""

from dataclasses import dataclass
from math import nan

from quickstudy.study.reproductions.estimates import SeedValues
from quickstudy.study.reproductions.thesis.protocol import BEST_LR
from quickstudy.study.schema.results import TrialResult

LABELS = {"sgd": "SGD", "adam": "Adam"}


@dataclass(frozen=True)
class GridResults:
    results: dict[str, list[TrialResult]]  # by grid name

    def _index_by_param(self, grid: str, optimizer: str, key: str) -> dict[float, TrialResult]:
        """Return one optimizer's results by their value of `key`, in ascending order."""
        matching = [each for each in self.results[grid] if each.params["optimizer"] == optimizer]
        matching.sort(key=lambda each: float(str(each.params[key])))
        return {float(str(each.params[key])): each for each in matching}

    def get_lr_results(self, experiment: int, optimizer: str) -> dict[float, TrialResult]:
        return self._index_by_param(f"rates-{experiment}", optimizer, "lr")

    def get_reference(self, experiment: int, optimizer: str) -> TrialResult:
        """Return the result at the thesis's best learning rate, on the full dataset."""
        return self.get_lr_results(experiment, optimizer)[BEST_LR[optimizer]]

    def get_size_results(self, experiment: int, optimizer: str) -> dict[float, TrialResult]:
        full = self.get_reference(experiment, optimizer)
        smaller = self._index_by_param(f"sizes-{experiment}", optimizer, "images")
        return smaller | {float(str(full.params["images"])): full}

    def get_mix_results(self, optimizer: str) -> dict[float, TrialResult]:
        return self._index_by_param("mixes", optimizer, "mix")


def get_max_epochs(result: TrialResult) -> int:
    return int(str(result.params["max_epochs"]))


def get_epochs(result: TrialResult) -> SeedValues:
    """Return each seed's epochs to the target. A miss is censored at max_epochs."""
    values = [run.epochs or get_max_epochs(result) for run in result.runs]
    return SeedValues(values, is_censored=result.reached < result.seeds)


def get_test_scores(result: TrialResult, subset: str) -> SeedValues:
    """Return test accuracies in %: lower bounds if most seeds stopped at max_epochs.

    A diverged seed has no accuracy, which leaves the mean undetermined.
    """
    is_censored = sum(run.outcome == "out_of_epochs" for run in result.runs) > result.seeds / 2
    return SeedValues(
        [100 * run.test_by_subset.get(subset, nan) for run in result.runs], is_censored
    )
