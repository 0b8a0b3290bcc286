"""Isotonic calibration, to report beside the Platt scaling that the model uses."""

import numpy as np

from lesionflow.arrays import Floats, Ints, Mask


def _mapped(positive: Mask, scores: Floats, wanted: Floats) -> Floats:
    from scipy.optimize import isotonic_regression

    distinct, member, counts = np.unique(scores, return_inverse=True, return_counts=True)
    fitted = isotonic_regression(np.bincount(member, positive) / counts, weights=counts).x
    return np.interp(wanted, distinct, fitted)


def _calibrated(labels: Ints, probabilities: Floats, wanted: Floats) -> Floats:
    """Each class against the rest, scaled to sum to 1. Two classes already do."""
    each = enumerate(zip(probabilities.T, wanted.T, strict=True))
    shares = np.column_stack([_mapped(labels == which, *scores) for which, scores in each])
    totals = shares.sum(1, keepdims=True)
    even = np.full(shares.shape, 1 / shares.shape[1])
    scaled: Floats = np.divide(shares, totals, out=even, where=totals > 0)
    return scaled


def isotonic(probabilities: Floats, labels: Ints, folds: Ints) -> Floats:
    """A dev row is mapped by a fit on the other folds, and a row of fold -1 by one on all dev."""
    mapped = np.zeros(probabilities.shape)
    for fold in np.unique(folds):
        own = folds == fold
        seen = (folds >= 0) & ~own
        mapped[own] = _calibrated(labels[seen], probabilities[seen], probabilities[own])
    return mapped
