"""A Bayesian additive regression model: one smooth or categorical main effect per feature.

Each feature has its own prior variance, fitted by maximizing the marginal likelihood, so a feature
without an effect is shrunk to zero. It replaces a random forest, whose import alone takes a second.
"""

from dataclasses import dataclass

import numpy as np

GRID = np.linspace(0, 1, 21)  # the positions at which a numeric effect is evaluated
_BASIS_CENTERS, _BASIS_WIDTH = np.linspace(-0.1, 1.1, 7), 0.2
_ITERATION_COUNT = 40


@dataclass(frozen=True)
class Feature:
    """Values are category indices, or positions in [0, 1]; NaN where the feature does not apply."""

    values: np.ndarray
    is_categorical: bool

    @property
    def levels(self) -> np.ndarray:
        """The categories, or the points of `GRID` nearest to the observed range."""
        observed = self.values[~np.isnan(self.values)]
        if self.is_categorical:
            return np.unique(observed)
        margin = GRID[1] / 2 + 1e-9
        return GRID[(observed.min() - margin <= GRID) & (observed.max() + margin >= GRID)]

    def expand_basis(self, values: np.ndarray) -> np.ndarray:
        """Return the (values, basis functions) design matrix."""
        if self.is_categorical:
            return (values[:, None] == self.levels).astype(float)
        return np.exp(-0.5 * ((values[:, None] - _BASIS_CENTERS) / _BASIS_WIDTH) ** 2)


@dataclass(frozen=True)
class MainEffect:
    """The posterior of one feature's effect on the response, at each of `levels`."""

    levels: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    row_fraction: float  # of the rows to which the feature applies

    def get_variance(self, level_mask: np.ndarray | slice = np.s_[:]) -> float:
        """Return the variance that the effect causes if the selected levels are equally likely."""
        return float(self.mean[level_mask].var()) * self.row_fraction

    def get_z_score(self, first: int, second: int) -> float:
        """Return `mean[first] - mean[second]` in posterior standard deviations."""
        pair = self.covariance[np.ix_([first, second], [first, second])]
        deviation = np.sqrt(max(pair.trace() - 2 * pair[0, 1], 1e-12))
        return float((self.mean[first] - self.mean[second]) / deviation)


def fit_main_effects(features: dict[str, Feature], response: np.ndarray) -> dict[str, MainEffect]:
    """Fit `response` as a sum of main effects plus Gaussian noise. It must not be constant."""
    blocks = [feature.expand_basis(feature.values) for feature in features.values()]
    for block, feature in zip(blocks, features.values(), strict=True):
        applies = ~np.isnan(feature.values)
        block[applies] -= block[applies].mean(0)
        block[~applies] = 0
    feature_indices = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    scale = response.std()
    weights, covariance = _fit_weights(
        np.hstack(blocks), (response - response.mean()) / scale, feature_indices
    )
    effects = {}
    for index, (name, feature) in enumerate(features.items()):
        basis, own = scale * feature.expand_basis(feature.levels), feature_indices == index
        mean = basis @ weights[own]
        effects[name] = MainEffect(
            feature.levels,
            mean,
            basis @ covariance[np.ix_(own, own)] @ basis.T,
            float(np.mean(~np.isnan(feature.values))),
        )
    return effects


def _fit_weights(
    design: np.ndarray, response: np.ndarray, feature_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean and covariance of the weights, by MacKay's evidence updates."""
    gram, projection = design.T @ design, design.T @ response
    prior, noise = np.ones(len(gram)), 0.5  # variances
    for _ in range(_ITERATION_COUNT):
        covariance = np.linalg.inv(gram / noise + np.diag(1 / prior))
        weights = covariance @ projection / noise
        freedom = 1 - covariance.diagonal() / prior  # effective degrees of freedom per weight
        squares, counts = (np.bincount(feature_indices, each) for each in (weights**2, freedom))
        prior = np.clip(squares / np.maximum(counts, 1e-9), 1e-6, 100)[feature_indices]
        residuals = response - design @ weights
        noise = max(residuals @ residuals / max(len(response) - 1 - freedom.sum(), 1), 1e-3)
    return weights, covariance
