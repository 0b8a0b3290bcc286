"""One linear model per family of features, with fixed votes."""

import numpy as np
from pydantic import Field, PositiveFloat

from lesionflow.arrays import Floats, State
from lesionflow.errors import UserError, suggest
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.models._logits import logistic_weights
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Model


class LateFusion(Model):
    """The mean logit of a ridge logistic regression on each standardised block.

    The votes are fixed on purpose. Learned votes go to whichever family is best at the training
    hospital, and that is the one most likely to rest on a local habit, such as how outlines are
    drawn there.
    """

    C: float = Field(2.0, gt=0, description="Inverse penalty, shared among a block's features")
    clip: float = Field(2.0, gt=0, description="Standard deviations at which a feature is capped")
    votes: dict[str, PositiveFloat] = Field(
        {}, description="The weight of a block's vote, if not 1", exclude_if=lambda own: not own
    )

    def _inputs(self, scaling: State, block: Floats) -> Floats:
        """Capped, so that a feature which drifts at another hospital cannot outshout the rest."""
        return np.clip(scaled(scaling, block), -self.clip, self.clip)

    def _vote(self, state: State, block: Floats) -> Floats:
        logits: Floats = self._inputs(state, block) @ state["weights"].T + state["bias"]
        return logits

    def _fit_block(self, block: Floats, training: Training) -> State:
        from sklearn.linear_model import LogisticRegression

        scaling = fit_scaling(block)
        model = LogisticRegression(C=self.C / block.shape[1], max_iter=2000)
        inputs = self._inputs(scaling, block)
        model.fit(inputs, training.labels, training.weights)
        weights, bias = logistic_weights(model)
        # Each vote gets unit spread, or the family that best separates the training rows would win.
        spread = (inputs @ weights.T).std() or 1
        return {**scaling, "weights": weights / spread, "bias": bias / spread}

    def fit(self, training: Training, seed: int) -> State:
        blocks = training.batch.blocks
        if unknown := sorted({*self.votes} - {*blocks}):
            hint = suggest(unknown[0], blocks)
            raise UserError(f"train.model.votes names no block '{unknown[0]}'. {hint}")
        return nest({name: self._fit_block(blocks[name], training) for name in blocks})

    def scores(self, state: State, batch: Batch) -> Floats:
        names = sorted(batch.blocks)
        votes = [self._vote(part(state, name), batch.blocks[name]) for name in names]
        mean: Floats = np.average(votes, 0, [self.votes.get(name, 1) for name in names])
        return mean


STEP = LateFusion
