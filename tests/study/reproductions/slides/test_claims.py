"""Each claim is evaluated on synthetic results that confirm it, and on ones that refute it."""

from dataclasses import replace

import numpy as np
import pytest

from quickstudy.study.reproductions.slides import claims as slides_claims
from quickstudy.study.reproductions.slides.claims import CLAIMS, IRIS_TABLE
from quickstudy.study.reproductions.slides.experiments import (
    ROUNDS,
    PerceptronFit,
    SlidesResults,
    XorResult,
)
from quickstudy.study.reproductions.slides.gradient_check import RelativeErrors

MATCHING, MISMATCHING = (
    [RelativeErrors(1e-15, 1e-15)],
    [RelativeErrors(1e-15, 1e-15), RelativeErrors(1e-15, 1e-6)],
)


def build_lines(*epochs):
    return {
        ("descent", str(n)): [PerceptronFit(None, 5), PerceptronFit(None, each)]
        for n, each in enumerate(epochs)
    }


def build_xor(without, with_one):
    return {"without": XorResult([9] * without + [None] * (4 - without), None)} | {
        "with": XorResult([9] * with_one + [None] * (4 - with_one), None)
    }


def build_iris(logistic, softmax):
    """Return accuracies that many points below the low end of each of the slides' ranges."""
    return {
        output: {n: [low - under] * 4 for n, (low, _) in zip(ROUNDS, ranges, strict=True)}
        for (output, ranges), under in zip(IRIS_TABLE.items(), (logistic, softmax), strict=True)
    }


def build_threes(misclassified, corrected, seeds=1):
    dense, cnn = np.full((2, seeds, 200), 3)
    dense[:, :misclassified], cnn[:, corrected:misclassified] = 9, 9
    return {"dense": dense, "cnn": cnn}


def build_gradient_errors(dense=MATCHING, printed=MATCHING, convolution=MATCHING):
    return {"dense": dense, "as printed": printed, "convolution": convolution}


CONFIRMING_RESULTS = SlidesResults(
    seeds=4,
    toy_max_epochs=1000,
    points=None,
    lines=build_lines(3, 4),
    xor=build_xor(0, 4),
    iris=build_iris(0, 0),
    digit_epochs=20,
    digits=np.full(200, 3),
    predictions=build_threes(200, 154),
    gradient_errors=build_gradient_errors(),
)


def get_verdict(name, **changes):
    (claim,) = (claim for claim in CLAIMS if claim.id == name)
    return claim.evaluate_claim(
        replace(CONFIRMING_RESULTS, **changes), CONFIRMING_RESULTS.seeds
    ).verdict


@pytest.mark.parametrize(
    ("claim", "changes", "expected"),
    [
        ("S1", {}, "holds"),
        ("S1", {"lines": build_lines(3, None)}, "partly"),
        ("S1", {"lines": build_lines(None, None)}, "does not hold"),
        ("S1", {"lines": build_lines(3, None), "toy_max_epochs": 10}, "inconclusive"),
        ("S2", {"xor": build_xor(0, 2)}, "holds"),
        ("S2", {"xor": build_xor(0, 1)}, "partly"),
        ("S2", {"xor": build_xor(1, 1)}, "does not hold"),
        ("S2", {"xor": build_xor(0, 0), "toy_max_epochs": 10}, "inconclusive"),
        ("S3", {}, "holds"),
        ("S3", {"gradient_errors": build_gradient_errors(printed=MISMATCHING)}, "partly"),
        (
            "S3",
            {"gradient_errors": build_gradient_errors(MISMATCHING, MISMATCHING)},
            "does not hold",
        ),
        ("S4", {"iris": build_iris(4.9, 4.9)}, "holds"),
        ("S4", {"iris": build_iris(0, 5.1)}, "partly"),
        ("S4", {"iris": build_iris(5.1, 5.1)}, "does not hold"),
        ("S4", {"iris": {"logistic": {}, "softmax": {}}}, "inconclusive"),
        ("S6", {}, "holds"),
        ("S6", {"predictions": build_threes(200, 100)}, "does not hold"),
        ("S6", {"predictions": build_threes(200, 195)}, "does not hold"),
        ("S6", {"predictions": build_threes(13, 10, seeds=50)}, "inconclusive"),
        ("S6", {"predictions": build_threes(0, 0)}, "inconclusive"),
        ("S6", {"digit_epochs": 2}, "inconclusive"),
    ],
)
def test_claim_verdict_on_both_sides_of_threshold(claim, changes, expected):
    assert get_verdict(claim, **changes) == expected


def test_matrix_claim_depends_on_filter_and_gradient(monkeypatch):
    assert get_verdict("S5") == "partly"
    monkeypatch.setattr(slides_claims, "BLUR", slides_claims.BLUR / slides_claims.BLUR.sum())
    assert get_verdict("S5") == "holds"
    assert (
        get_verdict("S5", gradient_errors=build_gradient_errors(convolution=MISMATCHING))
        == "partly"
    )
