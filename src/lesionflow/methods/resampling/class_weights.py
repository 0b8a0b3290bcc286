"""Class weights."""

from dataclasses import replace

from lesionflow.methods.data import Training
from lesionflow.methods.steps import Resampler


class ClassWeights(Resampler):
    """Weight each row by the inverse of its class's size. Adds no rows, so networks can use it."""

    makes_rows = False

    def resample(self, training: Training, seed: int) -> Training:
        from sklearn.utils.class_weight import compute_sample_weight

        return replace(training, weights=compute_sample_weight("balanced", training.labels))


STEP = ClassWeights
