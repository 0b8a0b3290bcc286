"""Stacked generalisation (Wolpert, Neural Networks 5, 1992) over four tree ensembles."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, State
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.models._learners import LEARNERS
from lesionflow.methods.models._logits import logistic_weights
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Rebalance, Scorer, SplittingModel


class Stack(SplittingModel):
    """LightGBM, XGBoost, CatBoost and a random forest, under a logistic regression.

    The regression learns from real rows, as scored by learners that saw neither their group nor
    anything resampled from it.
    """

    learners: tuple[Literal["lightgbm", "xgboost", "catboost", "forest"], ...] = Field(
        ("lightgbm", "xgboost", "catboost", "forest"), min_length=1, description="The ensembles"
    )
    folds: int = Field(5, ge=2, description="Inner folds")
    trees: int | None = Field(None, ge=1, description="Trees each; by default each library's own")

    def _fit_learners(self, training: Training, seed: int) -> State:
        # Groups that mix classes can leave an inner fold without one, which XGBoost refuses.
        present, labels = np.unique(training.labels, return_inverse=True)
        names = tuple(training.classes[label] for label in present)
        own = replace(training, labels=labels, classes=names)
        fitting = self.learners if len(present) > 1 else ()
        states = {str(name): LEARNERS[name].fit(own, self.trees, seed) for name in fitting}
        return nest(states) | {"present": present}

    def _voter(self, state: State, classes: int) -> Scorer:
        present = state["present"]
        learners = [LEARNERS[n].load(part(state, n)) for n in self.learners if len(present) > 1]

        def votes(batch: Batch) -> Floats:
            features = batch.joined()
            shares = np.zeros((len(features), len(self.learners), classes))
            shares[:, :, present] = 1
            for position, learner in enumerate(learners):
                own = learner(features)
                shares[:, position, present] = own if own.ndim == 2 else np.c_[1 - own, own]
            return shares[:, :, int(classes == 2) :].reshape(len(features), -1)

        return votes

    def fit_rebalanced(self, training: Training, rebalance: Rebalance, seed: int) -> State:
        from sklearn.linear_model import LogisticRegression

        splits, votes = training.inner_folds(self.folds, seed), []
        for done, (fitted, held_out) in enumerate(splits, 1):
            state = self._fit_learners(rebalance(training.take(fitted)), seed)
            votes.append(self._voter(state, len(training.classes))(training.batch.take(held_out)))
            training.journal.report(done / (len(splits) + 1))
        labels = np.hstack([training.labels[split.held_out] for split in splits])
        judge = LogisticRegression(max_iter=1000).fit(np.vstack(votes), labels)
        weights, bias = logistic_weights(judge)
        return self._fit_learners(rebalance(training), seed) | {"weights": weights, "bias": bias}

    def scorer(self, state: State) -> Scorer:
        votes = self._voter(state, len(state["bias"]))
        return lambda batch: votes(batch) @ state["weights"].T + state["bias"]


STEP = Stack
