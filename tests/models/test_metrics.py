import math

import pytest
import torch
from sklearn import metrics

from quickstudy.models.metrics import METRICS, compute_metric


def compute_macro_auroc(labels, probabilities):
    scores = [metrics.roc_auc_score(labels == k, probabilities[:, k]) for k in set(labels)]
    return sum(scores) / len(scores)


REFERENCES = {
    "accuracy": lambda y, p: metrics.accuracy_score(y, p.argmax(1)),
    "balanced": lambda y, p: metrics.balanced_accuracy_score(y, p.argmax(1)),
    "loss": lambda y, p: metrics.log_loss(y, p, labels=range(p.shape[1])),
    "f1": lambda y, p: metrics.f1_score(y, p.argmax(1), average="macro"),
    "auroc": compute_macro_auroc,
}


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("class_count", "present"), [(2, [0, 1]), (3, [0, 1, 2]), (4, [0, 2, 2])])
def test_metric_matches_scikit_learn(metric, class_count, present):
    generator = torch.Generator().manual_seed(0)
    labels = torch.tensor(present)[torch.randint(len(present), (90,), generator=generator)]
    logits = torch.randn(90, class_count, generator=generator) + torch.eye(class_count)[labels]
    expected = REFERENCES[metric](labels.numpy(), logits.double().softmax(1).numpy())
    assert compute_metric(metric, logits, labels) == pytest.approx(expected)


@pytest.mark.parametrize("metric", METRICS)
def test_nan_logits_give_nan(metric):
    assert math.isnan(compute_metric(metric, torch.full((2, 2), math.nan), torch.arange(2)))
