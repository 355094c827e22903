"""Replace a dataset's images by a backbone's features, which are cached on disk."""

import hashlib
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
lazy from platformdirs import user_cache_path
lazy from rich.console import Console
lazy from rich.progress import track

from quickstudy.data.dataset import DatasetSplits
from quickstudy.data.errors import DataError
from quickstudy.data.images.backbone import get_backbone, load_pretrained_backbone
from quickstudy.data.images.decoding import to_pil_image
from quickstudy.data.images.discovery import ImageOrigin
from quickstudy.data.limits import check_limit
from quickstudy.data.preprocessing.backbone_encoding import BackboneEncoding
from quickstudy.data.text_format import format_count

CACHE_CHUNK_SIZE = 128  # images in one cache file; an interrupted run keeps its finished chunks

type _Source = str | np.ndarray  # a file's path, or uint8 (height, width, channels)


def replace_images_by_features(dataset: DatasetSplits, name: str, scaling: str) -> DatasetSplits:
    """Keep the splits of the unscaled `dataset`. Image files are read again at full size."""
    preprocessor = dataset.preprocessor
    if not preprocessor.accepts_images or preprocessor.columns:
        raise DataError("--backbone needs images, but the data is a table")
    if preprocessor.pixel_range and preprocessor.pixel_range.minimum < 0:
        raise DataError("--backbone needs pixels from 0 upward, but the data has negative values")
    backbone = load_pretrained_backbone(name)
    assert dataset.train.origin is not None
    has_files = isinstance(dataset.train.origin[0], ImageOrigin)
    encoding = BackboneEncoding(
        spec=backbone.spec,
        array_shape=None if has_files else preprocessor.shape,
        max_pixel_value=preprocessor.max_pixel_value,
        pixel_range=preprocessor.pixel_range,
    )
    sources: list[_Source] = [
        origin.path
        if has_files and isinstance(origin, ImageOrigin)
        else preprocessor.restore_pixels(x[None])[0]
        for split in dataset.splits
        for x, origin in zip(split.x, split.origin, strict=True)  # type: ignore[arg-type]
    ]
    feature_count = backbone.extract_features([Image.new("RGB", (8, 8))]).shape[1]
    check_limit("prepared values", len(sources) * feature_count, "the data with --backbone")
    features = _get_features(sources, encoding)

    head = preprocessor.model_copy(update={"shape": (feature_count,)})
    if scaling != "none":
        training = features[: dataset.epoch_size].astype(np.float64)
        # One scale for all features: scaling each would amplify those that hardly vary.
        std = (float(np.sqrt(training.var(0).mean())) or 1.0,) * feature_count
        head = head.model_copy(update={"mean": tuple(training.mean(0).tolist()), "std": std})
    boundaries = np.cumsum([len(split.y) for split in dataset.splits[:2]])
    train, validation, test = (
        replace(split, x=head.scale_features(x))
        for split, x in zip(dataset.splits, np.split(features, boundaries), strict=True)
    )
    note = f"Each image is {format_count(feature_count, 'feature')} of {name}."
    return replace(
        dataset,
        train=train,
        validation=validation,
        test=test,
        preprocessor=head.model_copy(update={"backbone": encoding}),
        notes=(*dataset.notes, note),
    )


def _get_features(sources: list[_Source], encoding: BackboneEncoding) -> np.ndarray:
    """Chunks are sorted and keyed by content, so the cache serves every seed and split."""
    keys, first_indices, inverse = np.unique(
        [_hash_source(source) for source in sources], return_index=True, return_inverse=True
    )
    settings = f"{encoding.spec.model_dump_json(exclude={'name'})} {encoding.max_pixel_value}"
    starts: Iterable[int] = range(0, len(keys), CACHE_CHUNK_SIZE)
    if sys.stderr.isatty():
        starts = track(starts, "Computing features", console=Console(stderr=True), transient=True)
    chunks = []
    for start in starts:
        chunk = slice(start, start + CACHE_CHUNK_SIZE)
        digest = hashlib.sha256(settings.encode() + keys[chunk].tobytes()).hexdigest()[:32]
        path = user_cache_path("quickstudy") / "features" / f"{digest}.npy"
        chunks.append(_load_or_extract(path, [sources[i] for i in first_indices[chunk]], encoding))
    return np.concatenate(chunks)[inverse]


def _load_or_extract(path: Path, sources: list[_Source], encoding: BackboneEncoding) -> np.ndarray:
    with suppress(OSError, ValueError, EOFError):  # missing or truncated
        return np.load(path)
    features = get_backbone(encoding.spec).extract_features(
        next(encoding.iterate_images([source])) if isinstance(source, str) else to_pil_image(source)
        for source in sources
    )
    with suppress(OSError):  # a read-only cache only costs time
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        np.save(partial_path := path.with_suffix(f".{os.getpid()}.npy"), features)
        partial_path.replace(path)
    return features


def _hash_source(source: _Source) -> str:
    if isinstance(source, str):
        return hashlib.sha256(Path(source).read_bytes()).hexdigest()[:32]
    return hashlib.sha256(repr(source.shape).encode() + source.tobytes()).hexdigest()[:32]
