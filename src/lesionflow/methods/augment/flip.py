"""Mirror images."""

from collections.abc import Sequence

from lesionflow.methods.data import Pool, Scan, Synthetic
from lesionflow.methods.steps import Augmentation


class Flip(Augmentation):
    """Add each image mirrored left to right. Never top to bottom: shadows fall downwards."""

    def plan(self, pool: Pool) -> list[Synthetic]:
        return [Synthetic((row,)) for row in range(len(pool.labels))]

    def make(self, parents: Sequence[Scan], draws: Sequence[float]) -> Scan:
        (scan,) = parents
        region = None if scan.region is None else scan.region[:, ::-1].copy()
        return Scan(scan.pixels[:, ::-1].copy(), region, scan.spacing)


STEP = Flip
