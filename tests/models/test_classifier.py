import pytest
import torch
from lightning.pytorch import Trainer

from quickstudy.data.datamodule import DataModule
from quickstudy.data.options import DataOptions
from quickstudy.data.sources import load
from quickstudy.models import Classifier, CNNClassifier, MLPClassifier


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("module_class", "options"),
    [(MLPClassifier, {}), (CNNClassifier, {"optimizer": "muon"}), (Classifier, {"model": "cnn"})],
)
def test_classifier_trains_and_reloads_with_stock_trainer(tmp_path, module_class, options):
    digits = load(DataOptions(data="digits"))
    module = module_class(digits.shape, 10, 0, lr=0.003, **options)
    trainer = Trainer(
        max_epochs=4,
        accelerator="cpu",
        logger=False,
        default_root_dir=tmp_path,
        enable_progress_bar=False,
    )
    trainer.fit(module, DataModule(digits))
    (scores,) = trainer.test(module, DataModule(digits), verbose=False)
    assert scores["test_accuracy"] > 0.85

    again = module_class.load_from_checkpoint(trainer.checkpoint_callback.best_model_path).eval()
    x = torch.from_numpy(digits.test.x)
    assert torch.equal(again(x), module.eval()(x))
