"""Match `--metric` to the names that a LightningModule logs."""

import re
from collections.abc import Collection

from quickstudy.models.errors import ModelError

_STAGE = re.compile(r"(?<![a-z])(validation|valid|val|eval|test)(?![a-z])[_/.-]?", re.IGNORECASE)


def _strip_stage(name: str) -> str:
    return _STAGE.sub("", name).strip("_/.-").lower()


def find_validation_metric(metric: str, logged: Collection[str]) -> str:
    """Return `metric`, or for the default, `accuracy`, the only logged name that means it."""
    if metric in logged:
        return metric
    aliases = [name for name in logged if _strip_stage(name) in ("acc", "accuracy")]
    if metric == "accuracy" and len(aliases) == 1:
        return aliases[0]
    raise ModelError(
        f"--metric {metric} is never logged in validation; "
        + (
            f"the logged metrics are {', '.join(sorted(logged))}"
            if logged
            else "nothing is: call self.log in validation_step"
        )
    )


def find_test_metric(validation_metric: str, logged: Collection[str]) -> str | None:
    """Return the logged name that differs from `validation_metric` only in its stage."""
    return next((n for n in logged if _strip_stage(n) == _strip_stage(validation_metric)), None)
