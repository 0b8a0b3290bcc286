"""A support vector machine with a radial basis function kernel."""

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, State
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.models._logits import per_class
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.steps import Model


class Svm(Model):
    """An RBF SVM on all blocks side by side, which it standardises itself.

    With more than two classes there is one machine per class against the rest: its margins can
    be calibrated like logits, which the votes of pairwise machines cannot.
    """

    C: float = Field(1.0, gt=0, description="Cost of a row on the wrong side of the margin")
    gamma: float | None = Field(None, gt=0, description="Kernel's decay; by default 1 / features")
    balanced: bool = Field(False, description="Weight classes by the inverse of their size")

    def fit(self, training: Training, seed: int) -> State:
        from sklearn.svm import SVC

        features, count = training.batch.joined(), len(training.classes)
        scaling = fit_scaling(features)
        inputs = scaled(scaling, features)
        gamma = self.gamma or 1 / inputs.shape[1]
        machine = SVC(C=self.C, gamma=gamma, class_weight="balanced" if self.balanced else None)
        # A class without training rows stays on the losing margin.
        weights, bias = np.zeros((count, len(inputs))), np.full(count, -1.0)
        for label in [1] if count == 2 else np.unique(training.labels):
            machine.fit(inputs, training.labels == label, training.weights)
            weights[label, machine.support_] = machine.dual_coef_[0]
            bias[label] = machine.intercept_[0]
        if count == 2:
            weights[:], bias[:] = per_class(weights[1]).T, per_class(bias[1:])[0]
        used = weights.any(0)
        kernel = {"vectors": inputs[used], "gamma": np.array([gamma])}
        return {**scaling, **kernel, "weights": weights.compress(used, axis=1), "bias": bias}

    def scores(self, state: State, batch: Batch) -> Floats:
        inputs, vectors = scaled(state, batch.joined()), state["vectors"]
        squared = (inputs**2).sum(1)[:, None] - 2 * inputs @ vectors.T + (vectors**2).sum(1)
        margins: Floats = np.exp(-state["gamma"] * squared) @ state["weights"].T + state["bias"]
        return margins


STEP = Svm
