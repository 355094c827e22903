"""Networks, their LightningModules, the optimizers and the training engine."""

lazy from quickstudy.models.classifier import Classifier
lazy from quickstudy.models.networks.cnn import CNNClassifier
lazy from quickstudy.models.networks.mlp import MLPClassifier

__all__ = ["CNNClassifier", "Classifier", "MLPClassifier"]
