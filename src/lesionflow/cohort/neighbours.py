"""Approximate nearest neighbours among descriptors, at a nearly constant cost per query."""

from concurrent.futures import Executor

import cv2
import numpy as np
from numpy.typing import NDArray

from lesionflow.arrays import Floats, Ints

DIMENSIONS = 32  # k-d trees search faster and better along the leading principal axes.
AXIS_SAMPLE = 20_000  # Ample for a covariance of 128 or 256 dimensions.
FOREST = {"algorithm": 1, "trees": 4}  # FLANN's randomised k-d trees, as many as it defaults to.
SEARCH = {"checks": 32}  # Descriptors compared per query. A copy needs only a few of its matches.
BATCH = 4096  # Rows per task: temporaries stay small, and threads evenly loaded.


def nearest(descriptors: NDArray[np.uint8], queries: Ints, count: int, pool: Executor) -> Ints:
    """For each row number in `queries`, give `count` similar rows, usually itself among them.

    Needs at least two descriptors, and gives fewer columns if there are fewer than `count`.
    """
    sample = _root(descriptors[:: len(descriptors) // AXIS_SAMPLE + 1])
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, -DIMENSIONS:].astype(np.float32)
    batches = np.array_split(descriptors, len(descriptors) // BATCH + 1)
    vectors = np.concatenate([_root(batch) @ axes for batch in batches])

    def build() -> cv2.flann.Index:
        cv2.setRNGSeed(0)  # Seeds this thread only, so the caller's generator is left alone.
        return cv2.flann.Index(vectors, dict(FOREST))

    def search(rows: Ints) -> Ints:
        found, _ = index.knnSearch(vectors[rows], min(count, len(vectors)), params=dict(SEARCH))
        return np.asarray(found, np.int32)

    index = pool.submit(build).result()
    return np.concatenate(
        list(pool.map(search, np.array_split(queries, len(queries) // BATCH + 1)))
    )


def _root(rows: NDArray[np.uint8]) -> Floats:
    """Make distance the Hellinger distance, which a few large bins cannot dominate."""
    return np.asarray(np.sqrt(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)), np.float32)
