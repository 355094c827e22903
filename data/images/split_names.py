"""Recognize the names of predefined splits in directory, file and array names."""

import re

import numpy as np

from quickstudy.data.splitting import SPLIT_NAMES

_SUFFIX = r"[_ -]?(?:set|data|images|imgs|\d*)"
# One group for each of SPLIT_NAMES: train, Validation, seg_test, training_set, val2017.
_SPLIT_PATTERN = re.compile(
    rf"(?:.*[_ -])?(?:(train(?:ing)?)|(val(?:id(?:ation)?)?|dev)|(test(?:ing)?)){_SUFFIX}", re.I
)
_UNLABELLED_PATTERN = re.compile(
    r"(?:(?:seg|single|to)[_ -])?"
    rf"(?:test(?:ing)?|pred(?:ict(?:ions?)?)?|unlabell?ed|inference|submission){_SUFFIX}",
    re.I,
)


def get_split_index(name: str) -> int | None:
    """Return the index into SPLIT_NAMES that `name` denotes, or None."""
    match = _SPLIT_PATTERN.fullmatch(name)
    return match.lastindex - 1 if match and match.lastindex else None


def is_unlabelled_name(name: str) -> bool:
    """Return whether `name` is conventional for a directory of images to predict on."""
    return bool(_UNLABELLED_PATTERN.fullmatch(name))


def describe_splits(given: np.ndarray) -> str:
    kept = [name for index, name in enumerate(SPLIT_NAMES) if index in given]
    missing = " and ".join(name for name in SPLIT_NAMES if name not in kept)
    remainder = f"; split {missing} from the training samples" if missing else ""
    return f"Kept the predefined splits ({', '.join(kept)}){remainder}."
