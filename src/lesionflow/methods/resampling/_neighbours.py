"""What the resamplers that interpolate between neighbours have in common."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Ints
from lesionflow.errors import UserError, counted
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.steps import Resampler


class Interpolating(Resampler):
    neighbours: int = Field(5, ge=1, description="Neighbours to interpolate towards")

    @abstractmethod
    def _grown(self, features: Floats, labels: Ints, seed: int) -> tuple[Floats, Ints]:
        """The rows given, followed by the new ones."""

    def resample(self, training: Training, seed: int) -> Training:
        """The new rows belong to no group, so the result must not be split again."""
        present, counts = np.unique(training.labels, return_counts=True)
        if counts.min() == counts.max():
            return training
        if counts.min() <= self.neighbours:
            raise UserError(
                f"{self.method.upper()} with {counted(self.neighbours, 'neighbour')} needs "
                f"{self.neighbours + 1} training images of each class, but one fold leaves "
                f"{counts.min()} of '{training.classes[present[counts.argmin()]]}'. Lower "
                "train.resample.neighbours, or set train.resample=class-weights."
            )
        features = training.batch.joined()
        scaling = fit_scaling(features)  # or the feature with the largest unit picks the neighbours
        grown, labels = self._grown(scaled(scaling, features), training.labels, seed)
        made = grown[len(features) :] * scaling["deviation"] + scaling["mean"]
        names = sorted(training.batch.blocks)
        edges = np.cumsum([training.batch.blocks[name].shape[1] for name in names])[:-1]
        blocks = dict(zip(names, np.hsplit(np.vstack([features, made]), edges), strict=True))
        return Training(Batch(blocks, {}), labels, training.classes, journal=training.journal)
