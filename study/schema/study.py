"""The stored form of a study: its spec, its trials and its outcome."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import field_serializer

from quickstudy.data.dataset_summary import DatasetSummary
from quickstudy.study.config.param_domain import Params
from quickstudy.study.config.search_space import SearchSpace
from quickstudy.study.config.settings import Settings
from quickstudy.study.intervals import Interval
from quickstudy.study.schema.evaluation import EvaluationConfig
from quickstudy.study.schema.results import StoredModel, TrialResult

FORMAT_VERSION = 2


class StudySpec(StoredModel):
    """What defines a study. Trials are comparable only under one spec."""

    evaluation: EvaluationConfig
    space: SearchSpace
    fingerprint: str = ""  # of the data
    model_file_hashes: dict[str, str] = {}  # for each custom model
    settings: Settings = Settings()  # without credentials; stored as flag values
    data: DatasetSummary = DatasetSummary()  # empty in a grid study
    in_memory: bool = False  # the data came from Python, so no command line can name it
    versions: dict[str, str] = {}

    @field_serializer("settings")
    def _serialize_settings(self, settings: Settings) -> dict[str, Any]:
        return settings.get_explicit_values()


@dataclass(frozen=True)
class TrialRecord:
    number: int
    state: Literal["waiting", "running", "finished"]
    params: Params
    result: TrialResult | None = None  # once finished
    run_id: str | None = None  # in MLflow
    partial_result: TrialResult | None = None  # an estimate, while the trial waits for the race

    @property
    def latest_result(self) -> TrialResult | None:
        return self.result or self.partial_result


class Misclassification(StoredModel):
    origin: str  # the file, or the row
    label: str
    prediction: str
    probability: float
    png: str | None = None  # in base64; None for a table's row


class FinalModelReport(StoredModel):
    """The saved model. The `accuracy` fields hold the study's metric."""

    epochs: float
    validation_accuracy: float
    test_accuracy: float | None = None  # None if a LightningModule has no test step or data
    test_interval: Interval | None = None  # over test samples or groups; for accuracies only
    test_by_subset: dict[str, float] = {}
    confusion: list[list[int]] = []  # [label][prediction], ordered as `StudySpec.data.classes`
    misclassifications: list[Misclassification] = []  # the most confident ones
    max_epochs: int = 0  # its budget
    seconds: float = 0.0  # as in `TrialResult`
    train_step_seconds: float = 0.0
    uri: str | None = None  # None while MLflow is unreachable
    checkpoint: str | None = None  # the path of a LightningModule's checkpoint

    def as_json(self) -> dict[str, Any]:
        return {
            "epochs": self.epochs,
            "validation_accuracy": self.validation_accuracy,
            "test_accuracy": self.test_accuracy,
            "test_interval": self.test_interval,
            "test_kinds": self.test_by_subset,
            "seconds": self.seconds,
            "stepping": self.train_step_seconds,
            "uri": self.uri,
            "checkpoint": self.checkpoint,
        }


class StudyOutcome(StoredModel):
    trials: int  # the count of finished trials at the time of the final evaluation
    trial: int  # the best trial or, if none reached the target, the nearest
    reevaluations: dict[int, TrialResult] = {}  # the top trials on fresh seeds, by trial number
    rejected: dict[int, TrialResult] = {}  # better-ranked trials that missed on fresh seeds
    final: TrialResult | None  # `trial` on seeds that selected nothing; None if no trial succeeded
    model: FinalModelReport | None = None
    model_error: str | None = None  # why no model was saved


@dataclass(frozen=True)
class StudySnapshot:
    name: str
    spec: StudySpec
    trials: list[TrialRecord]
    outcome: StudyOutcome | None  # the latest, which may be older than the last trials

    @property
    def results(self) -> dict[int, TrialResult]:
        """The results of the finished trials, by trial number."""
        return {trial.number: trial.result for trial in self.trials if trial.result}

    @property
    def ranking(self) -> list[int]:
        """The numbers of the completed trials, best first."""
        evaluation = self.spec.evaluation
        keys = {
            number: (not evaluation.is_successful(result), evaluation.get_cost(result))
            for number, result in self.results.items()
            if result.complete
        }
        return sorted(keys, key=keys.__getitem__)

    @property
    def confirmed(self) -> bool:
        """Whether `outcome` takes all finished trials into account."""
        return self.outcome is not None and self.outcome.trials == len(self.results)

    @property
    def best(self) -> TrialResult | None:
        """The final evaluation of the best trial, from which the reported figures come."""
        final = self.outcome.final if self.outcome and self.confirmed else None
        return final if final and self.spec.evaluation.is_successful(final) else None

    def dump_best(self) -> dict[str, Any] | None:
        """Return `best` as JSON values, with its trial number."""
        best, outcome = self.best, self.outcome
        return best.as_json() | {"trial": outcome.trial} if best and outcome else None
