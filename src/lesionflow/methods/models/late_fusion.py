"""One linear model per family of features, with equal votes."""

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Ints, State
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Model


def _logits(state: State, block: Floats) -> Floats:
    logits: Floats = scaled(state, block) @ state["weights"].T + state["bias"]
    return logits


class LateFusion(Model):
    """The mean logit of a ridge logistic regression on each standardised block.

    The votes are equal on purpose. Learned votes go to whichever family is best at the training
    hospital, and that is the one most likely to rest on a local habit, such as how outlines are
    drawn there.
    """

    C: float = Field(1.0, gt=0, description="Inverse penalty, shared among a block's features")

    def _fit_block(self, block: Floats, labels: Ints) -> State:
        from sklearn.linear_model import LogisticRegression

        scaling = fit_scaling(block)
        model = LogisticRegression(C=self.C / block.shape[1], max_iter=2000)
        model.fit(scaled(scaling, block), labels)
        weights, bias = model.coef_, model.intercept_
        if len(weights) == 1:
            weights, bias = np.vstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
        return {**scaling, "weights": weights, "bias": bias}

    def fit(self, training: Training, seed: int) -> State:
        blocks = training.batch.blocks
        return nest({name: self._fit_block(blocks[name], training.labels) for name in blocks})

    def scores(self, state: State, batch: Batch) -> Floats:
        votes = [_logits(part(state, name), batch.blocks[name]) for name in sorted(batch.blocks)]
        mean: Floats = np.mean(votes, axis=0)
        return mean


STEP = LateFusion
