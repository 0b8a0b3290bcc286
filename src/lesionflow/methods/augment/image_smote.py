"""SMOTE (Chawla et al., Journal of Artificial Intelligence Research 16, 2002) on pixels."""

from collections.abc import Sequence

import cv2
import numpy as np
from pydantic import Field

from lesionflow.arrays import Tensor
from lesionflow.hardware import in_threads
from lesionflow.methods.augment._planning import generator, in_turn
from lesionflow.methods.data import Pool, Scan, Synthetic
from lesionflow.methods.steps import Augmentation
from lesionflow.methods.windows import resized

_COMPARED_AT = 64


class ImageSmote(Augmentation):
    """Bring every class up to the largest, with blends of an image and a near one of its class.

    This is done within each fold, so that no fold's images have a say in another's blends. An
    image that is alone of its class in its fold is repeated.
    """

    neighbours: int = Field(5, ge=1, description="Neighbours to blend towards")
    seed: int = Field(0, ge=0, description="For the draws")

    def _blends(self, pool: Pool, rows: list[int], count: int) -> list[Synthetic]:
        from sklearn.neighbors import NearestNeighbors

        def small(row: int) -> Tensor:
            return resized(pool.scan(row).pixels, _COMPARED_AT, _COMPARED_AT).ravel().astype(float)

        near = {rows[0]: rows}
        if len(rows) > 1:
            search = NearestNeighbors(n_neighbors=min(self.neighbours, len(rows) - 1))
            found = search.fit(list(in_threads(small, rows))).kneighbors(return_distance=False)
            near = dict(zip(rows, np.array(rows)[found].tolist(), strict=True))
        plans = []
        for row, copy in in_turn(rows, pool.keys, count):
            rng = generator(self.seed, pool.keys[row], copy)
            plans.append(Synthetic((row, int(rng.choice(near[row]))), (rng.random(),)))
        return plans

    def plan(self, pool: Pool) -> list[Synthetic]:
        plans = []
        for fold in np.unique(pool.folds):
            counts = np.bincount(pool.labels[pool.folds == fold])
            for label in np.flatnonzero((counts > 0) & (counts < counts.max())):
                rows = np.flatnonzero((pool.folds == fold) & (pool.labels == label)).tolist()
                plans += self._blends(pool, rows, counts.max() - counts[label])
        return plans

    def make(self, parents: Sequence[Scan], draws: Sequence[float]) -> Scan:
        """The blend has the size and region of the image that it has more of."""
        (share,), (first, second) = draws, parents
        main, other = (first, second) if share < 0.5 else (second, first)
        lesser, fitted = min(share, 1 - share), resized(other.pixels, *main.pixels.shape)
        blend: Tensor = cv2.addWeighted(main.pixels, 1 - lesser, fitted, lesser, 0)
        return Scan(blend, main.region, main.spacing)


STEP = ImageSmote
