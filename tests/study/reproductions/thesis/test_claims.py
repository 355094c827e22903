"""Each claim is evaluated on synthetic results that confirm it, and on ones that refute it."""

from dataclasses import replace

import pytest

from quickstudy.study.reproductions.thesis import protocol
from quickstudy.study.reproductions.thesis.claims import CLAIMS
from quickstudy.study.reproductions.thesis.protocol import BEST_LR, CPU, DIVERGENT_LR, GPU, QUICK
from quickstudy.study.reproductions.thesis.results import GridResults
from quickstudy.study.schema.results import SeedResult, TrialResult

NOISE = (-1, 0, 1, 0)
LEARNING_RATES = {"sgd": (0.025, 0.05, 0.1, 0.5), "adam": (5e-5, 1e-4, 5e-4, 5e-3)}
TEST_ACCURACIES = {
    0.0: (90, 70),
    0.4: (75, 72),
    0.9: (80, 80),
    1.0: (70, 85),
}  # on inside and clipped
BUDGET = replace(
    GPU, learning_rates=dict.fromkeys((1, 2), LEARNING_RATES), mixes=tuple(TEST_ACCURACIES)
)


def get_claimed_behavior(p):
    lr = p["lr"] / BEST_LR[p["optimizer"]]
    experiment = protocol.EXPERIMENTS[1 if p["mix"] == 0 else 2]
    epochs = {"adam": 7, "sgd": 9}[p["optimizer"]] * (1 if p["mix"] == 0 else 2)
    epochs *= max(lr, 1 / lr) * experiment.images / p["images"]
    is_divergent = p["lr"] == DIVERGENT_LR[p["optimizer"]]
    return {
        "epochs": None if is_divergent or p["images"] in (420, 500, 1300) else epochs,
        "best": 0.5 if is_divergent else 0.88,
        "test": 0.89,
        "test_by_subset": TEST_ACCURACIES.get(p["mix"], (80, 80)),
        "rises": (1, 20),  # the epochs at which accuracy jumps by 2 points
    }


def build_seed_result(p, behavior, noise):
    epochs, max_epochs = (
        behavior["epochs"] and behavior["epochs"] * (1 + noise / 100),
        p["max_epochs"],
    )
    outcome, stopped = (
        ("reached", epochs) if epochs and epochs <= max_epochs else ("out_of_epochs", max_epochs)
    )
    curve = []
    if p["images"] == 1300:
        if max(behavior["rises"]) + 100 <= max_epochs:
            outcome, stopped = "out_of_patience", max(behavior["rises"]) + 100
        accuracies = (
            0.6 + sum(r <= epoch for r in behavior["rises"]) / 50 for epoch in range(stopped + 1)
        )
        curve = [(epoch, 0.5, accuracy) for epoch, accuracy in enumerate(accuracies) if epoch]
    accuracies_by_subset = dict(zip(("inside", "clipped"), behavior["test_by_subset"], strict=True))
    return SeedResult(
        seed=0,
        outcome=outcome,
        objective_value=stopped,
        stop_epoch=stopped,
        epochs_trained=stopped,
        score=behavior["best"],
        test_accuracy=behavior["test"],
        test_by_subset={
            kind: (value + noise / 2) / 100 for kind, value in accuracies_by_subset.items()
        },
        curve=curve,
    )


def get_verdicts(change=lambda p, behavior: {}, budget=BUDGET, max_epochs=None, only=None):
    def build_result(p):
        behavior = get_claimed_behavior(p)
        behavior |= change(p, behavior) or {}
        return TrialResult(
            params=p, runs=[build_seed_result(p, behavior, noise) for noise in NOISE]
        )

    sweeps = protocol.build_grid_specs(budget, max_epochs)
    del sweeps["cnn"]
    grids = GridResults(
        {name: list(map(build_result, grid.points)) for name, grid in sweeps.items()}
    )
    judged = [
        claim.evaluate_claim(grids, len(NOISE)) for claim in CLAIMS if only in (None, claim.id)
    ]
    return {claim.id: claim.verdict for claim in judged}


def scale_epochs(factor, condition):
    """Multiply the epochs of some points."""

    def change(p, behavior):
        if behavior["epochs"] and condition(p):
            return {"epochs": behavior["epochs"] * factor}

    return change


def override_where(condition, **behavior):
    return lambda p, _: behavior if condition(p) else {}


def get_relative_lr(p):
    return p["lr"] / BEST_LR[p["optimizer"]]


def match_all(p):
    return True


def test_all_claims_hold_on_confirming_results():
    assert get_verdicts() == {f"T{number}": "holds" for number in range(1, 13)}


