"""Exceptions raised by the models package."""


class ModelError(ValueError):
    """A model, its hyperparameters or the device are invalid."""


class TrainingError(RuntimeError):
    """Training failed: the model raised, memory ran out, or a worker process died."""
