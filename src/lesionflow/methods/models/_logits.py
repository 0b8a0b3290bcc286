"""A logit for each class, from models that give one margin for two classes."""

from typing import Any

import numpy as np

from lesionflow.arrays import Floats


def per_class(margins: Floats) -> Floats:
    """Rows by two. A margin is the second class's logit less the first's."""
    return np.outer(margins, [-0.5, 0.5])


def logistic_weights(model: Any) -> tuple[Floats, Floats]:
    """A fitted regression's weights and bias, with a row for each class even when there are two."""
    weights, bias = model.coef_, model.intercept_
    if len(weights) == 1:
        return np.ascontiguousarray(per_class(weights).T, weights.dtype), per_class(bias)[0].astype(
            bias.dtype
        )
    return weights, bias
