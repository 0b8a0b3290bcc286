"""What steps take and give."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lesionflow.arrays import Floats, Grey, Ints, Mask, Spacing, Tensor
from lesionflow.errors import UserError
from lesionflow.methods.journal import Journal
from lesionflow.methods.sharing import Shared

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

    @classmethod
    def stacked(cls, parts: Sequence["Batch"]) -> "Batch":
        return cls(
            {name: np.concatenate([own.blocks[name] for own in parts]) for name in parts[0].blocks},
            {name: np.concatenate([own.views[name] for own in parts]) for name in parts[0].views},
        )

    def take(self, rows: Ints) -> "Batch":
        return Batch(
            {name: block[rows] for name, block in self.blocks.items()},
            {name: view[rows] for name, view in self.views.items()},
        )

    def joined(self) -> Floats:
        """The blocks side by side, in name order. Without any, rows of no columns."""
        if not self.blocks:
            return np.zeros((len(next(iter(self.views.values()))), 0))
        return np.hstack([self.blocks[name] for name in sorted(self.blocks)])


class Split(NamedTuple):
    fitted: Ints
    held_out: Ints


@dataclass(frozen=True)
class Training:
    """The rows that a step may learn from. `labels` index `classes`."""

    batch: Batch
    labels: Ints
    classes: tuple[str, ...]
    groups: Ints | None = None
    """A column for each parent's group. Without it, every row is a group of its own."""
    synthetic: Mask | None = None
    weights: Floats | None = None
    journal: Journal = field(default_factory=Journal)
    sources: Ints | None = None
    lots: Ints | None = None
    """Rows that every fold takes or leaves together have one number. Any others have -1."""
    shared: Shared = field(default_factory=Shared)
    """For what the folds' first selectors compute from a lot."""

    def with_blocks(self, blocks: Blocks) -> "Training":
        return replace(self, batch=Batch(blocks, self.batch.views))

    def take(self, rows: Ints) -> "Training":
        by_row = ("labels", "groups", "synthetic", "weights", "sources")
        known = {name: getattr(self, name) for name in by_row}
        taken = {name: own[rows] for name, own in known.items() if own is not None}
        return replace(self, batch=self.batch.take(rows), lots=None, shared=Shared(), **taken)

    def inner_folds(self, count: int, seed: int) -> list[Split]:
        """Stratified and grouped, and fewer than `count` if no class has that many groups.

        A synthetic row is never held out, and is not fitted where any parent's group is.
        """
        from sklearn.model_selection import StratifiedGroupKFold

        rows = np.arange(len(self.labels))
        groups = rows[:, None] if self.groups is None else self.groups
        real = rows if self.synthetic is None else rows[~self.synthetic]
        labels, own = self.labels[real], groups[real, 0]
        most = max(len(np.unique(own[labels == label])) for label in np.unique(labels))
        if most < 2:
            raise UserError(
                "This model holds some training groups out, but one fold leaves a single group of "
                "each class. Add images, or choose another model."
            )
        warnings.filterwarnings("ignore", "The least populated class")
        splitter = StratifiedGroupKFold(min(count, most), shuffle=True, random_state=seed)
        return [
            Split(rows[~np.isin(groups, own[held]).any(1)], real[held])
            for _, held in splitter.split(real, labels, own)
            if len(held)
        ]

    def stopping_split(self, seed: int) -> Split:
        """Holds out a sixth of the groups to stop early by, and if it can, no whole class."""
        splits = self.inner_folds(6, seed)
        return max(splits, key=lambda split: len(np.unique(self.labels[split.fitted])))


@dataclass(frozen=True)
class Pool:
    """The dev samples that more may be planned from. `keys` are hashes of their content."""

    labels: Ints
    folds: Ints
    keys: Sequence[str]
    scan: Callable[[int], Scan]


@dataclass(frozen=True)
class Synthetic:
    """A planned sample: the rows it is made from, and the random draws that fix it."""

    parents: tuple[int, ...]
    draws: tuple[float, ...] = ()
