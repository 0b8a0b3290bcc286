"""Partial least squares discriminant analysis."""

import warnings

import numpy as np
from pydantic import Field

from lesionflow.arrays import State
from lesionflow.methods.data import Batch, Blocks, Training
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.steps import Selector


class PlsDa(Selector):
    """Project all blocks together on the directions that vary most with the class."""

    plotted = True
    components: int = Field(2, ge=1, description="Directions to keep")

    def fit(self, training: Training) -> State:
        from sklearn.cross_decomposition import PLSRegression

        features = training.batch.joined()
        scaling = fit_scaling(features)
        inputs = scaled(scaling, features)
        count = min(self.components, int(np.linalg.matrix_rank(inputs)))
        if not count:
            return scaling | {"axes": np.zeros((inputs.shape[1], 1))}
        indicators = (training.labels[:, None] == np.unique(training.labels)).astype(float)
        # Where fewer directions explain the classes fully, the rest are left at zero.
        warnings.filterwarnings("ignore", "y residual is constant")
        model = PLSRegression(count).fit(inputs, indicators)
        return scaling | {"axes": model.x_rotations_}

    def apply(self, state: State, blocks: Blocks) -> Blocks:
        return {"pls": scaled(state, Batch(blocks, {}).joined()) @ state["axes"]}


STEP = PlsDa
