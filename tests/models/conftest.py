import pytest
import torch

from quickstudy.models.training.tensor_data import TensorSplit, TensorSplits


@pytest.fixture(scope="session")
def make_splits():
    def create(shape=(6,), size=192, eval_size=200, classes=3, dtype=torch.float32):
        """Noisy points around one center for each class."""
        generator = torch.Generator().manual_seed(0)
        centers = torch.randn(classes, *shape, generator=generator, dtype=dtype)

        def samples(count):
            y = torch.randint(classes, (count,), generator=generator)
            noise = torch.randn(count, *shape, generator=generator, dtype=dtype)
            return TensorSplit(centers[y] + 0.7 * noise, y)

        return TensorSplits(samples(size), samples(eval_size), samples(eval_size), classes, size)

    return create


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    torch.set_num_threads(1)
