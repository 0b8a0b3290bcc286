"""Mirror images."""

from collections.abc import Sequence

from lesionflow.arrays import Ints
from lesionflow.methods.data import Scan, Synthetic
from lesionflow.methods.steps import Augmentation


class Flip(Augmentation):
    """Add each image mirrored left to right. Never top to bottom: shadows fall downwards."""

    def plan(self, labels: Ints, folds: Ints) -> list[Synthetic]:
        return [Synthetic((row,)) for row in range(len(labels))]

    def make(self, parents: Sequence[Scan], draws: Sequence[float]) -> Scan:
        (scan,) = parents
        region = None if scan.region is None else scan.region[:, ::-1].copy()
        return Scan(scan.pixels[:, ::-1].copy(), region, scan.spacing)


STEP = Flip
