"""The decision rule that maps estimates to a verdict, shared by all claims."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from quickstudy.study.reproductions.estimates import Estimate

Verdict = Literal["holds", "partly", "does not hold", "inconclusive"]
VERDICTS: tuple[Verdict, ...] = ("holds", "partly", "does not hold", "inconclusive")
MIN_SEEDS = 3
VERDICT_RULE = (
    "A claim consists of criteria, each with a required range. A criterion passes if the whole 95% "
    "interval lies in that range, fails if it lies wholly outside, and is undecided otherwise. "
    "A claim holds if all its criteria pass, holds partly if some pass and some fail, and does not "
    "hold if some fail and none passes. Otherwise, or with fewer than "
    f"{MIN_SEEDS} seeds, it is inconclusive."
)
_TOLERANCE = 1e-12  # absorbs rounding error at a range's endpoints


@dataclass(frozen=True)
class Criterion:
    description: str
    source: str  # the source's value
    estimate: Estimate
    minimum: float = -math.inf
    maximum: float = math.inf
    unit: str = ""

    @property
    def passes(self) -> bool | None:
        minimum, maximum = self.minimum - _TOLERANCE, self.maximum + _TOLERANCE
        if math.isnan(self.estimate.value):
            return None
        if minimum <= self.estimate.low and self.estimate.high <= maximum:
            return True
        return False if self.estimate.high < minimum or self.estimate.low > maximum else None

    @property
    def required_range(self) -> str:
        minimum, maximum = format_number(self.minimum), format_number(self.maximum)
        if self.minimum == self.maximum:
            return f"{minimum}{self.unit}"
        if math.isinf(self.minimum):
            return f"at most {maximum}{self.unit}"
        return (
            f"at least {minimum}" if math.isinf(self.maximum) else f"{minimum} to {maximum}"
        ) + self.unit

    @property
    def measured(self) -> str:
        return format_estimate(self.estimate, self.unit)


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_estimate(estimate: Estimate, unit: str = "") -> str:
    """Format an estimate with its interval; a one-sided bound is prefixed with ≥ or ≤."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if math.isnan(value) or (math.isinf(low) and math.isinf(high)):
        return "not determined"
    if math.isinf(high):
        sign, spread, width = "≥ ", f"{format_number(low)} or more", value - low
    elif math.isinf(low):
        sign, spread, width = "≤ ", f"{format_number(high)} or less", high - value
    else:
        sign, spread, width = "", f"{format_number(low)} to {format_number(high)}", high - low
    return f"{sign}{format_number(value)}{unit}" + (f" ({spread})" if width > _TOLERANCE else "")


@dataclass(frozen=True)
class SourceClaim[Measurements]:
    id: str
    text: str
    rule: str  # how its criteria are measured
    criteria: Callable[[Measurements], Iterable[Criterion]]

    def evaluate_claim(self, measurements: Measurements, seeds: int) -> ClaimVerdict:
        criteria = list(self.criteria(measurements))
        verdict = decide_verdict(criteria) if seeds >= MIN_SEEDS else "inconclusive"
        return ClaimVerdict(self.id, self.text, self.rule, criteria, verdict)


def decide_verdict(criteria: Sequence[Criterion]) -> Verdict:
    outcomes = {criterion.passes for criterion in criteria}
    if False in outcomes:
        return "partly" if True in outcomes else "does not hold"
    return "holds" if outcomes == {True} else "inconclusive"


@dataclass(frozen=True)
class ClaimVerdict:
    id: str
    text: str
    rule: str
    criteria: Sequence[Criterion]
    verdict: Verdict

    @property
    def measured(self) -> str:
        return "; ".join(
            f"{criterion.description}: {criterion.measured}" for criterion in self.criteria
        )

    def as_json(self) -> dict[str, Any]:
        names = ("id", "verdict", "measured", "text", "rule")
        criteria = [
            {
                "what": criterion.description,
                "source": criterion.source,
                "value": _to_json_number(criterion.estimate.value),
                "interval": [
                    _to_json_number(criterion.estimate.low),
                    _to_json_number(criterion.estimate.high),
                ],
                "needs": [_to_json_number(criterion.minimum), _to_json_number(criterion.maximum)],
                "passes": criterion.passes,
            }
            for criterion in self.criteria
        ]
        return {name: getattr(self, name) for name in names} | {"parts": criteria}


def _to_json_number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
