import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickstudy.data.errors import DataError
from quickstudy.data.options import DataOptions
from quickstudy.data.sources.shape_rendering import SIDE, RegularShape
from quickstudy.data.sources.shapes import generate_shapes


def test_default_splits_are_balanced_and_distinct(load_dataset):
    dataset = load_dataset("shapes")
    assert (dataset.classes, dataset.shape) == (("circle", "triangle"), (1, 28, 28))
    assert dataset.epoch_size == 4200
    assert not dataset.train.subset[:4200].any()
    for split, each in zip(dataset.splits, (2100, 1050, 1050), strict=True):
        assert np.bincount(2 * split.y + split.subset).tolist() == [each] * 4
    assert len({x.tobytes() for split in dataset.splits for x in split.x}) == 16_800


def test_seed_determines_the_dataset(load_dataset):
    first, again, other = (
        load_dataset("shapes", samples=20, seed=n).fingerprint for n in (1, 1, 2)
    )
    assert first == again != other


def test_sizes_and_mixes():
    dataset = generate_shapes(DataOptions(eval_mix=0.1), sizes=(30, 40, 50), test_mix=1)
    assert [np.bincount(split.subset).tolist() for split in dataset.splits] == [
        [30, 30],
        [36, 4],
        [0, 50],
    ]


@given(st.sampled_from([0, 3, 4, 5, 8]), st.booleans(), st.floats(0.2, 0.35), st.integers(0, 99))
def test_visible_area_is_smaller_for_clipped_shapes(corners, outline, size, seed):
    shape, radius, clipped = RegularShape(corners, outline), np.full(20, size), np.arange(20) >= 10
    angle, shift = shape.sample_pose(radius, clipped, np.random.default_rng(seed))
    pixels = np.frombuffer(b"".join(shape.draw(radius, angle, shift)), np.uint8).reshape(20, -1)
    shown = (255 - pixels).sum(axis=1) / 255 / SIDE**2 / shape.compute_area(radius)
    assert shown[~clipped] == pytest.approx(1, abs=0.1)
    assert shown[clipped].mean() < shown[~clipped].mean()
    assert np.abs(shift).max() <= 0.45


def test_clipping_uses_vertices_not_circumcircle():
    radius, shift = np.array([0.3, 0.3]), np.array([[0.3, 0], [0.3, 0]])
    pointing = np.array([0, np.pi])  # at the near edge, and away from it
    assert RegularShape(3).is_clipped(radius, pointing, shift).tolist() == [True, False]
    assert RegularShape(0).is_clipped(radius, pointing, shift).tolist() == [True, True]


@pytest.mark.parametrize("outline", [False, True])
def test_equal_areas_makes_area_uninformative(load_dataset, outline):
    def get_best_threshold_accuracy(**options):
        split = load_dataset(
            "shapes", samples=700, eval_mix=0, outline=outline, **options
        ).validation
        area = split.x.sum(axis=(1, 2, 3))
        accuracy = ((area > area[:, None]) == split.y).mean(axis=1)
        return max(accuracy.max(), 1 - accuracy.min())

    assert get_best_threshold_accuracy() > 0.75
    assert get_best_threshold_accuracy(equal_areas=True) < 0.57


def test_noise_and_more_classes(load_dataset):
    plain, noisy = (
        load_dataset("shapes", samples=30, corners="6,0,4", noise=noise, scaling="none")
        for noise in (0, 0.1)
    )
    assert noisy.classes == ("circle", "square", "hexagon")
    assert (noisy.train.x.min(), noisy.train.x.max()) == (0, 1)
    # Half of the noise on black and on white is cut off.
    rms = np.sqrt(np.square(noisy.train.x - plain.train.x).mean())
    assert rms == pytest.approx(0.1 / np.sqrt(2), rel=0.1)


@pytest.mark.parametrize("corners", ["3", "3,3", "0,2"])
def test_impossible_corners(load_dataset, corners):
    with pytest.raises(DataError, match="--corners"):
        load_dataset("shapes", corners=corners)
