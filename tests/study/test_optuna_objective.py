import optuna
import pytest
from optuna.trial import TrialState

from quickstudy.study import Objective

IRIS = {"data": "iris", "seeds": 3, "max_epochs": 5, "target": 0.8}


def test_objective_suggests_reports_and_matches_train(workspace):
    options = {"optimizer": "adam", "lr": "0.01:0.3", "width": "8:16", "ema": False}
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.enqueue_trial({"model": "perceptron"})
    study.enqueue_trial({"model": "mlp"})
    with Objective(**IRIS, **options) as objective:
        study.optimize(objective, n_trials=2)
    perceptron, mlp = study.trials
    assert (list(perceptron.params), list(mlp.params)) == (
        ["model", "lr"],
        ["model", "lr", "width"],
    )
    assert list(mlp.intermediate_values) == [1, 2, 3]
    flags = [f"--{name}={value}" for name, value in mlp.params.items()]
    result = workspace(
        "train", "iris", "--seeds=3", "--max-epochs=5", "--target=0.8", "--json", *flags
    )
    assert mlp.value == pytest.approx(result.json["epochs"])


def test_pruner_stops_a_trial_after_its_first_seed():
    study = optuna.create_study(pruner=optuna.pruners.ThresholdPruner(upper=4))
    with Objective(**IRIS, model="perceptron", optimizer="sgd", lr=1e-6) as objective:
        study.optimize(objective, n_trials=1)
    assert study.trials[0].state == TrialState.PRUNED
    assert list(study.trials[0].intermediate_values) == [1]


def test_study_with_the_wrong_direction_is_refused():
    with (
        Objective("iris", objective="score") as objective,
        pytest.raises(ValueError, match="direction='maximize'"),
    ):
        optuna.create_study().optimize(objective, n_trials=1)


@pytest.mark.parametrize("keywords", [{"trials": 3}, {"storage": "a.db"}, {"target": "auto"}])
def test_settings_of_a_managed_study_are_refused(keywords):
    with pytest.raises(ValueError, match=f"`{next(iter(keywords))}`"):
        Objective("iris", **keywords)
