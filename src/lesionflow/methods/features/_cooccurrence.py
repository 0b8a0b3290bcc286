"""Grey-level co-occurrence (SGLD) texture, as defined by the Image Biomarker Standardisation
Initiative (IBSI; Zwanenburg et al., Radiology 295:328, 2020)."""

from functools import cache

import numpy as np

from lesionflow.arrays import Floats, Ints, Mask, Tensor

# IBSI's tags, without their `cm_`.
NAMES = (
    *("joint_max", "joint_avg", "joint_var", "joint_entr"),
    *("diff_avg", "diff_var", "diff_entr", "sum_avg", "sum_var", "sum_entr"),
    *("energy", "contrast", "dissimilarity"),
    *("inv_diff", "inv_diff_norm", "inv_diff_mom", "inv_diff_mom_norm", "inv_var"),
    *("corr", "auto_corr", "clust_tend", "clust_shade", "clust_prom", "info_corr1", "info_corr2"),
)
LEVELS = 32


def quantise(grey: Tensor, inside: Mask, levels: int = LEVELS) -> Ints:
    """IBSI's fixed bin number: 1 to `levels` over the region's own range, and 0 outside it."""
    values = grey[inside].astype(float)
    above = values - values.min()
    result = np.zeros(grey.shape, np.intp)
    result[inside] = np.minimum(levels * above / (above.max() or 1), levels - 1).astype(np.intp) + 1
    return result


def matrices(quantised: Ints, levels: int = LEVELS) -> Floats:
    """Symmetric probabilities for neighbours at 0, 45, 90 and 135 degrees, clockwise.

    A direction without a pair is left out. A lone pixel counts as its own neighbour.
    """
    rows, columns = quantised.shape
    # With a column of zeros between the rows, each direction is one shift of a flat array.
    padded = np.zeros((rows, columns + 1), np.intp)
    padded[:, :-1] = quantised
    flat, side = padded.ravel(), levels + 1
    first = flat * side
    shifts = 1, columns + 2, columns + 1, columns
    pairs = [np.bincount(first[:-shift] + flat[shift:], minlength=side**2) for shift in shifts]
    counts = np.reshape(pairs, (4, side, side))[:, 1:, 1:]
    counts = counts[counts.any((1, 2))]
    if not len(counts):
        counts = np.diag(np.bincount(flat, minlength=side)[1:])[None]
    both = counts + counts.transpose(0, 2, 1)
    result: Floats = both / both.sum((1, 2), keepdims=True)
    return result


@cache
def _diagonals(levels: int, count: int) -> tuple[Ints, Ints]:
    """For each cell of `count` matrices, its bin in the distributions of |i - j| and of i + j."""
    matrix, i, j = np.indices((count, levels, levels)).reshape(3, -1)
    return matrix * levels + np.abs(i - j), matrix * (2 * levels - 1) + i + j


def _entropy(p: Tensor) -> Floats:
    bits: Floats = -(p * np.log2(np.maximum(p, 1e-300))).sum(1)
    return bits


def texture(p: Floats) -> Floats:
    """The features in `NAMES`, each averaged over the matrices.

    Symmetry lets all but three come from the marginal, difference and sum distributions.
    """
    count, levels, _ = p.shape
    cells, marginal = p.reshape(count, -1), p.sum(2)
    differences, sums = (
        np.bincount(bins, cells.ravel()).reshape(count, -1) for bins in _diagonals(levels, count)
    )
    level, gap = np.arange(1.0, levels + 1), np.arange(float(levels))
    mean = marginal @ level
    variance = (marginal * (level - mean[:, None]) ** 2).sum(1)
    dissimilarity, contrast = differences @ gap, differences @ gap**2
    centred = np.arange(2, 2 * levels + 1) - 2 * mean[:, None]
    squares = sums * centred**2
    tendency = squares.sum(1)
    covariance = (tendency - contrast) / 4
    joint_entropy, entropy = _entropy(cells), _entropy(marginal)
    information = np.maximum(2 * entropy - joint_entropy, 0)
    varied = variance > 1e-12
    features = [
        *(cells.max(1), mean, variance, joint_entropy),
        *(dissimilarity, contrast - dissimilarity**2, _entropy(differences)),
        *(2 * mean, tendency, _entropy(sums)),
        *((cells**2).sum(1), contrast, dissimilarity),
        differences @ (1 / (1 + gap)),
        differences @ (1 / (1 + gap / levels)),
        differences @ (1 / (1 + gap**2)),
        differences @ (1 / (1 + (gap / levels) ** 2)),
        differences[:, 1:] @ (1 / gap[1:] ** 2),
        np.divide(covariance, variance, out=np.ones(count), where=varied),
        covariance + mean**2,
        *(tendency, (squares * centred).sum(1), (squares * centred**2).sum(1)),
        np.divide(-information, entropy, out=np.zeros(count), where=varied),
        np.sqrt(1 - np.exp(-2 * information)),
    ]
    averaged: Floats = np.mean(features, axis=1)
    return averaged
