"""Weights for training on several sources."""

from dataclasses import replace

import numpy as np

from lesionflow.methods.data import Training
from lesionflow.methods.steps import Resampler


class SourceWeights(Resampler):
    """Give each class of each source the same weight in all.

    A large source then cannot drown a small one, and recognising the scanner says nothing about
    the class. Adds no rows, so networks can use it.
    """

    makes_rows = False

    def resample(self, training: Training, seed: int) -> Training:
        from sklearn.utils.class_weight import compute_sample_weight

        sources = np.zeros_like(training.labels) if training.sources is None else training.sources
        cells = sources * len(training.classes) + training.labels
        return replace(training, weights=compute_sample_weight("balanced", cells))


STEP = SourceWeights
