from statistics import fmean

from scipy.stats import ttest_ind

from quickstudy.study.config.settings import read_settings
from quickstudy.study.optimization.pruning import build_stopping_config
from quickstudy.study.optimization.study_builder import get_train_params
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.optimization.user_project import prepare_study


def measure_epochs(**options):
    settings = read_settings(data="digits", accelerator="cpu", **options)
    dataset, spec, backend = prepare_study(settings)
    with TrialRunner(dataset, settings, backend=backend) as runner:
        runner.start()
        return runner.run(get_train_params(spec), range(30), build_stopping_config(spec)).per_seed


def test_lightning_backend_agrees_with_the_stacked_engine():
    hyperparameters = {"lr": 0.003, "width": 64, "depth": 2}
    stacked = measure_epochs(model="mlp", optimizer="adam", **hyperparameters)
    lightning = measure_epochs(
        model="quickstudy.models.networks.mlp:MLPClassifier",
        params={f"model.{name}": value for name, value in hyperparameters.items()},
    )
    comparison = ttest_ind(lightning, stacked, equal_var=False)
    low, high = comparison.confidence_interval(0.95)
    print(f"{fmean(lightning):.2f} - {fmean(stacked):.2f} epochs: {low:.2f} to {high:.2f}")
    assert comparison.pvalue > 0.01
