"""What steps take and give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from lesionflow.arrays import Floats, Grey, Ints, Mask, Spacing, Tensor

Blocks = dict[str, Floats]
"""Named feature matrices, one row per sample."""


@dataclass(frozen=True)
class Scan:
    """An image, with its region if one is known."""

    pixels: Grey
    region: Mask | None = None
    spacing: Spacing | None = None

    def region_or_all(self) -> Mask:
        return np.ones(self.pixels.shape, bool) if self.region is None else self.region

    def pixel_aspect(self) -> float:
        """A pixel's height over its width. Image formats without spacing have square pixels."""
        return self.spacing[0] / self.spacing[1] if self.spacing else 1.0


@dataclass(frozen=True)
class Sample:
    """What an extractor may look at. The scan is loaded only if it is asked for."""

    scan: Callable[[], Scan]
    views: Mapping[str, Tensor]


@dataclass(frozen=True)
class Batch:
    """Samples as a model sees them: named feature blocks, and named image tensors (views)."""

    blocks: Blocks
    views: dict[str, Tensor]

    def take(self, rows: Ints) -> "Batch":
        return Batch(
            {name: block[rows] for name, block in self.blocks.items()},
            {name: view[rows] for name, view in self.views.items()},
        )

    def joined(self) -> Floats:
        """The blocks side by side, in name order."""
        return np.hstack([self.blocks[name] for name in sorted(self.blocks)])


@dataclass(frozen=True)
class Training:
    """The rows that a step may learn from. `labels` index `classes`."""

    batch: Batch
    labels: Ints
    classes: tuple[str, ...]

    def with_blocks(self, blocks: Blocks) -> "Training":
        return replace(self, batch=Batch(blocks, self.batch.views))


@dataclass(frozen=True)
class Synthetic:
    """A planned sample: the rows it is made from, and the random draws that fix it."""

    parents: tuple[int, ...]
    draws: tuple[float, ...] = ()
