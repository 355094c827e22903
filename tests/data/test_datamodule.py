import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer

from quickstudy.data.datamodule import DataModule
from quickstudy.data.errors import DataError


class Recorder(LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(784, 2)
        self.trained, self.tested = [], []

    def training_step(self, batch):
        x, y = batch
        self.trained.append(x)
        return torch.nn.functional.cross_entropy(self.layer(x.flatten(1)), y)

    def test_step(self, batch):
        self.tested.append(batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


@pytest.mark.filterwarnings("ignore")
def test_a_stock_trainer_gets_mixed_and_reshuffled_epochs(load_dataset):
    dataset, model = load_dataset("shapes", samples=20), Recorder()
    data = DataModule(dataset, batch_size=8, mix=0.25)
    trainer = Trainer(max_epochs=2, accelerator="cpu", barebones=True)
    trainer.fit(model, data)
    trainer.test(model, data, verbose=False)
    assert [len(x) for x in model.trained] == [8, 8, 4] * 2
    index_of = {x.tobytes(): index for index, x in enumerate(dataset.train.x)}
    epochs = np.reshape([index_of[x.numpy().tobytes()] for x in torch.cat(model.trained)], (2, 20))
    assert dataset.train.subset[epochs].sum(axis=1).tolist() == [5, 5]
    assert not np.array_equal(*epochs)
    assert torch.cat(model.tested).tolist() == dataset.test.y.tolist()


def test_seed_determines_the_training_order(load_dataset, birds):
    first, again, other = (
        next(iter(DataModule(load_dataset(birds), seed=seed).train_dataloader()))[0]
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    "options",
    [{"mix": 0.5}, {"mix": 2}, {"batch_size": 0}, {"train_fraction": 0}, {"extra_shares": (1, 1)}],
)
def test_invalid_arguments_are_named(load_dataset, birds, options):
    with pytest.raises(DataError, match=next(iter(options))):
        DataModule(load_dataset(birds), **options)
