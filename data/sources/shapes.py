"""Generate the thesis's circles and triangles, and harder variants of that dataset."""

import numpy as np

from quickstudy.data.dataset import DatasetSplits, Split
from quickstudy.data.errors import DataError
from quickstudy.data.options import DataOptions
from quickstudy.data.preprocessing.preprocessor import Preprocessor
from quickstudy.data.sources.shape_rendering import SIDE, RegularShape

CLASS_NAMES = {
    0: "circle",
    3: "triangle",
    4: "square",
    5: "pentagon",
    6: "hexagon",
    7: "heptagon",
    8: "octagon",
}
SUBSET_NAMES = ("inside", "clipped")
DIAMETERS = np.linspace(0.40, 0.70, 7)


def generate_shapes(
    options: DataOptions,
    *,
    sizes: tuple[int, int, int] | None = None,
    test_mix: float | None = None,
) -> DatasetSplits:
    """`sizes` are (epoch, validation, test). `test_mix` is the test split's clipped fraction."""
    corners = sorted(set(options.corners))
    if len(corners) < 2 or not set(corners) <= set(CLASS_NAMES):
        raise DataError("--corners needs two or more different counts out of 0 (circle) and 3 to 8")
    shapes = [RegularShape(count, options.outline) for count in corners]
    epoch, *held_out = sizes or (options.samples,) * 3
    mixes = (options.eval_mix, options.eval_mix if test_mix is None else test_mix)
    rngs = np.random.default_rng(options.seed).spawn(3)

    # Class and size cycle with the sample index, so every contiguous index range is balanced.
    plans = [(np.tile(np.arange(epoch), 2), np.repeat([0, 1], epoch))]
    for size, mix, rng in zip(held_out, mixes, rngs[1:], strict=True):
        indices = rng.permutation(size)
        plans.append((indices, (indices < round(mix * size)).astype(np.int64)))

    seen: set[bytes] = set()
    images = [
        _add_noise(
            _render_unique_images(shapes, indices, subset, options.equal_areas, seen, rng),
            options.noise,
            rng,
        )
        for (indices, subset), rng in zip(plans, rngs, strict=True)
    ]
    preprocessor = Preprocessor(shape=(1, SIDE, SIDE)).fit(images[0], options.scaling)
    train, validation, test = (
        Split(preprocessor.transform(x), indices % len(shapes), subset=subset)
        for x, (indices, subset) in zip(images, plans, strict=True)
    )
    classes = tuple(CLASS_NAMES[count] for count in corners)
    return DatasetSplits(
        classes, train, validation, test, epoch, preprocessor, SUBSET_NAMES, redraw=False
    )


def _render_unique_images(
    shapes: list[RegularShape],
    indices: np.ndarray,
    subset: np.ndarray,
    equal_areas: bool,
    seen: set[bytes],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return uint8 (samples, 1, side, side). An image already in `seen` is sampled again."""
    radius = DIAMETERS[indices // len(shapes) % len(DIAMETERS)] / 2
    if equal_areas:
        # Jitter the seven sizes: otherwise rounding gives each class distinct pixel areas.
        radius = radius + rng.uniform(-0.25, 0.25, len(indices)) * (DIAMETERS[1] - DIAMETERS[0])
    min_area = np.min([shape.compute_area(radius) for shape in shapes], axis=0)
    images = [b""] * len(indices)
    for label, shape in enumerate(shapes):
        pending = np.flatnonzero(indices % len(shapes) == label)
        while len(pending):
            radii = shape.compute_radius(min_area[pending]) if equal_areas else radius[pending]
            drawn = shape.draw(radii, *shape.sample_pose(radii, subset[pending] == 1, rng))
            duplicates = []
            for index, image in zip(pending.tolist(), drawn, strict=True):
                if image in seen:
                    duplicates.append(index)
                seen.add(image)
                images[index] = image
            pending = np.array(duplicates)
    return np.frombuffer(b"".join(images), np.uint8).reshape(-1, 1, SIDE, SIDE)


def _add_noise(images: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    if not noise:
        return images
    noisy = rng.standard_normal(images.shape, dtype=np.float32)
    noisy *= 255 * noise
    noisy += images
    return noisy.clip(0, 255, out=noisy).round(out=noisy).astype(np.uint8)
