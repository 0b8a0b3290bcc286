"""Standardising columns."""

import numpy as np

from lesionflow.arrays import Floats, State


def fit_scaling(features: Floats) -> State:
    mean, deviation = features.mean(0, dtype=np.float64), features.std(0, dtype=np.float64)
    # A column that is constant but for rounding must not be blown up into noise.
    constant = deviation <= 1e-6 * np.abs(mean)
    return {"mean": mean, "deviation": np.where(constant, 1, deviation)}


def scaled(state: State, features: Floats) -> Floats:
    result: Floats = (features - state["mean"]) / state["deviation"]
    return result