@pytest.mark.parametrize(
    ("claim", "change", "expected"),
    [
        ("T1", scale_epochs(0.45, lambda p: p["lr"] == 0.1), "holds"),
        ("T1", scale_epochs(0.40, lambda p: p["lr"] == 0.1), "partly"),
        ("T1", scale_epochs(0.40, lambda p: get_relative_lr(p) < 1), "does not hold"),
        ("T2", scale_epochs(1.25, lambda p: p["optimizer"] == "adam"), "holds"),
        ("T2", scale_epochs(1.35, lambda p: p["optimizer"] == "adam"), "does not hold"),
        ("T2", scale_epochs(0.3, lambda p: p["lr"] == 0.1 and p["mix"]), "partly"),
        ("T3", scale_epochs(1.3, match_all), "holds"),
        ("T3", scale_epochs(1.4, match_all), "partly"),
        ("T3", scale_epochs(1.8, match_all), "does not hold"),
        ("T4", scale_epochs(0.9, lambda p: get_relative_lr(p) < 1), "holds"),
        ("T4", scale_epochs(0.85, lambda p: get_relative_lr(p) < 1), "does not hold"),
        ("T4", scale_epochs(1.2, lambda p: get_relative_lr(p) < 1), "does not hold"),
        ("T4", scale_epochs(0.7, lambda p: p["lr"] == 0.025), "partly"),
        ("T5", override_where(lambda p: get_relative_lr(p) > 5, best=0.60), "holds"),
        ("T5", override_where(lambda p: p["lr"] == 5e-3, best=0.61), "partly"),
        ("T5", override_where(match_all, best=0.61), "does not hold"),
        ("T6", override_where(match_all, test=0.80), "holds"),
        ("T6", override_where(lambda p: p["images"] == 840, test=0.79), "partly"),
        ("T6", override_where(match_all, test=0.79), "does not hold"),
        (
            "T7",
            scale_epochs(0.3, lambda p: p["images"] == 840 and p["optimizer"] == "adam"),
            "holds",
        ),
        (
            "T7",
            scale_epochs(0.3, lambda p: p["images"] == 840 and p["optimizer"] == "sgd"),
            "partly",
        ),
        ("T7", override_where(lambda p: p["images"] == 420, epochs=900), "partly"),
        ("T7", lambda p, _: {"epochs": p["images"] / 100}, "does not hold"),
        ("T8", scale_epochs(0.55, lambda p: p["mix"]), "holds"),
        ("T8", scale_epochs(0.45, lambda p: p["mix"]), "partly"),
        ("T8", scale_epochs(0.35, lambda p: p["mix"]), "does not hold"),
        ("T9", override_where(match_all, rises=range(1, 300, 40)), "holds"),
        ("T9", override_where(match_all, rises=range(1, 340, 40)), "partly"),
        ("T9", override_where(match_all, rises=range(1, 400, 80)), "does not hold"),
        ("T9", override_where(match_all, rises=(1, 80)), "inconclusive"),
        ("T10", override_where(lambda p: p["mix"] == 0, test_by_subset=(94, 66)), "holds"),
        ("T10", override_where(lambda p: p["mix"] == 0, test_by_subset=(90, 64)), "partly"),
        ("T10", override_where(match_all, test_by_subset=(98, 98)), "does not hold"),
        ("T11", override_where(lambda p: p["mix"] == 0.4, test_by_subset=(79, 74)), "holds"),
        ("T11", override_where(lambda p: p["mix"] == 0.4, test_by_subset=(79, 76)), "partly"),
        (
            "T11",
            override_where(lambda p: p["mix"] == 0.4, test_by_subset=(81, 76)),
            "does not hold",
        ),
        ("T12", override_where(lambda p: p["mix"] == 0.9, test_by_subset=(84, 76)), "holds"),
        ("T12", override_where(lambda p: p["mix"] == 1, test_by_subset=(64, 85)), "partly"),
        (
            "T12",
            override_where(lambda p: p["mix"] == 0.9, test_by_subset=(86, 86)),
            "does not hold",
        ),
    ],
)
def test_claim_verdict_on_both_sides_of_threshold(claim, change, expected):
    assert get_verdicts(change, only=claim) == {claim: expected}


@pytest.mark.parametrize("budget", [QUICK, CPU, GPU], ids=lambda budget: budget.name)
def test_claims_are_inconclusive_with_small_budget(budget):
    early = override_where(match_all, best=0.55, test_by_subset=(55, 55))
    assert set(get_verdicts(early, budget, max_epochs=3).values()) == {"inconclusive"}


def test_insufficient_data_claim_requires_full_budget():
    assert get_verdicts(max_epochs=9999, only="T7") == {"T7": "inconclusive"}


def test_lower_bound_refutes_upper_limit():
    high = override_where(lambda p: p["mix"] == 0.4, test_by_subset=(85, 85))
    assert get_verdicts(high, max_epochs=30, only="T11") == {"T11": "does not hold"}
