import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from quickstudy.models.errors import ModelError
from quickstudy.models.training.early_stopping import StoppingConfig
from quickstudy.study.config.settings import read_settings
from quickstudy.study.errors import InputError
from quickstudy.study.optimization.study_builder import get_initial_params
from quickstudy.study.optimization.trial_runner import TrialRunner
from quickstudy.study.optimization.user_project import prepare_study

DEFAULTS = {"data": "project:Data", "model": "project:Net", "accelerator": "cpu"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "train_loss"}, "never logged in validation; .* are val_acc, val_loss$"),
        ({"params": {"model.widht": 4}}, r"did you mean model\.width\?"),
        ({"params": {"data.size": 4}}, "it takes batch_size, augment"),
        ({"params": {"trainer.clip": 4}}, "Trainer has no argument 'clip'"),
        ({"params": {"trainer.devices": 2}}, "each seed trains on one device"),
        ({"params": {"model.width": "1.5:8"}}, "requires an integer"),
        ({"params": {"data.augment": "flase"}}, "requires true or false"),
        ({"params": {"model.fault": "raise"}}, r"ZeroDivisionError.*project.py, line \d+"),
        ({"model": "absent.module:Net"}, "No module named 'absent'"),
        ({"model": "project:Net,mlp"}, "cannot share a study"),
        ({"data": "project:TrainOnly"}, "no validation loader"),
        ({"data": "project:TrainOnly", "model": "mlp"}, "no validation loader"),
        ({"data": "project:Net"}, "no training loader"),
        ({"data": "project:SelfContained"}, "must be a LightningDataModule"),
        ({"lr": 0.1}, r"--lr does not apply.*--param model\.NAME"),
        ({"label": "y"}, "--label does not apply"),
        ({"data": "iris", "model": "mlp", "params": {"trainer.max_steps": 3}}, "requires a Light"),
    ],
)
def test_bad_input_is_refused(project, options, message):
    with pytest.raises((InputError, ModelError), match=message):
        prepare_study(read_settings(**DEFAULTS | options))


def create_dataset(size):
    x = torch.randn(size, 4, generator=torch.Generator().manual_seed(size))
    return TensorDataset(x, (x[:, 0] > 0).long())


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ({"data": "iris", "params": {"data.batch_size": 8}}, None),
        ({"data": "iris", "model": "project.py:build"}, None),
        ({"data": "iris", "model": "layers:create_network", "params": {"model.width": 32}}, None),
        ({"data": None, "model": "project:SelfContained"}, None),
        ({"data": "project:create_loaders", "params": {"data.size": 320}}, None),
        ({"model": "mlp", "lr": 0.03, "metric": "balanced"}, None),
        ({"model": "layers.py:create_network", "lr": 0.03, "params": {"model.width": 9}}, None),
        ({}, create_dataset(300)),
        ({}, (create_dataset(300), DataLoader(create_dataset(50), 25))),
    ],
)
def test_each_kind_of_model_learns_each_kind_of_data(project, options, data):
    settings = read_settings(**DEFAULTS | options)
    dataset, spec, backend = prepare_study(settings, data)
    params = get_initial_params(spec)
    stopping = StoppingConfig(target=0.8, metric=settings.metric, max_epochs=100)
    with TrialRunner(dataset, settings, cores=1, backend=backend) as runner:
        runner.start()
        result = runner.run(params, range(1), stopping)
    assert result.outcome == "reached", result.error
    assert "layers.py" in spec.model_file_hashes


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_module_trains_on_a_gpu(project):
    settings = read_settings(**DEFAULTS | {"accelerator": "cuda", "precision": "bf16"})
    dataset, spec, backend = prepare_study(settings)
    stopping = StoppingConfig(target=0.8, evaluate_test_set=True, keep_weights=True)
    with TrialRunner(dataset, settings, backend=backend) as runner:
        runs = runner.train(get_initial_params(spec), range(2), stopping).runs
    assert all(run.epochs and run.checkpoint for run in runs)


def test_spec_has_only_the_users_params_and_starts_at_their_defaults(project):
    params = {"model.lr": "0.001:1", "model.width": "4,8", "trainer.max_epochs": "2,6"}
    _, spec, _ = prepare_study(read_settings(**DEFAULTS, params=params))
    expected = {"model.lr": 0.1, "model.width": 8, "trainer.max_epochs": 2}
    assert get_initial_params(spec) == {"model": "project:Net"} | expected
    assert spec.evaluation.max_epochs == 6
    assert spec.data.splits == {"train": 160, "validation": 60}


def test_stateful_validation_and_a_fixed_seed_are_reported(project):
    settings = read_settings(**DEFAULTS | {"model": "project:SteppedInValidation"})
    _, spec, backend = prepare_study(settings)
    assert not backend.validate_within_epoch
    assert "only once per epoch" in spec.data.notes[1]
    assert "resets the random seed" in spec.data.notes[2]
