"""Find the hyperparameters with which a network learns fastest, with confidence intervals."""

from quickstudy.study.api import compare, load, report, search, train
from quickstudy.study.deployment_api import evaluate, export, predict
from quickstudy.study.errors import InputError, StudyError
lazy from quickstudy.study.optuna_objective import Objective
lazy from quickstudy.study.reporting.dataframes import seeds_frame, trials_frame

__all__ = [
    "InputError",
    "Objective",
    "StudyError",
    "compare",
    "evaluate",
    "export",
    "load",
    "predict",
    "report",
    "search",
    "seeds_frame",
    "train",
    "trials_frame",
]
