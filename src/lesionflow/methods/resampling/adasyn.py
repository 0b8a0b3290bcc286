"""ADASYN (He et al., International Joint Conference on Neural Networks, 2008)."""

import numpy as np

from lesionflow.arrays import Floats, Ints
from lesionflow.methods.resampling._neighbours import Interpolating


class Adasyn(Interpolating):
    """Like SMOTE, but with more new points where a class has neighbours of other classes.

    A class with no such neighbours is grown evenly, as SMOTE would.
    """

    def _grown(self, features: Floats, labels: Ints, seed: int) -> tuple[Floats, Ints]:
        from imblearn.over_sampling import ADASYN, SMOTE

        counts, parts = np.bincount(labels), [(features, labels)]
        for label in np.flatnonzero((counts > 0) & (counts < counts.max())):
            options = {"sampling_strategy": {label: counts.max()}, "random_state": seed}
            try:
                grown = ADASYN(n_neighbors=self.neighbours, **options).fit_resample(
                    features, labels
                )
            except (RuntimeError, ValueError):  # its weights are all zero, or all round to it
                grown = SMOTE(k_neighbors=self.neighbours, **options).fit_resample(features, labels)
            parts.append((grown[0][len(labels) :], grown[1][len(labels) :]))
        return np.vstack([rows for rows, _ in parts]), np.hstack([own for _, own in parts])


STEP = Adasyn
