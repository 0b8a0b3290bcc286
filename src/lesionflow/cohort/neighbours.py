"""Approximate nearest neighbours among descriptors, at a nearly constant cost per query.

Each of several random projection trees cuts the descriptors into small leaves, and a leaf is
compared with itself in one matrix product. OpenCV's FLANN does the same job one query at a time,
which takes longer.
"""

from concurrent.futures import Executor
from functools import partial

import numpy as np
from numpy.typing import NDArray

from lesionflow.arrays import Floats, Ints, Mask

DIMENSIONS = 32  # The leading principal axes keep most of the variance at a fraction of the cost.
AXIS_SAMPLE = 20_000  # Ample for a covariance of 128 or 256 dimensions.
TREES = 6  # Each is another chance for two close descriptors to share a leaf.
LEAF = 384  # Rows at most; their table of distances stays in the processor's cache.
PER_LEAF = 3  # The row itself and two more; other trees supply the rest.
BATCH = 4096  # Rows at a time, to keep temporaries small.


def nearest(descriptors: NDArray[np.uint8], queries: Ints, count: int, pool: Executor) -> Ints:
    """For each row number in `queries`, give the `count` closest rows found, usually itself first.

    Needs at least two descriptors, and fills up with the query's own row if it finds too few.
    """
    sample = _root(descriptors[:: len(descriptors) // AXIS_SAMPLE + 1])
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, -DIMENSIONS:].astype(np.float32)
    batches = np.array_split(descriptors, len(descriptors) // BATCH + 1)
    vectors = np.concatenate([_root(batch) @ axes for batch in batches])

    wanted = np.zeros(len(vectors), np.bool_)
    wanted[queries] = True
    trees = list(pool.map(partial(_search_tree, vectors, wanted), range(TREES)))

    def merge(batch: Ints) -> Ints:
        rows = np.hstack([found[batch] for found, _ in trees])
        distances = np.hstack([distance[batch] for _, distance in trees])
        best = []
        for _ in range(count):
            row = rows[np.arange(len(batch)), distances.argmin(axis=1)]
            best.append(np.where(np.isfinite(distances.min(axis=1)), row, batch))
            distances[rows == row[:, None]] = np.inf  # Several trees may have found it.
        return np.stack(best, axis=1)

    return np.concatenate(list(pool.map(merge, np.array_split(queries, len(queries) // BATCH + 1))))


def _search_tree(vectors: Floats, wanted: Mask, seed: int) -> tuple[Ints, Floats]:
    """Give each wanted row's closest leaf mates, and squared distances less its own norm."""
    rng = np.random.default_rng(seed)
    found = np.zeros((len(vectors), PER_LEAF), np.int32)
    distances = np.full(found.shape, np.inf, np.float32)
    nodes: list[Ints] = [np.arange(len(vectors))]
    while nodes:
        rows = nodes.pop()
        asking = wanted[rows]
        if not asking.any():
            continue
        block = vectors.take(rows, axis=0)
        if len(rows) > LEAF:
            # The line through two members tends to follow the node's longer axes.
            a, b = block[rng.integers(len(rows), size=2)]
            half = len(rows) // 2
            order = rows[np.argpartition(block @ (a - b), half)]
            nodes += [order[:half], order[half:]]
            continue
        table = (-2 * block[asking]) @ block.T
        table += (block * block).sum(axis=1)
        for rank in range(PER_LEAF):
            cell = np.arange(len(table)), table.argmin(axis=1)
            found[rows[asking], rank], distances[rows[asking], rank] = rows[cell[1]], table[cell]
            table[cell] = np.inf
    return found, distances


def _root(rows: NDArray[np.uint8]) -> Floats:
    """Make distance the Hellinger distance, which a few large bins cannot dominate."""
    return np.asarray(np.sqrt(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)), np.float32)
