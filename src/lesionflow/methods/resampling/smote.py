"""SMOTE (Chawla et al., Journal of Artificial Intelligence Research 16, 2002)."""

import numpy as np
from pydantic import Field

from lesionflow.errors import UserError, counted
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.steps import Resampler


class Smote(Resampler):
    """Bring every class up to the largest, with points between neighbours of that class."""

    neighbours: int = Field(5, ge=1, description="Neighbours to interpolate towards")

    def resample(self, training: Training, seed: int) -> Training:
        from imblearn.over_sampling import SMOTE

        counts = np.bincount(training.labels)
        if counts.min() < counts.max() and counts.min() <= self.neighbours:
            raise UserError(
                f"SMOTE with {counted(self.neighbours, 'neighbour')} needs {self.neighbours + 1} "
                f"training images of each class, but one fold leaves {counts.min()} of "
                f"'{training.classes[counts.argmin()]}'. Lower train.resample.neighbours."
            )
        features = training.batch.joined()
        scaling = fit_scaling(features)  # or the feature with the largest unit picks the neighbours
        sampler = SMOTE(k_neighbors=self.neighbours, random_state=seed)
        grown, labels = sampler.fit_resample(scaled(scaling, features), training.labels)
        names = sorted(training.batch.blocks)
        edges = np.cumsum([training.batch.blocks[name].shape[1] for name in names])[:-1]
        blocks = np.hsplit(grown * scaling["deviation"] + scaling["mean"], edges)
        return Training(Batch(dict(zip(names, blocks, strict=True)), {}), labels, training.classes)


STEP = Smote
